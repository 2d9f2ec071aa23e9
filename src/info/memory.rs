//! Facts about memory scopes, profiles and allocations.

use super::{AtomicOperations, Id};
use crate::macros::{facts, open_enum, open_flags};

open_enum! {
    /// Where a scope's memory lies and what owns the scope.
    #[doc(alias = "amdf_memory_scope_kind_t")]
    ScopeKind {
        /// Host memory, for any devices of the fabric.
        SYSTEM = AMDF_MEMORY_SCOPE_KIND_SYSTEM,
        /// One GPU's own memory.
        LOCAL = AMDF_MEMORY_SCOPE_KIND_LOCAL,
        /// One NPU context's memory, for its commands and results.
        PRIVATE = AMDF_MEMORY_SCOPE_KIND_PRIVATE,
    }

    /// Where an allocation lies.
    #[doc(alias = "amdf_memory_class_t")]
    MemoryClass {
        /// Not stated.
        UNKNOWN = AMDF_MEMORY_CLASS_UNKNOWN,
        /// In host memory.
        SYSTEM = AMDF_MEMORY_CLASS_SYSTEM,
        /// In a GPU's own memory.
        LOCAL = AMDF_MEMORY_CLASS_LOCAL,
        /// In an NPU context's memory.
        PRIVATE = AMDF_MEMORY_CLASS_PRIVATE,
    }

    /// Who can use an address. One buffer can have a different address of each kind.
    #[doc(alias = "amdf_memory_address_kind_t")]
    AddressKind {
        /// GPU packets and kernels.
        GPU = AMDF_MEMORY_ADDRESS_GPU,
        /// An NPU's DMA descriptors.
        XDNA_DMA = AMDF_MEMORY_ADDRESS_XDNA_DMA,
        /// An NPU's firmware. DMA descriptors need [`XDNA_DMA`](Self::XDNA_DMA) instead.
        XDNA_FIRMWARE = AMDF_MEMORY_ADDRESS_XDNA_FIRMWARE,
        /// This process. Only reservations have an address of this kind.
        HOST = AMDF_MEMORY_ADDRESS_HOST,
    }

    /// How the CPU caches a host view.
    ///
    /// The raw values are those of ABI 10 in every build. Newer libraries report a set of
    /// guarantees instead, which is translated to the strongest of these values that it implies.
    #[doc(alias = "amdf_host_cacheability_t", alias = "amdf_host_memory_properties_t")]
    Cacheability {
        /// The provider cannot say, or promises only that reads are cached.
        UNKNOWN = 0,
        /// Like ordinary memory.
        WRITE_BACK = 2,
        /// Quick to write in order, very slow to read.
        WRITE_COMBINED = 3,
        /// Reads bypass the cache.
        UNCACHED = 4,
    }

    /// The operating system's object that carries memory to another process or API.
    #[doc(alias = "amdf_external_memory_type_t")]
    ExternalMemoryType {
        /// A Linux DMA-BUF descriptor.
        DMA_BUF_FD = AMDF_EXTERNAL_MEMORY_TYPE_DMA_BUF_FD,
        /// A descriptor that only a provider of the same kind can import.
        OPAQUE_FD = AMDF_EXTERNAL_MEMORY_TYPE_OPAQUE_FD,
        /// A Windows handle of a Direct3D 12 buffer.
        D3D12_RESOURCE = AMDF_EXTERNAL_MEMORY_TYPE_D3D12_RESOURCE,
        /// A bare host address.
        HOST_POINTER = AMDF_EXTERNAL_MEMORY_TYPE_HOST_POINTER,
        /// A bare device address.
        DEVICE_ADDRESS = AMDF_EXTERNAL_MEMORY_TYPE_DEVICE_ADDRESS,
    }
}

