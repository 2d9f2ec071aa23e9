//! What makes one site's writes visible to another.

use std::time::Duration;

use crate::macros::{facts, open_enum, open_flags};

open_enum! {
    /// How much memory a [`Transition`] covers.
    #[doc(alias = "amdf_cache_transition_kind_t")]
    TransitionKind {
        /// The provider knows no way to make it.
        UNKNOWN = AMDF_CACHE_TRANSITION_KIND_UNKNOWN,
        /// Nothing has to be done.
        NONE = AMDF_CACHE_TRANSITION_KIND_NONE,
        /// A range of addresses.
        RANGE = AMDF_CACHE_TRANSITION_KIND_RANGE,
        /// The whole cache.
        GLOBAL = AMDF_CACHE_TRANSITION_KIND_GLOBAL,
    }

    /// Who carries out a [`Transition`].
    #[doc(alias = "amdf_cache_transition_executor_t")]
    TransitionExecutor {
        /// Nobody.
        NONE = AMDF_CACHE_TRANSITION_EXECUTOR_NONE,
        /// A packet on the site's queue.
        QUEUE = AMDF_CACHE_TRANSITION_EXECUTOR_QUEUE,
        /// The kernel or tile program itself.
        PROGRAM = AMDF_CACHE_TRANSITION_EXECUTOR_PROGRAM,
        /// The CPU, with the instruction and fences given.
        HOST_DIRECT = AMDF_CACHE_TRANSITION_EXECUTOR_HOST_DIRECT,
        /// A call to the provider.
        HOST_API = AMDF_CACHE_TRANSITION_EXECUTOR_HOST_API,
    }

    /// The cache work of a queue.
    #[doc(alias = "amdf_cache_operation_t")]
    QueueCacheOperation {
        /// None.
        NONE = AMDF_CACHE_OPERATION_NONE,
        /// Make the device's writes visible to others.
        RELEASE_TO_SYSTEM = AMDF_CACHE_OPERATION_RELEASE_TO_SYSTEM,
        /// Make others' writes visible to the device.
        ACQUIRE_FROM_SYSTEM = AMDF_CACHE_OPERATION_ACQUIRE_FROM_SYSTEM,
    }

    /// The cache work of the host.
    #[doc(alias = "amdf_host_cache_operation_t")]
    HostCacheOperation {
        /// None.
        NONE = AMDF_HOST_CACHE_OPERATION_NONE,
        /// Make the host's writes visible to devices.
        FLUSH = AMDF_HOST_CACHE_OPERATION_FLUSH,
        /// Make devices' writes visible to the host.
        INVALIDATE = AMDF_HOST_CACHE_OPERATION_INVALIDATE,
    }

    /// The instruction that the CPU runs on each cache line.
    #[doc(alias = "amdf_host_cache_instruction_t")]
    HostInstruction {
        /// None.
        NONE = AMDF_HOST_CACHE_INSTRUCTION_NONE,
        /// `CLFLUSH`.
        X86_CLFLUSH = AMDF_HOST_CACHE_INSTRUCTION_X86_CLFLUSH,
        /// `CLFLUSHOPT`.
        X86_CLFLUSHOPT = AMDF_HOST_CACHE_INSTRUCTION_X86_CLFLUSHOPT,
        /// `CLWB`.
        X86_CLWB = AMDF_HOST_CACHE_INSTRUCTION_X86_CLWB,
    }

    /// A fence of the CPU.
    #[doc(alias = "amdf_host_cache_fence_t")]
    HostFence {
        /// None.
        NONE = AMDF_HOST_CACHE_FENCE_NONE,
        /// `SFENCE`.
        X86_SFENCE = AMDF_HOST_CACHE_FENCE_X86_SFENCE,
        /// `MFENCE`.
        X86_MFENCE = AMDF_HOST_CACHE_FENCE_X86_MFENCE,
    }

    /// Among whom an atomic operation is atomic.
    #[doc(alias = "amdf_atomic_scope_t")]
    AtomicScope {
        /// Nobody is promised.
        NONE = AMDF_ATOMIC_SCOPE_NONE,
        /// One device.
        DEVICE = AMDF_ATOMIC_SCOPE_DEVICE,
        /// Linked devices.
        FABRIC = AMDF_ATOMIC_SCOPE_FABRIC,
        /// CPUs and devices.
        SYSTEM = AMDF_ATOMIC_SCOPE_SYSTEM,
    }
}

open_flags! {
    /// How two sites relate.
    #[doc(alias = "amdf_memory_pair_flags_t")]
    VisibilityFlags: u64 {
        /// The consumer reaches the memory with no copy.
        REACHABLE = AMDF_MEMORY_PAIR_FLAG_SHARED_BACKING_REACHABLE,
        /// The producer's memory can back the consumer's reservations.
        MAPPING_SOURCE = AMDF_MEMORY_PAIR_FLAG_MAPPING_SOURCE,
        /// The transitions' fixed cost is known.
        FIXED_COST_KNOWN = AMDF_MEMORY_PAIR_FLAG_FIXED_COST_KNOWN,
    }
}

facts! {
    /// The cache work on one side of a hand-over.
    #[derive(Copy)]
    #[doc(alias = "amdf_cache_transition_t")]
    Transition {
        /// How much memory it covers, or that there is nothing to do.
        kind: TransitionKind,
        /// Who carries it out.
        executor: TransitionExecutor,
        /// What a queue does.
        queue_operation: QueueCacheOperation,
        /// What the host does.
        host_operation: HostCacheOperation,
        /// The instruction for doing that directly.
        host_instruction: HostInstruction,
        /// The fence ahead of the first instruction.
        fence_before: HostFence,
        /// The fence after the last.
        fence_after: HostFence,
        /// The bytes that a ranged transition rounds out to; 0 for others.
        granularity: u64,
    }

    /// What makes a producer's writes visible to a consumer, once their work is in order.
    #[derive(Copy)]
    #[doc(alias = "amdf_memory_pair_info_t")]
    Visibility {
        /// How the sites relate.
        flags: VisibilityFlags,
        /// What the producer does after writing.
        release: Transition,
        /// What the consumer does before reading.
        acquire: Transition,
        /// Among whom their atomics on 32-bit words are atomic.
        atomic_scope_32: AtomicScope,
        /// Likewise for 64-bit words.
        atomic_scope_64: AtomicScope,
        /// The provider's estimate of what the transitions cost, whatever their range.
        fixed_cost: Option<Duration>,
    }
}
