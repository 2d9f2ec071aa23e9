// The NPU's firmware recorder. It belongs to the world, so it outlives devices and instances.
#include "../queue/queues.h"

enum {
  // Positions count native frames, although reads return decoded events.
  TRACE_FRAME_BYTES = 32,
  TRACE_READ_OVERHEAD = 64,
  TRACE_ALIGNMENT = 8,
  TRACE_LAST_SEQUENCE = 65535,
  TRACE_OPCODE_RUN = 23,
  // Stands for the events of other processes.
  TRACE_EVENT_FOREIGN = 0x40,
};

static void append_trace_event(mock_world_t* world, uint32_t event_id, uint64_t arguments) {
  mock_trace_t* trace = &world->trace;
  trace->events[trace->recorded % trace->capacity] = (amdf_xdna_firmware_trace_event_t){
      .timestamp = mock_firmware_nanoseconds(world),
      .arguments = arguments,
      .event_id = event_id,
      .sequence = (uint32_t)(trace->recorded % TRACE_LAST_SEQUENCE) + 1};
  ++trace->recorded;
}

void mock_trace_event(const mock_context_t* context, uint32_t event_id) {
  mock_world_t* world = context->object.world;
  if (!world->trace.enabled) return;
  const uint64_t number = context->info.id.words[1];
  const bool is_command = event_id <= AMDF_XDNA_FIRMWARE_TRACE_EVENT_COMMAND_END;
  const uint64_t arguments =
      (number & 0xf) | (is_command ? TRACE_OPCODE_RUN << 4 | (number & 0xff) << 20 : 0);
  mock_lock(world);
  if (world->trace.enabled) append_trace_event(world, event_id, arguments);
  mock_unlock(world);
}

static amdf_status_t check_recorder(const mock_device_t* device) {
  const bool present = device->hardware->npu && device->object.world->config.firmware_trace;
  return present ? device->loss : MOCK_UNSUPPORTED;
}

amdf_status_t mock_xdna_device_query_firmware_trace_info(
    mock_device_t* device, amdf_xdna_firmware_trace_info_t* out_info) {
  const mock_trace_t* trace = &device->object.world->trace;
  MOCK_CHECK(out_info, XDNA_FIRMWARE_TRACE_INFO);
  MOCK_TRY(check_recorder(device));
  amdf_xdna_firmware_trace_info_t info = {
      .buffer_alignment = TRACE_ALIGNMENT,
      .minimum_buffer_byte_length = TRACE_READ_OVERHEAD + TRACE_FRAME_BYTES,
      .recommended_buffer_byte_length = TRACE_READ_OVERHEAD + 4 * MOCK_MIB};
  if (trace->enabled) {
    info.enabled = 1;
    info.categories = trace->categories;
    info.format_version = AMDF_XDNA_FIRMWARE_TRACE_FORMAT_2_0;
    info.clock =
        (amdf_observation_clock_info_t){.frequency_hz = 1000000000, .counter_bit_count = 64};
  }
  return MOCK_ANSWER(out_info, info);
}

amdf_status_t mock_xdna_device_configure_firmware_trace(
    mock_device_t* device, uint32_t enabled, amdf_xdna_firmware_trace_categories_t categories) {
  mock_world_t* world = device->object.world;
  mock_trace_t* trace = &world->trace;
  if (enabled > 1 || (enabled && categories == 0)) return MOCK_INVALID;
  MOCK_TRY(check_recorder(device));
  if (enabled && !trace->enabled) {
    void* events = calloc(world->config.trace_window, sizeof *trace->events);
    if (!events) return MOCK_ERRNO(ENOMEM);
    free(trace->events);
    trace->events = events;
    trace->capacity = world->config.trace_window;
    trace->recorded = trace->origin = 0;
  }
  trace->categories = categories;
  trace->enabled = enabled;
  return MOCK_OK;
}

// Applies the discontinuities that precede a read, and returns the first event it gets.
static uint64_t skip_lost_events(mock_world_t* world, uint64_t position,
                                 amdf_observation_read_result_t* result) {
  mock_trace_t* trace = &world->trace;
  const uint64_t wanted = trace->origin + position / TRACE_FRAME_BYTES;
  result->flags = trace->pending_flags;
  trace->pending_flags = 0;
  uint64_t first = wanted;
  if (wanted > trace->recorded) {
    // A position from an earlier capture.
    result->flags |= AMDF_OBSERVATION_READ_FLAG_RESTART;
    first = trace->origin;
  } else if (result->flags & AMDF_OBSERVATION_READ_FLAG_RESTART) {
    trace->origin = wanted;
  }
  if (result->flags & (AMDF_OBSERVATION_READ_FLAG_GAP | AMDF_OBSERVATION_READ_FLAG_DISCARDED)) {
    if (first == trace->recorded) append_trace_event(world, TRACE_EVENT_FOREIGN, 0);
    first = result->flags & AMDF_OBSERVATION_READ_FLAG_DISCARDED ? trace->recorded : first + 1;
  }
  if (trace->recorded - first > trace->capacity) {
    result->flags |= AMDF_OBSERVATION_READ_FLAG_GAP;
    first = trace->recorded - trace->capacity;
  }
  result->lost_byte_length = result->flags & AMDF_OBSERVATION_READ_FLAG_RESTART
                                 ? UINT64_MAX
                                 : (first - wanted) * TRACE_FRAME_BYTES;
  first = mock_min(first + trace->pending_skip, trace->recorded);
  trace->pending_skip = 0;
  return first;
}

amdf_status_t mock_xdna_device_read_firmware_trace(mock_device_t* device, uint32_t format,
                                                   uint64_t position, void* buffer, uint32_t length,
                                                   amdf_observation_read_result_t* out_result) {
  mock_world_t* world = device->object.world;
  const mock_trace_t* trace = &world->trace;
  if (!buffer || !out_result || (uintptr_t)buffer % TRACE_ALIGNMENT ||
      position % TRACE_FRAME_BYTES) {
    return MOCK_INVALID;
  }
  MOCK_TRY(check_recorder(device));
  if (format != AMDF_XDNA_FIRMWARE_TRACE_FORMAT_2_0) return MOCK_UNSUPPORTED;
  if (length < TRACE_READ_OVERHEAD + TRACE_FRAME_BYTES) return MOCK_API(BUFFER_TOO_SMALL);
  // The native request lives in the buffer, whatever comes of it.
  memset(buffer, 0xcd, TRACE_READ_OVERHEAD);
  if (!trace->enabled) return MOCK_ERRNO(ESHUTDOWN);

  amdf_observation_read_result_t result = {.byte_offset = TRACE_READ_OVERHEAD};
  const uint64_t first = skip_lost_events(world, position, &result);
  const uint64_t room = (length - TRACE_READ_OVERHEAD) / TRACE_FRAME_BYTES;
  const uint64_t count =
      mock_min(trace->recorded - first, mock_min(room, world->config.trace_read_limit));
  amdf_xdna_firmware_trace_event_t* events = (void*)((char*)buffer + TRACE_READ_OVERHEAD);
  for (uint64_t i = 0; i < count; ++i) events[i] = trace->events[(first + i) % trace->capacity];
  result.next_position = (first + count - trace->origin) * TRACE_FRAME_BYTES;
  result.byte_length = count * sizeof *events;
  if (mock_lies(world, MOCK_LIE_ABSURD_COUNTS)) result.byte_length = sizeof *events << 40;
  if (mock_lies(world, MOCK_LIE_UNKNOWN_VALUES)) result.flags |= MOCK_UNKNOWN_FLAG;
  *out_result = result;
  return MOCK_OK;
}
