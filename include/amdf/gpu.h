#pragma once
#include <stdint.h>
#include "amdf/amdf.h"
#include "amdf/observation.h"
typedef uint64_t amdf_gpu_device_features_t;
typedef uint32_t amdf_gpu_architecture_t;
typedef uint32_t amdf_gpu_user_queue_flags_t;
#define AMDF_GPU_EXTENSION_VERSION_1 ((uint32_t)1u)
#define AMDF_GPU_EXTENSION_VERSION_2 ((uint32_t)2u)
#define AMDF_GPU_EXTENSION_VERSION_LATEST ((uint32_t)2u)
#define AMDF_GPU_PM4_QUEUE_FORMAT_VERSION_1 ((uint32_t)1u)
#define AMDF_GPU_SDMA_QUEUE_FORMAT_VERSION_1 ((uint32_t)1u)
#define AMDF_GPU_AQL_QUEUE_FORMAT_VERSION_1 ((uint32_t)1u)
#define AMDF_GPU_KERNEL_QUEUE_DEFAULT_PENDING_SUBMISSION_COUNT ((uint32_t)4096u)
#define AMDF_STRUCTURE_TYPE_GPU_ENDPOINT_INFO ((amdf_structure_type_t)131073u)
#define AMDF_STRUCTURE_TYPE_GPU_DEVICE_CREATE_INFO ((amdf_structure_type_t)131074u)
#define AMDF_STRUCTURE_TYPE_GPU_DEVICE_INFO ((amdf_structure_type_t)131075u)
#define AMDF_STRUCTURE_TYPE_GPU_KERNEL_QUEUE_CREATE_INFO ((amdf_structure_type_t)131076u)
#define AMDF_STRUCTURE_TYPE_GPU_KERNEL_QUEUE_SUBMISSION_INFO ((amdf_structure_type_t)131077u)
#define AMDF_STRUCTURE_TYPE_GPU_USER_QUEUE_CREATE_INFO ((amdf_structure_type_t)131079u)
enum amdf_gpu_device_feature_bits_e {
  AMDF_GPU_DEVICE_FEATURE_HOST_REGISTRATION = 1,
  AMDF_GPU_DEVICE_FEATURE_DEVICE_RECREATION = 2,
  AMDF_GPU_DEVICE_FEATURE_LOCAL_MEMORY = 4,
  AMDF_GPU_DEVICE_FEATURE_HOST_VISIBLE_LOCAL_MEMORY = 8,
};
enum amdf_gpu_architecture_e {
  AMDF_GPU_ARCHITECTURE_UNKNOWN = 0,
  AMDF_GPU_ARCHITECTURE_GCN = 1,
  AMDF_GPU_ARCHITECTURE_RDNA = 2,
  AMDF_GPU_ARCHITECTURE_CDNA = 3,
};
enum amdf_gpu_pm4_format_feature_bits_e {
  AMDF_GPU_PM4_FORMAT_FEATURE_ACQUIRE_MEM_GCR = 1,
};
enum amdf_gpu_sdma_format_feature_bits_e {
  AMDF_GPU_SDMA_FORMAT_FEATURE_USER_GCR = 1,
  AMDF_GPU_SDMA_FORMAT_FEATURE_FENCE_SYSTEM = 2,
  AMDF_GPU_SDMA_FORMAT_FEATURE_MEMORY_SCOPE = 4,
  AMDF_GPU_SDMA_FORMAT_FEATURE_FENCE_MEMORY_TYPE = 8,
  AMDF_GPU_SDMA_FORMAT_FEATURE_COPY_LINEAR_RECT = 16,
  AMDF_GPU_SDMA_FORMAT_FEATURE_COPY_LINEAR_RECT_EXTENDED_Z = 32,
  AMDF_GPU_SDMA_FORMAT_FEATURE_COPY_LINEAR_RECT_WIDE = 64,
};
enum amdf_gpu_aql_format_feature_bits_e {
  AMDF_GPU_AQL_FORMAT_FEATURE_BARRIER_VALUE = 16,
  AMDF_GPU_AQL_FORMAT_FEATURE_DISPATCH_TIMESTAMPS = 32,
};
enum amdf_gpu_user_queue_flag_bits_e {
  AMDF_GPU_USER_QUEUE_FLAG_DISPATCH_TIMESTAMPS = 1,
};
typedef struct amdf_gpu_endpoint_info_t amdf_gpu_endpoint_info_t;
typedef struct amdf_gpu_device_create_info_t amdf_gpu_device_create_info_t;
typedef struct amdf_gpu_device_info_t amdf_gpu_device_info_t;
typedef struct amdf_gpu_queue_scratch_t amdf_gpu_queue_scratch_t;
typedef struct amdf_gpu_user_queue_create_info_t amdf_gpu_user_queue_create_info_t;
typedef struct amdf_gpu_kernel_command_t amdf_gpu_kernel_command_t;
typedef struct amdf_gpu_kernel_queue_create_info_t amdf_gpu_kernel_queue_create_info_t;
typedef struct amdf_gpu_kernel_queue_submission_info_t amdf_gpu_kernel_queue_submission_info_t;
typedef struct amdf_gpu_api_t amdf_gpu_api_t;
struct amdf_gpu_endpoint_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  struct {
    uint32_t major;
    uint32_t minor;
    uint32_t stepping;
  } gfx_ip;
  uint32_t asic_revision;
  struct {
    uint32_t wavefront_size;
    uint32_t compute_unit_count;
    uint32_t maximum_wave_count_per_compute_unit;
    uint32_t maximum_scratch_wave_count_per_compute_unit;
    uint64_t local_data_share_byte_length;
  } compute;
  struct {
    uint32_t xcc_count;
    uint32_t shader_engine_count_per_xcc;
  } topology;
};
struct amdf_gpu_device_create_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint64_t reserved;
};
struct amdf_gpu_device_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_device_id_t id;
  uint64_t reset_epoch;
  amdf_gpu_device_features_t features;
};
struct amdf_gpu_queue_scratch_t {
  amdf_memory_t* memory;
  uint32_t access_ordinal;
  uint32_t reserved;
  uint64_t byte_offset;
  uint64_t byte_length;
  uint32_t maximum_private_segment_byte_length;
  uint32_t maximum_wave_count;
};
struct amdf_gpu_user_queue_create_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t queue_family_ordinal;
  amdf_queue_priority_t priority;
  amdf_queue_producer_mode_t producer_mode;
  amdf_gpu_user_queue_flags_t flags;
  amdf_user_queue_capabilities_t required_capabilities;
  uint64_t ring_byte_length;
  amdf_gpu_queue_scratch_t scratch;
};
struct amdf_gpu_kernel_command_t {
  amdf_memory_t* memory;
  uint32_t access_ordinal;
  uint32_t reserved;
  uint64_t byte_offset;
  uint64_t byte_length;
};
struct amdf_gpu_kernel_queue_create_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t queue_family_ordinal;
  uint32_t maximum_pending_submission_count;
};
struct amdf_gpu_kernel_queue_submission_info_t {
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t command_count;
  uint32_t reserved;
  const amdf_gpu_kernel_command_t* commands;
};
struct amdf_gpu_api_t {
  uint32_t structure_size;
  uint32_t extension_version;
  amdf_status_t (*endpoint_query_info)(amdf_endpoint_t* endpoint, amdf_gpu_endpoint_info_t* out_info);
  amdf_status_t (*device_create)(amdf_endpoint_t* endpoint, const amdf_gpu_device_create_info_t* create_info, amdf_device_t** out_device);
  amdf_status_t (*device_query_info)(amdf_device_t* device, amdf_gpu_device_info_t* out_info);
  amdf_status_t (*kernel_queue_create)(amdf_device_t* device, const amdf_gpu_kernel_queue_create_info_t* create_info, amdf_kernel_queue_t** out_queue);
  amdf_status_t (*kernel_queue_submit)(amdf_kernel_queue_t* queue, const amdf_gpu_kernel_queue_submission_info_t* submission_info, uint64_t* out_submission);
  amdf_status_t (*user_queue_create)(amdf_device_t* device, const amdf_gpu_user_queue_create_info_t* create_info, amdf_user_queue_t** out_queue);
  amdf_status_t (*device_query_queue_clock_info)(amdf_device_t* device, uint32_t queue_family_ordinal, amdf_observation_clock_info_t* out_info);
  amdf_status_t (*device_query_clock_sample)(amdf_device_t* device, uint32_t queue_family_ordinal, amdf_observation_clock_sample_t* out_sample);
};