open_flags! {
    /// What a device may do with memory.
    #[doc(alias = "amdf_memory_access_t")]
    Permissions: u32 {
        /// Load.
        READ = AMDF_MEMORY_ACCESS_READ,
        /// Store.
        WRITE = AMDF_MEMORY_ACCESS_WRITE,
        /// Fetch commands or code.
        EXECUTE = AMDF_MEMORY_ACCESS_EXECUTE,
    }

    /// Properties of an allocation, or of one device's access to it.
    #[doc(alias = "amdf_memory_flags_t")]
    MemoryFlags: u64 {
        /// The host can map it.
        HOST_VISIBLE = AMDF_MEMORY_FLAG_HOST_VISIBLE,
        /// It lies in a GPU's own memory.
        DEVICE_LOCAL = AMDF_MEMORY_FLAG_DEVICE_LOCAL,
        /// It can be exported.
        SHAREABLE = AMDF_MEMORY_FLAG_SHAREABLE,
        /// The device can keep queue state in it.
        QUEUE_STORAGE = AMDF_MEMORY_FLAG_QUEUE_STORAGE,
        /// The device and the host see each other's writes without the host flushing or
        /// invalidating its caches.
        HOST_COHERENT = AMDF_MEMORY_FLAG_HOST_COHERENT,
        /// The device has a fixed address for it.
        DEVICE_ADDRESS = AMDF_MEMORY_FLAG_DEVICE_ADDRESS,
        /// It can back the device's reservations.
        MAPPING_SOURCE = AMDF_MEMORY_FLAG_MAPPING_SOURCE,
        /// It can back the host's reservations.
        HOST_MAPPING_SOURCE = AMDF_MEMORY_FLAG_HOST_MAPPING_SOURCE,
    }

    /// What can be done through a memory profile.
    #[doc(alias = "amdf_memory_profile_roles_t")]
    ProfileRoles: u64 {
        /// Allocate.
        CREATE = AMDF_MEMORY_PROFILE_ROLE_CREATE,
        /// Let devices use pages that the program has allocated.
        REGISTER = AMDF_MEMORY_PROFILE_ROLE_REGISTER,
        /// Import memory that was exported elsewhere.
        IMPORT = AMDF_MEMORY_PROFILE_ROLE_IMPORT,
        /// Export.
        EXPORT = AMDF_MEMORY_PROFILE_ROLE_EXPORT,
        /// Map into the host.
        HOST_MAP = AMDF_MEMORY_PROFILE_ROLE_HOST_MAP,
        /// Back a reservation.
        MAPPING_SOURCE = AMDF_MEMORY_PROFILE_ROLE_MAPPING_SOURCE,
        /// Hold a reservation that other memory is bound into.
        MAPPING_TARGET = AMDF_MEMORY_PROFILE_ROLE_MAPPING_TARGET,
    }

    /// What a profile can do with one type of external memory.
    #[doc(alias = "amdf_external_memory_support_flags_t")]
    ExternalMemoryFlags: u32 {
        /// Import it.
        IMPORT = AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_IMPORT,
        /// Export it.
        EXPORT = AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_EXPORT,
        /// Use a range that starts at a nonzero offset.
        SOURCE_OFFSET = AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_SOURCE_OFFSET,
        /// Pass it between processes.
        CROSS_PROCESS = AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_CROSS_PROCESS,
        /// Import it from another API.
        FOREIGN_API = AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_FOREIGN_API,
    }
}

impl Permissions {
    /// Load and store.
    pub const READ_WRITE: Self = Self::READ.union(Self::WRITE);
}

/// A set of [`AddressKind`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[doc(alias = "amdf_memory_address_kinds_t")]
pub struct AddressKinds(pub(crate) u64);

impl AddressKinds {
    /// Whether `kind` is in the set.
    pub fn contains(self, kind: AddressKind) -> bool {
        self.0 & Self::only(kind).0 != 0
    }

    pub(crate) fn only(kind: AddressKind) -> Self {
        Self(1u64.checked_shl(kind.raw()).unwrap_or(0))
    }
}

