// The contracts and entries of ABI 15 to 20. Each test exists where the headers have its subject.
#include "harness.h"

#if AMDF_MOCK_HAS_HOST_PROPERTIES
static uint32_t properties_of(buffer_t buffer) {
  amdf_host_mapping_info_t view = {HEADER(HOST_MAPPING_INFO, view)};
  OK(core->host_mapping_query_info(buffer.view, &view));
  destroy_buffer(buffer);
  return view.properties;
}

TEST(ordinary_pages_are_write_back_and_read_cached, "") {
  EQUAL(properties_of(create_buffer((request_t){.devices = {npu}})), 5);
}

TEST(a_view_may_promise_only_cached_reads, "host_caching=read_cached") {
  EQUAL(properties_of(create_buffer((request_t){.devices = {npu}})), 1);
}
#endif

#if AMDF_MOCK_HAS_PREVIOUS_MEMORY
TEST(an_update_names_what_it_replaces, "") {
  uint64_t address;
  const request_t request = {
      .devices = {gpu}, .length = 2 * PAGE, .access_flags = AMDF_MEMORY_FLAG_MAPPING_SOURCE};
  const buffer_t first = create_buffer(request), second = create_buffer(request);
  const buffer_t no_source = create_buffer((request_t){.devices = {gpu}});
  amdf_memory_reservation_t* reservation = reserve(gpu, 2 * PAGE, &address);
  OK(rebind(reservation, 0, PAGE, NULL, first.memory));
  OK(rebind(reservation, 0, PAGE, first.memory, second.memory));
  EQUAL(rebind(reservation, 0, PAGE, no_source.memory, NULL), API(UNSUPPORTED));
  EQUAL(counts().violations, 0);

  // Backing is called a hole, a hole is called backing, and then the wrong memory is named.
  OK(rebind(reservation, 0, PAGE, NULL, first.memory));
  TRIPPED("false-previous-backing");
  OK(rebind(reservation, 0, 2 * PAGE, first.memory, first.memory));
  TRIPPED("false-previous-backing");
  OK(rebind(reservation, 0, 2 * PAGE, second.memory, NULL));
  TRIPPED("false-previous-backing");
  OK(core->memory_reservation_destroy(reservation));
  destroy_buffer(first);
  destroy_buffer(second);
  destroy_buffer(no_source);
}

TEST(sources_follow_the_unit_and_the_last_unit_may_be_short, "") {
  const buffer_t source = create_buffer((request_t){
      .devices = {gpu}, .length = 4 * PAGE, .access_flags = AMDF_MEMORY_FLAG_MAPPING_SOURCE});
  const amdf_memory_reservation_access_t access = {
      .device = gpu, .access = READ_WRITE, .mapping_granularity = 2 * PAGE};
  const amdf_memory_reservation_create_info_t info = {HEADER(MEMORY_RESERVATION_CREATE_INFO, info),
                                                      .byte_length = 3 * PAGE, .access_count = 1,
                                                      .accesses = &access};
  amdf_memory_reservation_t* reservation = NULL;
  OK(core->memory_reservation_create(instance, &info, &reservation));
  const amdf_memory_mapping_update_t off_unit = {.byte_length = 2 * PAGE,
                                                 .memory = source.memory,
                                                 .access = READ_WRITE,
                                                 .source_byte_offset = PAGE};
  EQUAL(core->memory_reservation_update(reservation, 0, 1, &off_unit), API(UNSUPPORTED));
  EQUAL(rebind(reservation, 0, PAGE, NULL, source.memory), API(OUT_OF_RANGE));
  OK(rebind(reservation, 2 * PAGE, PAGE, NULL, source.memory));
  OK(core->memory_reservation_destroy(reservation));
  destroy_buffer(source);
}
#endif

#if AMDF_MOCK_HAS_DEVICE_PLACEMENT
TEST(ring_placement_is_a_fact_of_the_device, "") {
  amdf_queue_family_placement_info_t info = {HEADER(QUEUE_FAMILY_PLACEMENT_INFO, info)};
  OK(core->device_query_queue_family_placement_info(gpu, 0, &info));
  EQUAL(info.placement_capabilities, AMDF_QUEUE_PLACEMENT_CAPABILITY_HOST_LOCAL);
  OK(core->device_query_queue_family_placement_info(npu, 0, &info));
  EQUAL(info.placement_capabilities | info.host_publication[0], 0);
  EQUAL(core->device_query_queue_family_placement_info(npu, 1, &info), API(OUT_OF_RANGE));
}
#endif

#if AMDF_MOCK_HAS_QUEUE_STOP
static amdf_status_t inactivate(const ring_t* ring) {
  const void* table = NULL;
  OK(core->query_extension(AMDF_EXTENSION_GPU, 6, 6, &table));
  return ((const amdf_gpu_api_t*)table)->user_queue_inactivate(ring->queue);
}

TEST(an_inactivated_ring_lets_go_of_its_memory, "") {
  const buffer_t target = create_buffer((request_t){.devices = {gpu}});
  ring_t ring = create_ring(AMDF_QUEUE_COMMAND_TYPE_GPU_SDMA);
  trigger("hold");
  publish_fill(&ring, target.address, 7, 64);
  OK(inactivate(&ring));
  trigger("release");
  EQUAL(drain(&ring), API(FAILED_PRECONDITION));
  CHECK(!is_filled(target.bytes, 64, 7));
  destroy_buffer(target);
  EQUAL(counts().violations + counts().mandated_leaks, 0);
  publish_fill(&ring, target.address, 7, 64);
  destroy_ring(ring);
  TRIPPED("published-after-inactivate");
}

TEST(a_failed_inactivation_is_not_tried_again, "") {
  const ring_t ring = create_ring(AMDF_QUEUE_COMMAND_TYPE_GPU_SDMA);
  inject("gpu.user_queue_inactivate=errno:5");
  EQUAL(inactivate(&ring), NATIVE(ERRNO, 5));
  mock->clear_faults(world);
  EQUAL(inactivate(&ring), NATIVE(ERRNO, 5));
  destroy_ring(ring);
}
#endif

#if AMDF_MOCK_HAS_ROCJITSU
TEST(a_simulator_comes_before_any_real_gpu, "") {
  const void* table = NULL;
  OK(core->query_extension(AMDF_EXTENSION_ROCJITSU, 1, 1, &table));
  const amdf_rocjitsu_api_t* rocjitsu = table;
  const amdf_rocjitsu_machine_create_info_t info = {HEADER(ROCJITSU_MACHINE_CREATE_INFO, info),
                                                    .configuration_json = "{}"};
  EQUAL(rocjitsu->instance_add_machine(instance, &info), API(BUSY));
  amdf_instance_t* kept = instance;
  instance = NULL;
  close_machine();
  instance = kept;
  EQUAL(rocjitsu->instance_add_machine(instance, &info), API(FAILED_PRECONDITION));
}
#endif
