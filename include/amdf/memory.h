// Finding, creating and mapping memory, and making writes to it visible.

#ifndef AMDF_MEMORY_H_
#define AMDF_MEMORY_H_

#include "amdf/base.h"
#include "amdf/memory_access.h"
#include "amdf/memory_external.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Room for external memory types in a profile.
#define AMDF_MEMORY_PROFILE_EXTERNAL_SUPPORT_CAPACITY 5u

/// Stands for the profile of memory that has none to query.
#define AMDF_MEMORY_PROFILE_ORDINAL_UNKNOWN UINT32_MAX

/// Stands for the host's address space, or for having no address.
#define AMDF_ADDRESS_DOMAIN_ORDINAL_NONE UINT32_MAX

/// Who owns a scope: the instance (`SYSTEM`), an endpoint (`LOCAL`), or a device or context
/// (`PRIVATE`).
typedef uint32_t amdf_memory_scope_kind_t;
enum amdf_memory_scope_kind_e {
  AMDF_MEMORY_SCOPE_KIND_SYSTEM = 0,
  AMDF_MEMORY_SCOPE_KIND_LOCAL = 1,
  AMDF_MEMORY_SCOPE_KIND_PRIVATE = 2,
};

/// Describes a scope.
typedef struct amdf_memory_scope_info_t {
  /// `AMDF_STRUCTURE_TYPE_MEMORY_SCOPE_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_memory_scope_kind_t kind;
  uint32_t memory_profile_count;
  /// Zero unless the scope is `LOCAL`.
  amdf_endpoint_id_t physical_endpoint_id;
} amdf_memory_scope_info_t;

/// What a profile is for. None has both `CREATE` and `REGISTER`.
typedef uint64_t amdf_memory_profile_roles_t;
enum amdf_memory_profile_role_bits_e {
  AMDF_MEMORY_PROFILE_ROLE_CREATE = 1u << 0,
  AMDF_MEMORY_PROFILE_ROLE_REGISTER = 1u << 1,
  AMDF_MEMORY_PROFILE_ROLE_IMPORT = 1u << 2,
  AMDF_MEMORY_PROFILE_ROLE_EXPORT = 1u << 3,
  AMDF_MEMORY_PROFILE_ROLE_HOST_MAP = 1u << 4,
  AMDF_MEMORY_PROFILE_ROLE_MAPPING_SOURCE = 1u << 5,
  AMDF_MEMORY_PROFILE_ROLE_MAPPING_TARGET = 1u << 6,
};

/// Limits on one way of getting memory.
typedef struct amdf_memory_construction_capabilities_t {
  uint64_t maximum_byte_length;
  uint64_t byte_length_granularity;
  uint64_t registered_host_pointer_alignment;
  /// How pages must be cached to be registered. Only the caller can know that they are.
  amdf_host_cacheability_t registered_host_cacheability;
  amdf_memory_placement_kinds_t placement_kinds;
  /// The alignment given unasked.
  uint64_t minimum_alignment;
  uint64_t maximum_alignment;
  uint64_t native_byte_length_granularity;
  /// Hidden bytes before a new allocation. Its true size is this plus the length, rounded up to the
  /// native granularity.
  uint64_t native_byte_length_prefix;
} amdf_memory_construction_capabilities_t;

/// Bounds, both inclusive, on every device address that a profile gives. Zero if it gives none.
typedef struct amdf_memory_address_capabilities_t {
  uint32_t address_domain_ordinal;
  uint32_t address_bit_count;
  uint64_t minimum_address;
  uint64_t maximum_address;
  uint64_t minimum_alignment;
} amdf_memory_address_capabilities_t;

/// What one device needs from memory.
typedef struct amdf_memory_access_requirements_t {
  amdf_memory_access_t access;
  uint32_t reserved;
  /// Properties of the access only, not of the storage.
  amdf_memory_flags_t flags;
  amdf_memory_address_kinds_t address_kinds;
} amdf_memory_access_requirements_t;

