// The rocjitsu extension. No simulator is loaded: each machine is one more of the mock's own GPUs.
#include <stdio.h>

#include "../world/world.h"

#if AMDF_MOCK_HAS_ROCJITSU
amdf_status_t mock_rocjitsu_instance_add_machine(mock_instance_t* instance,
                                                 const amdf_rocjitsu_machine_create_info_t* info) {
  mock_world_t* world = instance->object.world;
  MOCK_CHECK(info, ROCJITSU_MACHINE_CREATE_INFO);
  const char* json = info->configuration_json;
  if (!json) return MOCK_INVALID;
  if (instance->endpoint_count) return MOCK_BUSY;
  if (instance->activated_real_gpu) return MOCK_API(FAILED_PRECONDITION);
  if (world->machine->windows) return MOCK_UNSUPPORTED;
  // The mock reads no more of the configuration than that it is a JSON object.
  if (json[strspn(json, " \t\r\n")] != '{') return MOCK_INVALID;
  if (world->simulated_count == MOCK_COUNT(world->simulated)) return MOCK_EXHAUSTED;

  mock_hardware_t* gpu = &world->simulated[world->simulated_count];
  mock_describe_simulated_gpu(&world->config, MOCK_MAX_ENDPOINTS + world->simulated_count++, gpu);
  // The name lets a test see which library was asked for.
  const bool names_library = info->library_path && *info->library_path;
  snprintf(gpu->info.name, sizeof gpu->info.name, "Simulated GPU (%s)",
           names_library ? info->library_path : "librocjitsu.so");
  if (!instance->simulates) instance->hardware_count = 0;
  instance->simulates = true;
  instance->hardware[instance->hardware_count++] = gpu;
  return MOCK_OK;
}
#endif
