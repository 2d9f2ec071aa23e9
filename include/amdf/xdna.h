// The XDNA extension: Ryzen AI NPUs, their contexts and queues.

#ifndef AMDF_XDNA_H_
#define AMDF_XDNA_H_

#include "amdf/amdf.h"
#include "amdf/xdna_result.h"
#include "amdf/xdna_trace.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Devices, contexts and queues.
#define AMDF_XDNA_EXTENSION_VERSION_1 1u

/// Adds firmware tracing, result buffers and the timer rate.
#define AMDF_XDNA_EXTENSION_VERSION_2 2u

/// The newest XDNA table declared here.
#define AMDF_XDNA_EXTENSION_VERSION_LATEST AMDF_XDNA_EXTENSION_VERSION_2

/// Leaves a context's first column to the library.
#define AMDF_XDNA_PHYSICAL_COLUMN_ORIGIN_ANY UINT32_MAX

/// Bytes in a target name, its terminator included.
#define AMDF_XDNA_TARGET_ID_CAPACITY 64u

/// Transaction streams whose header says 0.1.
#define AMDF_XDNA_TRANSACTION_FORMAT_VERSION_0_1 1u

/// Commands are ranges of instructions in a context's private memory.
#define AMDF_XDNA_QUEUE_FORMAT_VERSION_1 1u

/// The pending limit that zero asks for.
#define AMDF_XDNA_KERNEL_QUEUE_DEFAULT_PENDING_SUBMISSION_COUNT 128u

/// A share of the NPU's array, with private memory for instructions.
typedef struct amdf_xdna_context_t amdf_xdna_context_t;

/// The generation of the array.
typedef uint32_t amdf_xdna_architecture_t;
enum amdf_xdna_architecture_e {
  AMDF_XDNA_ARCHITECTURE_UNKNOWN = 0,
  AMDF_XDNA_ARCHITECTURE_AIE2 = 1,
  AMDF_XDNA_ARCHITECTURE_AIE2P = 2,
  AMDF_XDNA_ARCHITECTURE_AIE4 = 3,
};

/// How contexts share the array.
typedef uint32_t amdf_xdna_scheduling_modes_t;
enum amdf_xdna_scheduling_mode_bits_e {
  AMDF_XDNA_SCHEDULING_MODE_EXCLUSIVE = 1u << 0,
  /// Side by side, on different columns.
  AMDF_XDNA_SCHEDULING_MODE_SPATIAL = 1u << 1,
  /// In turns. Tile state can be lost between submissions, so each must set up its own.
  AMDF_XDNA_SCHEDULING_MODE_TIME_SLICED = 1u << 2,
};

/// Promises about which columns a context gets. Zero makes none.
typedef uint32_t amdf_xdna_placement_modes_t;
enum amdf_xdna_placement_mode_bits_e {
  /// Every context lies over the whole array, though not exclusively.
  AMDF_XDNA_PLACEMENT_MODE_FIXED_FULL_ARRAY = 1u << 0,
};

/// An encoding of instructions.
typedef uint32_t amdf_xdna_binary_format_t;
enum amdf_xdna_binary_format_e {
  AMDF_XDNA_BINARY_FORMAT_UNKNOWN = 0,
  AMDF_XDNA_BINARY_FORMAT_TRANSACTION = 2,
};

/// An encoding and its version.
typedef struct amdf_xdna_binary_format_info_t {
  amdf_xdna_binary_format_t format;
  uint32_t version;
} amdf_xdna_binary_format_info_t;

#define AMDF_STRUCTURE_TYPE_XDNA_ENDPOINT_INFO ((amdf_structure_type_t)0x10001)

/// What is known of an NPU before it is activated.
typedef struct amdf_xdna_endpoint_info_t {
  /// `AMDF_STRUCTURE_TYPE_XDNA_ENDPOINT_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_xdna_architecture_t architecture;
  /// The name that compilers know it by.
  char target_id[AMDF_XDNA_TARGET_ID_CAPACITY];
} amdf_xdna_endpoint_info_t;

/// Tells live contexts apart.
typedef struct amdf_xdna_context_id_t {
  uint64_t words[2];
} amdf_xdna_context_id_t;

static inline bool amdf_xdna_context_id_is_equal(const amdf_xdna_context_id_t* lhs,
                                                 const amdf_xdna_context_id_t* rhs) {
  return amdf_words_are_equal_(lhs->words, rhs->words);
}

#define AMDF_STRUCTURE_TYPE_XDNA_DEVICE_CREATE_INFO ((amdf_structure_type_t)0x10002)

/// Input of the XDNA `device_create`.
typedef struct amdf_xdna_device_create_info_t {
  /// `AMDF_STRUCTURE_TYPE_XDNA_DEVICE_CREATE_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
} amdf_xdna_device_create_info_t;

#define AMDF_STRUCTURE_TYPE_XDNA_DEVICE_INFO ((amdf_structure_type_t)0x10003)

