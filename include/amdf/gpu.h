// The GPU extension: Radeon and Instinct devices and their queues.

#ifndef AMDF_GPU_H_
#define AMDF_GPU_H_

#include "amdf/amdf.h"
#include "amdf/observation.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Devices and queues.
#define AMDF_GPU_EXTENSION_VERSION_1 1u

/// Adds queue clock rates and clock samples.
#define AMDF_GPU_EXTENSION_VERSION_2 2u

/// The newest GPU table declared here.
#define AMDF_GPU_EXTENSION_VERSION_LATEST AMDF_GPU_EXTENSION_VERSION_2

#define AMDF_STRUCTURE_TYPE_GPU_ENDPOINT_INFO ((amdf_structure_type_t)0x20001)

/// A GPU's target and size.
typedef struct amdf_gpu_endpoint_info_t {
  /// `AMDF_STRUCTURE_TYPE_GPU_ENDPOINT_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  /// The three parts of a name such as gfx1151.
  struct {
    uint32_t major;
    uint32_t minor;
    uint32_t stepping;
  } gfx_ip;
  /// The compute driver's revision, not the PCI one.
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
} amdf_gpu_endpoint_info_t;

/// A family of GPUs. It promises no capability.
typedef uint32_t amdf_gpu_architecture_t;
enum amdf_gpu_architecture_e {
  AMDF_GPU_ARCHITECTURE_UNKNOWN = 0,
  AMDF_GPU_ARCHITECTURE_GCN = 1,
  AMDF_GPU_ARCHITECTURE_RDNA = 2,
  AMDF_GPU_ARCHITECTURE_CDNA = 3,
};

static inline amdf_gpu_architecture_t amdf_gpu_endpoint_architecture(
    const amdf_gpu_endpoint_info_t* info) {
  const uint32_t major = info->gfx_ip.major, minor = info->gfx_ip.minor;
  const bool is_gfx90 = major == 9 && minor == 0;
  const bool is_early_cdna =
      is_gfx90 && (info->gfx_ip.stepping == 8 || info->gfx_ip.stepping == 10);
  if (is_early_cdna || (major == 9 && (minor == 4 || minor == 5)))
    return AMDF_GPU_ARCHITECTURE_CDNA;
  if (is_gfx90 || (major >= 6 && major <= 8)) return AMDF_GPU_ARCHITECTURE_GCN;
  if (major >= 10 && major <= 12) return AMDF_GPU_ARCHITECTURE_RDNA;
  return AMDF_GPU_ARCHITECTURE_UNKNOWN;
}

/// What a live GPU can do under its instance's lifetime.
typedef uint64_t amdf_gpu_device_features_t;
enum amdf_gpu_device_feature_bits_e {
  AMDF_GPU_DEVICE_FEATURE_HOST_REGISTRATION = 1u << 0,
  /// The instance can create the device again after destroying it.
  AMDF_GPU_DEVICE_FEATURE_DEVICE_RECREATION = 1u << 1,
  AMDF_GPU_DEVICE_FEATURE_LOCAL_MEMORY = 1u << 2,
  AMDF_GPU_DEVICE_FEATURE_HOST_VISIBLE_LOCAL_MEMORY = 1u << 3,
};

#define AMDF_STRUCTURE_TYPE_GPU_DEVICE_CREATE_INFO ((amdf_structure_type_t)0x20002)

/// Input of the GPU `device_create`.
typedef struct amdf_gpu_device_create_info_t {
  /// `AMDF_STRUCTURE_TYPE_GPU_DEVICE_CREATE_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint64_t reserved;
} amdf_gpu_device_create_info_t;

#define AMDF_STRUCTURE_TYPE_GPU_DEVICE_INFO ((amdf_structure_type_t)0x20003)

/// Describes a live GPU.
typedef struct amdf_gpu_device_info_t {
  /// `AMDF_STRUCTURE_TYPE_GPU_DEVICE_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_device_id_t id;
  /// Rises at each reset, which voids older queues and addresses.
  uint64_t reset_epoch;
  amdf_gpu_device_features_t features;
} amdf_gpu_device_info_t;

/// PM4 rings count dwords. The write index only rises, but the read index wraps, so always leave
/// one dword free. Pad each batch to eight dwords with NOP packets, and let no packet cross the
/// ring's end.
///
/// To publish, store the write index with release order, run a store fence (SFENCE on x86-64), then
/// store the same value to the doorbell. A kernel queue runs its command as an indirect buffer,
/// which must not call another.
#define AMDF_GPU_PM4_QUEUE_FORMAT_VERSION_1 1u

