// The objects that tests are built from.
#include "harness.h"

amdf_instance_t* instance;
amdf_memory_scope_t* system_scope;
amdf_endpoint_t *gpu_endpoint, *npu_endpoint;
amdf_device_t *gpu, *npu;

amdf_status_t create_instance(amdf_allocator_t allocator, amdf_instance_t** out_instance) {
  const amdf_instance_create_info_t info = {HEADER(INSTANCE_CREATE_INFO, info),
                                            .host_allocator = allocator};
  return core->instance_create(&info, out_instance);
}

void open_machine(void) {
  amdf_endpoint_summary_t summaries[16];
  uint32_t count;
  gpu_endpoint = npu_endpoint = NULL;
  gpu = npu = NULL;
  OK(create_instance((amdf_allocator_t){0}, &instance));
  OK(core->instance_enumerate_memory_scopes(instance, 1, &system_scope, &count));
  OK(core->endpoint_enumerate(instance, 16, summaries, &count));
  for (uint32_t i = 0; i < count; ++i) {
    if (summaries[i].engine_kind == AMDF_ENGINE_KIND_GPU && !gpu) {
      const amdf_gpu_device_create_info_t info = {HEADER(GPU_DEVICE_CREATE_INFO, info)};
      OK(core->endpoint_open(instance, &summaries[i].id, &gpu_endpoint));
      OK(gpu_api->device_create(gpu_endpoint, &info, &gpu));
    } else if (summaries[i].engine_kind == AMDF_ENGINE_KIND_XDNA && !npu) {
      const amdf_xdna_device_create_info_t info = {HEADER(XDNA_DEVICE_CREATE_INFO, info)};
      OK(core->endpoint_open(instance, &summaries[i].id, &npu_endpoint));
      OK(xdna_api->device_create(npu_endpoint, &info, &npu));
    }
  }
}

void close_machine(void) {
  if (gpu) OK(core->device_destroy(gpu));
  if (npu) OK(core->device_destroy(npu));
  if (gpu_endpoint) OK(core->endpoint_close(gpu_endpoint));
  if (npu_endpoint) OK(core->endpoint_close(npu_endpoint));
  if (instance) OK(core->instance_destroy(instance));
  gpu_endpoint = npu_endpoint = NULL;
  gpu = npu = NULL;
  instance = NULL;
}

amdf_status_t try_create(request_t request, amdf_memory_t** out_memory) {
  const amdf_memory_access_requirements_t wanted = {
      .access = request.access ? request.access : READ_WRITE, .flags = request.access_flags};
  const amdf_memory_device_access_t accesses[] = {{request.devices[0], wanted},
                                                  {request.devices[1], wanted}};
  const amdf_memory_create_info_t info = {
      HEADER(MEMORY_CREATE_INFO, info),
      .memory_profile_ordinal = request.pages ? 1 : request.profile,
      .access_count = (request.devices[0] != NULL) + (request.devices[1] != NULL),
      .required_flags = request.flags,
      .byte_length = request.length ? request.length : PAGE,
      .registered_host_pointer = request.pages,
      .accesses = accesses,
      .MOCK_REGISTERED_CACHING = request.pages ? MOCK_WRITE_BACK : 0};
  return core->memory_create(request.scope ? request.scope : system_scope, &info,
                             out_memory NO_RELEASE_INFO);
}

buffer_t map_buffer(amdf_memory_t* memory) {
  buffer_t buffer = {.memory = memory};
  amdf_memory_info_t info = {HEADER(MEMORY_INFO, info)};
  OK(core->memory_query_info(memory, &info));
  buffer.length = info.byte_length;
  if (info.access_count &&
      core->memory_query_address(memory, 0, AMDF_MEMORY_ADDRESS_GPU, &buffer.address)) {
    OK(core->memory_query_address(memory, 0, AMDF_MEMORY_ADDRESS_XDNA_FIRMWARE, &buffer.address));
  }
  const amdf_memory_map_info_t request = {HEADER(MEMORY_MAP_INFO, request),
                                          .byte_length = buffer.length, .flags = READ_WRITE};
  amdf_host_mapping_info_t view = {HEADER(HOST_MAPPING_INFO, view)};
  OK(core->memory_map(memory, &request, &buffer.view));
  OK(core->host_mapping_query_info(buffer.view, &view));
  buffer.bytes = view.pointer;
  return buffer;
}

buffer_t create_buffer(request_t request) {
  amdf_memory_t* memory = NULL;
  OK(try_create(request, &memory));
  return map_buffer(memory);
}

void destroy_buffer(buffer_t buffer) {
  OK(core->host_mapping_destroy(buffer.view));
  OK(core->memory_destroy(buffer.memory NO_RELEASE_INFO));
}