/// Describes a live NPU.
typedef struct amdf_xdna_device_info_t {
  /// `AMDF_STRUCTURE_TYPE_XDNA_DEVICE_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_device_id_t id;
  /// Rises at each reset, which voids older contexts and addresses.
  uint64_t reset_epoch;
  amdf_xdna_placement_modes_t placement_modes;
  /// Rows include the shim and memory rows.
  struct {
    uint32_t column_origin;
    uint32_t column_count;
    uint32_t row_count;
    uint64_t column_stride;
  } array;
  /// What a context may ask for. No scheduling modes means no contexts.
  struct {
    amdf_xdna_scheduling_modes_t scheduling_modes;
    uint32_t minimum_column_count;
    uint32_t maximum_column_count;
    uint32_t column_count_granularity;
  } context;
  /// Limits on each command's range.
  struct {
    uint64_t maximum_byte_length;
    uint32_t address_alignment;
    uint32_t byte_length_granularity;
    amdf_xdna_binary_format_info_t format;
  } instruction;
} amdf_xdna_device_info_t;

#define AMDF_STRUCTURE_TYPE_XDNA_CONTEXT_CREATE_INFO ((amdf_structure_type_t)0x1000a)

/// Input of `context_create`.
typedef struct amdf_xdna_context_create_info_t {
  /// `AMDF_STRUCTURE_TYPE_XDNA_CONTEXT_CREATE_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t logical_column_count;
  /// `AMDF_XDNA_PHYSICAL_COLUMN_ORIGIN_ANY`, or an exact column if the device has a placement mode.
  /// Zero is a column.
  uint32_t physical_column_origin;
  /// At least one.
  amdf_xdna_scheduling_modes_t acceptable_scheduling_modes;
} amdf_xdna_context_create_info_t;

#define AMDF_STRUCTURE_TYPE_XDNA_CONTEXT_INFO ((amdf_structure_type_t)0x1000b)

/// What a context was granted.
typedef struct amdf_xdna_context_info_t {
  /// `AMDF_STRUCTURE_TYPE_XDNA_CONTEXT_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_xdna_context_id_t id;
  amdf_device_id_t device_id;
  uint64_t reset_epoch;
  /// Exactly one of the acceptable modes.
  amdf_xdna_scheduling_modes_t scheduling_mode;
  uint32_t logical_column_count;
  uint32_t row_count;
} amdf_xdna_context_info_t;

#define AMDF_STRUCTURE_TYPE_XDNA_CONTEXT_PLACEMENT_INFO ((amdf_structure_type_t)0x1000d)

/// The physical columns under a context, which can be more than it asked for.
typedef struct amdf_xdna_context_placement_info_t {
  /// `AMDF_STRUCTURE_TYPE_XDNA_CONTEXT_PLACEMENT_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  uint32_t column_origin;
  uint32_t column_count;
} amdf_xdna_context_placement_info_t;

#define AMDF_STRUCTURE_TYPE_XDNA_KERNEL_QUEUE_CREATE_INFO ((amdf_structure_type_t)0x10008)

/// Input of the XDNA `kernel_queue_create`.
typedef struct amdf_xdna_kernel_queue_create_info_t {
  /// `AMDF_STRUCTURE_TYPE_XDNA_KERNEL_QUEUE_CREATE_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t queue_family_ordinal;
  /// Zero for the default. A submission of several commands can use up several places.
  uint32_t maximum_pending_submission_count;
} amdf_xdna_kernel_queue_create_info_t;

/// Instructions in executable private memory of the queue's own context, within the device's
/// instruction limits. Flush them first, and leave them unchanged until they retire.
typedef struct amdf_xdna_kernel_command_t {
  amdf_memory_t* memory;
  uint32_t access_ordinal;
  uint32_t reserved;
  uint64_t byte_offset;
  uint64_t byte_length;
} amdf_xdna_kernel_command_t;

#define AMDF_STRUCTURE_TYPE_XDNA_KERNEL_QUEUE_SUBMISSION_INFO ((amdf_structure_type_t)0x10009)

/// Commands that run in order, under one point. The array itself is free again on return.
typedef struct amdf_xdna_kernel_queue_submission_info_t {
  /// `AMDF_STRUCTURE_TYPE_XDNA_KERNEL_QUEUE_SUBMISSION_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  const void* next;
  uint32_t command_count;
  uint32_t reserved;
  const amdf_xdna_kernel_command_t* commands;
} amdf_xdna_kernel_queue_submission_info_t;