/// A device that will use some memory. The device must outlive the memory; nothing checks that.
typedef struct amdf_memory_device_access_t {
  amdf_device_t* device;
  amdf_memory_access_requirements_t requirements;
} amdf_memory_device_access_t;

/// What a profile offers one device: always (guaranteed) and on request (supported).
typedef struct amdf_memory_access_capabilities_t {
  /// `AMDF_STRUCTURE_TYPE_MEMORY_ACCESS_CAPABILITIES`.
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
} amdf_memory_access_capabilities_t;

/// Limits on the range and permissions of a host mapping.
typedef struct amdf_host_mapping_capabilities_t {
  uint64_t maximum_byte_length;
  uint64_t byte_offset_granularity;
  uint64_t byte_length_granularity;
  amdf_memory_map_flags_t supported_access;
  uint32_t reserved;
} amdf_host_mapping_capabilities_t;

/// One combination that works. Build each request from a single profile. Limits for a role that it
/// lacks are zero.
typedef struct amdf_memory_profile_t {
  /// `AMDF_STRUCTURE_TYPE_MEMORY_PROFILE`.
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
  amdf_external_memory_support_t
      external_memory_support[AMDF_MEMORY_PROFILE_EXTERNAL_SUPPORT_CAPACITY];
} amdf_memory_profile_t;

/// Input of `memory_create`.
typedef struct amdf_memory_create_info_t {
  /// `AMDF_STRUCTURE_TYPE_MEMORY_CREATE_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t memory_profile_ordinal;
  /// Zero makes memory for the host alone.
  uint32_t access_count;
  /// Properties of the storage only, not of an access.
  amdf_memory_flags_t required_flags;
  uint64_t byte_length;
  /// A power of two, or zero for the default.
  uint64_t minimum_alignment;
  /// The pages for a `REGISTER` profile, else null. They stay the caller's, and must stay mapped
  /// until `memory_destroy` succeeds. Nothing may touch their cache lines during the call.
  void* registered_host_pointer;
  /// Distinct devices of the scope's instance. Their order sets the access ordinals.
  const amdf_memory_device_access_t* accesses;
  /// Required with registered pages, else `UNKNOWN`.
  amdf_host_cacheability_t registered_host_cacheability;
  uint32_t reserved;
  /// For new allocations only.
  amdf_memory_placement_t placement;
} amdf_memory_create_info_t;

/// Describes the storage behind a memory handle.
typedef struct amdf_memory_info_t {
  /// `AMDF_STRUCTURE_TYPE_MEMORY_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  uint32_t memory_profile_ordinal;
  amdf_memory_class_t memory_class;
  uint32_t access_count;
  uint32_t reserved;
  amdf_memory_flags_t flags;
  uint64_t source_byte_offset;
  /// The usable length. Rounding adds nothing to it.
  uint64_t byte_length;
  uint64_t alignment;
  /// The length with rounding. Handles that share storage each report all of it.
  uint64_t native_allocation_byte_length;
  uint64_t native_allocation_granularity;
  amdf_physical_memory_id_t physical_backing_id;
  amdf_memory_placement_t placement;
} amdf_memory_info_t;

/// Describes one device's access to memory.
typedef struct amdf_memory_access_info_t {
  /// `AMDF_STRUCTURE_TYPE_MEMORY_ACCESS_INFO`.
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
  /// The kinds for which `memory_query_address` succeeds.
  amdf_memory_address_kinds_t address_kinds;
  /// The addresses are void once the device's epoch differs.
  uint64_t reset_epoch;
} amdf_memory_access_info_t;

/// Input of `memory_import`. The fields work as in `amdf_memory_create_info_t`.
typedef struct amdf_memory_import_info_t {
  /// `AMDF_STRUCTURE_TYPE_MEMORY_IMPORT_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t memory_profile_ordinal;
  uint32_t access_count;
  amdf_memory_flags_t required_flags;
  /// A power of two that divides the source offset, or zero for the default.
  uint64_t minimum_alignment;
  const amdf_memory_device_access_t* accesses;
} amdf_memory_import_info_t;

