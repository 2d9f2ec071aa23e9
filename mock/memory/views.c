// Host views of memory and of reservations.
#include "storage.h"

#define MAP_FLAGS \
  ((amdf_memory_map_flags_t)(AMDF_MEMORY_MAP_FLAG_READ | AMDF_MEMORY_MAP_FLAG_WRITE))

static const amdf_cache_transition_t clflush_recipe = {
    .kind = AMDF_CACHE_TRANSITION_KIND_RANGE,
    .executor = AMDF_CACHE_TRANSITION_EXECUTOR_HOST_DIRECT,
    .host_instruction = AMDF_HOST_CACHE_INSTRUCTION_X86_CLFLUSH,
    .host_fence_before = AMDF_HOST_CACHE_FENCE_X86_MFENCE,
    .host_fence_after = AMDF_HOST_CACHE_FENCE_X86_MFENCE,
    .range_granularity = MOCK_CACHE_LINE};

void mock_describe_cache(mock_cache_class_t cache_class, amdf_host_mapping_info_t* info) {
  if (cache_class == MOCK_CACHE_UNKNOWN) return;
  const amdf_cache_transition_t provider_flush = {
      .kind = AMDF_CACHE_TRANSITION_KIND_GLOBAL,
      .executor = AMDF_CACHE_TRANSITION_EXECUTOR_HOST_API,
      .host_operation = AMDF_HOST_CACHE_OPERATION_FLUSH};
  if (cache_class == MOCK_CACHE_WRITE_COMBINED) {
    info->MOCK_VIEW_CACHING = MOCK_WRITE_COMBINED;
    info->flush = provider_flush;
    info->invalidate =
        (amdf_cache_transition_t){.kind = AMDF_CACHE_TRANSITION_KIND_GLOBAL,
                                  .executor = AMDF_CACHE_TRANSITION_EXECUTOR_HOST_DIRECT,
                                  .host_operation = AMDF_HOST_CACHE_OPERATION_INVALIDATE,
                                  .host_fence_after = AMDF_HOST_CACHE_FENCE_X86_MFENCE};
    return;
  }
  info->MOCK_VIEW_CACHING = MOCK_WRITE_BACK;
  if (cache_class == MOCK_CACHE_READ_CACHED) info->MOCK_VIEW_CACHING = MOCK_READ_CACHED;
  if (cache_class == MOCK_CACHE_UNSTATED) info->MOCK_VIEW_CACHING = 0;
  info->cache_line_size = MOCK_CACHE_LINE;
  info->flush = clflush_recipe;
  info->flush.host_operation = AMDF_HOST_CACHE_OPERATION_FLUSH;
  info->invalidate = clflush_recipe;
  info->invalidate.host_operation = AMDF_HOST_CACHE_OPERATION_INVALIDATE;
  if (cache_class == MOCK_CACHE_WRITE_BACK_WINDOWS) {
    info->flush = provider_flush;
    info->flush.kind = AMDF_CACHE_TRANSITION_KIND_RANGE;
    info->flush.range_granularity = MOCK_CACHE_LINE;
  }
}

static amdf_status_t check_map_request(const amdf_memory_map_info_t* request, uint64_t length,
                                       amdf_host_mapping_t** out_view) {
  if (!out_view) return MOCK_INVALID;
  MOCK_CHECK(request, MEMORY_MAP_INFO);
  return request->flags && !(request->flags & ~MAP_FLAGS) && request->byte_length &&
                 mock_fits(request->byte_offset, request->byte_length, length)
             ? MOCK_OK
             : MOCK_INVALID;
}

static mock_view_t* create_view(const mock_object_t* owner, const amdf_memory_map_info_t* request,
                                uint8_t* base, mock_cache_class_t cache_class) {
  mock_view_t* view = MOCK_CREATE(owner, view);
  if (!view) return NULL;
  view->owner = owner->handle;
  view->info = (amdf_host_mapping_info_t){.flags = request->flags,
                                          .pointer = base + request->byte_offset,
                                          .memory_byte_offset = request->byte_offset,
                                          .byte_length = request->byte_length,
                                          .byte_offset_granularity = 1,
                                          .byte_length_granularity = 1};
  mock_describe_cache(cache_class, &view->info);
  return view;
}

amdf_status_t mock_core_memory_map(mock_memory_t* memory, const amdf_memory_map_info_t* request,
                                   amdf_host_mapping_t** out_view) {
  MOCK_TRY(check_map_request(request, memory->info.byte_length, out_view));
  if (!(memory->info.flags & AMDF_MEMORY_FLAG_HOST_VISIBLE)) return MOCK_UNSUPPORTED;
  MOCK_MAYBE_ANSWER_NULL(memory->object.world, out_view);
  mock_view_t* view = create_view(&memory->object, request, memory->backing->host + memory->offset,
                                  memory->cache_class);
  if (!view) return MOCK_EXHAUSTED;
  // The GPU driver has one persistent mapping, and reports its permissions.
  if (memory->gpu_address) view->info.flags = MAP_FLAGS;
  view->backing = mock_backing_retain(memory->backing);
  ++memory->view_count;
  *out_view = mock_handle_of(&view->object);
  return MOCK_OK;
}