/// The XDNA functions. The core table's rules apply. A slot past `structure_size` does not exist;
/// version 2 starts at `device_query_firmware_trace_info`.
typedef struct amdf_xdna_api_t {
  uint32_t structure_size;
  uint32_t extension_version;

  /// `UNSUPPORTED` for an endpoint that is not a known NPU.
  amdf_status_t(AMDF_CALL* endpoint_query_info)(amdf_endpoint_t* endpoint,
                                                amdf_xdna_endpoint_info_t* out_info);

  /// Activates the NPU. The endpoint must outlive the device.
  amdf_status_t(AMDF_CALL* device_create)(amdf_endpoint_t* endpoint,
                                          const amdf_xdna_device_create_info_t* create_info,
                                          amdf_device_t** out_device);

  /// Gives the geometry, limits and current reset epoch.
  amdf_status_t(AMDF_CALL* device_query_info)(amdf_device_t* device,
                                              amdf_xdna_device_info_t* out_info);

  /// May wait for firmware. The context must outlive the queue.
  amdf_status_t(AMDF_CALL* kernel_queue_create)(
      amdf_xdna_context_t* context, const amdf_xdna_kernel_queue_create_info_t* create_info,
      amdf_kernel_queue_t** out_queue);

  /// Accepts all the commands or none, and returns a point; points rise, with gaps. Keep all that
  /// they reach until it retires. Each command must stop its tiles and drain its transfers before
  /// it ends. `BUSY` if the queue is full or another thread is submitting; it can also block in the
  /// driver.
  amdf_status_t(AMDF_CALL* kernel_queue_submit)(
      amdf_kernel_queue_t* queue, const amdf_xdna_kernel_queue_submission_info_t* submission_info,
      uint64_t* out_submission);

  /// The device must outlive the context.
  amdf_status_t(AMDF_CALL* context_create)(amdf_device_t* device,
                                           const amdf_xdna_context_create_info_t* create_info,
                                           amdf_xdna_context_t** out_context);

  /// Gives the mode and size that were granted.
  amdf_status_t(AMDF_CALL* context_query_info)(amdf_xdna_context_t* context,
                                               amdf_xdna_context_info_t* out_info);

  /// `UNSUPPORTED` on a device with no placement mode.
  amdf_status_t(AMDF_CALL* context_query_placement_info)(
      amdf_xdna_context_t* context, amdf_xdna_context_placement_info_t* out_info);

  /// Lists private scopes, as `instance_enumerate_memory_scopes` does. Their memory serves this
  /// context alone.
  amdf_status_t(AMDF_CALL* context_enumerate_memory_scopes)(amdf_xdna_context_t* context,
                                                            uint32_t capacity,
                                                            amdf_memory_scope_t** scopes,
                                                            uint32_t* out_count);

  /// `BUSY` while it has queues. Private memory is not counted, and must go first. A failure keeps
  /// the handle.
  amdf_status_t(AMDF_CALL* context_destroy)(amdf_xdna_context_t* context);

  /// Asks the driver for the recorder's present state.
  amdf_status_t(AMDF_CALL* device_query_firmware_trace_info)(
      amdf_device_t* device, amdf_xdna_firmware_trace_info_t* out_info);

  /// Turns recording on (1, with at least one category) or off (0) for every process, and it stays
  /// so after the device is destroyed. Never during a read. Even a failure can change the state.
  amdf_status_t(AMDF_CALL* device_configure_firmware_trace)(
      amdf_device_t* device, uint32_t enabled, amdf_xdna_firmware_trace_categories_t categories);

  /// Decodes events into the buffer without waiting, from position zero for a new recording. Events
  /// can be lost. After `BUFFER_TOO_SMALL`, retry from the same position with more room. Any call
  /// may overwrite the buffer.
  amdf_status_t(AMDF_CALL* device_read_firmware_trace)(amdf_device_t* device,
                                                       uint32_t format_version, uint64_t position,
                                                       void* buffer, uint32_t buffer_byte_length,
                                                       amdf_observation_read_result_t* out_result);

  /// Ask before allocating the buffer.
  amdf_status_t(AMDF_CALL* context_query_result_buffer_info)(
      amdf_xdna_context_t* context, amdf_xdna_result_buffer_info_t* out_info);

  /// Clear and flush the range first. One buffer to a context, and no submission or other result
  /// call at the same time. Even after a failure firmware may hold the buffer, so keep the memory.
  amdf_status_t(AMDF_CALL* context_attach_result_buffer)(
      amdf_xdna_context_t* context, const amdf_xdna_result_buffer_binding_t* binding);

  /// Call once the writers have retired, then invalidate the host's cache. It neither rewinds the
  /// buffer nor says how much was written.
  amdf_status_t(AMDF_CALL* context_collect_result_buffer)(
      amdf_xdna_context_t* context, const amdf_xdna_result_buffer_binding_t* binding);

  /// Call once the writers have retired. Destroying the memory or the context does not detach.
  amdf_status_t(AMDF_CALL* context_detach_result_buffer)(
      amdf_xdna_context_t* context, const amdf_xdna_result_buffer_binding_t* binding);

  /// The timers' rate at this moment. It follows the power state, so ask while a context is active.
  amdf_status_t(AMDF_CALL* device_query_timer_clock_info)(amdf_device_t* device,
                                                          amdf_observation_clock_info_t* out_info);
} amdf_xdna_api_t;

#ifdef __cplusplus
}
#endif

#endif  // AMDF_XDNA_H_
