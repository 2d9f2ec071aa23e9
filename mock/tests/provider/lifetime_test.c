// Handles, the order of destruction, and what failed destroys leave.
#include <errno.h>
#include <stdlib.h>

#include "harness.h"

TEST(bad_handles_are_named_and_refused, "") {
  amdf_memory_t* memory;
  amdf_memory_info_t info = {HEADER(MEMORY_INFO, info)};
  OK(try_create((request_t){0}, &memory));
  OK(core->memory_destroy(memory NO_RELEASE_INFO));
  const buffer_t successor = create_buffer((request_t){0});
  EQUAL(core->memory_destroy(memory NO_RELEASE_INFO), API(INVALID_ARGUMENT));
  const amdf_mock_violation_t stale = TRIPPED("stale-handle");
  CHECK(!strcmp(stale.call, "core.memory_destroy") && !strcmp(stale.object_kind, "memory"));
  EQUAL(stale.object, (uintptr_t)memory);

  EQUAL(core->memory_query_info((amdf_memory_t*)&info, &info), API(INVALID_ARGUMENT));
  TRIPPED("foreign-handle");
  EQUAL(core->memory_query_info((amdf_memory_t*)gpu, &info), API(INVALID_ARGUMENT));
  TRIPPED("wrong-handle-kind");
  EQUAL(core->memory_query_info(NULL, &info), API(INVALID_ARGUMENT));
  destroy_buffer(successor);
}

TEST(parents_that_go_first, "") {
  uint64_t address;
  const buffer_t buffer = create_buffer((request_t){.devices = {gpu}});
  amdf_memory_reservation_t* reservation = reserve(gpu, PAGE, &address);
  close_machine();
  TRIPPED("device-destroyed-before-memory");
  TRIPPED("device-destroyed-before-reservation");
  TRIPPED("instance-destroyed-before-memory");
  EQUAL(counts().live_objects, 3);
  const char* kind;
  uint64_t handle;
  CHECK(mock->query_live_object(world, 0, &kind, &handle) && !strcmp(kind, "memory"));
  EQUAL(handle, (uintptr_t)buffer.memory);
  CHECK(!mock->query_live_object(world, 3, &kind, &handle));
  destroy_buffer(buffer);
  OK(core->memory_reservation_destroy(reservation));
}

TEST(context_before_its_memory, "") {
  job_t job = create_job(0);
  const buffer_t results = job.results;
  job.results.memory = NULL;
  EQUAL(xdna_api->context_destroy(job.context), API(BUSY));
  destroy_job(job);
  TRIPPED("context-destroyed-before-memory");
  destroy_buffer(results);
}

TEST(memory_before_its_view, "") {
  const buffer_t buffer = create_buffer((request_t){0});
  OK(core->memory_destroy(buffer.memory NO_RELEASE_INFO));
  TRIPPED("memory-destroyed-while-mapped");
  OK(core->host_mapping_destroy(buffer.view));
}

TEST(a_torn_device_is_good_only_for_another_destroy, "") {
  amdf_gpu_device_info_t info = {HEADER(GPU_DEVICE_INFO, info)};
  inject("core.device_destroy=errno:5");
  EQUAL(core->device_destroy(gpu), NATIVE(ERRNO, EIO));
  EQUAL(counts().mandated_leaks, 3);
  EQUAL(core->endpoint_close(gpu_endpoint), API(BUSY));
  EQUAL(gpu_api->device_query_info(gpu, &info), API(FAILED_PRECONDITION));
  TRIPPED("use-after-failed-destroy");
  close_machine();
}

TEST(failed_destroys_consume_as_the_contract_says, "") {
  amdf_memory_t* memory;
  OK(try_create((request_t){.devices = {gpu}}, &memory));
  const ring_t ring = create_ring(AMDF_QUEUE_COMMAND_TYPE_GPU_SDMA);
  OK(core->user_queue_mapping_destroy(ring.mapping));
  inject(
      "core.memory_destroy=errno:5 core.user_queue_destroy=busy "
      "core.user_queue_destroy@2=errno:16");
  EQUAL(core->memory_destroy(memory NO_RELEASE_INFO), NATIVE(ERRNO, EIO));
  EQUAL(core->user_queue_destroy(ring.queue), API(BUSY));
  EQUAL(core->device_destroy(gpu), API(BUSY));
  EQUAL(core->user_queue_destroy(ring.queue), NATIVE(ERRNO, EBUSY));
  close_machine();
  EQUAL(counts().mandated_leaks, 2);
}