facts! {
    /// The limits of allocating, registering or importing through one profile.
    #[derive(Copy)]
    #[doc(alias = "amdf_memory_construction_capabilities_t")]
    MemoryLimits {
        /// The largest request, in bytes. This is a limit on addresses; that much memory need not
        /// exist.
        max_bytes: u64,
        /// What a request's length is a multiple of.
        granularity: u64,
        /// The alignment that every result has.
        min_alignment: u64,
        /// The largest alignment that can be asked for.
        max_alignment: u64,
        /// The unit in which the driver allocates, in bytes.
        native_granularity: u64,
        /// Bytes that the driver puts ahead of an allocation.
        native_prefix: u64,
        /// The alignment that registered pages need; 0 in the limits of allocating and importing.
        host_pointer_alignment: u64,
        /// The caching that registered pages need.
        host_cacheability: Cacheability,
        /// Whether a NUMA node can be asked for.
        supports_numa: bool,
    }

    /// The limits of host views through one profile.
    #[derive(Copy)]
    #[doc(alias = "amdf_host_mapping_capabilities_t")]
    HostViewLimits {
        /// The longest view, in bytes.
        max_bytes: u64,
        /// What a view's offset is a multiple of.
        offset_granularity: u64,
        /// What a view's length is a multiple of.
        granularity: u64,
        /// What the host may do.
        permissions: Permissions,
    }

    /// What one profile can do with one type of external memory.
    #[doc(alias = "amdf_external_memory_support_t")]
    ExternalMemorySupport {
        /// The type.
        memory_type: ExternalMemoryType,
        /// What can be done with it.
        flags: ExternalMemoryFlags,
        /// For an opaque type, the kind of provider that must have exported it.
        provenance: Option<Id>,
        /// The alignment of an offset into it; 0 if offsets must be 0.
        offset_alignment: u64,
        /// What a length is a multiple of.
        granularity: u64,
        /// The longest length, if the type has a limit of its own.
        max_bytes: Option<u64>,
    }

    /// What one profile offers one device.
    #[doc(alias = "amdf_memory_access_capabilities_t")]
    AccessCapabilities {
        /// Permissions that a request must include.
        guaranteed_permissions: Permissions,
        /// Permissions that a request may include.
        supported_permissions: Permissions,
        /// Properties that the access always has.
        guaranteed_flags: MemoryFlags,
        /// Properties that can be asked for.
        supported_flags: MemoryFlags,
        /// Atomics on 32-bit words.
        atomics_32: AtomicOperations,
        /// Atomics on 64-bit words.
        atomics_64: AtomicOperations,
        /// The kinds of address the device gets.
        address_kinds: AddressKinds,
        /// Which of the device's address spaces the addresses are in.
        address_domain: Option<u32>,
        /// Significant bits in those addresses.
        address_bits: u32,
        /// The lowest address that the device can get.
        min_address: u64,
        /// The highest address that the device can get.
        max_address: u64,
    }

    /// The properties that an allocation actually has.
    #[doc(alias = "amdf_memory_info_t")]
    MemoryInfo {
        /// The ordinal of its profile, if it has one.
        profile_ordinal: Option<u32>,
        /// Where it lies.
        class: MemoryClass,
        /// Its properties.
        flags: MemoryFlags,
        /// Where it starts in its physical backing.
        source_offset: u64,
        /// Its length in bytes.
        bytes: u64,
        /// The alignment of its start in every address space.
        alignment: u64,
        /// The bytes that the driver holds for it.
        native_bytes: u64,
        /// The identity of its physical backing, if the provider knows it.
        physical_id: Option<Id>,
        /// The NUMA node that it was placed on, if one was asked for.
        numa_node: Option<u32>,
    }

    /// One device's access to an allocation.
    #[doc(alias = "amdf_memory_access_info_t")]
    AccessInfo {
        /// What the device may do.
        permissions: Permissions,
        /// The access's properties.
        flags: MemoryFlags,
        /// Atomics on 32-bit words.
        atomics_32: AtomicOperations,
        /// Atomics on 64-bit words.
        atomics_64: AtomicOperations,
        /// The kinds of address the device has for it.
        address_kinds: AddressKinds,
        /// Which of the device's address spaces the addresses are in.
        address_domain: Option<u32>,
    }

    /// One way of getting memory from a scope, with the limits that apply to one set of devices.
    #[doc(alias = "amdf_memory_profile_t")]
    MemoryProfile {
        /// Its index within the scope.
        ordinal: u32,
        /// Where its memory lies.
        class: MemoryClass,
        /// What can be done through it.
        roles: ProfileRoles,
        /// Properties that its memory always has.
        guaranteed_flags: MemoryFlags,
        /// Properties that can be asked for.
        supported_flags: MemoryFlags,
        /// The limits of allocating; `None` if the profile cannot allocate.
        allocation: Option<MemoryLimits>,
        /// The limits of registering host pages; `None` if the profile cannot register them.
        registration: Option<MemoryLimits>,
        /// The limits of importing; `None` if the profile cannot import.
        import: Option<MemoryLimits>,
        /// The limits of host views; `None` if the host cannot map the profile's memory.
        host_view: Option<HostViewLimits>,
        /// The types of external memory that it imports or exports.
        external_memory: Vec<ExternalMemorySupport> => &[ExternalMemorySupport],
        /// What it offers each device, in the order they were named.
        accesses: Vec<AccessCapabilities> => &[AccessCapabilities],
    }
}