/// The handle type and the range, never empty, for `memory_export`.
typedef struct amdf_memory_export_info_t {
  /// `AMDF_STRUCTURE_TYPE_MEMORY_EXPORT_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  amdf_external_memory_type_t external_memory_type;
  uint32_t reserved;
  uint64_t byte_offset;
  uint64_t byte_length;
} amdf_memory_export_info_t;

/// The range, never empty, and the least permissions of a host mapping.
typedef struct amdf_memory_map_info_t {
  /// `AMDF_STRUCTURE_TYPE_MEMORY_MAP_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint64_t byte_offset;
  uint64_t byte_length;
  amdf_memory_map_flags_t flags;
} amdf_memory_map_info_t;

/// Describes a host mapping.
typedef struct amdf_host_mapping_info_t {
  /// `AMDF_STRUCTURE_TYPE_HOST_MAPPING_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_memory_map_flags_t flags;
  amdf_host_cacheability_t cacheability;
  /// The start of the mapped range, valid until the mapping is destroyed.
  void* pointer;
  uint64_t memory_byte_offset;
  uint64_t byte_length;
  uint64_t byte_offset_granularity;
  uint64_t byte_length_granularity;
  uint32_t cache_line_size;
  uint32_t reserved;
  /// How to flush, whether or not a given device needs it.
  amdf_cache_transition_t flush;
  /// How to invalidate, whether or not a given device needs it.
  amdf_cache_transition_t invalidate;
} amdf_host_mapping_info_t;

/// Selects the arm of a site.
typedef uint32_t amdf_memory_site_kind_t;
enum amdf_memory_site_kind_e {
  AMDF_MEMORY_SITE_KIND_DEVICE = 0,
  AMDF_MEMORY_SITE_KIND_HOST = 1,
};

/// A writer or reader of existing memory: a device's queue family, or a host mapping.
typedef struct amdf_memory_site_t {
  /// `AMDF_STRUCTURE_TYPE_MEMORY_SITE`.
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
      /// For a view of a reservation, the memory that will be behind it. Otherwise null.
      amdf_memory_t* source_memory;
    } host;
  } value;
} amdf_memory_site_t;

/// A writer or reader of memory that does not exist yet.
typedef struct amdf_memory_profile_site_t {
  amdf_memory_site_kind_t kind;
  uint32_t reserved;
  union {
    struct {
      uint32_t access_ordinal;
      uint32_t queue_family_ordinal;
    } device;
    amdf_memory_map_flags_t host_access;
  } value;
} amdf_memory_profile_site_t;

/// Input of `memory_scope_query_pair_info`. The answer holds for memory made with these same
/// values.
typedef struct amdf_memory_profile_pair_query_t {
  /// `AMDF_STRUCTURE_TYPE_MEMORY_PROFILE_PAIR_QUERY`.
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
} amdf_memory_profile_pair_query_t;

/// What holds for a pair of sites.
typedef uint64_t amdf_memory_pair_flags_t;
enum amdf_memory_pair_flag_bits_e {
  AMDF_MEMORY_PAIR_FLAG_SHARED_BACKING_REACHABLE = 1u << 0,
  AMDF_MEMORY_PAIR_FLAG_MAPPING_SOURCE = 1u << 1,
  AMDF_MEMORY_PAIR_FLAG_FIXED_COST_KNOWN = 1u << 2,
};

/// How one site's writes become visible to another. Ordering the two is still up to the caller.
typedef struct amdf_memory_pair_info_t {
  /// `AMDF_STRUCTURE_TYPE_MEMORY_PAIR_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_memory_pair_flags_t flags;
  /// Run after the producer's writes.
  amdf_cache_transition_t release;
  /// Run before the consumer's reads.
  amdf_cache_transition_t acquire;
  amdf_atomic_reach_t atomic_reach;
  /// Meaningful only with `FIXED_COST_KNOWN`.
  uint64_t estimated_fixed_cost_nanoseconds;
} amdf_memory_pair_info_t;

#ifdef __cplusplus
}
#endif

#endif  // AMDF_MEMORY_H_
