// A C client of an exported mock: prints how many endpoints the chosen machine has.
#include <stdio.h>

#include "amdf_mock.h"

int main(void) {
  const amdf_api_t* api;
  const void* extension;
  if (amdf_query_api(AMDF_ABI_VERSION_LATEST, AMDF_ABI_VERSION_LATEST, &api)) return 1;
  if (api->query_extension(AMDF_MOCK_EXTENSION, 1, 1, &extension)) return 2;

  const amdf_instance_create_info_t info = {.type = AMDF_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                            .structure_size = sizeof info};
  amdf_instance_t* instance;
  uint32_t count;
  if (api->instance_create(&info, &instance)) return 3;
  if (api->endpoint_enumerate(instance, 0, NULL, &count)) return 4;
  printf("%u\n", count);
  return api->instance_destroy(instance) ? 5 : 0;
}
