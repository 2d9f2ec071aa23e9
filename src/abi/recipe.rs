//! What is known of an allocation before its length is.

use std::sync::Arc;

use super::{AccessRequest, Device, MemoryRequest, Scope};
use crate::error::{Error, Result};
use crate::info::{AddressKind, MemoryFlags, MemoryLimits, Permissions, ScopeKind};

/// A chosen profile and what to ask of it. Profiles rest on facts that a provider retains at
/// activation, so a recipe holds for as long as its devices live.
#[derive(Clone, Copy)]
pub(crate) struct Recipe {
    pub(crate) kind: ScopeKind,
    pub(crate) profile: u32,
    /// With the host view's limits folded in.
    pub(crate) limits: MemoryLimits,
    pub(crate) registers: bool,
    pub(crate) flags: MemoryFlags,
    pub(crate) alignment: u64,
    pub(crate) numa_node: Option<u32>,
}

impl Recipe {
    /// The recipe with at least `alignment`, if the profile has that.
    #[inline]
    pub(crate) fn aligned(self, alignment: usize) -> Option<Self> {
        let alignment = self.alignment.max(alignment as u64);
        (alignment <= self.limits.max_alignment).then_some(Self { alignment, ..self })
    }

    /// The request for at least `bytes`, and for one unit at the least.
    #[inline]
    pub(crate) fn request<'a>(
        &self,
        accesses: &'a [AccessRequest],
        bytes: usize,
    ) -> Result<MemoryRequest<'a>> {
        let (unit, limit) = (self.limits.granularity.max(1), self.limits.max_bytes);
        // Most profiles take any length, and are spared the division.
        let rounded = match (bytes as u64).max(1) {
            bytes if unit == 1 => Some(bytes),
            bytes => bytes.checked_next_multiple_of(unit),
        };
        let Some(bytes) = rounded.filter(|&rounded| rounded <= limit) else {
            let kind = self.kind;
            let message = format!("{bytes} bytes are past the limit of {limit} for {kind} memory");
            return Err(Error::out_of_range(message));
        };
        let page_alignment = self.alignment.max(self.limits.host_pointer_alignment);
        Ok(MemoryRequest {
            profile: self.profile,
            accesses,
            flags: self.flags,
            bytes,
            alignment: self.alignment,
            numa_node: self.numa_node,
            page_alignment: self.registers.then_some(page_alignment.max(1)),
        })
    }
}

/// How to make system memory for one device alone. The device keeps it, so it holds no device.
pub(crate) struct OrdinaryMemory {
    pub(crate) scope: Scope,
    pub(crate) recipe: Recipe,
    permissions: Permissions,
    flags: MemoryFlags,
    address_kind: AddressKind,
}

impl OrdinaryMemory {
    pub(crate) fn new(scope: Scope, recipe: Recipe, access: &AccessRequest) -> Self {
        Self {
            scope,
            recipe,
            permissions: access.permissions,
            flags: access.flags,
            address_kind: access.address_kind,
        }
    }

    #[inline]
    pub(crate) fn access(&self, device: &Arc<Device>) -> AccessRequest {
        AccessRequest {
            device: Arc::clone(device),
            permissions: self.permissions,
            flags: self.flags,
            address_kind: self.address_kind,
        }
    }
}
