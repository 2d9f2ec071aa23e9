// The vocabulary of memory: placement, permissions, atomics and caches.

#ifndef AMDF_MEMORY_ACCESS_H_
#define AMDF_MEMORY_ACCESS_H_

#include "amdf/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Where storage physically is.
typedef uint32_t amdf_memory_class_t;
enum amdf_memory_class_e {
  AMDF_MEMORY_CLASS_UNKNOWN = 0,
  /// Host memory, registered pages included.
  AMDF_MEMORY_CLASS_SYSTEM = 1,
  /// A device's own memory, which the host may be unable to map.
  AMDF_MEMORY_CLASS_LOCAL = 2,
  /// Storage that only its owning context can use.
  AMDF_MEMORY_CLASS_PRIVATE = 3,
};

/// A further demand on where new storage goes.
typedef uint32_t amdf_memory_placement_kind_t;
enum amdf_memory_placement_kind_e {
  AMDF_MEMORY_PLACEMENT_KIND_NONE = 0,
  /// On one NUMA node, or creation fails.
  AMDF_MEMORY_PLACEMENT_KIND_HOST_NUMA = 1,
};

/// Bit `1 << kind` for each supported placement kind. `NONE` always works.
typedef uint32_t amdf_memory_placement_kinds_t;

/// A placement kind with its argument.
typedef struct amdf_memory_placement_t {
  amdf_memory_placement_kind_t kind;
  /// The operating system's node number for `HOST_NUMA`, else zero.
  uint32_t node;
} amdf_memory_placement_t;

/// Properties of the storage (`HOST_VISIBLE`, `DEVICE_LOCAL`, `SHAREABLE`, `HOST_MAPPING_SOURCE`)
/// or of one device's access to it (the rest). Ask for each in its own place.
typedef uint64_t amdf_memory_flags_t;
enum amdf_memory_flag_bits_e {
  AMDF_MEMORY_FLAG_HOST_VISIBLE = 1u << 0,
  AMDF_MEMORY_FLAG_DEVICE_LOCAL = 1u << 1,
  AMDF_MEMORY_FLAG_SHAREABLE = 1u << 2,
  AMDF_MEMORY_FLAG_QUEUE_STORAGE = 1u << 3,
  /// This device needs no host cache work. Others that share the memory still may.
  AMDF_MEMORY_FLAG_HOST_COHERENT = 1u << 4,
  AMDF_MEMORY_FLAG_DEVICE_ADDRESS = 1u << 5,
  /// This device can map the memory into a reservation.
  AMDF_MEMORY_FLAG_MAPPING_SOURCE = 1u << 6,
  /// The host can map the memory into a reservation. `HOST_VISIBLE` does not imply it.
  AMDF_MEMORY_FLAG_HOST_MAPPING_SOURCE = 1u << 7,
};

/// A device's page permissions. It gets exactly those asked for.
typedef uint32_t amdf_memory_access_t;
enum amdf_memory_access_bit_e {
  AMDF_MEMORY_ACCESS_READ = 1u << 0,
  AMDF_MEMORY_ACCESS_WRITE = 1u << 1,
  AMDF_MEMORY_ACCESS_EXECUTE = 1u << 2,
};

/// Who will use an address. The same byte has a different address for each.
typedef uint32_t amdf_memory_address_kind_t;
enum amdf_memory_address_kind_e {
  AMDF_MEMORY_ADDRESS_GPU = 0,
  /// For the NPU's shim DMA descriptors.
  AMDF_MEMORY_ADDRESS_XDNA_DMA = 1,
  /// For NPU firmware arguments and instruction storage; wrong in a DMA descriptor.
  AMDF_MEMORY_ADDRESS_XDNA_FIRMWARE = 2,
  /// A host pointer into a reservation.
  AMDF_MEMORY_ADDRESS_HOST = 3,
};

