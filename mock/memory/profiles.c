// Scope and profile queries: matches a list of consumers against a profile.
#include "storage.h"

#define ACCESS_FLAGS                                                                       \
  ((amdf_memory_flags_t)(AMDF_MEMORY_FLAG_QUEUE_STORAGE | AMDF_MEMORY_FLAG_HOST_COHERENT | \
                         AMDF_MEMORY_FLAG_DEVICE_ADDRESS | AMDF_MEMORY_FLAG_MAPPING_SOURCE))

// The size of a profile in the two shapes of memory.h, from ABI 11 on.
enum { FIRST_SHAPE_PROFILE_SIZE = 528, SECOND_SHAPE_PROFILE_SIZE = 576 };

static uint32_t profile_count(const mock_scope_t* scope) {
  static const uint32_t counts[] = {[AMDF_MEMORY_SCOPE_KIND_SYSTEM] = 4,
                                    [AMDF_MEMORY_SCOPE_KIND_LOCAL] = 2,
                                    [AMDF_MEMORY_SCOPE_KIND_PRIVATE] = 1};
  return counts[scope->kind];
}

static amdf_status_t add_consumer(mock_plan_t* plan, const amdf_memory_device_access_t* request) {
  const amdf_memory_access_requirements_t* wanted = &request->requirements;
  mock_device_t* device = MOCK_ARGUMENT(&plan->scope->object, request->device, device);
  if (!device || wanted->reserved || wanted->access & ~MOCK_ALL_ACCESS ||
      wanted->flags & ~ACCESS_FLAGS || wanted->address_kinds >> AMDF_MEMORY_ADDRESS_HOST) {
    return MOCK_INVALID;
  }
  for (uint32_t i = 0; i < plan->count; ++i) {
    if (plan->devices[i] == device) return MOCK_INVALID;
  }
  if (plan->count == MOCK_MAX_CONSUMERS) return MOCK_UNSUPPORTED;
  plan->devices[plan->count++] = device;
  ++*(device->hardware->gpu ? &plan->gpu_count : &plan->npu_count);
  return MOCK_OK;
}

static const amdf_memory_access_capabilities_t* planned_capabilities(const mock_plan_t* plan,
                                                                     uint32_t ordinal) {
  return plan->devices[ordinal]->hardware->gpu ? &plan->gpu : &plan->npu;
}

static bool meets_requirements(const mock_plan_t* plan) {
  amdf_memory_access_t gpu_access = 0;
  for (uint32_t i = 0; i < plan->count; ++i) {
    const amdf_memory_access_requirements_t* wanted = &plan->requests[i].requirements;
    const amdf_memory_access_capabilities_t* offered = planned_capabilities(plan, i);
    if (!mock_has_all(wanted->access, offered->guaranteed_access) ||
        !mock_has_all(offered->supported_access, wanted->access) ||
        !mock_has_all(offered->supported_flags, wanted->flags) ||
        !mock_has_all(offered->address_kinds, wanted->address_kinds)) {
      return false;
    }
    if (offered != &plan->gpu) continue;
    if (gpu_access && gpu_access != wanted->access) return false;
    gpu_access = wanted->access;
  }
  return true;
}

amdf_status_t mock_plan(const mock_scope_t* scope, uint32_t ordinal, uint32_t count,
                        const amdf_memory_device_access_t* requests, mock_plan_t* out_plan) {
  if (count && !requests) return MOCK_INVALID;
  out_plan->scope = scope;
  out_plan->requests = requests;
  out_plan->count = out_plan->gpu_count = out_plan->npu_count = 0;
  for (uint32_t i = 0; i < count; ++i) MOCK_TRY(add_consumer(out_plan, &requests[i]));
  if (ordinal >= profile_count(scope)) return MOCK_OUT_OF_RANGE;
  return mock_describe_profile(out_plan, ordinal) && meets_requirements(out_plan)
             ? MOCK_OK
             : MOCK_UNSUPPORTED;
}

void mock_plan_access(const mock_plan_t* plan, uint32_t ordinal, mock_access_t* out_access) {
  const mock_device_t* device = plan->devices[ordinal];
  const amdf_memory_access_capabilities_t* offered = planned_capabilities(plan, ordinal);
  const amdf_memory_access_requirements_t* wanted = &plan->requests[ordinal].requirements;
  *out_access = (mock_access_t){.device = device->object.handle, .hardware = device->hardware};
  amdf_memory_access_info_t* info = &out_access->info;
  info->ordinal = ordinal;
  info->access = wanted->access;
  info->device_id = device->id;
  info->flags = wanted->flags | offered->guaranteed_flags;
  info->atomic_operations_32 = offered->atomic_operations_32;
  info->atomic_operations_64 = offered->atomic_operations_64;
  info->address_kinds = offered->address_kinds;
  info->reset_epoch = MOCK_RESET_EPOCH;
}

