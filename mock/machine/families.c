// The queue families of each endpoint.
#include "machines.h"

static amdf_queue_family_info_t* add_family(mock_hardware_t* hardware, uint32_t command_type,
                                            amdf_queue_roles_t roles, uint64_t features) {
  const uint32_t ordinal = hardware->info.queue_family_count++;
  amdf_queue_family_info_t* family = &hardware->families[ordinal];
  family->ordinal = ordinal;
  family->command_type = command_type;
  family->publication_modes = AMDF_QUEUE_PUBLICATION_MODE_KERNEL;
  family->format_version = 1;
  family->format_features = features;
  family->roles = roles;
  if (roles & AMDF_QUEUE_ROLE_CACHE_CONTROL) {
    family->cache_operations =
        AMDF_CACHE_OPERATIONS_RELEASE_TO_SYSTEM | AMDF_CACHE_OPERATIONS_ACQUIRE_FROM_SYSTEM;
    family->cache_transition_kinds = AMDF_CACHE_TRANSITION_KINDS_GLOBAL;
  }
  if (roles & AMDF_QUEUE_ROLE_ATOMIC) {
    const uint32_t conditions = AMDF_ATOMIC_WAIT_CONDITION_EQUAL |
                                AMDF_ATOMIC_WAIT_CONDITION_NOT_EQUAL |
                                AMDF_ATOMIC_WAIT_CONDITION_UNSIGNED_GREATER_EQUAL;
    family->atomic_capabilities =
        (amdf_atomic_capabilities_t){MOCK_ALL_ATOMICS, MOCK_ALL_ATOMICS, conditions,
                                     conditions,       MOCK_ALL_ATOMICS, MOCK_ALL_ATOMICS};
  }
  return family;
}

static void offer_user_queues(const mock_config_t* config, amdf_queue_family_info_t* family) {
  const bool is_pm4 = family->command_type == AMDF_QUEUE_COMMAND_TYPE_GPU_PM4;
  family->publication_modes = AMDF_QUEUE_PUBLICATION_MODE_USER;
  family->user_queue_capabilities = AMDF_USER_QUEUE_CAPABILITY_HOST_PRODUCER;
  if (!is_pm4) family->user_queue_capabilities |= AMDF_USER_QUEUE_CAPABILITY_DEVICE_PRODUCER;
  family->producer_modes = AMDF_QUEUE_PRODUCER_MODE_BIT_SINGLE;
  family->priority_capabilities = AMDF_QUEUE_PRIORITY_CAPABILITY_NORMAL;
  if (family->command_type == AMDF_QUEUE_COMMAND_TYPE_GPU_AQL) {
    family->producer_modes |= AMDF_QUEUE_PRODUCER_MODE_BIT_MULTI;
    family->priority_capabilities |=
        AMDF_QUEUE_PRIORITY_CAPABILITY_LOW | AMDF_QUEUE_PRIORITY_CAPABILITY_HIGH;
  }
  family->minimum_ring_byte_length = is_pm4 && config->hrx_build ? MOCK_MIB : MOCK_PAGE;
  family->ring_byte_length_alignment = family->minimum_ring_byte_length;
  family->maximum_ring_byte_length = UINT64_C(1) << 31;
#if AMDF_MOCK_ABI >= 13 && !AMDF_MOCK_HAS_DEVICE_PLACEMENT
  family->placement_capabilities = MOCK_RING_PLACEMENTS;
#endif
#if AMDF_MOCK_ABI >= 14 && !AMDF_MOCK_HAS_DEVICE_PLACEMENT
  mock_describe_publication(config, family->host_publication);
#endif
}

#if AMDF_MOCK_ABI >= 14
void mock_describe_publication(const mock_config_t* config, uint32_t* out_costs) {
  uint32_t cost = AMDF_QUEUE_HOST_PUBLICATION_FLAG_KNOWN;
  if (mock_publish_duty(config) == MOCK_PUBLISH_FLUSH) {
    cost |= AMDF_QUEUE_HOST_PUBLICATION_FLAG_KERNEL_CALL;
  }
  out_costs[AMDF_QUEUE_PLACEMENT_DEFAULT] = out_costs[AMDF_QUEUE_PLACEMENT_HOST_LOCAL] = cost;
}
#endif

static void add_sdma_family(const mock_config_t* config, mock_hardware_t* hardware) {
  uint64_t features = hardware->gpu->sdma_features;
  if (mock_machine(config)->windows) features &= ~(uint64_t)AMDF_GPU_SDMA_FORMAT_FEATURE_USER_GCR;
  if (config->sdma_features != MOCK_UNSET) features = config->sdma_features;
  amdf_queue_roles_t roles = AMDF_QUEUE_ROLE_TRANSFER;
  if (features & AMDF_GPU_SDMA_FORMAT_FEATURE_USER_GCR) roles |= AMDF_QUEUE_ROLE_CACHE_CONTROL;
  add_family(hardware, AMDF_QUEUE_COMMAND_TYPE_GPU_SDMA, roles, features);
}

void mock_describe_families(const mock_config_t* config, mock_hardware_t* hardware) {
  if (hardware->npu) {
    add_family(hardware, AMDF_QUEUE_COMMAND_TYPE_XDNA, AMDF_QUEUE_ROLE_COMPUTE, 0);
    return;
  }
  if (hardware->index < config->queueless_gpus) return;
  const bool windows = mock_machine(config)->windows;
  const bool cdna = hardware->gpu->gfx_major == 9;
  const amdf_queue_roles_t compute_roles =
      AMDF_QUEUE_ROLE_COMPUTE | AMDF_QUEUE_ROLE_TRANSFER | AMDF_QUEUE_ROLE_CACHE_CONTROL;
  if (config->families & MOCK_FAMILY_PM4 && !cdna) {
    amdf_queue_family_info_t* family = add_family(hardware, AMDF_QUEUE_COMMAND_TYPE_GPU_PM4,
                                                  compute_roles | AMDF_QUEUE_ROLE_ATOMIC,
                                                  AMDF_GPU_PM4_FORMAT_FEATURE_ACQUIRE_MEM_GCR);
    if (windows) {
      family->roles |= AMDF_QUEUE_ROLE_VIRTUAL_MEMORY;
      family->kernel_queue_capabilities = AMDF_KERNEL_QUEUE_CAPABILITY_VIRTUAL_MEMORY;
    }
  }
  if (config->families & MOCK_FAMILY_AQL && !windows) {
    uint64_t features = AMDF_GPU_AQL_FORMAT_FEATURE_DISPATCH_TIMESTAMPS;
    if (cdna) features |= AMDF_GPU_AQL_FORMAT_FEATURE_BARRIER_VALUE;
    add_family(hardware, AMDF_QUEUE_COMMAND_TYPE_GPU_AQL, compute_roles, features);
  }
  if (config->families & MOCK_FAMILY_SDMA) add_sdma_family(config, hardware);
  for (uint32_t i = 0; i < hardware->info.queue_family_count && !windows; ++i) {
    offer_user_queues(config, &hardware->families[i]);
  }
}
