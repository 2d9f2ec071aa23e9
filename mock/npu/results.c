// Result buffers. The vendor keeps no state for them, so every misuse goes straight to firmware.
#include "../queue/queues.h"

static amdf_status_t describe_results(const mock_context_t* context,
                                      amdf_xdna_result_buffer_info_t* out_info) {
  const mock_world_t* world = context->object.world;
  const bool windows = world->machine->windows;
  if (!world->config.result_buffers) return MOCK_UNSUPPORTED;
  amdf_xdna_result_buffer_info_t info = {
      .memory_scope = mock_handle_of(&context->scope.object),
      .binding_mode = windows ? AMDF_XDNA_RESULT_BUFFER_BINDING_RANGE
                              : AMDF_XDNA_RESULT_BUFFER_BINDING_WHOLE_MEMORY,
      .minimum_byte_length = MOCK_PAGE,
      .maximum_byte_length = MOCK_PRIVATE_HEAP - (windows ? MOCK_WINDOWS_PRIVATE_PREFIX : 0),
      .byte_offset_alignment = MOCK_PAGE,
      .byte_length_granularity = MOCK_PAGE,
      .timer_clock.counter_bit_count = 64};
  return MOCK_ANSWER(out_info, info);
}

amdf_status_t mock_xdna_context_query_result_buffer_info(mock_context_t* context,
                                                         amdf_xdna_result_buffer_info_t* out_info) {
  const mock_world_t* world = context->object.world;
  MOCK_CHECK(out_info, XDNA_RESULT_BUFFER_INFO);
  MOCK_TRY(describe_results(context, out_info));
  if (mock_lies(world, MOCK_LIE_NULL_HANDLES)) out_info->memory_scope = NULL;
  if (mock_lies(world, MOCK_LIE_UNKNOWN_VALUES)) out_info->binding_mode = MOCK_UNKNOWN_VALUE;
  return MOCK_OK;
}

// What the three controls share.
static amdf_status_t begin_result_control(mock_context_t* context,
                                          const amdf_xdna_result_buffer_binding_t* binding,
                                          mock_memory_t** out_memory) {
  mock_memory_t* memory = binding ? MOCK_ARGUMENT(&context->object, binding->memory, memory) : NULL;
  if (!memory || binding->reserved || memory->context != context->object.handle) {
    return MOCK_INVALID;
  }
  amdf_xdna_result_buffer_info_t limits;
  MOCK_TRY(describe_results(context, &limits));
  const bool takes_whole = limits.binding_mode == AMDF_XDNA_RESULT_BUFFER_BINDING_WHOLE_MEMORY;
  if (binding->access_ordinal >= memory->info.access_count || binding->byte_length == 0 ||
      (binding->byte_offset | binding->byte_length) % MOCK_PAGE ||
      !mock_fits(binding->byte_offset, binding->byte_length, memory->info.byte_length) ||
      (takes_whole && binding->byte_length != memory->info.byte_length)) {
    return MOCK_OUT_OF_RANGE;
  }
  if (context->queue && !mock_is_fast(context->object.world) &&
      mock_has_unretired_timers(context->queue)) {
    mock_violation(&context->object, MOCK_RULE_RESULT_IN_USE,
                   "a submission that records timers has not retired");
  }
  *out_memory = memory;
  return MOCK_OK;
}

static amdf_status_t result_control_failure(const mock_context_t* context, mock_memory_t* memory) {
  const amdf_status_t fault = mock_thread()->fault;
  const amdf_status_t status = fault != MOCK_OK ? fault : context->device->loss;
  if (status != MOCK_OK) memory->object.stuck = true;
  return status;
}

static bool is_attached(const mock_results_t* results,
                        const amdf_xdna_result_buffer_binding_t* binding) {
  return results->memory == (uintptr_t)binding->memory && results->offset == binding->byte_offset &&
         results->length == binding->byte_length;
}

static amdf_status_t require_attached(const mock_context_t* context,
                                      const amdf_xdna_result_buffer_binding_t* binding,
                                      const mock_memory_t* memory) {
  if (is_attached(&context->results, binding)) return MOCK_OK;
  // After a refused attach the client cannot know, and may well make sure.
  if (!context->results.memory && memory->object.stuck) return MOCK_OK;
  mock_violation(&context->object, MOCK_RULE_RESULT_NOT_ATTACHED,
                 "this binding is not the attached one");
  return MOCK_ERRNO(EINVAL);
}

