// Checks the headers' inline functions. inline.rs passes in the values that it checks the Rust
// twins with. Any argument makes an amdf_assert fail.

#include <assert.h>

#include "amdf/gpu.h"
#include "amdf/xdna.h"

// Lets the file compile by itself.
#ifndef STATUSES
#define STATUSES {0}
#define TARGETS {0}
#define EVENT_ARGUMENTS 0
#endif

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

#define CHECK_EQUALITY(name)                                                      \
  do {                                                                            \
    const name##_t id = {{1, 2}}, same = id, first = {{3, 2}}, second = {{1, 3}}; \
    assert(name##_is_equal(&id, &same));                                          \
    assert(!name##_is_equal(&id, &first) && !name##_is_equal(&id, &second));      \
  } while (0)

#define CHECK_VALIDITY(name)                                             \
  do {                                                                   \
    const name##_t none = {{0, 0}}, first = {{1, 0}}, second = {{0, 1}}; \
    assert(!name##_is_valid(&none));                                     \
    assert(name##_is_valid(&first) && name##_is_valid(&second));         \
  } while (0)

static void check_statuses(void) {
  const struct {
    uint32_t domain, code;
    amdf_status_t status;
  } cases[] = {STATUSES};
  for (size_t i = 0; i < COUNT(cases); ++i) {
    const amdf_status_t status = cases[i].status;
    assert(amdf_make_status(cases[i].domain, cases[i].code) == status);
    assert(amdf_status_is_ok(status) == !cases[i].code);
    assert(amdf_status_code(status) == cases[i].code);
    assert(amdf_status_domain(status) == (cases[i].code ? cases[i].domain : 0));
  }
  assert(amdf_make_api_status(AMDF_STATUS_CODE_DEVICE_LOST) == 9);
}

static void check_identities(void) {
  CHECK_EQUALITY(amdf_endpoint_id);
  CHECK_EQUALITY(amdf_device_id);
  CHECK_EQUALITY(amdf_queue_id);
  CHECK_EQUALITY(amdf_physical_memory_id);
  CHECK_EQUALITY(amdf_external_memory_provenance);
  CHECK_EQUALITY(amdf_xdna_context_id);
  CHECK_VALIDITY(amdf_queue_id);
  CHECK_VALIDITY(amdf_physical_memory_id);
  CHECK_VALIDITY(amdf_external_memory_provenance);
}

static void check_gpu_families(void) {
  const uint32_t cases[][4] = {TARGETS};
  for (size_t i = 0; i < COUNT(cases); ++i) {
    const amdf_gpu_endpoint_info_t info = {.gfx_ip = {cases[i][0], cases[i][1], cases[i][2]}};
    assert(amdf_gpu_endpoint_architecture(&info) == cases[i][3]);
  }
}

static void check_xdna_records(void) {
  const amdf_xdna_timer_record_t record = {7, {1, 0x80000002}};
  assert(amdf_xdna_timer_record_timestamp(&record) == 0x180000002);
  const amdf_xdna_firmware_trace_event_t event = {.arguments = EVENT_ARGUMENTS};
  assert(amdf_xdna_firmware_trace_command_context(&event) == 7);
  assert(amdf_xdna_firmware_trace_command_opcode(&event) == 0xbcde);
  assert(amdf_xdna_firmware_trace_command_virtual_context(&event) == 0x9a);
}

int main(int argc, char** argv) {
  (void)argv;
  _Static_assert(amdf_alignof(uint64_t) == 8 && amdf_max_align_t >= 8, "alignments");
  check_statuses();
  check_identities();
  check_gpu_families();
  check_xdna_records();
  amdf_assert(argc == 1);
  return 0;
}
