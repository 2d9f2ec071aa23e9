//! Thin owners over the bare tables. They share no logic with the safe layer, whose checks would
//! hide a provider's answers.
//!
//! `ask!` makes the calls that types alone prove safe. Every other call is a `call!` in an `unsafe`
//! block. An owner's function is `unsafe` where it passes on commands or addresses that its caller
//! made, since the provider checks neither.

#[macro_use]
mod call;

pub(crate) mod abi;
pub(crate) mod commands;
mod device;
mod external;
mod handle;
mod kernel_queue;
mod memory;
#[cfg_attr(not(target_os = "linux"), path = "os_other.rs")]
pub(crate) mod os;
mod reservation;
mod ring;
mod slot;
mod table;
mod view;
mod work;

use std::time::{Duration, Instant};

use amdf::native::*;
pub(crate) use amdf::native::{
    AMDF_MEMORY_FLAG_HOST_VISIBLE as HOST_VISIBLE, AMDF_MEMORY_PROFILE_ROLE_CREATE as CREATE,
    AMDF_MEMORY_PROFILE_ROLE_EXPORT as EXPORT, AMDF_MEMORY_PROFILE_ROLE_IMPORT as IMPORT,
    AMDF_MEMORY_PROFILE_ROLE_REGISTER as REGISTER, AMDF_QUEUE_COMMAND_TYPE_GPU_AQL as AQL,
    AMDF_QUEUE_COMMAND_TYPE_GPU_PM4 as PM4, AMDF_QUEUE_COMMAND_TYPE_GPU_SDMA as SDMA,
    AMDF_QUEUE_COMMAND_TYPE_XDNA as XDNA, AMDF_QUEUE_PUBLICATION_MODE_KERNEL as KERNEL,
    AMDF_QUEUE_PUBLICATION_MODE_USER as USER,
};

pub(crate) use self::{
    call::*, device::*, external::*, handle::*, kernel_queue::*, memory::*, reservation::*,
    ring::Ring, ring::UserQueue, slot::*, table::*, view::*, work::*,
};
use super::check::Outcome;

pub(crate) const PAGE: u64 = 4096;
pub(crate) const READ_WRITE: amdf_memory_access_t =
    AMDF_MEMORY_ACCESS_READ | AMDF_MEMORY_ACCESS_WRITE;
pub(crate) const READ_WRITE_EXECUTE: amdf_memory_access_t = READ_WRITE | AMDF_MEMORY_ACCESS_EXECUTE;
pub(crate) const MAP_READ_WRITE: amdf_memory_map_flags_t =
    AMDF_MEMORY_MAP_FLAG_READ | AMDF_MEMORY_MAP_FLAG_WRITE;

/// The longest that a case waits for a device. Unit tests wait only for one that hangs.
pub(crate) const PATIENCE: Duration = Duration::from_millis(if cfg!(test) { 100 } else { 10_000 });
pub(crate) const PATIENCE_NANOSECONDS: u64 = PATIENCE.as_nanos() as u64;

/// Polls until `done`, and fails after [`PATIENCE`].
pub(crate) fn eventually(what: &str, done: impl FnMut() -> Outcome<bool>) -> Outcome {
    ensure!(
        happens_within(PATIENCE, done)?,
        "waited {PATIENCE:?} for {what}"
    );
    Ok(())
}

/// Polls until `done`, and for the last time after `limit`.
pub(crate) fn happens_within(
    limit: Duration,
    mut done: impl FnMut() -> Outcome<bool>,
) -> Outcome<bool> {
    let start = Instant::now();
    loop {
        let is_late = start.elapsed() > limit;
        let is_done = done()?;
        if is_done || is_late {
            return Ok(is_done);
        }
        std::thread::sleep(Duration::from_micros(100));
    }
}
