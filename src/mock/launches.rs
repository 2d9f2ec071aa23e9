//! What the rest of the crate tells the mock about launches, and asks it about their failures.

use super::Mock;
use crate::Fabric;

/// Tells the mock to confine the stand-in of a launch to `ranges`: address, length and whether
/// writable. Returns false on another provider and in the mock's fast mode, which check nothing.
#[cfg(feature = "kernels")]
pub(crate) fn declare_launch(
    fabric: &Fabric,
    device: *mut amdf_sys::amdf_device_t,
    kernarg_address: u64,
    ranges: impl Iterator<Item = (u64, usize, bool)>,
) -> bool {
    use super::{library, table};

    let Some(library) = library::of(fabric) else {
        return false;
    };
    let ranges = ranges.map(|(address, bytes, is_writable)| table::DeclaredRange {
        address,
        byte_length: bytes as u64,
        access: table::ACCESS_READ | if is_writable { table::ACCESS_WRITE } else { 0 },
    });
    let ranges: smallvec::SmallVec<[_; 16]> = ranges.collect();
    let declare = library.controls.declare_launch;
    // SAFETY: the mock looks the device up before it uses it, and copies this many ranges.
    unsafe {
        declare(
            device,
            kernarg_address,
            ranges.as_ptr(),
            ranges.len() as u64,
        )
    }
}

/// Why a stand-in last failed or could not run. The ABI gives a failed queue only a status.
pub(crate) fn stand_in_failure(fabric: &Fabric) -> Option<String> {
    let violations = Mock::of(fabric)?.violations();
    let is_cause = |rule: &str| rule.ends_with("-faulted") || rule.ends_with("-without-stand-in");
    let latest = violations.iter().rfind(|found| is_cause(found.rule()))?;
    Some(latest.detail().to_owned())
}
