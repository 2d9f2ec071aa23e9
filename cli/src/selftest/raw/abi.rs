//! Everything that differs between core ABIs 10 to 14. `amdf_abi_N` is set from N upwards.

use amdf::native::*;

use super::{Api, Borrowed, Handle, Reply, Slot};
use crate::selftest::check::Outcome;

type Scope<'a> = Borrowed<'a, amdf_memory_scope_t>;
type Mapping<'a> = Handle<'a, amdf_user_queue_mapping_t>;

/// One build of ABI 11 has no allocator field, and nothing tells it from the others.
pub(crate) const HAS_ALLOCATOR: bool = AMDF_ABI_VERSION_LATEST != 11;

/// Calls a memory entry, which from ABI 12 ends in an optional cleanup report.
macro_rules! call_without_release_info {
    ($api:ident . core . $entry:ident ($($argument:expr),+)) => {{
        #[cfg(not(amdf_abi_12))]
        let reply = call!($api.core.$entry($($argument),+));
        #[cfg(amdf_abi_12)]
        let reply = call!($api.core.$entry($($argument),+, super::Null));
        reply
    }};
}

/// # Safety
///
/// The pointers in `info` are live and fit their counts, unless the contract has them refused unread.
pub(crate) unsafe fn memory_create(
    api: &Api,
    scope: Scope<'_>,
    info: &amdf_memory_create_info_t,
    out: &mut Slot<*mut amdf_memory_t>,
) -> Reply {
    // SAFETY: the caller promises that the pointers in `info` are valid.
    unsafe { call_without_release_info!(api.core.memory_create(scope, info, out)) }
}

/// # Safety
///
/// The accesses in `info` are live and fit their count, and `value` is empty or owns its descriptor.
pub(crate) unsafe fn memory_import(
    api: &Api,
    scope: Scope<'_>,
    info: &amdf_memory_import_info_t,
    value: &mut amdf_external_memory_t,
    out: &mut Slot<*mut amdf_memory_t>,
) -> Reply {
    // SAFETY: the caller promises that `info` and `value` are valid.
    unsafe { call_without_release_info!(api.core.memory_import(scope, info, value, out)) }
}

/// # Safety
///
/// As for [`Object::destroy`](super::Object::destroy).
pub(crate) unsafe fn memory_destroy(api: &Api, memory: Borrowed<'_, amdf_memory_t>) -> Reply {
    // SAFETY: the caller promises that the memory is idle and is not used again.
    unsafe { call_without_release_info!(api.core.memory_destroy(memory)) }
}

/// From ABI 11 a query can succeed for a profile that cannot be used.
pub(crate) fn is_available(_profile: &amdf_memory_profile_t) -> bool {
    #[cfg(amdf_abi_11)]
    return _profile.availability == AMDF_STATUS_OK;
    #[cfg(not(amdf_abi_11))]
    true
}

/// Makes packet bodies visible before their header or the write index is stored.
pub(crate) fn publish_bodies(
    _mapping: &Mapping<'_>,
    _info: &amdf_user_queue_mapping_info_t,
) -> Outcome {
    // At least as strong as any fence that ABI 13 can ask for.
    super::ring::device_fence();
    #[cfg(amdf_abi_14)]
    if _info.host_publish_executor == AMDF_CACHE_TRANSITION_EXECUTOR_HOST_API {
        let api = _mapping.api;
        // SAFETY: the mapping is live, and it is the only argument.
        unsafe { call!(api.core.user_queue_mapping_flush(_mapping)) }.ok()?;
    }
    Ok(())
}