void flush(buffer_t buffer) {
  OK(core->host_mapping_cache_control(buffer.view, AMDF_HOST_CACHE_OPERATION_FLUSH, buffer.offset,
                                      buffer.length));
}

void invalidate(buffer_t buffer) {
  OK(core->host_mapping_cache_control(buffer.view, AMDF_HOST_CACHE_OPERATION_INVALIDATE,
                                      buffer.offset, buffer.length));
}

bool is_filled(const uint8_t* bytes, uint64_t length, uint8_t value) {
  return bytes[0] == value && memcmp(bytes, bytes + 1, length - 1) == 0;
}

amdf_memory_reservation_t* reserve(amdf_device_t* device, uint64_t length, uint64_t* out_address) {
  const amdf_memory_reservation_access_t access = {
      .device = device,
      .address_domain_ordinal = device ? 0 : AMDF_ADDRESS_DOMAIN_ORDINAL_NONE,
      .access = READ_WRITE};
  const amdf_memory_reservation_create_info_t request = {
      HEADER(MEMORY_RESERVATION_CREATE_INFO, request), .byte_length = length, .access_count = 1,
      .accesses = &access};
  amdf_memory_reservation_access_info_t info = {HEADER(MEMORY_RESERVATION_ACCESS_INFO, info)};
  amdf_memory_reservation_t* reservation = NULL;
  OK(core->memory_reservation_create(instance, &request, &reservation));
  OK(core->memory_reservation_query_access_info(reservation, 0, &info));
  *out_address = info.address;
  return reservation;
}

amdf_status_t rebind(amdf_memory_reservation_t* reservation, uint64_t target, uint64_t length,
                     amdf_memory_t* previous, amdf_memory_t* memory) {
  amdf_memory_mapping_update_t update = {.target_byte_offset = target,
                                         .byte_length = length,
                                         .memory = memory,
                                         .access = memory ? READ_WRITE : 0};
#if AMDF_MOCK_HAS_PREVIOUS_MEMORY
  update.previous_memory = previous;
#endif
  (void)previous;
  return core->memory_reservation_update(reservation, 0, 1, &update);
}

ring_t create_ring(amdf_queue_command_type_t type) {
  ring_t ring = {.info = {HEADER(USER_QUEUE_MAPPING_INFO, ring.info)}};
  amdf_queue_family_info_t family = {HEADER(QUEUE_FAMILY_INFO, family)};
  for (uint32_t i = 0; family.command_type != type; ++i) {
    OK(core->endpoint_query_queue_family_info(gpu_endpoint, i, &family));
  }
  const amdf_gpu_user_queue_create_info_t info = {
      HEADER(GPU_USER_QUEUE_CREATE_INFO, info), .queue_family_ordinal = family.ordinal,
      .priority = AMDF_QUEUE_PRIORITY_NORMAL, .producer_mode = AMDF_QUEUE_PRODUCER_MODE_SINGLE};
  OK(gpu_api->user_queue_create(gpu, &info, &ring.queue));
  OK(core->user_queue_map(ring.queue, NULL, &ring.mapping));
  OK(core->user_queue_mapping_query_info(ring.mapping, &ring.info));
  return ring;
}

void publish(ring_t* ring, const uint32_t* words, uint64_t count) {
  const amdf_user_queue_mapping_info_t* info = &ring->info;
  const bool is_aql = info->command_type == AMDF_QUEUE_COMMAND_TYPE_GPU_AQL;
  const uint64_t unit = is_aql ? 64 : info->command_type == AMDF_QUEUE_COMMAND_TYPE_GPU_PM4 ? 4 : 1;
  const uint64_t offset = ring->index * unit % info->ring_byte_length;
  uint32_t* slot = (uint32_t*)(uintptr_t)(info->ring_address + offset);
  CHECK(offset + 4 * count <= info->ring_byte_length);
  memcpy(slot + is_aql, words + is_aql, 4 * (count - is_aql));
#if AMDF_MOCK_ABI >= 14
  if (info->host_publish_executor == AMDF_CACHE_TRANSITION_EXECUTOR_HOST_API &&
      !ring->skips_flush) {
    OK(core->user_queue_mapping_flush(ring->mapping));
  }
#endif
  if (is_aql) atomic_store((_Atomic uint32_t*)slot, words[0]);
  ring->index += 4 * count / unit;
  atomic_store((_Atomic uint64_t*)(uintptr_t)info->write_index_address, ring->index);
  atomic_store((_Atomic uint64_t*)(uintptr_t)info->doorbell_address, ring->index - is_aql);
}