amdf_status_t mock_xdna_context_attach_result_buffer(
    mock_context_t* context, const amdf_xdna_result_buffer_binding_t* binding) {
  mock_results_t* results = &context->results;
  mock_memory_t* memory = NULL;
  MOCK_TRY(begin_result_control(context, binding, &memory));
  if (results->memory && !results->ambiguous) {
    mock_violation(&context->object, MOCK_RULE_RESULT_ALREADY_ATTACHED,
                   "memory %#" PRIx64 " is still attached", results->memory);
    return MOCK_ERRNO(EBUSY);
  }
  const mock_extent_t extent = {memory->backing, memory->offset + binding->byte_offset,
                                binding->byte_length, false};
  if (!mock_is_fast(context->object.world) &&
      (mock_is_unflushed(&extent) || !mock_is_zero(mock_device_bytes(&extent), extent.length))) {
    mock_violation(&memory->object, MOCK_RULE_RESULT_NOT_CLEARED,
                   "it was not zeroed and flushed before the attach");
  }
  const amdf_status_t status = result_control_failure(context, memory);
  if (status != MOCK_OK && !mock_is_native_failure(status)) return status;
  // Nothing proves that firmware let go of what an earlier failure may have attached.
  mock_memory_t* earlier = MOCK_FIND(results->memory, memory);
  if (earlier && earlier != memory) earlier->must_leak = true;
  results->memory = memory->object.handle;
  results->offset = binding->byte_offset;
  results->length = binding->byte_length;
  results->written = results->collected = 0;
  results->ambiguous = status != MOCK_OK;
  return status;
}

amdf_status_t mock_xdna_context_collect_result_buffer(
    mock_context_t* context, const amdf_xdna_result_buffer_binding_t* binding) {
  mock_results_t* results = &context->results;
  mock_memory_t* memory = NULL;
  MOCK_TRY(begin_result_control(context, binding, &memory));
  MOCK_TRY(require_attached(context, binding, memory));
  MOCK_TRY(result_control_failure(context, memory));
  if (results->collected == results->written) return MOCK_OK;
  const mock_extent_t extent = {memory->backing,
                                memory->offset + results->offset + results->collected,
                                results->written - results->collected, false};
  memcpy(mock_device_bytes(&extent), results->records + results->collected, extent.length);
  mock_after_device_write(&extent, &memory->object);
  results->collected = results->written;
  return MOCK_OK;
}

amdf_status_t mock_xdna_context_detach_result_buffer(
    mock_context_t* context, const amdf_xdna_result_buffer_binding_t* binding) {
  mock_results_t* results = &context->results;
  mock_memory_t* memory = NULL;
  MOCK_TRY(begin_result_control(context, binding, &memory));
  MOCK_TRY(require_attached(context, binding, memory));
  const amdf_status_t status = result_control_failure(context, memory);
  if (mock_is_native_failure(status)) results->ambiguous = true;
  MOCK_TRY(status);
  results->memory = results->written = results->collected = 0;
  return MOCK_OK;
}

bool mock_record_timer(void* queue, uint32_t id, uint64_t ticks) {
  mock_context_t* context = ((mock_queue_t*)queue)->context;
  mock_results_t* results = &context->results;
  if (context->object.world->config.broken & MOCK_BROKEN_TIMERS) {
    id = ~id;
    ticks = ~ticks;
  }
  const amdf_xdna_timer_record_t record = {id, {(uint32_t)(ticks >> 32), (uint32_t)ticks}};
  if (!results->memory) {
    mock_violation(&context->object, MOCK_RULE_TIMER_WITHOUT_RESULT,
                   "timer %" PRIu32 " ran with no result buffer attached", id);
    return true;
  }
  if (!mock_fits(results->written, sizeof record, results->length)) {
    mock_violation(&context->object, MOCK_RULE_RESULT_OVERFLOW,
                   "timer %" PRIu32 " does not fit in %" PRIu64 " bytes", id, results->length);
    return true;
  }
  uint8_t* records =
      mock_grow(results->records, &results->capacity, results->written + sizeof record, 1);
  if (!records) return false;
  results->records = records;
  memcpy(records + results->written, &record, sizeof record);
  results->written += sizeof record;
  return true;
}