mock_cache_class_t mock_planned_cache_class(const mock_plan_t* plan,
                                            amdf_external_memory_type_t imported_as) {
  if (imported_as == AMDF_EXTERNAL_MEMORY_TYPE_DMA_BUF_FD) return MOCK_CACHE_UNKNOWN;
  if (plan->profile.memory_class == AMDF_MEMORY_CLASS_LOCAL) return MOCK_CACHE_WRITE_COMBINED;
  for (uint32_t i = 0; i < plan->count && plan->scope->object.world->machine->windows; ++i) {
    mock_access_t access;
    mock_plan_access(plan, i, &access);
    if (access.hardware->gpu && !mock_is_coherent(&access)) return MOCK_CACHE_WRITE_BACK_WINDOWS;
  }
  const bool allocates = plan->profile.roles & AMDF_MEMORY_PROFILE_ROLE_CREATE;
  const uint64_t caching = plan->scope->object.world->config.host_caching;
  if (allocates && caching == MOCK_CACHING_READ_CACHED) return MOCK_CACHE_READ_CACHED;
  if (allocates && caching == MOCK_CACHING_UNSTATED) return MOCK_CACHE_UNSTATED;
  return MOCK_CACHE_WRITE_BACK;
}

#if AMDF_MOCK_HAS_HOST_PROPERTIES
static uint32_t planned_properties(const mock_plan_t* plan, amdf_external_memory_type_t type) {
  amdf_host_mapping_info_t view = {0};
  mock_describe_cache(mock_planned_cache_class(plan, type), &view);
  return view.properties;
}

// States what every view of the profile guarantees. For an import that depends on the transport.
static void describe_host_properties(mock_plan_t* plan) {
  amdf_memory_profile_t* profile = &plan->profile;
  if (!(profile->roles & AMDF_MEMORY_PROFILE_ROLE_HOST_MAP)) return;
  if (!(profile->roles & AMDF_MEMORY_PROFILE_ROLE_IMPORT)) {
    profile->host_mapping.properties = planned_properties(plan, AMDF_EXTERNAL_MEMORY_TYPE_NONE);
    return;
  }
  for (uint32_t i = 0; i < profile->external_memory_support_count; ++i) {
    amdf_external_memory_support_t* support = &profile->external_memory_support[i];
    support->host_properties = planned_properties(plan, support->type);
  }
}
#endif

amdf_status_t mock_core_memory_scope_query_info(mock_scope_t* scope,
                                                amdf_memory_scope_info_t* out_info) {
  const mock_world_t* world = scope->object.world;
  MOCK_CHECK(out_info, MEMORY_SCOPE_INFO);
  amdf_memory_scope_info_t info = {.kind = scope->kind,
                                   .memory_profile_count = profile_count(scope)};
  if (scope->hardware) info.physical_endpoint_id = scope->hardware->info.id;
#if AMDF_MOCK_HAS_SCOPE_CAPACITY
  mock_describe_capacity(scope, &info);
#endif
  if (mock_lies(world, MOCK_LIE_ABSURD_COUNTS)) info.memory_profile_count = UINT32_MAX;
  if (mock_lies(world, MOCK_LIE_UNKNOWN_VALUES)) info.kind = MOCK_UNKNOWN_VALUE;
  return MOCK_ANSWER(out_info, info);
}

amdf_status_t mock_core_memory_scope_query_device_profile(
    mock_scope_t* scope, uint32_t ordinal, uint32_t count,
    const amdf_memory_device_access_t* requests, amdf_memory_profile_t* out_profile,
    amdf_memory_access_capabilities_t* out_capabilities) {
  const mock_world_t* world = scope->object.world;
  // A library can be told to accept the sizes of the other shape. The layout stays that of the
  // build.
  const size_t size = world->config.second_memory_shape
                          ? SECOND_SHAPE_PROFILE_SIZE
                          : mock_min(sizeof *out_profile, FIRST_SHAPE_PROFILE_SIZE);
  MOCK_TRY(mock_check_header(out_profile, AMDF_STRUCTURE_TYPE_MEMORY_PROFILE, size));
  if (count && !out_capabilities) return MOCK_INVALID;
  for (uint32_t i = 0; i < count; ++i) MOCK_CHECK(&out_capabilities[i], MEMORY_ACCESS_CAPABILITIES);
  mock_plan_t plan;
  MOCK_TRY(mock_plan(scope, ordinal, count, requests, &plan));
  for (uint32_t i = 0; i < count; ++i) {
    MOCK_ANSWER(&out_capabilities[i], *planned_capabilities(&plan, i));
  }
#if AMDF_MOCK_HAS_HOST_PROPERTIES
  describe_host_properties(&plan);
#endif
  if (mock_lies(world, MOCK_LIE_ABSURD_COUNTS)) {
    plan.profile.external_memory_support_count = UINT32_MAX;
  }
  if (mock_lies(world, MOCK_LIE_UNKNOWN_VALUES)) {
    plan.profile.memory_class = MOCK_UNKNOWN_VALUE;
    plan.profile.roles |= MOCK_UNKNOWN_FLAG;
    plan.profile.supported_flags |= MOCK_UNKNOWN_FLAG;
  }
  return mock_copy_body(out_profile, &plan.profile,
                        mock_min(out_profile->structure_size, sizeof plan.profile));
}
