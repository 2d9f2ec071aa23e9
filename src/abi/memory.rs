//! Allocations, with their device accesses and host view.

use std::ptr::NonNull;
use std::sync::Arc;

use amdf_sys as sys;

use super::call::tagged;
use super::owned::{Object, Owned};
use super::scope::address_domain;
use super::{AccessRequest, Api, Device, HostView, Instance, Keep, Scope, version};
use crate::error::{Error, Result};
use crate::info::*;

/// The scope's owner and the devices, all of which must outlive the memory.
type Parents = (Option<Keep>, Box<[Access]>);

pub(crate) struct Memory {
    /// Present exactly if `HOST_VISIBLE` was asked for.
    pub(crate) view: Option<HostView>,
    pub(crate) info: MemoryInfo,
    owned: Owned<sys::amdf_memory_t, Parents>,
}

/// One device's established access.
#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) device: Arc<Device>,
    pub(crate) ordinal: u32,
    /// The address of the kind that was asked for.
    pub(crate) address: u64,
    pub(crate) info: AccessInfo,
}

/// What to ask of one profile of a scope.
#[derive(Clone, Copy)]
pub(crate) struct MemoryRequest<'a> {
    pub(crate) profile: u32,
    pub(crate) accesses: &'a [AccessRequest],
    pub(crate) flags: MemoryFlags,
    pub(crate) bytes: u64,
    /// 0 leaves it to the provider.
    pub(crate) alignment: u64,
    pub(crate) numa_node: Option<u32>,
}

impl Object for sys::amdf_memory_t {
    const NAME: &'static str = "memory";

    unsafe fn destroy(api: &Api, handle: *mut Self) -> Result<()> {
        // SAFETY: the caller's.
        unsafe { version::memory_destroy(api, handle) }
    }

    fn survives(_: &Error) -> bool {
        false
    }
}

impl Memory {
    /// Allocates memory whose contents are unspecified.
    pub(crate) fn allocate(scope: &Scope, request: MemoryRequest<'_>) -> Result<Self> {
        let accesses = scope.accesses(request.accesses)?;
        let mut info = sys::amdf_memory_create_info_t {
            memory_profile_ordinal: request.profile,
            access_count: accesses.count(),
            accesses: accesses.as_ptr(),
            required_flags: request.flags.bits(),
            byte_length: request.bytes,
            minimum_alignment: request.alignment,
            ..tagged()
        };
        if let Some(node) = request.numa_node {
            let kind = sys::AMDF_MEMORY_PLACEMENT_KIND_HOST_NUMA;
            info.placement = sys::amdf_memory_placement_t { kind, node };
        }
        // SAFETY: `info` names live devices of this instance and no host pages.
        unsafe { Self::adopt(version::memory_create(scope, &info)?, scope, request) }
    }

    /// Takes over a new handle, checks that it is what `request` asked for, and maps it.
    ///
    /// # Safety
    ///
    /// `handle` has no other owner and was made in `scope` for the devices of `request`.
    pub(super) unsafe fn adopt(
        handle: NonNull<sys::amdf_memory_t>,
        scope: &Scope,
        request: MemoryRequest<'_>,
    ) -> Result<Self> {
        let accesses = (0..)
            .zip(request.accesses)
            .map(|(ordinal, request)| Access {
                device: Arc::clone(&request.device),
                ordinal,
                address: 0,
                info: AccessInfo::NONE,
            });
        let parents = (scope.owner.clone(), accesses.collect());
        // SAFETY: the caller's; memory borrows its scope and its devices.
        let mut owned: Owned<_, Parents> = unsafe { Owned::new(handle, &scope.instance, parents) };
        let info = describe(&owned, &request)?;
        for (index, wanted) in request.accesses.iter().enumerate() {
            let established = establish(&owned, index as u32, wanted, request.bytes)?;
            let access = &mut owned.parents.1[index];
            (access.info, access.address) = established;
        }
        let view = match request.flags.contains(MemoryFlags::HOST_VISIBLE) {
            // SAFETY: `view` is declared, and so destroyed, ahead of `owned`.
            true => Some(unsafe { HostView::of_memory(&scope.instance, owned.raw(), &request) }?),
            false => None,
        };
        Ok(Self { view, info, owned })
    }

    #[inline]
    pub(crate) fn raw(&self) -> *mut sys::amdf_memory_t {
        self.owned.raw()
    }

    pub(crate) fn instance(&self) -> &Arc<Instance> {
        &self.owned.instance
    }

    #[inline]
    pub(crate) fn accesses(&self) -> &[Access] {
        &self.owned.parents.1
    }

    #[inline]
    pub(crate) fn access(&self, device: &Device) -> Result<&Access> {
        self.accesses()
            .iter()
            .find(|access| std::ptr::eq(&*access.device, device))
            .ok_or_else(|| not_for(device))
    }

    pub(crate) fn address(&self, access: &Access, kind: AddressKind) -> Result<u64> {
        address(&self.owned, access.ordinal, kind, self.info.bytes)
    }