enum amdf_gpu_pm4_format_feature_bits_e {
  /// ACQUIRE_MEM has eight dwords, the last one cache control.
  AMDF_GPU_PM4_FORMAT_FEATURE_ACQUIRE_MEM_GCR = 1u << 0,
};

/// SDMA rings count bytes, and both indices only rise. Stay within one ring length of the read
/// index, and pad with zero dwords so that no packet crosses the ring's end. Publish as for PM4.
#define AMDF_GPU_SDMA_QUEUE_FORMAT_VERSION_1 1u

enum amdf_gpu_sdma_format_feature_bits_e {
  /// USER_GCR packets acquire and release whole caches.
  AMDF_GPU_SDMA_FORMAT_FEATURE_USER_GCR = 1u << 0,
  /// A FENCE to system memory must set header bit 20. Never with `FENCE_MEMORY_TYPE`.
  AMDF_GPU_SDMA_FORMAT_FEATURE_FENCE_SYSTEM = 1u << 1,
  /// Packets have scope fields, and system scope needs no separate cache packet. Without this,
  /// leave them zero.
  AMDF_GPU_SDMA_FORMAT_FEATURE_MEMORY_SCOPE = 1u << 2,
  /// FENCE has a memory type in header bits 16 to 18; 3 is uncached.
  AMDF_GPU_SDMA_FORMAT_FEATURE_FENCE_MEMORY_TYPE = 1u << 3,
  /// Rectangular copies, between regions that do not overlap.
  AMDF_GPU_SDMA_FORMAT_FEATURE_COPY_LINEAR_RECT = 1u << 4,
  /// Rectangles have 13-bit depths. Never with the wide layout.
  AMDF_GPU_SDMA_FORMAT_FEATURE_COPY_LINEAR_RECT_EXTENDED_Z = 1u << 5,
  /// Rectangles have 16-bit coordinates and row pitches, and 14-bit depths.
  AMDF_GPU_SDMA_FORMAT_FEATURE_COPY_LINEAR_RECT_WIDE = 1u << 6,
};

/// AQL rings count 64-byte HSA packets, and both indices only rise. Reserve a slot through the
/// write index, wait for it to be free, write the body, store the first dword with release order,
/// run a store fence, then store the slot's own index to the doorbell.
///
/// Signals are 64-byte AMD signal blocks that the caller lays out. Code, arguments and data must
/// outlast the completion signal.
#define AMDF_GPU_AQL_QUEUE_FORMAT_VERSION_1 1u

enum amdf_gpu_aql_format_feature_bits_e {
  /// AMD's barrier packet that compares a masked signal value.
  AMDF_GPU_AQL_FORMAT_FEATURE_BARRIER_VALUE = 1u << 4,
  /// Queues can be created with dispatch timestamps.
  AMDF_GPU_AQL_FORMAT_FEATURE_DISPATCH_TIMESTAMPS = 1u << 5,
};

/// Private-segment storage, which belongs to one queue until that is successfully destroyed. All
/// zero means none, and kernels must then need none. The base is 4096-byte aligned.
typedef struct amdf_gpu_queue_scratch_t {
  amdf_memory_t* memory;
  uint32_t access_ordinal;
  uint32_t reserved;
  uint64_t byte_offset;
  /// At least the wave count times a wave's share: 64 private segments, rounded up to 1024 bytes.
  uint64_t byte_length;
  /// For each work item. No dispatch may need more.
  uint32_t maximum_private_segment_byte_length;
  /// The compute units, rounded up to a multiple of the shader engines on all XCCs, times the
  /// scratch waves of each.
  uint32_t maximum_wave_count;
} amdf_gpu_queue_scratch_t;

/// Options that are fixed when a user queue is created.
typedef uint32_t amdf_gpu_user_queue_flags_t;
enum amdf_gpu_user_queue_flag_bits_e {
  /// AQL only: a dispatch writes its start and end ticks at bytes 32 and 40 of its completion
  /// signal. Zero both first, and give each dispatch its own signal.
  AMDF_GPU_USER_QUEUE_FLAG_DISPATCH_TIMESTAMPS = 1u << 0,
};

#define AMDF_STRUCTURE_TYPE_GPU_USER_QUEUE_CREATE_INFO ((amdf_structure_type_t)0x20007)