/// Bit `1 << kind` for each address kind.
typedef uint64_t amdf_memory_address_kinds_t;

/// What the host may do through a mapping.
typedef uint32_t amdf_memory_map_flags_t;
enum amdf_memory_map_flag_bits_e {
  AMDF_MEMORY_MAP_FLAG_READ = 1u << 0,
  AMDF_MEMORY_MAP_FLAG_WRITE = 1u << 1,
};

/// A set of atomic operations.
typedef uint64_t amdf_atomic_operations_t;
enum amdf_atomic_operation_bits_e {
  AMDF_ATOMIC_OPERATION_WAIT = 1u << 0,
  AMDF_ATOMIC_OPERATION_STORE = 1u << 1,
  AMDF_ATOMIC_OPERATION_ADD = 1u << 2,
  AMDF_ATOMIC_OPERATION_SUBTRACT = 1u << 3,
  AMDF_ATOMIC_OPERATION_AND = 1u << 4,
  AMDF_ATOMIC_OPERATION_OR = 1u << 5,
  AMDF_ATOMIC_OPERATION_XOR = 1u << 6,
};

/// Conditions that end an atomic wait.
typedef uint32_t amdf_atomic_wait_conditions_t;
enum amdf_atomic_wait_condition_bits_e {
  AMDF_ATOMIC_WAIT_CONDITION_EQUAL = 1u << 0,
  AMDF_ATOMIC_WAIT_CONDITION_NOT_EQUAL = 1u << 1,
  AMDF_ATOMIC_WAIT_CONDITION_UNSIGNED_GREATER_EQUAL = 1u << 2,
};

/// The atomics that a queue family can encode, by word width. The memory must support them as well.
typedef struct amdf_atomic_capabilities_t {
  amdf_atomic_operations_t operations_32;
  amdf_atomic_operations_t operations_64;
  amdf_atomic_wait_conditions_t wait_conditions_32;
  amdf_atomic_wait_conditions_t wait_conditions_64;
  amdf_atomic_operations_t operations_without_dispatch_32;
  amdf_atomic_operations_t operations_without_dispatch_64;
} amdf_atomic_capabilities_t;

/// Among whom an operation is atomic.
typedef uint32_t amdf_atomic_scope_t;
enum amdf_atomic_scope_e {
  AMDF_ATOMIC_SCOPE_NONE = 0,
  AMDF_ATOMIC_SCOPE_DEVICE = 1,
  AMDF_ATOMIC_SCOPE_FABRIC = 2,
  AMDF_ATOMIC_SCOPE_SYSTEM = 3,
};

/// The scope that two sites share, for aligned words of each width.
typedef struct amdf_atomic_reach_t {
  amdf_atomic_scope_t scope_32;
  amdf_atomic_scope_t scope_64;
} amdf_atomic_reach_t;

/// How the CPU caches a mapping. It says nothing of coherence with a device.
typedef uint32_t amdf_host_cacheability_t;
enum amdf_host_cacheability_e {
  AMDF_HOST_CACHEABILITY_UNKNOWN = 0,
  AMDF_HOST_CACHEABILITY_WRITE_BACK = 2,
  AMDF_HOST_CACHEABILITY_WRITE_COMBINED = 3,
  AMDF_HOST_CACHEABILITY_UNCACHED = 4,
};

/// Cache work on the host.
typedef uint32_t amdf_host_cache_operation_t;
enum amdf_host_cache_operation_e {
  AMDF_HOST_CACHE_OPERATION_NONE = 0,
  /// After the host writes, before a device reads.
  AMDF_HOST_CACHE_OPERATION_FLUSH = 1,
  /// After a device writes, before the host reads.
  AMDF_HOST_CACHE_OPERATION_INVALIDATE = 2,
};

