// How much memory a scope has, and how much of it is free.
#include "storage.h"

#if AMDF_MOCK_HAS_SCOPE_CAPACITY
// The bytes of a GPU's own memory, or 0 for a scope that uses the system's.
static uint64_t own_bytes(const mock_scope_t* scope) {
  const bool is_local = scope->kind == AMDF_MEMORY_SCOPE_KIND_LOCAL;
  return is_local ? scope->hardware->gpu->local_gib * MOCK_KIB * MOCK_MIB : 0;
}

static uint64_t scope_capacity(const mock_scope_t* scope) {
  return own_bytes(scope) ? own_bytes(scope) : scope->object.world->config.memory_capacity;
}

static uint64_t bytes_left(uint64_t capacity, uint64_t used) {
  return capacity - mock_min(capacity, used);
}

void mock_describe_capacity(const mock_scope_t* scope, amdf_memory_scope_info_t* info) {
  if (!own_bytes(scope)) info->flags = AMDF_MEMORY_SCOPE_FLAG_SYSTEM_BACKED;
  // A private scope shows that a client must cope with knowing neither number.
  if (scope->kind == AMDF_MEMORY_SCOPE_KIND_PRIVATE) return;
  info->flags |= AMDF_MEMORY_SCOPE_FLAG_AVAILABLE_BYTES;
  info->capacity_byte_length = scope_capacity(scope);
}

amdf_status_t mock_core_memory_scope_sample_observation(mock_scope_t* scope,
                                                        amdf_memory_scope_observation_t* out) {
  const mock_world_t* world = scope->object.world;
  MOCK_CHECK(out, MEMORY_SCOPE_OBSERVATION);
  if (scope->kind == AMDF_MEMORY_SCOPE_KIND_PRIVATE) return MOCK_UNSUPPORTED;
  // One limit covers every allocation of a world, so no scope has more left than that.
  uint64_t available = bytes_left(world->config.memory_capacity, world->allocated_bytes);
  if (own_bytes(scope)) {
    uint64_t used = 0;
    MOCK_FOR_EACH(world, memory, memory) {
      if (memory->local_to == scope->hardware) used += memory->info.native_allocation_byte_length;
    }
    available = mock_min(available, bytes_left(own_bytes(scope), used));
  }
  out->capacity_byte_length = scope_capacity(scope);
  out->available_byte_length = mock_lies(world, MOCK_LIE_ABSURD_COUNTS) ? UINT64_MAX : available;
  return MOCK_OK;
}
#endif
