//! Host views and their cache operations.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use amdf_sys as sys;

use super::call::{non_null, tagged};
use super::owned::{Object, Owned};
use super::scope::host_permissions;
use super::{Api, Instance, MemoryRequest};
use crate::error::{Error, Result};
use crate::info::{Cacheability, Permissions};

/// A checked, readable and writable host mapping of `len` bytes at `pointer`.
pub(crate) struct HostView {
    pub(crate) pointer: NonNull<u8>,
    pub(crate) len: usize,
    pub(crate) cacheability: Cacheability,
    /// 0 where the view is not cached.
    pub(crate) cache_line: u32,
    pub(crate) flush: CacheRecipe,
    pub(crate) invalidate: CacheRecipe,
    owned: Owned<sys::amdf_host_mapping_t, ()>,
}

// SAFETY: `pointer` is only an address here; those who follow it rule out conflicting access.
unsafe impl Send for HostView {}
// SAFETY: as above.
unsafe impl Sync for HostView {}

/// What it takes to carry out one cache operation on a view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CacheRecipe {
    Nothing,
    Call,
    Unavailable,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum CacheOperation {
    /// Makes the host's writes visible to devices.
    Flush,
    /// Makes devices' writes visible to the host.
    Invalidate,
}

impl Object for sys::amdf_host_mapping_t {
    const NAME: &'static str = "host view";

    unsafe fn destroy(api: &Api, handle: *mut Self) -> Result<()> {
        // SAFETY: the caller's.
        unsafe { call!(api, core.host_mapping_destroy(handle)) }
    }

    fn survives(_: &Error) -> bool {
        false
    }
}

impl HostView {
    /// Maps the whole of `memory`.
    ///
    /// # Safety
    ///
    /// `memory` was made by `request` in `instance` and outlives the view.
    #[inline(always)]
    pub(super) unsafe fn of_memory(
        instance: &Arc<Instance>,
        memory: *mut sys::amdf_memory_t,
        request: &MemoryRequest<'_>,
    ) -> Result<Self> {
        let info = whole(request.bytes);
        // SAFETY: the caller's.
        unsafe {
            let handle = create!(instance, core.memory_map(memory, &raw const info))?;
            Self::adopt(handle, instance, &info, request.alignment)
        }
    }

    /// Takes over a new mapping and checks that it is what `request` asked for.
    ///
    /// # Safety
    ///
    /// `handle` has no other owner, and what it maps outlives the view.
    #[inline(always)]
    pub(super) unsafe fn adopt(
        handle: NonNull<sys::amdf_host_mapping_t>,
        instance: &Arc<Instance>,
        request: &sys::amdf_memory_map_info_t,
        alignment: u64,
    ) -> Result<Self> {
        const OPERATION: &str = operation!(core.host_mapping_query_info);
        // SAFETY: the caller's.
        let owned = unsafe { Owned::new(handle, instance, ()) };
        // It is read in place, being too large to move for nothing.
        let mut raw = tagged::<sys::amdf_host_mapping_info_t>();
        // SAFETY: a thread-safe query of cached facts.
        unsafe {
            call!(
                instance.api,
                core.host_mapping_query_info(owned.raw(), &raw mut raw)
            )
        }?;
        let pointer = non_null(OPERATION, raw.pointer)?.cast::<u8>();
        let start = pointer.addr().get() as u64;
        let granted: Permissions = host_permissions(raw.flags);
        let as_asked = raw.byte_length >= request.byte_length
            && raw.memory_byte_offset == request.byte_offset
            && granted.contains(host_permissions(request.flags))
            && start.is_multiple_of(alignment.max(1))
            && start
                .checked_add(request.byte_length)
                .is_some_and(|end| end <= isize::MAX as u64);
        if !as_asked {
            let answer = format!(
                "a request for {} bytes at offset {} gave {} bytes at offset {} ({pointer:p}, \
                 {granted})",
                request.byte_length, request.byte_offset, raw.byte_length, raw.memory_byte_offset,
            );
            return Err(Error::misbehaved(OPERATION, answer));
        }
        Ok(Self {
            pointer,
            len: request.byte_length as usize,
            cacheability: Cacheability::from_raw(raw.cacheability),
            cache_line: raw.cache_line_size,
            flush: recipe(&raw.flush),
            invalidate: recipe(&raw.invalidate),
            owned,
        })
    }

    pub(crate) fn raw(&self) -> *mut sys::amdf_host_mapping_t {
        self.owned.raw()
    }

    /// Carries out `operation` on every cache line that `range` touches.
    ///
    /// # Safety
    ///
    /// Those lines are backed. No other thread or device writes them meanwhile, unless they are
    /// only ever copied, and such a write may be lost.
    pub(crate) unsafe fn cache_control(
        &self,
        operation: CacheOperation,
        range: Range<usize>,
    ) -> Result<()> {
        let (recipe, code) = match operation {
            CacheOperation::Flush => (self.flush, sys::AMDF_HOST_CACHE_OPERATION_FLUSH),
            CacheOperation::Invalidate => {
                (self.invalidate, sys::AMDF_HOST_CACHE_OPERATION_INVALIDATE)
            }
        };
        if range.is_empty() || recipe == CacheRecipe::Nothing {
            return Ok(());
        }
        if recipe == CacheRecipe::Unavailable {
            return Err(Error::unsupported(format!(
                "the provider has no {operation:?} operation for this memory, so host and device \
                 cannot be made to agree on it"
            )));
        }
        let (offset, bytes) = (range.start as u64, range.len() as u64);
        // SAFETY: the caller's; the provider checks the range.
        unsafe {
            call!(
                self.owned.api(),
                core.host_mapping_cache_control(self.raw(), code, offset, bytes)
            )
        }
    }

    /// Ends the view, if there is one, and leaves none.
    #[inline]
    pub(super) fn close(view: &mut Option<Self>) -> Result<()> {
        let Some(open) = view else {
            return Ok(());
        };
        // SAFETY: those who follow `pointer` borrow the view, so none is left, and it is dropped next.
        let outcome = unsafe { open.owned.close() };
        *view = None;
        outcome
    }
}

/// The request to read and write the first `bytes`.
pub(super) fn whole(bytes: u64) -> sys::amdf_memory_map_info_t {
    sys::amdf_memory_map_info_t {
        byte_length: bytes,
        flags: sys::AMDF_MEMORY_MAP_FLAG_READ | sys::AMDF_MEMORY_MAP_FLAG_WRITE,
        ..tagged()
    }
}

fn recipe(raw: &sys::amdf_cache_transition_t) -> CacheRecipe {
    match raw.kind {
        sys::AMDF_CACHE_TRANSITION_KIND_NONE => CacheRecipe::Nothing,
        sys::AMDF_CACHE_TRANSITION_KIND_UNKNOWN => CacheRecipe::Unavailable,
        // The provider carries out its own recipes, so a kind that is new to us works too.
        _ => CacheRecipe::Call,
    }
}
