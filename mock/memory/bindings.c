// The backing installed in a reservation's mapping groups.
#include "storage.h"

mock_projection_t* mock_group_of(mock_reservation_t* reservation, uint32_t ordinal) {
  return &reservation->projections[reservation->projections[ordinal].info.mapping_access_ordinal];
}

static int compare_targets(const void* left, const void* right) {
  const mock_binding_t *a = left, *b = right;
  return (a->target > b->target) - (a->target < b->target);
}

mock_extent_t mock_binding_extent(const mock_binding_t* binding, uint64_t target, uint64_t length) {
  mock_extent_t extent = binding->extent;
  extent.offset += target - binding->target;
  extent.length = mock_min(length, extent.length - (target - binding->target));
  return extent;
}

bool mock_bindings_hold(const mock_bindings_t* bindings, mock_handle_t memory) {
  for (size_t i = 0; i < bindings->count; ++i) {
    if (bindings->items[i].memory == memory) return true;
  }
  return false;
}

void mock_bindings_clear(mock_bindings_t* bindings) {
  for (size_t i = 0; i < bindings->count; ++i)
    mock_backing_release(bindings->items[i].extent.backing);
  free(bindings->items);
  *bindings = (mock_bindings_t){0};
}

static bool is_mapping_source(const mock_access_t* access, amdf_memory_access_t wanted) {
  return access && access->info.flags & AMDF_MEMORY_FLAG_MAPPING_SOURCE &&
         mock_has_all(access->info.access, wanted);
}

// The host and the NPU share translations, so a source has to suit every member of their group.
static bool suits_host_group(mock_reservation_t* reservation, const mock_projection_t* group,
                             const mock_memory_t* memory, amdf_memory_access_t wanted) {
  for (uint32_t i = 0; i < reservation->projection_count; ++i) {
    const mock_handle_t device = reservation->projections[i].device;
    if (device && mock_group_of(reservation, i) == group &&
        !is_mapping_source(mock_access_of(memory, device), wanted)) {
      return false;
    }
  }
  return memory->info.flags & AMDF_MEMORY_FLAG_HOST_MAPPING_SOURCE;
}

static bool is_gpu_group(const mock_projection_t* group) {
  return group->hardware && group->hardware->gpu;
}

static amdf_status_t resolve_source(mock_reservation_t* reservation, uint32_t ordinal,
                                    const amdf_memory_mapping_update_t* update,
                                    mock_binding_t* binding) {
  const mock_projection_t* projection = &reservation->projections[ordinal];
  const mock_projection_t* group = mock_group_of(reservation, ordinal);
  const mock_memory_t* memory = MOCK_ARGUMENT(&reservation->object, update->memory, memory);
  if (!memory || !update->access || update->access & ~MOCK_ALL_ACCESS) return MOCK_INVALID;
  if (!projection->device && update->memory_access_ordinal) return MOCK_INVALID;
  if (!mock_fits(update->source_byte_offset, update->byte_length, memory->info.byte_length)) {
    return MOCK_OUT_OF_RANGE;
  }
  const mock_access_t* access = NULL;
  if (projection->device) {
    if (update->memory_access_ordinal >= memory->info.access_count) return MOCK_OUT_OF_RANGE;
    access = &memory->accesses[update->memory_access_ordinal];
    if (access->device != projection->device || !is_mapping_source(access, update->access)) {
      return MOCK_UNSUPPORTED;
    }
  }
  const uint64_t offset = memory->offset + update->source_byte_offset;
  if (!mock_has_all(projection->info.access, update->access) ||
      !(update->access & AMDF_MEMORY_ACCESS_READ) ||
      (memory->info.source_byte_offset + update->source_byte_offset) %
          projection->info.mapping_granularity ||
      (!is_gpu_group(group) && !suits_host_group(reservation, group, memory, update->access))) {
    return MOCK_UNSUPPORTED;
  }
  binding->extent = (mock_extent_t){mock_backing_retain(memory->backing), offset,
                                    update->byte_length, access && mock_is_coherent(access)};
  binding->memory = memory->object.handle;
  binding->access = update->access;
  return MOCK_OK;
}

#if AMDF_MOCK_HAS_PREVIOUS_MEMORY
// Checks what a library checks: that the previous backing is a source that the group could hold.
static amdf_status_t resolve_previous(mock_reservation_t* reservation, uint32_t ordinal,
                                      const amdf_memory_mapping_update_t* update,
                                      mock_binding_t* binding) {
  const uint32_t access_ordinal = update->previous_memory_access_ordinal;
  const uint64_t offset = update->previous_source_byte_offset;
  if (update->reserved) return MOCK_INVALID;
  if (!update->previous_memory) return access_ordinal || offset ? MOCK_INVALID : MOCK_OK;
  const mock_projection_t* projection = &reservation->projections[ordinal];
  const mock_projection_t* group = mock_group_of(reservation, ordinal);
  const mock_memory_t* memory =
      MOCK_ARGUMENT(&reservation->object, update->previous_memory, memory);
  if (!memory || (!projection->device && access_ordinal)) return MOCK_INVALID;
  if (!mock_fits(offset, update->byte_length, memory->info.byte_length) ||
      (projection->device && access_ordinal >= memory->info.access_count)) {
    return MOCK_OUT_OF_RANGE;
  }
  // The access may be that of any device of the group.
  bool admitted = !projection->device;
  for (uint32_t i = 0; i < reservation->projection_count && !admitted; ++i) {
    const mock_access_t* access = &memory->accesses[access_ordinal];
    admitted = mock_group_of(reservation, i) == group &&
               reservation->projections[i].device == access->device && is_mapping_source(access, 0);
  }
  if (!admitted || (memory->info.source_byte_offset + offset) % group->info.mapping_granularity ||
      (!is_gpu_group(group) && !suits_host_group(reservation, group, memory, 0))) {
    return MOCK_UNSUPPORTED;
  }
  binding->previous_memory = memory->object.handle;
  binding->previous_offset = memory->offset + offset;
  return MOCK_OK;
}
#endif

