//! Facts about queue families and queues.

use crate::macros::{facts, open_enum, open_flags};

open_enum! {
    /// The packet language of a queue.
    #[doc(alias = "amdf_queue_command_type_t")]
    CommandType {
        /// No known packet language.
        UNKNOWN = AMDF_QUEUE_COMMAND_TYPE_UNKNOWN,
        /// The GPU command processor's packets.
        PM4 = AMDF_QUEUE_COMMAND_TYPE_GPU_PM4,
        /// The GPU copy engine's packets.
        SDMA = AMDF_QUEUE_COMMAND_TYPE_GPU_SDMA,
        /// HSA dispatch and barrier packets.
        AQL = AMDF_QUEUE_COMMAND_TYPE_GPU_AQL,
        /// NPU commands.
        XDNA = AMDF_QUEUE_COMMAND_TYPE_XDNA,
        /// The second ring that accompanies AQL on gfx1250.
        AQL_METADATA = AMDF_QUEUE_COMMAND_TYPE_GPU_AQL_METADATA,
    }
}

open_flags! {
    /// How commands reach a queue.
    #[doc(alias = "amdf_queue_publication_modes_t")]
    PublicationModes: u32 {
        /// Through a ring that the program writes.
        USER = AMDF_QUEUE_PUBLICATION_MODE_USER,
        /// Through a call into the driver.
        KERNEL = AMDF_QUEUE_PUBLICATION_MODE_KERNEL,
    }

    /// What a queue's commands can do.
    #[doc(alias = "amdf_queue_roles_t")]
    QueueRoles: u64 {
        /// Run kernels.
        COMPUTE = AMDF_QUEUE_ROLE_COMPUTE,
        /// Move bytes.
        TRANSFER = AMDF_QUEUE_ROLE_TRANSFER,
        /// Change memory atomically.
        ATOMIC = AMDF_QUEUE_ROLE_ATOMIC,
        /// Write back and invalidate device caches.
        CACHE_CONTROL = AMDF_QUEUE_ROLE_CACHE_CONTROL,
        /// Rebind reserved addresses.
        VIRTUAL_MEMORY = AMDF_QUEUE_ROLE_VIRTUAL_MEMORY,
    }

    /// Cache work that a queue's commands can express.
    #[doc(alias = "amdf_cache_operations_t")]
    CacheOperations: u64 {
        /// Make the device's writes visible to others.
        RELEASE_TO_SYSTEM = AMDF_CACHE_OPERATIONS_RELEASE_TO_SYSTEM,
        /// Make others' writes visible to the device.
        ACQUIRE_FROM_SYSTEM = AMDF_CACHE_OPERATIONS_ACQUIRE_FROM_SYSTEM,
    }

    /// How much memory that cache work can cover.
    #[doc(alias = "amdf_cache_transition_kinds_t")]
    CacheExtents: u32 {
        /// A range of addresses.
        RANGE = AMDF_CACHE_TRANSITION_KINDS_RANGE,
        /// The whole cache.
        GLOBAL = AMDF_CACHE_TRANSITION_KINDS_GLOBAL,
    }

    /// Atomic operations on a naturally aligned word.
    #[doc(alias = "amdf_atomic_operations_t")]
    AtomicOperations: u64 {
        /// Wait for a condition.
        WAIT = AMDF_ATOMIC_OPERATION_WAIT,
        /// Store.
        STORE = AMDF_ATOMIC_OPERATION_STORE,
        /// Add.
        ADD = AMDF_ATOMIC_OPERATION_ADD,
        /// Subtract.
        SUBTRACT = AMDF_ATOMIC_OPERATION_SUBTRACT,
        /// Bitwise and.
        AND = AMDF_ATOMIC_OPERATION_AND,
        /// Bitwise or.
        OR = AMDF_ATOMIC_OPERATION_OR,
        /// Bitwise exclusive or.
        XOR = AMDF_ATOMIC_OPERATION_XOR,
    }

    /// Conditions that an atomic wait can end on.
    #[doc(alias = "amdf_atomic_wait_conditions_t")]
    WaitConditions: u32 {
        /// The word equals a value.
        EQUAL = AMDF_ATOMIC_WAIT_CONDITION_EQUAL,
        /// The word differs from a value.
        NOT_EQUAL = AMDF_ATOMIC_WAIT_CONDITION_NOT_EQUAL,
        /// The word, unsigned, has reached a value.
        UNSIGNED_GREATER_EQUAL = AMDF_ATOMIC_WAIT_CONDITION_UNSIGNED_GREATER_EQUAL,
    }

    /// Who can write a user queue's ring.
    #[doc(alias = "amdf_user_queue_capabilities_t")]
    UserQueueCapabilities: u64 {
        /// The host.
        HOST_PRODUCER = AMDF_USER_QUEUE_CAPABILITY_HOST_PRODUCER,
        /// Code on a device.
        DEVICE_PRODUCER = AMDF_USER_QUEUE_CAPABILITY_DEVICE_PRODUCER,
    }

    /// What a kernel queue offers beyond running commands.
    #[doc(alias = "amdf_kernel_queue_capabilities_t")]
    KernelQueueCapabilities: u64 {
        /// Several commands in one submission.
        VECTOR_SUBMIT = AMDF_KERNEL_QUEUE_CAPABILITY_VECTOR_SUBMIT,
        /// Rebinding reserved addresses between commands.
        VIRTUAL_MEMORY = AMDF_KERNEL_QUEUE_CAPABILITY_VIRTUAL_MEMORY,
        /// Waiting for and signalling the operating system's objects.
        EXTERNAL_SYNCHRONIZATION = AMDF_KERNEL_QUEUE_CAPABILITY_EXTERNAL_SYNCHRONIZATION,
    }

    /// How many producers a user queue can have.
    #[doc(alias = "amdf_queue_producer_modes_t")]
    ProducerModes: u32 {
        /// One.
        SINGLE = AMDF_QUEUE_PRODUCER_MODE_BIT_SINGLE,
        /// Several at once.
        MULTI = AMDF_QUEUE_PRODUCER_MODE_BIT_MULTI,
    }

    /// The priorities that a user queue can have.
    #[doc(alias = "amdf_queue_priority_capabilities_t")]
    Priorities: u32 {
        /// Below normal.
        LOW = AMDF_QUEUE_PRIORITY_CAPABILITY_LOW,
        /// Normal.
        NORMAL = AMDF_QUEUE_PRIORITY_CAPABILITY_NORMAL,
        /// Above normal.
        HIGH = AMDF_QUEUE_PRIORITY_CAPABILITY_HIGH,
    }

    /// The operating system's objects that a kernel queue can signal.
    #[doc(alias = "amdf_native_event_types_t")]
    NotificationTypes: u64 {
        /// A Linux eventfd.
        EVENTFD = AMDF_NATIVE_EVENT_TYPE_BIT_EVENTFD,
        /// A Windows event.
        WIN32_EVENT = AMDF_NATIVE_EVENT_TYPE_BIT_WIN32_EVENT,
    }
}

