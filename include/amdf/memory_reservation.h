// Address ranges that stay put while the memory behind them changes.

#ifndef AMDF_MEMORY_RESERVATION_H_
#define AMDF_MEMORY_RESERVATION_H_

#include "amdf/memory.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Addresses with no storage of their own. It keeps neither its devices nor mapped memory alive.
typedef struct amdf_memory_reservation_t amdf_memory_reservation_t;

/// Limits on reservations in one address space.
typedef struct amdf_memory_reservation_capabilities_t {
  /// `AMDF_STRUCTURE_TYPE_MEMORY_RESERVATION_CAPABILITIES`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_memory_access_t supported_access;
  /// Permissions that every mapping has to include.
  amdf_memory_access_t required_access;
  uint32_t address_domain_ordinal;
  uint32_t reserved;
  uint64_t maximum_byte_length;
  uint64_t reservation_granularity;
  uint64_t maximum_alignment;
  /// Aligns the length and both offsets of an update.
  uint64_t mapping_granularity;
  uint64_t minimum_address;
  uint64_t maximum_address;
  /// Storage flags that mapped memory must have been created with, on top of `MAPPING_SOURCE`
  /// access.
  amdf_memory_flags_t required_source_flags;
} amdf_memory_reservation_capabilities_t;

/// One party to a reservation.
typedef struct amdf_memory_reservation_access_t {
  /// Null for the host, with the domain `AMDF_ADDRESS_DOMAIN_ORDINAL_NONE`.
  amdf_device_t* device;
  uint32_t address_domain_ordinal;
  /// The most that an update may grant. Parties that share the host's page tables must agree on it.
  amdf_memory_access_t access;
  /// Zero for the default, or a power-of-two multiple of the native unit that divides the length.
  uint64_t mapping_granularity;
} amdf_memory_reservation_access_t;

/// Input of `memory_reservation_create`. It needs at least one party, and none twice.
typedef struct amdf_memory_reservation_create_info_t {
  /// `AMDF_STRUCTURE_TYPE_MEMORY_RESERVATION_CREATE_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint64_t byte_length;
  uint64_t minimum_alignment;
  uint32_t access_count;
  uint32_t reserved;
  const amdf_memory_reservation_access_t* accesses;
} amdf_memory_reservation_create_info_t;

/// One party's view of a reservation.
typedef struct amdf_memory_reservation_access_info_t {
  /// `AMDF_STRUCTURE_TYPE_MEMORY_RESERVATION_ACCESS_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  /// Zero for the host.
  amdf_device_id_t device_id;
  uint32_t ordinal;
  /// Parties with the same value form a group: an update through one changes all.
  uint32_t mapping_access_ordinal;
  uint32_t address_domain_ordinal;
  amdf_memory_access_t access;
  amdf_memory_address_kind_t address_kind;
  uint32_t reserved;
  /// The base. Only ranges with memory behind them may be touched.
  uint64_t address;
  uint64_t byte_length;
  uint64_t mapping_granularity;
  uint64_t reset_epoch;
} amdf_memory_reservation_access_info_t;

/// Maps or unmaps one range. Within a batch, target ranges must be disjoint.
typedef struct amdf_memory_mapping_update_t {
  uint64_t target_byte_offset;
  uint64_t byte_length;
  /// Must live until its last mapping is removed. Null unmaps, and the fields below are then zero.
  amdf_memory_t* memory;
  /// The memory's access for the same device; zero for the host.
  uint32_t memory_access_ordinal;
  amdf_memory_access_t access;
  uint64_t source_byte_offset;
} amdf_memory_mapping_update_t;

#ifdef __cplusplus
}
#endif

#endif  // AMDF_MEMORY_RESERVATION_H_