    /// Releases memory that no device uses any more.
    pub(crate) fn close(mut self) -> Result<()> {
        self.release()
    }

    fn release(&mut self) -> Result<()> {
        let unmapped = match self.view.take().map(HostView::close) {
            // With no entry to end the view by, the memory has to stay under it.
            Some(Err(error)) if error.status().is_none() => {
                self.owned.abandon();
                Err(error)
            }
            outcome => outcome.unwrap_or(Ok(())),
        };
        // SAFETY: the view is gone, and unretired work would still hold this owner.
        unsafe { self.owned.close() }.and(unmapped)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let outcome = self.release();
        self.instance().report(outcome);
    }
}

impl AccessInfo {
    const NONE: Self = Self {
        permissions: Permissions::empty(),
        flags: MemoryFlags::empty(),
        atomics_32: AtomicOperations::empty(),
        atomics_64: AtomicOperations::empty(),
        address_kinds: AddressKinds(0),
        address_domain: None,
    };
}

#[cold]
fn not_for(device: &Device) -> Error {
    let name = &device.endpoint().summary.name;
    Error::invalid(format!("the buffer was not made for the device {name:?}"))
        .with_hint("name every device when building a buffer; each Endpoint::open is a new device")
}

fn describe(
    memory: &Owned<sys::amdf_memory_t, Parents>,
    request: &MemoryRequest<'_>,
) -> Result<MemoryInfo> {
    let (api, handle) = (memory.api(), memory.raw());
    // SAFETY: a thread-safe query of cached facts.
    let raw = unsafe { query!(api, core.memory_query_info(handle) -> amdf_memory_info_t) }?;
    let flags = MemoryFlags::from_bits_retain(raw.flags);
    let (bytes, devices) = (raw.byte_length, raw.access_count as usize);
    if bytes != request.bytes || devices != request.accesses.len() || !flags.contains(request.flags)
    {
        let answer = format_args!(
            "it describes {bytes} bytes for {devices} devices with flags {flags}, but {} bytes for \
             {} with flags {} were made",
            request.bytes,
            request.accesses.len(),
            request.flags,
        );
        return Err(Error::misbehaved(
            operation!(core.memory_query_info),
            answer,
        ));
    }
    let ordinal = raw.memory_profile_ordinal;
    let on_node = raw.placement.kind == sys::AMDF_MEMORY_PLACEMENT_KIND_HOST_NUMA;
    Ok(MemoryInfo {
        profile_ordinal: (ordinal != sys::AMDF_MEMORY_PROFILE_ORDINAL_UNKNOWN).then_some(ordinal),
        class: MemoryClass::from_raw(raw.memory_class),
        flags,
        source_offset: raw.source_byte_offset,
        bytes,
        alignment: raw.alignment,
        native_bytes: raw.native_allocation_byte_length,
        physical_id: Id::nonzero(raw.physical_backing_id.words),
        numa_node: on_node.then_some(raw.placement.node),
    })
}

fn establish(
    memory: &Owned<sys::amdf_memory_t, Parents>,
    ordinal: u32,
    wanted: &AccessRequest,
    bytes: u64,
) -> Result<(AccessInfo, u64)> {
    let (api, handle) = (memory.api(), memory.raw());
    // SAFETY: a thread-safe query of cached facts.
    let raw = unsafe {
        query!(api, core.memory_query_access_info(handle, ordinal) -> amdf_memory_access_info_t)
    }?;
    let info = AccessInfo {
        permissions: Permissions::from_bits_retain(raw.access),
        flags: MemoryFlags::from_bits_retain(raw.flags),
        atomics_32: AtomicOperations::from_bits_retain(raw.atomic_operations_32),
        atomics_64: AtomicOperations::from_bits_retain(raw.atomic_operations_64),
        address_kinds: AddressKinds(raw.address_kinds),
        address_domain: address_domain(raw.address_domain_ordinal),
    };
    // The contract does not list MAPPING_SOURCE among the flags that an access reports.
    let reported = wanted.flags - MemoryFlags::MAPPING_SOURCE;
    if !info.permissions.contains(wanted.permissions) || !info.flags.contains(reported) {
        let answer = format_args!("access {ordinal} has less than was asked for: {info:?}");
        return Err(Error::misbehaved(
            operation!(core.memory_query_access_info),
            answer,
        ));
    }
    Ok((info, address(memory, ordinal, wanted.address_kind, bytes)?))
}

fn address(
    memory: &Owned<sys::amdf_memory_t, Parents>,
    ordinal: u32,
    kind: AddressKind,
    bytes: u64,
) -> Result<u64> {
    let (api, handle, mut address) = (memory.api(), memory.raw(), 0);
    // SAFETY: a thread-safe query that only writes `address`.
    unsafe {
        call!(
            api,
            core.memory_query_address(handle, ordinal, kind.raw(), &raw mut address)
        )
    }?;
    match address.checked_add(bytes) {
        Some(_) => Ok(address),
        None => Err(Error::misbehaved(
            operation!(core.memory_query_address),
            format_args!("{bytes} bytes at {address:#x} wrap around"),
        )),
    }
}
