// User queues, GPU kernel queues and stand-ins for kernels.
#include <sched.h>
#include <stdio.h>

#include "harness.h"

#define SDMA AMDF_QUEUE_COMMAND_TYPE_GPU_SDMA
#define PM4 AMDF_QUEUE_COMMAND_TYPE_GPU_PM4
#define AQL AMDF_QUEUE_COMMAND_TYPE_GPU_AQL

static amdf_user_queue_status_t status_of(const ring_t* ring) {
  amdf_user_queue_status_t status = {HEADER(USER_QUEUE_STATUS, status)};
  OK(core->user_queue_query_status(ring->queue, &status));
  return status;
}

static uint64_t raw_read_index(const ring_t* ring) {
  return atomic_load((_Atomic uint64_t*)(uintptr_t)ring->info.read_index_address);
}

TEST(a_ring_runs_with_no_provider_call, "") {
  const buffer_t buffer = create_buffer((request_t){.devices = {gpu}});
  ring_t ring = create_ring(SDMA);
  for (uint8_t round = 0; round < 70; ++round) {
    publish_fill(&ring, buffer.address, round, PAGE);
    while (raw_read_index(&ring) != ring.index) sched_yield();
    CHECK(is_filled(buffer.bytes, PAGE, round));
  }
  destroy_ring(ring);
  destroy_buffer(buffer);
}

TEST(the_pm4_read_index_wraps_but_status_does_not, "machine=rx9070xt") {
  const uint32_t nop[512] = {0xc0001000 | 510 << 16};
  ring_t ring = create_ring(PM4);
  for (int round = 0; round < 3; ++round) {
    publish(&ring, nop, 512);
    OK(drain(&ring));
  }
  EQUAL(raw_read_index(&ring), 512);
  EQUAL(status_of(&ring).consumed_index, 3 * 512);
  destroy_ring(ring);
}

static void check_gate(void) {
  const buffer_t buffer = create_buffer((request_t){.devices = {gpu}});
  ring_t ring = create_ring(SDMA);
  trigger("hold");
  publish_fill(&ring, buffer.address, 9, 64);
  EQUAL(core->user_queue_wait_consumed(ring.queue, ring.index, 1000000, 0), API(DEADLINE_EXCEEDED));
  trigger("step=2");
  mock->settle(world);
  EQUAL(status_of(&ring).consumed_index, 40);
  trigger("release");
  OK(drain(&ring));
  CHECK(is_filled(buffer.bytes, 64, 9));
  destroy_ring(ring);
  destroy_buffer(buffer);
}

TEST(the_gate_holds_and_steps, "") { check_gate(); }
TEST(the_gate_holds_and_steps_in_fast_mode, "fast") { check_gate(); }

TEST(fast_mode_runs_the_queue_that_another_waits_for, "fast") {
  const buffer_t flag = create_buffer((request_t){.devices = {gpu}});
  ring_t waiter = create_ring(SDMA), writer = create_ring(SDMA);
  memset(flag.bytes, 0, 4);
  publish(&waiter, (uint32_t[]){0xb0000008, ADDRESS_WORDS(flag.address), 1, ~0u, 0x0fff0004}, 6);
  EQUAL(status_of(&waiter).consumed_index, 0);
  publish(&writer, (uint32_t[]){0x00030005, ADDRESS_WORDS(flag.address), 1}, 4);
  OK(drain(&waiter));
  destroy_ring(waiter);
  destroy_ring(writer);
  destroy_buffer(flag);
}

TEST(freeing_memory_under_held_work_is_caught_and_then_faults, "machine=rx7900xtx") {
  const buffer_t used = create_buffer((request_t){.devices = {gpu}});
  const buffer_t unused = create_buffer((request_t){.devices = {gpu}});
  ring_t ring = create_ring(SDMA), sibling = create_ring(PM4);
  trigger("hold");
  publish_fill(&ring, used.address + 64, 1, 64);
  destroy_buffer(unused);
  EQUAL(counts().violations, 0);
  destroy_buffer(used);
  TRIPPED("memory-destroyed-in-use");
  trigger("release");
  EQUAL(drain(&ring), API(DEVICE_LOST));
  CHECK(!strcmp(TRIPPED("device-page-fault").call, "device"));
  EQUAL(status_of(&sibling).state, AMDF_QUEUE_STATE_DEVICE_LOST);
  destroy_ring(sibling);
  OK(core->user_queue_mapping_destroy(ring.mapping));
  EQUAL(core->user_queue_destroy(ring.queue), API(BUSY));
}

