// A libamdf that is not the mock: it serves the mock's tables, less the extension that names it.
// Built with -DMOCK=\"path\".
#include <dlfcn.h>
#include <pthread.h>

#include "amdf_mock.h"

// Lets the file be linted by itself.
#ifndef MOCK
#define MOCK "libamdf.so"
#endif

typedef amdf_status_t (*query_t)(uint32_t, uint32_t, const amdf_api_t**);

static pthread_once_t once = PTHREAD_ONCE_INIT;
static query_t mock_query;
static const amdf_api_t* mock_api;
static amdf_api_t api;

static amdf_status_t query_extension(uint32_t id, uint32_t minimum, uint32_t maximum,
                                     const void** out_table) {
  if (id == AMDF_MOCK_EXTENSION) return AMDF_STATUS_CODE_UNSUPPORTED;
  return mock_api->query_extension(id, minimum, maximum, out_table);
}

static void load(void) {
  *(void**)&mock_query = dlsym(dlopen(MOCK, RTLD_NOW | RTLD_LOCAL), "amdf_query_api");
  mock_query(1, UINT32_MAX, &mock_api);
  api = *mock_api;
  api.query_extension = query_extension;
}

amdf_status_t amdf_query_api(uint32_t minimum, uint32_t maximum, const amdf_api_t** out_api) {
  pthread_once(&once, load);
  amdf_status_t status = mock_query(minimum, maximum, out_api);
  if (status == AMDF_STATUS_OK) *out_api = &api;
  return status;
}