amdf_status_t mock_core_memory_reservation_map(mock_reservation_t* reservation, uint32_t ordinal,
                                               const amdf_memory_map_info_t* request,
                                               amdf_host_mapping_t** out_view) {
  MOCK_TRY(check_map_request(request, reservation->length, out_view));
  if (ordinal >= reservation->projection_count) return MOCK_OUT_OF_RANGE;
  const mock_projection_t* projection = &reservation->projections[ordinal];
  // Map flags and permissions share their READ and WRITE bits.
  if (projection->device || !mock_has_all(projection->info.access, request->flags)) {
    return MOCK_UNSUPPORTED;
  }
  MOCK_MAYBE_ANSWER_NULL(reservation->object.world, out_view);
  mock_view_t* view =
      create_view(&reservation->object, request, reservation->host_pages, MOCK_CACHE_WRITE_BACK);
  if (!view) return MOCK_EXHAUSTED;
  view->ordinal = ordinal;
  ++reservation->view_count;
  *out_view = mock_handle_of(&view->object);
  return MOCK_OK;
}

amdf_status_t mock_core_host_mapping_query_info(mock_view_t* view,
                                                amdf_host_mapping_info_t* out_info) {
  const mock_world_t* world = view->object.world;
  MOCK_CHECK(out_info, HOST_MAPPING_INFO);
  MOCK_ANSWER(out_info, view->info);
  if (world->config.broken & MOCK_BROKEN_CACHE_LINES) out_info->cache_line_size = 512;
  if (mock_lies(world, MOCK_LIE_NULL_POINTERS)) out_info->pointer = NULL;
  if (mock_lies(world, MOCK_LIE_SHORT_MAPPINGS)) out_info->byte_length /= 2;
  if (mock_lies(world, MOCK_LIE_UNKNOWN_VALUES)) {
    out_info->MOCK_VIEW_CACHING =
        AMDF_MOCK_HAS_HOST_PROPERTIES ? MOCK_UNKNOWN_FLAG : MOCK_UNKNOWN_VALUE;
    out_info->flush.kind = out_info->invalidate.kind = MOCK_UNKNOWN_VALUE;
  }
  return MOCK_OK;
}

static amdf_status_t control_reserved_range(const mock_view_t* view,
                                            amdf_host_cache_operation_t operation, uint64_t target,
                                            uint64_t length) {
  mock_reservation_t* reservation = MOCK_FIND(view->owner, reservation);
  const amdf_memory_access_t needed = operation == AMDF_HOST_CACHE_OPERATION_FLUSH
                                          ? AMDF_MEMORY_ACCESS_WRITE
                                          : AMDF_MEMORY_ACCESS_READ;
  while (length) {
    const mock_binding_t* binding =
        reservation ? mock_binding_at(mock_group_of(reservation, view->ordinal)->installed, target)
                    : NULL;
    if (!binding || !(binding->access & needed)) {
      mock_violation(&view->object, MOCK_RULE_CACHE_CONTROL_ON_HOLE,
                     "offset %" PRIu64 " has no backing with the permission", target);
      return MOCK_ERRNO(EFAULT);
    }
    const mock_extent_t extent = mock_binding_extent(binding, target, length);
    mock_cache_control(&extent, operation, &view->object);
    target += extent.length;
    length -= extent.length;
  }
  return MOCK_OK;
}

amdf_status_t mock_core_host_mapping_cache_control(mock_view_t* view,
                                                   amdf_host_cache_operation_t operation,
                                                   uint64_t offset, uint64_t length) {
  const bool flushes = operation == AMDF_HOST_CACHE_OPERATION_FLUSH;
  if (!flushes && operation != AMDF_HOST_CACHE_OPERATION_INVALIDATE) return MOCK_INVALID;
  if (!mock_fits(offset, length, view->info.byte_length)) return MOCK_INVALID;
  if (length == 0) return MOCK_OK;
  if (!(view->info.flags & (flushes ? AMDF_MEMORY_MAP_FLAG_WRITE : AMDF_MEMORY_MAP_FLAG_READ))) {
    return MOCK_API(FAILED_PRECONDITION);
  }
  if (view->info.flush.kind == AMDF_CACHE_TRANSITION_KIND_UNKNOWN) return MOCK_UNSUPPORTED;
  if (mock_is_fast(view->object.world)) return MOCK_OK;
  if (!view->backing) {
    return control_reserved_range(view, operation, view->info.memory_byte_offset + offset, length);
  }
  const uint64_t start = (uint64_t)((uint8_t*)view->info.pointer - view->backing->host);
  mock_cache_control(&(mock_extent_t){view->backing, start + offset, length, false}, operation,
                     &view->object);
  return MOCK_OK;
}

amdf_status_t mock_core_host_mapping_destroy(mock_view_t* view) {
  const amdf_status_t fault = mock_thread()->fault;
  mock_memory_t* memory = MOCK_FIND(view->owner, memory);
  mock_reservation_t* reservation = MOCK_FIND(view->owner, reservation);
  if (memory) {
    --memory->view_count;
    memory->object.stuck |= fault != MOCK_OK;
  } else if (reservation) {
    --reservation->view_count;
    reservation->object.stuck |= fault != MOCK_OK;
  }
  mock_backing_release(view->backing);
  mock_object_destroy(&view->object);
  return fault;
}