static void check_gpu_reservation(bool unbinds_early) {
  uint64_t address;
  const request_t request = {.devices = {gpu}, .access_flags = AMDF_MEMORY_FLAG_MAPPING_SOURCE};
  const buffer_t low = create_buffer(request), high = create_buffer(request);
  amdf_memory_reservation_t* reservation = reserve(gpu, 2 * PAGE, &address);
  ring_t ring = create_ring(SDMA);
  OK(rebind(reservation, 0, PAGE, NULL, low.memory));
  OK(rebind(reservation, PAGE, PAGE, NULL, high.memory));
  trigger("hold");
  publish_fill(&ring, address + PAGE - 32, 4, 64);
  if (unbinds_early) OK(rebind(reservation, 0, PAGE, low.memory, low.memory));
  trigger("release");
  OK(drain(&ring));
  CHECK(is_filled(low.bytes + PAGE - 32, 32, 4) && is_filled(high.bytes, 32, 4));
  destroy_ring(ring);
  OK(core->memory_reservation_destroy(reservation));
  destroy_buffer(low);
  destroy_buffer(high);
}

TEST(rebinding_under_held_work, "") {
  check_gpu_reservation(true);
  TRIPPED("unbound-in-use");
}

TEST(reservations_work_in_fast_mode, "fast") { check_gpu_reservation(false); }

TEST(a_doorbell_ahead_of_the_write_index, "machine=rx7900xtx") {
  const ring_t ring = create_ring(SDMA);
  atomic_store((_Atomic uint64_t*)(uintptr_t)ring.info.doorbell_address, 4);
  EQUAL(status_of(&ring).state, AMDF_QUEUE_STATE_FAILED);
  TRIPPED("bad-doorbell");
  destroy_ring(ring);
}

TEST(a_broken_mock_copies_wrong_bytes, "broken=copies") {
  const buffer_t buffer = create_buffer((request_t){.devices = {gpu}});
  ring_t ring = create_ring(SDMA);
  publish_copy(&ring, buffer.address + 64, buffer.address, 64);
  OK(drain(&ring));
  CHECK(memcmp(buffer.bytes + 64, buffer.bytes, 64) != 0);
  destroy_ring(ring);
  destroy_buffer(buffer);
}

#if AMDF_MOCK_ABI >= 14
TEST(a_missed_mapping_flush, "machine=mi300x-8") {
  const uint32_t barrier[16] = {3};
  const buffer_t buffer = create_buffer((request_t){.devices = {gpu}});
  ring_t ring = create_ring(SDMA), packets = create_ring(AQL);
  publish(&packets, barrier, 16);
  OK(drain(&packets));
  ring.skips_flush = true;
  publish_fill(&ring, buffer.address, 1, 64);
  OK(drain(&ring));
  TRIPPED("ring-not-flushed");
  destroy_ring(ring);
  destroy_ring(packets);
  destroy_buffer(buffer);
}
#endif

TEST(a_kernel_queue_remaps_between_commands, "machine=strix-halo-windows") {
  uint64_t address, point;
  const request_t request = {
      .devices = {gpu},
      .access = ALL_ACCESS,
      .access_flags = AMDF_MEMORY_FLAG_MAPPING_SOURCE | AMDF_MEMORY_FLAG_HOST_COHERENT};
  const buffer_t commands = create_buffer(request), data = create_buffer(request);
  amdf_memory_reservation_t* reservation = reserve(gpu, PAGE, &address);
  const amdf_gpu_kernel_queue_create_info_t info = {HEADER(GPU_KERNEL_QUEUE_CREATE_INFO, info),
                                                    .maximum_pending_submission_count = 2};
  amdf_kernel_queue_t* queue;
  OK(gpu_api->kernel_queue_create(gpu, &info, &queue));
  const uint32_t write_data[] = {0xc0033700, 0x00100200, ADDRESS_WORDS(address), 0x08080808};
  memcpy(commands.bytes, write_data, sizeof write_data);
  const amdf_gpu_kernel_command_t command = {commands.memory, .byte_length = sizeof write_data};
  const amdf_gpu_kernel_queue_submission_info_t submission = {
      HEADER(GPU_KERNEL_QUEUE_SUBMISSION_INFO, submission), .command_count = 1,
      .commands = &command};
  const amdf_memory_mapping_update_t update = {
      .byte_length = PAGE, .memory = data.memory, .access = READ_WRITE};

  trigger("hold");
  OK(core->kernel_queue_update_memory(queue, reservation, 0, 1, &update, &point));
  OK(gpu_api->kernel_queue_submit(queue, &submission, &point));
  EQUAL(gpu_api->kernel_queue_submit(queue, &submission, &point), API(BUSY));
  EQUAL(core->kernel_queue_destroy(queue), API(BUSY));
  trigger("release");
  OK(core->kernel_queue_wait(queue, point, AMDF_TIMEOUT_INFINITE, 0));
  CHECK(is_filled(data.bytes, 4, 8));
  OK(core->kernel_queue_destroy(queue));
  OK(core->memory_reservation_destroy(reservation));
  destroy_buffer(commands);
  destroy_buffer(data);
}