facts! {
    /// The atomic commands of a queue family at one word size.
    #[derive(Copy)]
    #[doc(alias = "amdf_atomic_capabilities_t")]
    QueueAtomics {
        /// The operations it encodes.
        operations: AtomicOperations,
        /// The operations that need no kernel launch.
        operations_without_dispatch: AtomicOperations,
        /// The conditions it can wait for.
        wait_conditions: WaitConditions,
    }

    /// The format of the second ring that some user queues have.
    #[derive(Copy)]
    #[doc(alias = "amdf_queue_metadata_format_t")]
    QueueMetadata {
        /// Its packet language.
        command_type: CommandType,
        /// The version of its dispatch packets.
        dispatch_version: u32,
        /// The version of its barrier packets.
        barrier_version: u32,
    }

    /// One kind of queue that an endpoint can make.
    #[doc(alias = "amdf_queue_family_info_t")]
    QueueFamily {
        /// Its index among the endpoint's families.
        ordinal: u32,
        /// Its packet language.
        command_type: CommandType,
        /// How commands reach it.
        publication_modes: PublicationModes,
        /// The version of the packet language and its ring protocol.
        format_version: u32,
        /// Encoding variants. Each command type gives the bits its own meanings.
        format_features: u64,
        /// What its commands can do.
        roles: QueueRoles,
        /// The cache work that its commands can do.
        cache_operations: CacheOperations,
        /// How much that cache work can cover.
        cache_extents: CacheExtents,
        /// Atomics on 32-bit words.
        atomics_32: QueueAtomics,
        /// Atomics on 64-bit words.
        atomics_64: QueueAtomics,
        /// Who can write the ring of a user queue.
        user_queue_capabilities: UserQueueCapabilities,
        /// What its kernel queues offer beyond running commands.
        kernel_queue_capabilities: KernelQueueCapabilities,
        /// How many producers a user queue can have.
        producer_modes: ProducerModes,
        /// The priorities of a user queue.
        priorities: Priorities,
        /// The format of a second ring, if there is one.
        metadata: Option<QueueMetadata>,
        /// The smallest ring, in bytes.
        min_ring_bytes: u64,
        /// The largest ring, in bytes.
        max_ring_bytes: u64,
        /// What a ring's length is a multiple of.
        ring_alignment: u64,
    }

    /// The properties of a kernel queue, which takes its commands through the driver.
    #[doc(alias = "amdf_kernel_queue_info_t")]
    KernelQueueInfo {
        /// The ordinal of its family.
        family_ordinal: u32,
        /// Its packet language.
        command_type: CommandType,
        /// How many submissions can be unfinished at once.
        max_pending: u32,
        /// How many commands one submission can hold.
        max_commands: u32,
        /// The kinds of event object that it can signal; empty if there are none.
        notification_types: NotificationTypes,
        /// What it offers beyond running commands.
        capabilities: KernelQueueCapabilities,
    }
}