/// Input of `user_queue_create`.
typedef struct amdf_gpu_user_queue_create_info_t {
  /// `AMDF_STRUCTURE_TYPE_GPU_USER_QUEUE_CREATE_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t queue_family_ordinal;
  amdf_queue_priority_t priority;
  amdf_queue_producer_mode_t producer_mode;
  amdf_gpu_user_queue_flags_t flags;
  /// Ask for a device producer here; it cannot be added later.
  amdf_user_queue_capabilities_t required_capabilities;
  /// A power of two, or zero for the default.
  uint64_t ring_byte_length;
  amdf_gpu_queue_scratch_t scratch;
} amdf_gpu_user_queue_create_info_t;

/// The pending limit that zero asks for.
#define AMDF_GPU_KERNEL_QUEUE_DEFAULT_PENDING_SUBMISSION_COUNT 4096u

#define AMDF_STRUCTURE_TYPE_GPU_KERNEL_QUEUE_CREATE_INFO ((amdf_structure_type_t)0x20004)

/// Input of the GPU `kernel_queue_create`.
typedef struct amdf_gpu_kernel_queue_create_info_t {
  /// `AMDF_STRUCTURE_TYPE_GPU_KERNEL_QUEUE_CREATE_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t queue_family_ordinal;
  uint32_t maximum_pending_submission_count;
} amdf_gpu_kernel_queue_create_info_t;

/// Whole dwords of commands, in memory that the queue's device can address and execute. The library
/// does not look at them.
typedef struct amdf_gpu_kernel_command_t {
  amdf_memory_t* memory;
  uint32_t access_ordinal;
  uint32_t reserved;
  uint64_t byte_offset;
  uint64_t byte_length;
} amdf_gpu_kernel_command_t;

#define AMDF_STRUCTURE_TYPE_GPU_KERNEL_QUEUE_SUBMISSION_INFO ((amdf_structure_type_t)0x20005)

/// Input of the GPU `kernel_queue_submit`. The array itself is free again on return.
typedef struct amdf_gpu_kernel_queue_submission_info_t {
  /// `AMDF_STRUCTURE_TYPE_GPU_KERNEL_QUEUE_SUBMISSION_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t command_count;
  uint32_t reserved;
  const amdf_gpu_kernel_command_t* commands;
} amdf_gpu_kernel_queue_submission_info_t;

/// The GPU functions. The core table's rules apply. A slot past `structure_size` does not exist.
typedef struct amdf_gpu_api_t {
  uint32_t structure_size;
  uint32_t extension_version;

  /// Fails for an endpoint that is not a usable GPU.
  amdf_status_t(AMDF_CALL* endpoint_query_info)(amdf_endpoint_t* endpoint,
                                                amdf_gpu_endpoint_info_t* out_info);

  /// Activates the GPU. The endpoint must outlive the device.
  amdf_status_t(AMDF_CALL* device_create)(amdf_endpoint_t* endpoint,
                                          const amdf_gpu_device_create_info_t* create_info,
                                          amdf_device_t** out_device);

  /// Gives the identity, features and current reset epoch.
  amdf_status_t(AMDF_CALL* device_query_info)(amdf_device_t* device,
                                              amdf_gpu_device_info_t* out_info);

  /// For a PM4 or SDMA family with kernel publication.
  amdf_status_t(AMDF_CALL* kernel_queue_create)(
      amdf_device_t* device, const amdf_gpu_kernel_queue_create_info_t* create_info,
      amdf_kernel_queue_t** out_queue);

  /// Returns a point; points rise, with gaps. Keep the commands, and all that they refer to, until
  /// it retires. `BUSY` if the queue is full or another thread is submitting.
  amdf_status_t(AMDF_CALL* kernel_queue_submit)(
      amdf_kernel_queue_t* queue, const amdf_gpu_kernel_queue_submission_info_t* submission_info,
      uint64_t* out_submission);

  /// For a family with user publication. Map the queue to write to it.
  amdf_status_t(AMDF_CALL* user_queue_create)(amdf_device_t* device,
                                              const amdf_gpu_user_queue_create_info_t* create_info,
                                              amdf_user_queue_t** out_queue);

  /// Version 2. The nominal rate of the timestamps that a family writes.
  amdf_status_t(AMDF_CALL* device_query_queue_clock_info)(amdf_device_t* device,
                                                          uint32_t queue_family_ordinal,
                                                          amdf_observation_clock_info_t* out_info);

  /// Version 2. Reads device and host clocks together. Timestamps written by queues need not count
  /// from the same start.
  amdf_status_t(AMDF_CALL* device_query_clock_sample)(amdf_device_t* device,
                                                      uint32_t queue_family_ordinal,
                                                      amdf_observation_clock_sample_t* out_sample);
} amdf_gpu_api_t;

#ifdef __cplusplus
}
#endif

#endif  // AMDF_GPU_H_