// Copies the segments of tests/data/kernels/vadd.gfx1151.hsaco, and finds its one descriptor.
static uint64_t load_vadd(buffer_t image) {
  static uint8_t file[16384];
  FILE* stream = fopen("tests/data/kernels/vadd.gfx1151.hsaco", "rb");
  CHECK(stream && fread(file, 1, sizeof file, stream) && fclose(stream) == 0);
  memset(image.bytes, 0, image.length);
  uint64_t descriptor = 0;
  for (unsigned i = 0; i < file[56]; ++i) {
    struct {
      uint32_t type, flags;
      uint64_t offset, address, physical_address, length;
    } segment;
    memcpy(&segment, file + 64 + 56 * i, sizeof segment);
    if (segment.type != 1) continue;
    memcpy(image.bytes + segment.address, file + segment.offset, segment.length);
    // The descriptor is the last 64-aligned object of the first segment.
    if (segment.address == 0) descriptor = image.address + (segment.length / 64 - 1) * 64;
  }
  return descriptor;
}

static bool fill_third_argument(void* user_data, const amdf_mock_dispatch_t* dispatch) {
  uint64_t address;
  memcpy(&address, dispatch->kernarg + 16, sizeof address);
  void* bytes = dispatch->resolve(dispatch, address, dispatch->grid[0], AMDF_MOCK_ACCESS_WRITE);
  if (bytes) memset(bytes, *(uint8_t*)user_data, dispatch->grid[0]);
  return true;
}

static void mark_released(void* user_data) { *(uint8_t*)user_data = 0; }

static void publish_dispatch(ring_t* ring, uint64_t descriptor, uint64_t kernarg, uint32_t grid) {
  const uint32_t system_scopes = 2 << 9 | 2 << 11;
  const uint32_t packet[16] = {
      2 | system_scopes | 1 << 16, 64 | 1 << 16,          1, grid, 1, 1, 0, 0,
      ADDRESS_WORDS(descriptor),   ADDRESS_WORDS(kernarg)};
  publish(ring, packet, 16);
}

TEST(a_stand_in_runs_and_is_bounded, "families=aql") {
  static uint8_t replaced = 1, value = 7;
  const buffer_t image =
      create_buffer((request_t){.devices = {gpu}, .length = 4 * PAGE, .access = ALL_ACCESS});
  const buffer_t kernarg = create_buffer((request_t){.devices = {gpu}});
  const buffer_t output = create_buffer((request_t){.devices = {gpu}});
  const uint64_t descriptor = load_vadd(image);
  memset(kernarg.bytes, 0, PAGE);
  memcpy(kernarg.bytes + 16, &output.address, sizeof output.address);
  CHECK(mock->register_kernel(world, "vadd", fill_third_argument, &replaced, mark_released));
  CHECK(mock->register_kernel(world, "vadd", fill_third_argument, &value, NULL));
  EQUAL(replaced, 0);
  ring_t ring = create_ring(AQL);
  publish_dispatch(&ring, descriptor, kernarg.address, 100);
  OK(drain(&ring));
  CHECK(is_filled(output.bytes, 100, 7) && output.bytes[100] != 7);

  publish_dispatch(&ring, descriptor, kernarg.address, PAGE + 1);
  EQUAL(drain(&ring), API(DEVICE_LOST));
  TRIPPED("aql-kernel-faulted");
  // Only the kernel's arguments name it, and the dispatch never finished.
  destroy_buffer(output);
  TRIPPED("memory-destroyed-in-use");
  OK(core->device_destroy(npu));
  OK(core->endpoint_close(npu_endpoint));
}
