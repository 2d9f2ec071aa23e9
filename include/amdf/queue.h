#pragma once
#include <stdint.h>
#include "amdf/base.h"
#include "amdf/memory.h"
#include "amdf/native_event.h"
typedef uint32_t amdf_queue_command_type_t;
typedef uint64_t amdf_queue_format_features_t;
typedef uint32_t amdf_queue_publication_modes_t;
typedef uint64_t amdf_queue_roles_t;
typedef uint32_t amdf_queue_producer_mode_t;
typedef uint32_t amdf_queue_producer_modes_t;
typedef uint32_t amdf_queue_priority_t;
typedef uint32_t amdf_queue_priority_capabilities_t;
typedef uint64_t amdf_user_queue_capabilities_t;
typedef uint64_t amdf_kernel_queue_capabilities_t;
typedef uint32_t amdf_queue_state_t;
#define AMDF_TIMEOUT_INFINITE ((uint64_t)18446744073709551615u)
enum amdf_queue_command_type_e {
  AMDF_QUEUE_COMMAND_TYPE_UNKNOWN = 0,
  AMDF_QUEUE_COMMAND_TYPE_GPU_PM4 = 1,
  AMDF_QUEUE_COMMAND_TYPE_GPU_SDMA = 2,
  AMDF_QUEUE_COMMAND_TYPE_GPU_AQL = 3,
  AMDF_QUEUE_COMMAND_TYPE_XDNA = 4,
  AMDF_QUEUE_COMMAND_TYPE_GPU_AQL_METADATA = 5,
};
enum amdf_queue_publication_mode_bits_e {
  AMDF_QUEUE_PUBLICATION_MODE_USER = 1,
  AMDF_QUEUE_PUBLICATION_MODE_KERNEL = 2,
};
enum amdf_queue_role_bits_e {
  AMDF_QUEUE_ROLE_COMPUTE = 1,
  AMDF_QUEUE_ROLE_TRANSFER = 2,
  AMDF_QUEUE_ROLE_ATOMIC = 4,
  AMDF_QUEUE_ROLE_CACHE_CONTROL = 8,
  AMDF_QUEUE_ROLE_VIRTUAL_MEMORY = 16,
};
enum amdf_queue_producer_mode_e {
  AMDF_QUEUE_PRODUCER_MODE_SINGLE = 1,
  AMDF_QUEUE_PRODUCER_MODE_MULTI = 2,
};
enum amdf_queue_producer_mode_bits_e {
  AMDF_QUEUE_PRODUCER_MODE_BIT_SINGLE = 2,
  AMDF_QUEUE_PRODUCER_MODE_BIT_MULTI = 4,
};
enum amdf_queue_priority_e {
  AMDF_QUEUE_PRIORITY_LOW = 1,
  AMDF_QUEUE_PRIORITY_NORMAL = 2,
  AMDF_QUEUE_PRIORITY_HIGH = 3,
};
enum amdf_queue_priority_capability_bits_e {
  AMDF_QUEUE_PRIORITY_CAPABILITY_LOW = 2,
  AMDF_QUEUE_PRIORITY_CAPABILITY_NORMAL = 4,
  AMDF_QUEUE_PRIORITY_CAPABILITY_HIGH = 8,
};
enum amdf_user_queue_capability_bits_e {
  AMDF_USER_QUEUE_CAPABILITY_HOST_PRODUCER = 1,
  AMDF_USER_QUEUE_CAPABILITY_DEVICE_PRODUCER = 2,
};
enum amdf_kernel_queue_capability_bits_e {
  AMDF_KERNEL_QUEUE_CAPABILITY_VECTOR_SUBMIT = 1,
  AMDF_KERNEL_QUEUE_CAPABILITY_VIRTUAL_MEMORY = 2,
  AMDF_KERNEL_QUEUE_CAPABILITY_EXTERNAL_SYNCHRONIZATION = 4,
};
enum amdf_queue_state_e {
  AMDF_QUEUE_STATE_ACTIVE = 1,
  AMDF_QUEUE_STATE_FAILED = 2,
  AMDF_QUEUE_STATE_DEVICE_LOST = 3,
};
typedef struct amdf_queue_metadata_format_t amdf_queue_metadata_format_t;
typedef struct amdf_queue_family_info_t amdf_queue_family_info_t;
typedef struct amdf_user_queue_info_t amdf_user_queue_info_t;
typedef struct amdf_user_queue_mapping_info_t amdf_user_queue_mapping_info_t;
typedef struct amdf_user_queue_status_t amdf_user_queue_status_t;
typedef struct amdf_kernel_queue_info_t amdf_kernel_queue_info_t;
typedef struct amdf_kernel_queue_status_t amdf_kernel_queue_status_t;
struct amdf_queue_metadata_format_t {
  amdf_queue_command_type_t command_type;
  uint32_t dispatch_version;
  uint32_t barrier_version;
  uint32_t reserved;
};
struct amdf_queue_family_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  uint32_t ordinal;
  amdf_queue_command_type_t command_type;
  amdf_queue_publication_modes_t publication_modes;
  uint32_t format_version;
  amdf_queue_format_features_t format_features;
  amdf_queue_roles_t roles;
  amdf_cache_operations_t cache_operations;
  amdf_cache_transition_kinds_t cache_transition_kinds;
  uint32_t reserved;
  amdf_atomic_capabilities_t atomic_capabilities;
  amdf_user_queue_capabilities_t user_queue_capabilities;
  amdf_kernel_queue_capabilities_t kernel_queue_capabilities;
  amdf_queue_producer_modes_t producer_modes;
  amdf_queue_priority_capabilities_t priority_capabilities;
  amdf_queue_metadata_format_t metadata;
  uint64_t minimum_ring_byte_length;
  uint64_t maximum_ring_byte_length;
  uint64_t ring_byte_length_alignment;
};
struct amdf_user_queue_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_device_id_t device_id;
  amdf_queue_id_t queue_id;
  uint64_t reset_epoch;
  uint32_t queue_family_ordinal;
  amdf_queue_command_type_t command_type;
  uint32_t format_version;
  amdf_queue_format_features_t format_features;
  amdf_queue_producer_mode_t producer_mode;
  amdf_queue_priority_t priority;
  amdf_user_queue_capabilities_t capabilities;
  amdf_queue_roles_t roles;
  amdf_queue_metadata_format_t metadata;
  uint64_t ring_byte_length;
  uint64_t metadata_ring_byte_length;
};
struct amdf_user_queue_mapping_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_device_id_t producer_device_id;
  amdf_queue_id_t queue_id;
  uint64_t queue_reset_epoch;
  uint64_t producer_reset_epoch;
  amdf_queue_command_type_t command_type;
  uint32_t format_version;
  amdf_queue_format_features_t format_features;
  uint64_t ring_address;
  uint64_t ring_byte_length;
  uint64_t read_index_address;
  uint64_t write_index_address;
  uint64_t doorbell_address;
  uint32_t index_bits;
  uint32_t doorbell_bits;
  amdf_queue_metadata_format_t metadata;
  uint64_t metadata_ring_address;
  uint64_t metadata_ring_byte_length;
};
struct amdf_user_queue_status_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_queue_state_t state;
  uint32_t reserved;
  uint64_t reset_epoch;
  uint64_t producer_index;
  uint64_t consumed_index;
  amdf_status_t terminal_status;
};
struct amdf_kernel_queue_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_device_id_t device_id;
  uint64_t reset_epoch;
  uint32_t queue_family_ordinal;
  amdf_queue_command_type_t command_type;
  uint32_t maximum_pending_submission_count;
  uint32_t maximum_command_count;
  amdf_native_event_types_t notification_types;
  amdf_kernel_queue_capabilities_t capabilities;
};
struct amdf_kernel_queue_status_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  uint64_t retired_submission;
  amdf_queue_state_t state;
  uint32_t reserved;
  amdf_status_t terminal_status;
};