typedef struct heap_t {
  int live, budget;
  size_t skew;
} heap_t;

static void* heap_allocate(void* data, uint64_t length, uint64_t alignment) {
  heap_t* heap = data;
  CHECK(alignment <= _Alignof(max_align_t));
  if (heap->budget-- <= 0) return NULL;
  ++heap->live;
  return (char*)malloc(length + heap->skew) + heap->skew;
}

static void heap_free(void* data, void* allocation) {
  heap_t* heap = data;
  --heap->live;
  free((char*)allocation - heap->skew);
}

TEST(objects_come_from_the_host_allocator, "machine=none") {
  heap_t heap = {.budget = 2};
  const amdf_allocator_t allocator = {&heap, heap_allocate, NULL, heap_free};
  amdf_instance_t* own;
  amdf_memory_t *first, *second = NULL;
  request_t request = {0};
  uint32_t count;
  OK(create_instance(allocator, &own));
  OK(core->instance_enumerate_memory_scopes(own, 1, &request.scope, &count));
  OK(try_create(request, &first));
  EQUAL(heap.live, 2);
  EQUAL(try_create(request, &second), API(RESOURCE_EXHAUSTED));
  CHECK(second == NULL);
  OK(core->memory_destroy(first NO_RELEASE_INFO));
  OK(core->instance_destroy(own));
  EQUAL(heap.live, 0);
  EQUAL(create_instance(allocator, &own), API(RESOURCE_EXHAUSTED));

  heap = (heap_t){.budget = 1, .skew = 4};
  OK(create_instance(allocator, &own));
  TRIPPED("misaligned-allocation");
  OK(core->instance_destroy(own));
}

TEST(a_second_process_instance_finds_the_gpu_taken, "process_ebusy") {
  amdf_endpoint_summary_t summary;
  const amdf_gpu_device_create_info_t info = {HEADER(GPU_DEVICE_CREATE_INFO, info)};
  uint32_t count;
  close_machine();
  OK(create_instance((amdf_allocator_t){0}, &instance));
  EQUAL(core->endpoint_enumerate(instance, 1, &summary, &count), API(BUFFER_TOO_SMALL));
  OK(core->endpoint_open(instance, &summary.id, &gpu_endpoint));
  EQUAL(gpu_api->device_create(gpu_endpoint, &info, &gpu), NATIVE(ERRNO, EBUSY));
}

#if AMDF_MOCK_ABI >= 11
TEST(an_unavailable_profile_is_listed_but_cannot_be_used, "machine=strix-point") {
  amdf_memory_profile_t profile = {HEADER(MEMORY_PROFILE, profile)};
  amdf_memory_t* memory;
  OK(core->memory_scope_query_device_profile(system_scope, 0, 0, NULL, &profile, NULL));
  CHECK(profile.availability != AMDF_STATUS_OK);
  EQUAL(try_create((request_t){0}, &memory), profile.availability);
  destroy_buffer(create_buffer((request_t){.profile = 3}));
}
#endif

TEST(a_failed_rollback_is_reported_as_each_abi_does, "machine=none") {
  const amdf_memory_create_info_t info = {HEADER(MEMORY_CREATE_INFO, info), .byte_length = 5000};
  amdf_memory_t* memory;
  trigger("failed_rollback");
  inject("core.memory_create=errno:12");
#if AMDF_MOCK_ABI >= 12
  amdf_memory_release_info_t release;
  EQUAL(core->memory_create(system_scope, &info, &memory, &release), NATIVE(ERRNO, ENOMEM));
  CHECK(release.status == NATIVE(ERRNO, EIO) && release.abandoned_byte_length == 2 * PAGE);
  OK(core->memory_create(system_scope, &info, &memory, &release));
  CHECK(release.status == AMDF_STATUS_OK && release.abandoned_byte_length == 0);
  inject("core.memory_destroy=errno:19");
  EQUAL(core->memory_destroy(memory, &release), NATIVE(ERRNO, ENODEV));
  CHECK(release.status == NATIVE(ERRNO, ENODEV) && release.abandoned_byte_length == 2 * PAGE);
#else
  EQUAL(core->memory_create(system_scope, &info, &memory), NATIVE(ERRNO, EIO));
#endif
  close_machine();
  CHECK(counts().mandated_leaks);
}
