#pragma once
#include <stdint.h>
#include "amdf/memory.h"
typedef struct amdf_memory_reservation_t amdf_memory_reservation_t;
typedef struct amdf_memory_reservation_capabilities_t amdf_memory_reservation_capabilities_t;
typedef struct amdf_memory_reservation_access_t amdf_memory_reservation_access_t;
typedef struct amdf_memory_reservation_create_info_t amdf_memory_reservation_create_info_t;
typedef struct amdf_memory_reservation_access_info_t amdf_memory_reservation_access_info_t;
typedef struct amdf_memory_mapping_update_t amdf_memory_mapping_update_t;
struct amdf_memory_reservation_capabilities_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_memory_access_t supported_access;
  amdf_memory_access_t required_access;
  uint32_t address_domain_ordinal;
  uint32_t reserved;
  uint64_t maximum_byte_length;
  uint64_t reservation_granularity;
  uint64_t maximum_alignment;
  uint64_t mapping_granularity;
  uint64_t minimum_address;
  uint64_t maximum_address;
  amdf_memory_flags_t required_source_flags;
};
struct amdf_memory_reservation_access_t {
  amdf_device_t* device;
  uint32_t address_domain_ordinal;
  amdf_memory_access_t access;
  uint64_t mapping_granularity;
};
struct amdf_memory_reservation_create_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint64_t byte_length;
  uint64_t minimum_alignment;
  uint32_t access_count;
  uint32_t reserved;
  const amdf_memory_reservation_access_t* accesses;
};
struct amdf_memory_reservation_access_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_device_id_t device_id;
  uint32_t ordinal;
  uint32_t mapping_access_ordinal;
  uint32_t address_domain_ordinal;
  amdf_memory_access_t access;
  amdf_memory_address_kind_t address_kind;
  uint32_t reserved;
  uint64_t address;
  uint64_t byte_length;
  uint64_t mapping_granularity;
  uint64_t reset_epoch;
};
struct amdf_memory_mapping_update_t {
  uint64_t target_byte_offset;
  uint64_t byte_length;
  amdf_memory_t* memory;
  uint32_t memory_access_ordinal;
  amdf_memory_access_t access;
  uint64_t source_byte_offset;
};
