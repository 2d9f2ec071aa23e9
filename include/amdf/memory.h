#pragma once
#include <stdint.h>
#include "amdf/base.h"
typedef uint32_t amdf_memory_class_t;
typedef uint32_t amdf_memory_placement_kind_t;
typedef uint32_t amdf_memory_placement_kinds_t;
typedef uint64_t amdf_memory_flags_t;
typedef uint32_t amdf_memory_access_t;
typedef uint32_t amdf_memory_address_kind_t;
typedef uint64_t amdf_memory_address_kinds_t;
typedef uint32_t amdf_memory_map_flags_t;
typedef uint64_t amdf_atomic_operations_t;
typedef uint32_t amdf_atomic_wait_conditions_t;
typedef uint32_t amdf_atomic_scope_t;
typedef uint32_t amdf_external_memory_type_t;
typedef uint64_t amdf_memory_profile_roles_t;
typedef uint32_t amdf_external_memory_support_flags_t;
typedef uint32_t amdf_host_cacheability_t;
typedef uint32_t amdf_memory_scope_kind_t;
typedef uint32_t amdf_host_cache_operation_t;
typedef uint32_t amdf_cache_operation_t;
typedef uint64_t amdf_cache_operations_t;
typedef uint32_t amdf_cache_transition_kind_t;
typedef uint32_t amdf_cache_transition_kinds_t;
typedef uint32_t amdf_cache_transition_executor_t;
typedef uint32_t amdf_host_cache_instruction_t;
typedef uint32_t amdf_host_cache_fence_t;
typedef uint32_t amdf_memory_site_kind_t;
typedef uint64_t amdf_memory_pair_flags_t;
#define AMDF_EXTERNAL_MEMORY_TYPE_COUNT ((uint32_t)5u)
#define AMDF_MEMORY_PROFILE_EXTERNAL_SUPPORT_CAPACITY ((uint32_t)5u)
#define AMDF_MEMORY_PROFILE_ORDINAL_UNKNOWN ((uint32_t)4294967295u)
#define AMDF_ADDRESS_DOMAIN_ORDINAL_NONE ((uint32_t)4294967295u)
enum amdf_memory_class_e {
  AMDF_MEMORY_CLASS_UNKNOWN = 0,
  AMDF_MEMORY_CLASS_SYSTEM = 1,
  AMDF_MEMORY_CLASS_LOCAL = 2,
  AMDF_MEMORY_CLASS_PRIVATE = 3,
};
enum amdf_memory_placement_kind_e {
  AMDF_MEMORY_PLACEMENT_KIND_NONE = 0,
  AMDF_MEMORY_PLACEMENT_KIND_HOST_NUMA = 1,
};
enum amdf_memory_flag_bits_e {
  AMDF_MEMORY_FLAG_HOST_VISIBLE = 1,
  AMDF_MEMORY_FLAG_DEVICE_LOCAL = 2,
  AMDF_MEMORY_FLAG_SHAREABLE = 4,
  AMDF_MEMORY_FLAG_QUEUE_STORAGE = 8,
  AMDF_MEMORY_FLAG_HOST_COHERENT = 16,
  AMDF_MEMORY_FLAG_DEVICE_ADDRESS = 32,
  AMDF_MEMORY_FLAG_MAPPING_SOURCE = 64,
  AMDF_MEMORY_FLAG_HOST_MAPPING_SOURCE = 128,
};
enum amdf_memory_access_bit_e {
  AMDF_MEMORY_ACCESS_READ = 1,
  AMDF_MEMORY_ACCESS_WRITE = 2,
  AMDF_MEMORY_ACCESS_EXECUTE = 4,
};
enum amdf_memory_address_kind_e {
  AMDF_MEMORY_ADDRESS_GPU = 0,
  AMDF_MEMORY_ADDRESS_XDNA_DMA = 1,
  AMDF_MEMORY_ADDRESS_XDNA_FIRMWARE = 2,
  AMDF_MEMORY_ADDRESS_HOST = 3,
};
enum amdf_memory_map_flag_bits_e {
  AMDF_MEMORY_MAP_FLAG_READ = 1,
  AMDF_MEMORY_MAP_FLAG_WRITE = 2,
};
enum amdf_atomic_operation_bits_e {
  AMDF_ATOMIC_OPERATION_WAIT = 1,
  AMDF_ATOMIC_OPERATION_STORE = 2,
  AMDF_ATOMIC_OPERATION_ADD = 4,
  AMDF_ATOMIC_OPERATION_SUBTRACT = 8,
  AMDF_ATOMIC_OPERATION_AND = 16,
  AMDF_ATOMIC_OPERATION_OR = 32,
  AMDF_ATOMIC_OPERATION_XOR = 64,
};
enum amdf_atomic_wait_condition_bits_e {
  AMDF_ATOMIC_WAIT_CONDITION_EQUAL = 1,
  AMDF_ATOMIC_WAIT_CONDITION_NOT_EQUAL = 2,
  AMDF_ATOMIC_WAIT_CONDITION_UNSIGNED_GREATER_EQUAL = 4,
};
enum amdf_atomic_scope_e {
  AMDF_ATOMIC_SCOPE_NONE = 0,
  AMDF_ATOMIC_SCOPE_DEVICE = 1,
  AMDF_ATOMIC_SCOPE_FABRIC = 2,
  AMDF_ATOMIC_SCOPE_SYSTEM = 3,
};
enum amdf_external_memory_type_e {
  AMDF_EXTERNAL_MEMORY_TYPE_NONE = 0,
  AMDF_EXTERNAL_MEMORY_TYPE_DMA_BUF_FD = 1,
  AMDF_EXTERNAL_MEMORY_TYPE_OPAQUE_FD = 2,
  AMDF_EXTERNAL_MEMORY_TYPE_D3D12_RESOURCE = 3,
  AMDF_EXTERNAL_MEMORY_TYPE_HOST_POINTER = 4,
  AMDF_EXTERNAL_MEMORY_TYPE_DEVICE_ADDRESS = 5,
};
enum amdf_memory_profile_role_bits_e {
  AMDF_MEMORY_PROFILE_ROLE_CREATE = 1,
  AMDF_MEMORY_PROFILE_ROLE_REGISTER = 2,
  AMDF_MEMORY_PROFILE_ROLE_IMPORT = 4,
  AMDF_MEMORY_PROFILE_ROLE_EXPORT = 8,
  AMDF_MEMORY_PROFILE_ROLE_HOST_MAP = 16,
  AMDF_MEMORY_PROFILE_ROLE_MAPPING_SOURCE = 32,
  AMDF_MEMORY_PROFILE_ROLE_MAPPING_TARGET = 64,
};
enum amdf_external_memory_support_flag_bits_e {
  AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_IMPORT = 1,
  AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_EXPORT = 2,
  AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_SOURCE_OFFSET = 4,
  AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_CROSS_PROCESS = 8,
  AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_FOREIGN_API = 16,
};
enum amdf_host_cacheability_e {
  AMDF_HOST_CACHEABILITY_UNKNOWN = 0,
  AMDF_HOST_CACHEABILITY_WRITE_BACK = 2,
  AMDF_HOST_CACHEABILITY_WRITE_COMBINED = 3,
  AMDF_HOST_CACHEABILITY_UNCACHED = 4,
};
enum amdf_memory_scope_kind_e {
  AMDF_MEMORY_SCOPE_KIND_SYSTEM = 0,
  AMDF_MEMORY_SCOPE_KIND_LOCAL = 1,
  AMDF_MEMORY_SCOPE_KIND_PRIVATE = 2,
};
enum amdf_host_cache_operation_e {
  AMDF_HOST_CACHE_OPERATION_NONE = 0,
  AMDF_HOST_CACHE_OPERATION_FLUSH = 1,
  AMDF_HOST_CACHE_OPERATION_INVALIDATE = 2,
};
enum amdf_cache_operation_e {
  AMDF_CACHE_OPERATION_NONE = 0,
  AMDF_CACHE_OPERATION_RELEASE_TO_SYSTEM = 1,
  AMDF_CACHE_OPERATION_ACQUIRE_FROM_SYSTEM = 2,
};
enum amdf_cache_operation_bits_e {
  AMDF_CACHE_OPERATIONS_RELEASE_TO_SYSTEM = 2,
  AMDF_CACHE_OPERATIONS_ACQUIRE_FROM_SYSTEM = 4,
};
enum amdf_cache_transition_kind_e {
  AMDF_CACHE_TRANSITION_KIND_UNKNOWN = 0,
  AMDF_CACHE_TRANSITION_KIND_NONE = 1,
  AMDF_CACHE_TRANSITION_KIND_RANGE = 2,
  AMDF_CACHE_TRANSITION_KIND_GLOBAL = 3,
};
enum amdf_cache_transition_kind_bits_e {
  AMDF_CACHE_TRANSITION_KINDS_RANGE = 4,
  AMDF_CACHE_TRANSITION_KINDS_GLOBAL = 8,
};
enum amdf_cache_transition_executor_e {
  AMDF_CACHE_TRANSITION_EXECUTOR_NONE = 0,
  AMDF_CACHE_TRANSITION_EXECUTOR_QUEUE = 1,
  AMDF_CACHE_TRANSITION_EXECUTOR_PROGRAM = 2,
  AMDF_CACHE_TRANSITION_EXECUTOR_HOST_DIRECT = 3,
  AMDF_CACHE_TRANSITION_EXECUTOR_HOST_API = 4,
};
enum amdf_host_cache_instruction_e {
  AMDF_HOST_CACHE_INSTRUCTION_NONE = 0,
  AMDF_HOST_CACHE_INSTRUCTION_X86_CLFLUSH = 1,
  AMDF_HOST_CACHE_INSTRUCTION_X86_CLFLUSHOPT = 2,
  AMDF_HOST_CACHE_INSTRUCTION_X86_CLWB = 3,
};
enum amdf_host_cache_fence_e {
  AMDF_HOST_CACHE_FENCE_NONE = 0,
  AMDF_HOST_CACHE_FENCE_X86_SFENCE = 1,
  AMDF_HOST_CACHE_FENCE_X86_MFENCE = 2,
};
enum amdf_memory_site_kind_e {
  AMDF_MEMORY_SITE_KIND_DEVICE = 0,
  AMDF_MEMORY_SITE_KIND_HOST = 1,
};
enum amdf_memory_pair_flag_bits_e {
  AMDF_MEMORY_PAIR_FLAG_SHARED_BACKING_REACHABLE = 1,
  AMDF_MEMORY_PAIR_FLAG_MAPPING_SOURCE = 2,
  AMDF_MEMORY_PAIR_FLAG_FIXED_COST_KNOWN = 4,
};
typedef struct amdf_memory_placement_t amdf_memory_placement_t;
typedef struct amdf_atomic_capabilities_t amdf_atomic_capabilities_t;
typedef struct amdf_atomic_reach_t amdf_atomic_reach_t;
typedef struct amdf_external_memory_provenance_t amdf_external_memory_provenance_t;
typedef union amdf_external_memory_payload_t amdf_external_memory_payload_t;
typedef struct amdf_external_memory_t amdf_external_memory_t;
typedef struct amdf_external_memory_support_t amdf_external_memory_support_t;
typedef struct amdf_memory_construction_capabilities_t amdf_memory_construction_capabilities_t;
typedef struct amdf_memory_address_capabilities_t amdf_memory_address_capabilities_t;
typedef struct amdf_memory_access_requirements_t amdf_memory_access_requirements_t;
typedef struct amdf_memory_device_access_t amdf_memory_device_access_t;
typedef struct amdf_memory_access_capabilities_t amdf_memory_access_capabilities_t;
typedef struct amdf_host_mapping_capabilities_t amdf_host_mapping_capabilities_t;
typedef struct amdf_memory_profile_t amdf_memory_profile_t;
typedef struct amdf_memory_scope_info_t amdf_memory_scope_info_t;
typedef struct amdf_memory_create_info_t amdf_memory_create_info_t;
typedef struct amdf_memory_info_t amdf_memory_info_t;
typedef struct amdf_memory_access_info_t amdf_memory_access_info_t;
typedef struct amdf_memory_import_info_t amdf_memory_import_info_t;
typedef struct amdf_memory_export_info_t amdf_memory_export_info_t;
typedef struct amdf_memory_map_info_t amdf_memory_map_info_t;
typedef struct amdf_cache_transition_t amdf_cache_transition_t;
typedef struct amdf_host_mapping_info_t amdf_host_mapping_info_t;
typedef struct amdf_memory_site_t amdf_memory_site_t;
typedef struct amdf_memory_profile_site_t amdf_memory_profile_site_t;
typedef struct amdf_memory_profile_pair_query_t amdf_memory_profile_pair_query_t;
typedef struct amdf_memory_pair_info_t amdf_memory_pair_info_t;
typedef void (*amdf_external_memory_release_fn_t)(void* user_data, amdf_external_memory_type_t type, amdf_external_memory_payload_t payload);
struct amdf_memory_placement_t {
  amdf_memory_placement_kind_t kind;
  uint32_t node;
};
struct amdf_atomic_capabilities_t {
  amdf_atomic_operations_t operations_32;
  amdf_atomic_operations_t operations_64;
  amdf_atomic_wait_conditions_t wait_conditions_32;
  amdf_atomic_wait_conditions_t wait_conditions_64;
  amdf_atomic_operations_t operations_without_dispatch_32;
  amdf_atomic_operations_t operations_without_dispatch_64;
};
struct amdf_atomic_reach_t {
  amdf_atomic_scope_t scope_32;
  amdf_atomic_scope_t scope_64;
};
struct amdf_external_memory_provenance_t {
  uint64_t words[2];
};
union amdf_external_memory_payload_t {
  int64_t file_descriptor;
  void* native_handle;
  void* host_pointer;
  uint64_t device_address;
};
struct amdf_external_memory_t {
  amdf_external_memory_type_t type;
  uint32_t reserved;
  amdf_external_memory_payload_t payload;
  amdf_external_memory_provenance_t provenance;
  uint64_t source_byte_offset;
  uint64_t byte_length;
  amdf_physical_memory_id_t physical_backing_id;
  amdf_external_memory_release_fn_t release;
  void* release_user_data;
};
struct amdf_external_memory_support_t {
  amdf_external_memory_type_t type;
  amdf_external_memory_support_flags_t flags;
  amdf_external_memory_provenance_t provenance;
  uint64_t source_offset_alignment;
  uint64_t byte_length_alignment;
  uint64_t maximum_byte_length;
};
struct amdf_memory_construction_capabilities_t {
  uint64_t maximum_byte_length;
  uint64_t byte_length_granularity;
  uint64_t registered_host_pointer_alignment;
  amdf_host_cacheability_t registered_host_cacheability;
  amdf_memory_placement_kinds_t placement_kinds;
  uint64_t minimum_alignment;
  uint64_t maximum_alignment;
  uint64_t native_byte_length_granularity;
  uint64_t native_byte_length_prefix;
};
struct amdf_memory_address_capabilities_t {
  uint32_t address_domain_ordinal;
  uint32_t address_bit_count;
  uint64_t minimum_address;
  uint64_t maximum_address;
  uint64_t minimum_alignment;
};
struct amdf_memory_access_requirements_t {
  amdf_memory_access_t access;
  uint32_t reserved;
  amdf_memory_flags_t flags;
  amdf_memory_address_kinds_t address_kinds;
};
struct amdf_memory_device_access_t {
  amdf_device_t* device;
  amdf_memory_access_requirements_t requirements;
};
struct amdf_memory_access_capabilities_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_memory_access_t guaranteed_access;
  amdf_memory_access_t supported_access;
  amdf_memory_flags_t guaranteed_flags;
  amdf_memory_flags_t supported_flags;
  amdf_atomic_operations_t atomic_operations_32;
  amdf_atomic_operations_t atomic_operations_64;
  amdf_memory_address_capabilities_t device_address;
  amdf_memory_address_kinds_t address_kinds;
};
struct amdf_host_mapping_capabilities_t {
  uint64_t maximum_byte_length;
  uint64_t byte_offset_granularity;
  uint64_t byte_length_granularity;
  amdf_memory_map_flags_t supported_access;
  uint32_t reserved;
};
struct amdf_memory_profile_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  uint32_t ordinal;
  amdf_memory_class_t memory_class;
  amdf_memory_profile_roles_t roles;
  amdf_memory_flags_t guaranteed_flags;
  amdf_memory_flags_t supported_flags;
  amdf_memory_construction_capabilities_t allocation;
  amdf_memory_construction_capabilities_t registration;
  amdf_memory_construction_capabilities_t import;
  amdf_host_mapping_capabilities_t host_mapping;
  uint32_t external_memory_support_count;
  uint32_t reserved;
  amdf_external_memory_support_t external_memory_support[AMDF_MEMORY_PROFILE_EXTERNAL_SUPPORT_CAPACITY];
};
struct amdf_memory_scope_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_memory_scope_kind_t kind;
  uint32_t memory_profile_count;
  amdf_endpoint_id_t physical_endpoint_id;
};
struct amdf_memory_create_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t memory_profile_ordinal;
  uint32_t access_count;
  amdf_memory_flags_t required_flags;
  uint64_t byte_length;
  uint64_t minimum_alignment;
  void* registered_host_pointer;
  const amdf_memory_device_access_t* accesses;
  amdf_host_cacheability_t registered_host_cacheability;
  uint32_t reserved;
  amdf_memory_placement_t placement;
};
struct amdf_memory_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  uint32_t memory_profile_ordinal;
  amdf_memory_class_t memory_class;
  uint32_t access_count;
  uint32_t reserved;
  amdf_memory_flags_t flags;
  uint64_t source_byte_offset;
  uint64_t byte_length;
  uint64_t alignment;
  uint64_t native_allocation_byte_length;
  uint64_t native_allocation_granularity;
  amdf_physical_memory_id_t physical_backing_id;
  amdf_memory_placement_t placement;
};
struct amdf_memory_access_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  uint32_t ordinal;
  amdf_memory_access_t access;
  amdf_device_id_t device_id;
  amdf_memory_flags_t flags;
  amdf_atomic_operations_t atomic_operations_32;
  amdf_atomic_operations_t atomic_operations_64;
  uint32_t address_domain_ordinal;
  uint32_t reserved;
  amdf_memory_address_kinds_t address_kinds;
  uint64_t reset_epoch;
};
struct amdf_memory_import_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t memory_profile_ordinal;
  uint32_t access_count;
  amdf_memory_flags_t required_flags;
  uint64_t minimum_alignment;
  const amdf_memory_device_access_t* accesses;
};
struct amdf_memory_export_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  amdf_external_memory_type_t external_memory_type;
  uint32_t reserved;
  uint64_t byte_offset;
  uint64_t byte_length;
};
struct amdf_memory_map_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint64_t byte_offset;
  uint64_t byte_length;
  amdf_memory_map_flags_t flags;
};
struct amdf_cache_transition_t {
  amdf_cache_transition_kind_t kind;
  amdf_cache_transition_executor_t executor;
  amdf_cache_operation_t operation;
  amdf_host_cache_operation_t host_operation;
  amdf_host_cache_instruction_t host_instruction;
  amdf_host_cache_fence_t host_fence_before;
  amdf_host_cache_fence_t host_fence_after;
  uint64_t range_granularity;
};
struct amdf_host_mapping_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_memory_map_flags_t flags;
  amdf_host_cacheability_t cacheability;
  void* pointer;
  uint64_t memory_byte_offset;
  uint64_t byte_length;
  uint64_t byte_offset_granularity;
  uint64_t byte_length_granularity;
  uint32_t cache_line_size;
  uint32_t reserved;
  amdf_cache_transition_t flush;
  amdf_cache_transition_t invalidate;
};
struct amdf_memory_site_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  amdf_memory_site_kind_t kind;
  uint32_t reserved;
  union {
    struct {
      amdf_memory_t* memory;
      uint32_t access_ordinal;
      uint32_t queue_family_ordinal;
    } device;
    struct {
      amdf_host_mapping_t* mapping;
      amdf_memory_t* source_memory;
    } host;
  } value;
};
struct amdf_memory_profile_site_t {
  amdf_memory_site_kind_t kind;
  uint32_t reserved;
  union {
    struct {
      uint32_t access_ordinal;
      uint32_t queue_family_ordinal;
    } device;
    amdf_memory_map_flags_t host_access;
  } value;
};
struct amdf_memory_profile_pair_query_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t memory_profile_ordinal;
  uint32_t access_count;
  amdf_memory_flags_t required_flags;
  const amdf_memory_device_access_t* accesses;
  amdf_host_cacheability_t registered_host_cacheability;
  uint32_t reserved;
  amdf_external_memory_type_t external_memory_type;
  uint32_t external_memory_reserved;
  amdf_external_memory_provenance_t external_memory_provenance;
  amdf_memory_profile_site_t producer;
  amdf_memory_profile_site_t consumer;
};
struct amdf_memory_pair_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_memory_pair_flags_t flags;
  amdf_cache_transition_t release;
  amdf_cache_transition_t acquire;
  amdf_atomic_reach_t atomic_reach;
  uint64_t estimated_fixed_cost_nanoseconds;
};