// 32 words in all, so that nothing straddles the end of the ring.
static void publish_transfer(ring_t* ring, const uint32_t packet[7]) {
  uint32_t words[32] = {0};
  if (ring->info.format_features & AMDF_GPU_SDMA_FORMAT_FEATURE_USER_GCR) {
    words[0] = words[12] = 0x111;
    words[2] = 0xc3c0u << 16;
    words[14] = 0x8040u << 16;
  }
  memcpy(words + 5, packet, 7 * sizeof *packet);
  publish(ring, words, 32);
}

void publish_copy(ring_t* ring, uint64_t target, uint64_t source, uint32_t length) {
  publish_transfer(ring,
                   (uint32_t[7]){1, length - 1, 0, ADDRESS_WORDS(source), ADDRESS_WORDS(target)});
}

void publish_fill(ring_t* ring, uint64_t target, uint8_t value, uint32_t length) {
  publish_transfer(
      ring, (uint32_t[7]){0x8000000b, ADDRESS_WORDS(target), value * 0x01010101u, length - 1});
}

amdf_status_t drain(const ring_t* ring) {
  return core->user_queue_wait_consumed(ring->queue, ring->index, AMDF_TIMEOUT_INFINITE, 0);
}

void destroy_ring(ring_t ring) {
  OK(core->user_queue_mapping_destroy(ring.mapping));
  OK(core->user_queue_destroy(ring.queue));
}

job_t create_job(uint32_t timers) {
  job_t job;
  uint32_t count;
  const amdf_xdna_context_create_info_t context = {
      HEADER(XDNA_CONTEXT_CREATE_INFO, context), .logical_column_count = 1,
      .physical_column_origin = AMDF_XDNA_PHYSICAL_COLUMN_ORIGIN_ANY,
      .acceptable_scheduling_modes = AMDF_XDNA_SCHEDULING_MODE_TIME_SLICED};
  const amdf_xdna_kernel_queue_create_info_t queue = {HEADER(XDNA_KERNEL_QUEUE_CREATE_INFO, queue)};
  OK(xdna_api->context_create(npu, &context, &job.context));
  OK(xdna_api->context_enumerate_memory_scopes(job.context, 1, &job.scope, &count));
  OK(xdna_api->kernel_queue_create(job.context, &queue, &job.queue));

  request_t request = {.scope = job.scope, .devices = {npu}, .access = ALL_ACCESS};
  amdf_xdna_result_buffer_info_t limits = {HEADER(XDNA_RESULT_BUFFER_INFO, limits)};
  const bool shares_aperture =
      xdna_api->context_query_result_buffer_info(job.context, &limits) == AMDF_STATUS_OK &&
      limits.binding_mode == AMDF_XDNA_RESULT_BUFFER_BINDING_RANGE;
  if (shares_aperture) request.length = limits.maximum_byte_length;
  job.results = create_buffer(request);
  job.results.length = PAGE;
  memset(job.results.bytes, 0, PAGE);
  flush(job.results);
  job.binding =
      (amdf_xdna_result_buffer_binding_t){.memory = job.results.memory, .byte_length = PAGE};

  request.length = 20 + 12 * timers;
  job.instructions = shares_aperture ? job.results : create_buffer(request);
  job.instructions.offset = shares_aperture ? 32768 : 0;
  job.instructions.bytes += job.instructions.offset;
  job.instructions.length = request.length;
  const uint32_t header_and_noop[] = {0x06040100, 0x0101, 1 + timers, 20 + 12 * timers, 5};
  memcpy(job.instructions.bytes, header_and_noop, sizeof header_and_noop);
  for (uint32_t i = 0; i < timers; ++i) {
    const uint32_t timer[] = {0x83, 12, i + 1};
    memcpy(job.instructions.bytes + 20 + 12 * i, timer, sizeof timer);
  }
  flush(job.instructions);
  return job;
}

uint64_t submit(const job_t* job) {
  const amdf_xdna_kernel_command_t command = {.memory = job->instructions.memory,
                                              .byte_offset = job->instructions.offset,
                                              .byte_length = job->instructions.length};
  const amdf_xdna_kernel_queue_submission_info_t info = {
      HEADER(XDNA_KERNEL_QUEUE_SUBMISSION_INFO, info), .command_count = 1, .commands = &command};
  uint64_t point = 0;
  OK(xdna_api->kernel_queue_submit(job->queue, &info, &point));
  return point;
}

amdf_status_t await(const job_t* job, uint64_t point) {
  return core->kernel_queue_wait(job->queue, point, AMDF_TIMEOUT_INFINITE, 0);
}

void destroy_job(job_t job) {
  OK(core->kernel_queue_destroy(job.queue));
  if (job.instructions.memory && !job.instructions.offset) destroy_buffer(job.instructions);
  if (job.results.memory) destroy_buffer(job.results);
  OK(xdna_api->context_destroy(job.context));
}