open_enum! {
    /// A user queue's priority with the GPU's scheduler.
    #[doc(alias = "amdf_queue_priority_t")]
    Priority {
        /// Below normal.
        LOW = AMDF_QUEUE_PRIORITY_LOW,
        /// The default, and the only one that every family has.
        NORMAL = AMDF_QUEUE_PRIORITY_NORMAL,
        /// Above normal.
        HIGH = AMDF_QUEUE_PRIORITY_HIGH,
    }
}

facts! {
    /// The properties of a user queue, whose ring the program writes itself.
    #[doc(alias = "amdf_user_queue_info_t")]
    UserQueueInfo {
        /// The ordinal of its family.
        family_ordinal: u32,
        /// Its packet language.
        command_type: CommandType,
        /// Its priority.
        priority: Priority,
        /// Whether several producers can share it.
        multi_producer: bool,
        /// Who can write its ring.
        capabilities: UserQueueCapabilities,
        /// The length of its ring.
        ring_bytes: u64,
        /// The most private memory that one work-item of a dispatch may use.
        scratch_bytes_per_item: u32,
        /// Whether firmware writes start and end times into completion signals.
        dispatch_timestamps: bool,
    }

    /// The progress of a ring: in bytes for SDMA, dwords for PM4 and packets for AQL.
    #[derive(Copy)]
    #[doc(alias = "amdf_user_queue_status_t")]
    RingStatus {
        /// How much producers have written.
        published: u64,
        /// How much the GPU has read. That frees ring space, but the work may still be running.
        consumed: u64,
    }

    /// The GPU addresses of a queue's ring, indices and doorbell, for device code that submits to
    /// it.
    #[derive(Copy)]
    #[doc(alias = "amdf_user_queue_mapping_info_t")]
    RingAddresses {
        /// The ring.
        ring: u64,
        /// The 64-bit read index.
        read_index: u64,
        /// The 64-bit write index.
        write_index: u64,
        /// The 64-bit doorbell, which must never be read.
        doorbell: u64,
    }
}