/// Cache work on a queue: release follows its writes, acquire precedes its reads.
typedef uint32_t amdf_cache_operation_t;
enum amdf_cache_operation_e {
  AMDF_CACHE_OPERATION_NONE = 0,
  AMDF_CACHE_OPERATION_RELEASE_TO_SYSTEM = 1,
  AMDF_CACHE_OPERATION_ACQUIRE_FROM_SYSTEM = 2,
};

/// Bit `1 << operation` for each queue cache operation.
typedef uint64_t amdf_cache_operations_t;
enum amdf_cache_operation_bits_e {
  AMDF_CACHE_OPERATIONS_RELEASE_TO_SYSTEM = 1u << 1,
  AMDF_CACHE_OPERATIONS_ACQUIRE_FROM_SYSTEM = 1u << 2,
};

/// How much a transition covers.
typedef uint32_t amdf_cache_transition_kind_t;
enum amdf_cache_transition_kind_e {
  /// No working transition is known. Never treat this as `NONE`.
  AMDF_CACHE_TRANSITION_KIND_UNKNOWN = 0,
  /// Nothing needs doing.
  AMDF_CACHE_TRANSITION_KIND_NONE = 1,
  AMDF_CACHE_TRANSITION_KIND_RANGE = 2,
  AMDF_CACHE_TRANSITION_KIND_GLOBAL = 3,
};

/// Bit `1 << kind` for each transition kind.
typedef uint32_t amdf_cache_transition_kinds_t;
enum amdf_cache_transition_kind_bits_e {
  AMDF_CACHE_TRANSITION_KINDS_RANGE = 1u << 2,
  AMDF_CACHE_TRANSITION_KINDS_GLOBAL = 1u << 3,
};

/// Who carries out a transition.
typedef uint32_t amdf_cache_transition_executor_t;
enum amdf_cache_transition_executor_e {
  AMDF_CACHE_TRANSITION_EXECUTOR_NONE = 0,
  AMDF_CACHE_TRANSITION_EXECUTOR_QUEUE = 1,
  AMDF_CACHE_TRANSITION_EXECUTOR_PROGRAM = 2,
  /// The caller, with the stated instruction and fences.
  AMDF_CACHE_TRANSITION_EXECUTOR_HOST_DIRECT = 3,
  /// Only `host_mapping_cache_control`.
  AMDF_CACHE_TRANSITION_EXECUTOR_HOST_API = 4,
};

/// The instruction to run on each cache line.
typedef uint32_t amdf_host_cache_instruction_t;
enum amdf_host_cache_instruction_e {
  AMDF_HOST_CACHE_INSTRUCTION_NONE = 0,
  AMDF_HOST_CACHE_INSTRUCTION_X86_CLFLUSH = 1,
  AMDF_HOST_CACHE_INSTRUCTION_X86_CLFLUSHOPT = 2,
  AMDF_HOST_CACHE_INSTRUCTION_X86_CLWB = 3,
};

/// A CPU fence.
typedef uint32_t amdf_host_cache_fence_t;
enum amdf_host_cache_fence_e {
  AMDF_HOST_CACHE_FENCE_NONE = 0,
  AMDF_HOST_CACHE_FENCE_X86_SFENCE = 1,
  AMDF_HOST_CACHE_FENCE_X86_MFENCE = 2,
};

/// One step that makes writes visible to another party.
typedef struct amdf_cache_transition_t {
  amdf_cache_transition_kind_t kind;
  amdf_cache_transition_executor_t executor;
  amdf_cache_operation_t operation;
  amdf_host_cache_operation_t host_operation;
  amdf_host_cache_instruction_t host_instruction;
  amdf_host_cache_fence_t host_fence_before;
  amdf_host_cache_fence_t host_fence_after;
  /// The unit of a ranged transition. Host work covers whole lines by absolute address, so the
  /// caller must own the bytes that share a line with either end.
  uint64_t range_granularity;
} amdf_cache_transition_t;

#ifdef __cplusplus
}
#endif

#endif  // AMDF_MEMORY_ACCESS_H_
