// Gives the mock the vendor's entry name, in the libraries that stand in for the vendor's.
#include "../os/compiler.h"
#include "amdf/amdf.h"

amdf_status_t AMDF_MOCK_ENTRY(uint32_t minimum_version, uint32_t maximum_version,
                              const amdf_api_t** out_api);

MOCK_VISIBLE amdf_status_t amdf_query_api(uint32_t minimum_version, uint32_t maximum_version,
                                          const amdf_api_t** out_api) {
  return AMDF_MOCK_ENTRY(minimum_version, maximum_version, out_api);
}
