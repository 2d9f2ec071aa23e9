#pragma once
#include <stdint.h>
#include "amdf/amdf.h"
#include "amdf/xdna_result.h"
#include "amdf/xdna_trace.h"
typedef uint32_t amdf_xdna_architecture_t;
typedef uint32_t amdf_xdna_scheduling_modes_t;
typedef uint32_t amdf_xdna_placement_modes_t;
typedef uint32_t amdf_xdna_binary_format_t;
#define AMDF_XDNA_EXTENSION_VERSION_1 ((uint32_t)1u)
#define AMDF_XDNA_EXTENSION_VERSION_2 ((uint32_t)2u)
#define AMDF_XDNA_EXTENSION_VERSION_LATEST ((uint32_t)2u)
#define AMDF_XDNA_PHYSICAL_COLUMN_ORIGIN_ANY ((uint32_t)4294967295u)
#define AMDF_XDNA_TARGET_ID_CAPACITY ((uint32_t)64u)
#define AMDF_XDNA_TRANSACTION_FORMAT_VERSION_0_1 ((uint32_t)1u)
#define AMDF_XDNA_QUEUE_FORMAT_VERSION_1 ((uint32_t)1u)
#define AMDF_XDNA_KERNEL_QUEUE_DEFAULT_PENDING_SUBMISSION_COUNT ((uint32_t)128u)
#define AMDF_STRUCTURE_TYPE_XDNA_ENDPOINT_INFO ((amdf_structure_type_t)65537u)
#define AMDF_STRUCTURE_TYPE_XDNA_DEVICE_CREATE_INFO ((amdf_structure_type_t)65538u)
#define AMDF_STRUCTURE_TYPE_XDNA_DEVICE_INFO ((amdf_structure_type_t)65539u)
#define AMDF_STRUCTURE_TYPE_XDNA_KERNEL_QUEUE_CREATE_INFO ((amdf_structure_type_t)65544u)
#define AMDF_STRUCTURE_TYPE_XDNA_KERNEL_QUEUE_SUBMISSION_INFO ((amdf_structure_type_t)65545u)
#define AMDF_STRUCTURE_TYPE_XDNA_CONTEXT_CREATE_INFO ((amdf_structure_type_t)65546u)
#define AMDF_STRUCTURE_TYPE_XDNA_CONTEXT_INFO ((amdf_structure_type_t)65547u)
#define AMDF_STRUCTURE_TYPE_XDNA_CONTEXT_PLACEMENT_INFO ((amdf_structure_type_t)65549u)
enum amdf_xdna_architecture_e {
  AMDF_XDNA_ARCHITECTURE_UNKNOWN = 0,
  AMDF_XDNA_ARCHITECTURE_AIE2 = 1,
  AMDF_XDNA_ARCHITECTURE_AIE2P = 2,
  AMDF_XDNA_ARCHITECTURE_AIE4 = 3,
};
enum amdf_xdna_scheduling_mode_bits_e {
  AMDF_XDNA_SCHEDULING_MODE_EXCLUSIVE = 1,
  AMDF_XDNA_SCHEDULING_MODE_SPATIAL = 2,
  AMDF_XDNA_SCHEDULING_MODE_TIME_SLICED = 4,
};
enum amdf_xdna_placement_mode_bits_e {
  AMDF_XDNA_PLACEMENT_MODE_FIXED_FULL_ARRAY = 1,
};
enum amdf_xdna_binary_format_e {
  AMDF_XDNA_BINARY_FORMAT_UNKNOWN = 0,
  AMDF_XDNA_BINARY_FORMAT_TRANSACTION = 2,
};
typedef struct amdf_xdna_context_t amdf_xdna_context_t;
typedef struct amdf_xdna_binary_format_info_t amdf_xdna_binary_format_info_t;
typedef struct amdf_xdna_endpoint_info_t amdf_xdna_endpoint_info_t;
typedef struct amdf_xdna_context_id_t amdf_xdna_context_id_t;
typedef struct amdf_xdna_device_create_info_t amdf_xdna_device_create_info_t;
typedef struct amdf_xdna_device_info_t amdf_xdna_device_info_t;
typedef struct amdf_xdna_context_create_info_t amdf_xdna_context_create_info_t;
typedef struct amdf_xdna_context_info_t amdf_xdna_context_info_t;
typedef struct amdf_xdna_context_placement_info_t amdf_xdna_context_placement_info_t;
typedef struct amdf_xdna_kernel_queue_create_info_t amdf_xdna_kernel_queue_create_info_t;
typedef struct amdf_xdna_kernel_command_t amdf_xdna_kernel_command_t;
typedef struct amdf_xdna_kernel_queue_submission_info_t amdf_xdna_kernel_queue_submission_info_t;
typedef struct amdf_xdna_api_t amdf_xdna_api_t;
struct amdf_xdna_binary_format_info_t {
  amdf_xdna_binary_format_t format;
  uint32_t version;
};
struct amdf_xdna_endpoint_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_xdna_architecture_t architecture;
  char target_id[AMDF_XDNA_TARGET_ID_CAPACITY];
};
struct amdf_xdna_context_id_t {
  uint64_t words[2];
};
struct amdf_xdna_device_create_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
};
struct amdf_xdna_device_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_device_id_t id;
  uint64_t reset_epoch;
  amdf_xdna_placement_modes_t placement_modes;
  struct {
    uint32_t column_origin;
    uint32_t column_count;
    uint32_t row_count;
    uint64_t column_stride;
  } array;
  struct {
    amdf_xdna_scheduling_modes_t scheduling_modes;
    uint32_t minimum_column_count;
    uint32_t maximum_column_count;
    uint32_t column_count_granularity;
  } context;
  struct {
    uint64_t maximum_byte_length;
    uint32_t address_alignment;
    uint32_t byte_length_granularity;
    amdf_xdna_binary_format_info_t format;
  } instruction;
};
struct amdf_xdna_context_create_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t logical_column_count;
  uint32_t physical_column_origin;
  amdf_xdna_scheduling_modes_t acceptable_scheduling_modes;
};
struct amdf_xdna_context_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_xdna_context_id_t id;
  amdf_device_id_t device_id;
  uint64_t reset_epoch;
  amdf_xdna_scheduling_modes_t scheduling_mode;
  uint32_t logical_column_count;
  uint32_t row_count;
};
struct amdf_xdna_context_placement_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  uint32_t column_origin;
  uint32_t column_count;
};
struct amdf_xdna_kernel_queue_create_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t queue_family_ordinal;
  uint32_t maximum_pending_submission_count;
};
struct amdf_xdna_kernel_command_t {
  amdf_memory_t* memory;
  uint32_t access_ordinal;
  uint32_t reserved;
  uint64_t byte_offset;
  uint64_t byte_length;
};
struct amdf_xdna_kernel_queue_submission_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t command_count;
  uint32_t reserved;
  const amdf_xdna_kernel_command_t* commands;
};
struct amdf_xdna_api_t {
  uint32_t structure_size;
  uint32_t extension_version;
  amdf_status_t (*endpoint_query_info)(amdf_endpoint_t* endpoint, amdf_xdna_endpoint_info_t* out_info);
  amdf_status_t (*device_create)(amdf_endpoint_t* endpoint, const amdf_xdna_device_create_info_t* create_info, amdf_device_t** out_device);
  amdf_status_t (*device_query_info)(amdf_device_t* device, amdf_xdna_device_info_t* out_info);
  amdf_status_t (*kernel_queue_create)(amdf_xdna_context_t* context, const amdf_xdna_kernel_queue_create_info_t* create_info, amdf_kernel_queue_t** out_queue);
  amdf_status_t (*kernel_queue_submit)(amdf_kernel_queue_t* queue, const amdf_xdna_kernel_queue_submission_info_t* submission_info, uint64_t* out_submission);
  amdf_status_t (*context_create)(amdf_device_t* device, const amdf_xdna_context_create_info_t* create_info, amdf_xdna_context_t** out_context);
  amdf_status_t (*context_query_info)(amdf_xdna_context_t* context, amdf_xdna_context_info_t* out_info);
  amdf_status_t (*context_query_placement_info)(amdf_xdna_context_t* context, amdf_xdna_context_placement_info_t* out_info);
  amdf_status_t (*context_enumerate_memory_scopes)(amdf_xdna_context_t* context, uint32_t capacity, amdf_memory_scope_t** scopes, uint32_t* out_count);
  amdf_status_t (*context_destroy)(amdf_xdna_context_t* context);
  amdf_status_t (*device_query_firmware_trace_info)(amdf_device_t* device, amdf_xdna_firmware_trace_info_t* out_info);
  amdf_status_t (*device_configure_firmware_trace)(amdf_device_t* device, uint32_t enabled, amdf_xdna_firmware_trace_categories_t categories);
  amdf_status_t (*device_read_firmware_trace)(amdf_device_t* device, uint32_t format_version, uint64_t position, void* buffer, uint32_t buffer_byte_length, amdf_observation_read_result_t* out_result);
  amdf_status_t (*context_query_result_buffer_info)(amdf_xdna_context_t* context, amdf_xdna_result_buffer_info_t* out_info);
  amdf_status_t (*context_attach_result_buffer)(amdf_xdna_context_t* context, const amdf_xdna_result_buffer_binding_t* binding);
  amdf_status_t (*context_collect_result_buffer)(amdf_xdna_context_t* context, const amdf_xdna_result_buffer_binding_t* binding);
  amdf_status_t (*context_detach_result_buffer)(amdf_xdna_context_t* context, const amdf_xdna_result_buffer_binding_t* binding);
  amdf_status_t (*device_query_timer_clock_info)(amdf_device_t* device, amdf_observation_clock_info_t* out_info);
};
