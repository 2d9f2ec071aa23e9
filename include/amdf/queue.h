// What GPU and NPU queues have in common.

#ifndef AMDF_QUEUE_H_
#define AMDF_QUEUE_H_

#include "amdf/base.h"
#include "amdf/memory.h"
#include "amdf/native_event.h"

#ifdef __cplusplus
extern "C" {
#endif

/// A timeout that never expires.
#define AMDF_TIMEOUT_INFINITE UINT64_MAX

/// The language of a queue's commands.
typedef uint32_t amdf_queue_command_type_t;
enum amdf_queue_command_type_e {
  AMDF_QUEUE_COMMAND_TYPE_UNKNOWN = 0,
  AMDF_QUEUE_COMMAND_TYPE_GPU_PM4 = 1,
  AMDF_QUEUE_COMMAND_TYPE_GPU_SDMA = 2,
  AMDF_QUEUE_COMMAND_TYPE_GPU_AQL = 3,
  AMDF_QUEUE_COMMAND_TYPE_XDNA = 4,
  AMDF_QUEUE_COMMAND_TYPE_GPU_AQL_METADATA = 5,
};

/// Optional encodings. Each command type gives the bits its own meaning; zero is the baseline.
typedef uint64_t amdf_queue_format_features_t;

/// How commands reach a queue: by a mapped ring (`USER`) or by a call (`KERNEL`).
typedef uint32_t amdf_queue_publication_modes_t;
enum amdf_queue_publication_mode_bits_e {
  AMDF_QUEUE_PUBLICATION_MODE_USER = 1u << 0,
  AMDF_QUEUE_PUBLICATION_MODE_KERNEL = 1u << 1,
};

/// The kinds of work that a queue takes.
typedef uint64_t amdf_queue_roles_t;
enum amdf_queue_role_bits_e {
  AMDF_QUEUE_ROLE_COMPUTE = 1u << 0,
  AMDF_QUEUE_ROLE_TRANSFER = 1u << 1,
  AMDF_QUEUE_ROLE_ATOMIC = 1u << 2,
  AMDF_QUEUE_ROLE_CACHE_CONTROL = 1u << 3,
  AMDF_QUEUE_ROLE_VIRTUAL_MEMORY = 1u << 4,
};

/// Whether one producer or several write to a ring.
typedef uint32_t amdf_queue_producer_mode_t;
enum amdf_queue_producer_mode_e {
  AMDF_QUEUE_PRODUCER_MODE_SINGLE = 1,
  AMDF_QUEUE_PRODUCER_MODE_MULTI = 2,
};

/// Bit `1 << mode` for each producer mode.
typedef uint32_t amdf_queue_producer_modes_t;
enum amdf_queue_producer_mode_bits_e {
  AMDF_QUEUE_PRODUCER_MODE_BIT_SINGLE = 1u << 1,
  AMDF_QUEUE_PRODUCER_MODE_BIT_MULTI = 1u << 2,
};

/// A scheduling priority. Zero is not one.
typedef uint32_t amdf_queue_priority_t;
enum amdf_queue_priority_e {
  AMDF_QUEUE_PRIORITY_LOW = 1,
  AMDF_QUEUE_PRIORITY_NORMAL = 2,
  AMDF_QUEUE_PRIORITY_HIGH = 3,
};

/// Bit `1 << priority` for each priority.
typedef uint32_t amdf_queue_priority_capabilities_t;
enum amdf_queue_priority_capability_bits_e {
  AMDF_QUEUE_PRIORITY_CAPABILITY_LOW = 1u << 1,
  AMDF_QUEUE_PRIORITY_CAPABILITY_NORMAL = 1u << 2,
  AMDF_QUEUE_PRIORITY_CAPABILITY_HIGH = 1u << 3,
};

/// Who can map a user queue.
typedef uint64_t amdf_user_queue_capabilities_t;
enum amdf_user_queue_capability_bits_e {
  AMDF_USER_QUEUE_CAPABILITY_HOST_PRODUCER = 1u << 0,
  AMDF_USER_QUEUE_CAPABILITY_DEVICE_PRODUCER = 1u << 1,
};

/// Optional operations of a kernel queue.
typedef uint64_t amdf_kernel_queue_capabilities_t;
enum amdf_kernel_queue_capability_bits_e {
  AMDF_KERNEL_QUEUE_CAPABILITY_VECTOR_SUBMIT = 1u << 0,
  AMDF_KERNEL_QUEUE_CAPABILITY_VIRTUAL_MEMORY = 1u << 1,
  AMDF_KERNEL_QUEUE_CAPABILITY_EXTERNAL_SYNCHRONIZATION = 1u << 2,
};

/// The format of a second ring beside the first. Its type is `UNKNOWN` if there is none.
typedef struct amdf_queue_metadata_format_t {
  amdf_queue_command_type_t command_type;
  uint32_t dispatch_version;
  uint32_t barrier_version;
  uint32_t reserved;
} amdf_queue_metadata_format_t;

/// The queues of one kind that an endpoint can make. Fields for a publication mode that it lacks
/// are zero. Ring lengths are powers of two.
typedef struct amdf_queue_family_info_t {
  /// `AMDF_STRUCTURE_TYPE_QUEUE_FAMILY_INFO`.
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
} amdf_queue_family_info_t;

/// Whether a failure has been seen. Failure is permanent, and does not show that work has stopped.
typedef uint32_t amdf_queue_state_t;
enum amdf_queue_state_e {
  AMDF_QUEUE_STATE_ACTIVE = 1,
  AMDF_QUEUE_STATE_FAILED = 2,
  AMDF_QUEUE_STATE_DEVICE_LOST = 3,
};

/// What a user queue was created as.
typedef struct amdf_user_queue_info_t {
  /// `AMDF_STRUCTURE_TYPE_USER_QUEUE_INFO`.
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
} amdf_user_queue_info_t;

/// One producer's addresses for a ring. The command format sets the index units and the publication
/// steps.
typedef struct amdf_user_queue_mapping_info_t {
  /// `AMDF_STRUCTURE_TYPE_USER_QUEUE_MAPPING_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  /// Zero for the host.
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
  /// Store to it; never load from it.
  uint64_t doorbell_address;
  uint32_t index_bits;
  uint32_t doorbell_bits;
  amdf_queue_metadata_format_t metadata;
  uint64_t metadata_ring_address;
  uint64_t metadata_ring_byte_length;
} amdf_user_queue_mapping_info_t;

/// A user queue's progress, in its format's index units.
typedef struct amdf_user_queue_status_t {
  /// `AMDF_STRUCTURE_TYPE_USER_QUEUE_STATUS`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_queue_state_t state;
  uint32_t reserved;
  uint64_t reset_epoch;
  uint64_t producer_index;
  /// Never wraps. Ring space below it is free, but those commands may still be running.
  uint64_t consumed_index;
  /// OK until the queue fails.
  amdf_status_t terminal_status;
} amdf_user_queue_status_t;

/// What a kernel queue was created as.
typedef struct amdf_kernel_queue_info_t {
  /// `AMDF_STRUCTURE_TYPE_KERNEL_QUEUE_INFO`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  amdf_device_id_t device_id;
  uint64_t reset_epoch;
  uint32_t queue_family_ordinal;
  amdf_queue_command_type_t command_type;
  /// An upper bound: the driver can run out of room sooner.
  uint32_t maximum_pending_submission_count;
  /// For each submission.
  uint32_t maximum_command_count;
  /// Zero if the queue cannot notify.
  amdf_native_event_types_t notification_types;
  amdf_kernel_queue_capabilities_t capabilities;
} amdf_kernel_queue_info_t;

/// A kernel queue's progress.
typedef struct amdf_kernel_queue_status_t {
  /// `AMDF_STRUCTURE_TYPE_KERNEL_QUEUE_STATUS`.
  amdf_structure_type_t type;
  uint32_t structure_size;
  void* next;
  /// Submissions up to this point are finished and checked, and their memory is free for reuse.
  uint64_t retired_submission;
  amdf_queue_state_t state;
  uint32_t reserved;
  /// OK until the queue fails.
  amdf_status_t terminal_status;
} amdf_kernel_queue_status_t;

#ifdef __cplusplus
}
#endif

#endif  // AMDF_QUEUE_H_
