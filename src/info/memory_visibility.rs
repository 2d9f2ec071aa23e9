//! The cache work that makes writes visible between two sites. A site is the host or one queue
//! family of a device.

use std::time::Duration;

use crate::macros::{facts, open_enum, open_flags};

open_enum! {
    /// How much memory a [`Transition`] covers.
    #[doc(alias = "amdf_cache_transition_kind_t")]
    TransitionKind {
        /// The provider does not know what cache work is needed.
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
        /// Nobody, as there is no cache work.
        NONE = AMDF_CACHE_TRANSITION_EXECUTOR_NONE,
        /// A packet on the site's queue.
        QUEUE = AMDF_CACHE_TRANSITION_EXECUTOR_QUEUE,
        /// The kernel or tile program itself.
        PROGRAM = AMDF_CACHE_TRANSITION_EXECUTOR_PROGRAM,
        /// The CPU itself, with the transition's instruction and fences.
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

    /// The processors among which an atomic operation is atomic.
    #[doc(alias = "amdf_atomic_scope_t")]
    AtomicScope {
        /// No atomicity is promised.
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
    /// The cache work that the writer or the reader does when memory passes from one to the other.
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
        /// The CPU instruction that does the host's work without calling the provider.
        host_instruction: HostInstruction,
        /// The fence ahead of the first instruction.
        fence_before: HostFence,
        /// The fence after the last.
        fence_after: HostFence,
        /// For a transition over a range, the unit in bytes to which the range is widened;
        /// otherwise 0.
        granularity: u64,
    }

    /// The cache work that makes a producer's writes visible to a consumer. It does not order their
    /// work: the consumer must still wait for the producer.
    #[derive(Copy)]
    #[doc(alias = "amdf_memory_pair_info_t")]
    Visibility {
        /// How the sites relate.
        flags: VisibilityFlags,
        /// What the producer does after writing.
        release: Transition,
        /// What the consumer does before reading.
        acquire: Transition,
        /// The scope within which their atomics on 32-bit words are atomic.
        atomic_scope_32: AtomicScope,
        /// The scope within which their atomics on 64-bit words are atomic.
        atomic_scope_64: AtomicScope,
        /// The provider's estimate of the part of the transitions' cost that does not grow with the
        /// range.
        fixed_cost: Option<Duration>,
    }
}
