//! Facts about reserved addresses.

use super::{AddressKind, MemoryFlags, Permissions};
use crate::macros::facts;

facts! {
    /// The limits of reserving addresses for the host or for one device.
    #[doc(alias = "amdf_memory_reservation_capabilities_t")]
    ReservationCapabilities {
        /// Permissions that a binding may have.
        supported_permissions: Permissions,
        /// Permissions that a binding must have.
        required_permissions: Permissions,
        /// The device's address space; `None` for the host.
        address_domain: Option<u32>,
        /// The longest reservation, in bytes.
        max_bytes: u64,
        /// What a reservation's start and length are multiples of.
        granularity: u64,
        /// The largest alignment that can be asked for.
        max_alignment: u64,
        /// What a binding's offset and length are multiples of.
        binding_granularity: u64,
        /// The lowest address that a reservation can have.
        min_address: u64,
        /// The highest address that a reservation can have.
        max_address: u64,
        /// Properties that a buffer must have to be bound into the reservation.
        source_flags: MemoryFlags,
    }

    /// How the host or one device accesses a reservation.
    #[doc(alias = "amdf_memory_reservation_access_info_t")]
    ReservationAccess {
        /// What the host or device may do with bound ranges.
        permissions: Permissions,
        /// The start of the reservation, which never changes.
        address: u64,
        /// Who can use that address.
        address_kind: AddressKind,
        /// The device's address space that it lies in; `None` for the host.
        address_domain: Option<u32>,
        /// What a binding's offset and length are multiples of, in bytes.
        granularity: u64,
        /// Accesses with the same group number share their page tables.
        group: u32,
    }
}