// The first offset of an update's range that does not hold what the update says, or its end.
static uint64_t end_of_true_claim(const mock_projection_t* group, const mock_binding_t* update) {
  const uint64_t end = mock_binding_end(update);
  uint64_t reached = update->target;
  MOCK_FOR_EACH_BINDING(group->installed, update->target, end, old) {
    if (!update->previous_memory) return mock_max(reached, old->target);
    const uint64_t claimed_offset = update->previous_offset + (reached - update->target);
    if (old->target > reached || old->memory != update->previous_memory ||
        mock_binding_extent(old, reached, 0).offset != claimed_offset) {
      return reached;
    }
    reached = mock_min(end, mock_binding_end(old));
  }
  return update->previous_memory ? reached : end;
}

void mock_check_previous_backing(const mock_reservation_t* reservation,
                                 const mock_projection_t* group, const mock_bindings_t* batch) {
  if (!AMDF_MOCK_HAS_PREVIOUS_MEMORY || mock_is_fast(reservation->object.world)) return;
  for (size_t i = 0; i < batch->count; ++i) {
    const mock_binding_t* update = &batch->items[i];
    const uint64_t target = end_of_true_claim(group, update);
    if (target == mock_binding_end(update)) continue;
    mock_violation(&reservation->object, MOCK_RULE_FALSE_PREVIOUS_BACKING,
                   "offset %" PRIu64 " is not %s, as an update says", target,
                   update->previous_memory ? "bound to that part of that memory" : "a hole");
  }
}

static amdf_status_t resolve_update(mock_reservation_t* reservation, uint32_t ordinal,
                                    const amdf_memory_mapping_update_t* update,
                                    mock_binding_t* out_binding) {
  const uint64_t unit = reservation->projections[ordinal].info.mapping_granularity;
  // The last unit is short if the reservation's length is no multiple of it.
  const bool reaches_end = update->target_byte_offset + update->byte_length == reservation->length;
  if (update->byte_length == 0 || update->target_byte_offset % unit ||
      (update->byte_length % unit && !reaches_end) ||
      !mock_fits(update->target_byte_offset, update->byte_length, reservation->length)) {
    return MOCK_OUT_OF_RANGE;
  }
  *out_binding =
      (mock_binding_t){.target = update->target_byte_offset, .extent.length = update->byte_length};
#if AMDF_MOCK_HAS_PREVIOUS_MEMORY
  MOCK_TRY(resolve_previous(reservation, ordinal, update, out_binding));
#endif
  if (update->memory) return resolve_source(reservation, ordinal, update, out_binding);
  return update->memory_access_ordinal || update->access || update->source_byte_offset
             ? MOCK_INVALID
             : MOCK_OK;
}

static amdf_status_t resolve_batch(mock_reservation_t* reservation, uint32_t ordinal,
                                   uint32_t count, const amdf_memory_mapping_update_t* updates,
                                   mock_bindings_t* batch) {
  for (; batch->count < count; ++batch->count) {
    MOCK_TRY(
        resolve_update(reservation, ordinal, &updates[batch->count], &batch->items[batch->count]));
  }
  qsort(batch->items, count, sizeof *batch->items, compare_targets);
  for (uint32_t i = 1; i < count; ++i) {
    const mock_binding_t* before = &batch->items[i - 1];
    if (before->target + before->extent.length > batch->items[i].target) return MOCK_INVALID;
  }
  return MOCK_OK;
}

amdf_status_t mock_bindings_prepare(mock_reservation_t* reservation, uint32_t ordinal,
                                    uint32_t count, const amdf_memory_mapping_update_t* updates,
                                    mock_bindings_t* out_batch) {
  *out_batch = (mock_bindings_t){0};
  if (count == 0) return MOCK_OK;
  if (!updates) return MOCK_INVALID;
  out_batch->items = calloc(count, sizeof *out_batch->items);
  if (!out_batch->items) return MOCK_EXHAUSTED;
  const amdf_status_t status = resolve_batch(reservation, ordinal, count, updates, out_batch);
  if (status != MOCK_OK) mock_bindings_clear(out_batch);
  return status;
}

// Every source of a host group has been in a file since its creation, so no pages move here.
static amdf_status_t remap_pages(uint8_t* pages, const mock_binding_t* binding) {
  const mock_extent_t* extent = &binding->extent;
  const int error = extent->backing ? mock_os_map_file(extent->backing->file, extent->offset,
                                                       pages + binding->target, extent->length,
                                                       binding->access & AMDF_MEMORY_ACCESS_WRITE)
                                    : mock_os_make_hole(pages + binding->target, extent->length);
  return error ? MOCK_ERRNO(error) : MOCK_OK;
}

amdf_status_t mock_bindings_apply(mock_reservation_t* reservation, mock_projection_t* group,
                                  const mock_bindings_t* batch) {
  for (size_t i = 0; i < batch->count; ++i) {
    if (!is_gpu_group(group)) MOCK_TRY(remap_pages(reservation->host_pages, &batch->items[i]));
    if (!mock_tree_install(&group->installed, &batch->items[i])) return MOCK_EXHAUSTED;
  }
  return MOCK_OK;
}
