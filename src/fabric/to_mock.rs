//! The calls from lower layers up to the mock. A build without the feature `mock` has none of them.

use std::sync::Arc;

use super::Fabric;
use crate::abi;
use crate::error::Error;

/// On the mock, tells which memory the launch with its arguments at `kernarg_address` may touch:
/// the address and length of each range, and whether it is writable. Returns whether the provider
/// checks launches at all.
#[cfg(feature = "kernels")]
pub(crate) fn declare_launch(
    device: &abi::Device,
    kernarg_address: u64,
    ranges: impl Iterator<Item = (u64, usize, bool)>,
) -> bool {
    let fabric = Fabric(Arc::clone(device.instance()));
    crate::mock::declare_launch(&fabric, device.raw(), kernarg_address, ranges)
}

/// On the mock, adds to a queue's `failure` why a stand-in failed or was missing.
pub(crate) fn explain_failure(device: &abi::Device, failure: Error) -> Error {
    match crate::mock::stand_in_failure(&Fabric(Arc::clone(device.instance()))) {
        Some(cause) => failure.context(cause),
        None => failure,
    }
}
