//! What cases need from Linux itself.

use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

use amdf::native::*;
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use super::Api;
use crate::selftest::check::{Outcome, Stop};

/// A nonblocking eventfd. It stays open when a notification may still be due.
pub(crate) struct Event<'a> {
    api: &'a Api,
    descriptor: Rc<OwnedFd>,
}

impl<'a> Event<'a> {
    pub(crate) fn new(api: &'a Api) -> Outcome<Self> {
        let descriptor = eventfd(0, EventfdFlags::NONBLOCK | EventfdFlags::CLOEXEC);
        let descriptor = Rc::new(descriptor.map_err(|error| Stop::fail(error))?);
        Ok(Self { api, descriptor })
    }

    pub(crate) fn native(&self) -> amdf_native_event_t {
        amdf_native_event_t {
            type_: AMDF_NATIVE_EVENT_TYPE_EVENTFD,
            reserved: 0,
            payload: amdf_native_event_payload_t {
                file_descriptor: self.descriptor.as_raw_fd().into(),
            },
        }
    }

    /// Whether it was signalled since the last call.
    pub(crate) fn drain(&self) -> Outcome<bool> {
        match rustix::io::read(&self.descriptor, &mut [0; 8]) {
            Ok(_) => Ok(true),
            Err(Errno::AGAIN) => Ok(false),
            Err(error) => Err(Stop::fail(error)),
        }
    }
}

impl Drop for Event<'_> {
    fn drop(&mut self) {
        if self.api.is_leaking() {
            crate::selftest::leak(Rc::clone(&self.descriptor));
        }
    }
}

/// A descriptor that someone else owns, watched through `/proc` so that it may be closed freely.
pub(crate) struct Descriptor {
    number: i64,
    file: (u64, u64),
}

impl Descriptor {
    pub(crate) fn observe(number: i64) -> Outcome<Self> {
        require!(
            fs::metadata("/proc/self/fd").is_ok(),
            "/proc is not mounted"
        );
        let file = file_of(number)
            .ok_or_else(|| Stop::fail(format_args!("descriptor {number} is not open")))?;
        Ok(Self { number, file })
    }

    pub(crate) fn is_open(&self) -> bool {
        file_of(self.number) == Some(self.file)
    }

    pub(crate) fn closes_on_exec(&self) -> Outcome<bool> {
        const O_CLOEXEC: u32 = 0o2_000_000;
        let info =
            fs::read_to_string(format!("/proc/self/fdinfo/{}", self.number)).unwrap_or_default();
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:"));
        let flags = flags.and_then(|flags| u32::from_str_radix(flags.trim(), 8).ok());
        let flags = flags.ok_or_else(|| Stop::skip("the kernel shows no descriptor flags"))?;
        Ok(flags & O_CLOEXEC != 0)
    }
}

fn file_of(descriptor: i64) -> Option<(u64, u64)> {
    let file = fs::metadata(format!("/proc/self/fd/{descriptor}")).ok()?;
    Some((file.dev(), file.ino()))
}

/// Runs `work` with no allowance of locked memory, then restores the allowance.
/// Skips if that is below `needed_afterwards` to begin with.
pub(crate) fn without_locked_memory(
    needed_afterwards: u64,
    work: impl FnOnce() -> Outcome,
) -> Outcome {
    let cannot = |error| {
        Stop::skip(format_args!(
            "cannot change the locked-memory limit: {error}"
        ))
    };
    let limit = getrlimit(Resource::Memlock);
    let privileges = capabilities(None).map_err(cannot)?;
    require!(
        limit.current.is_none_or(|bytes| bytes >= needed_afterwards),
        "the locked-memory limit is already below {needed_afterwards} bytes"
    );

    // Only the soft limit and the effective set change, and a process may always raise those again.
    // The capability would exempt a privileged user from the limit.
    let effective = privileges.effective - CapabilitySet::IPC_LOCK;
    let outcome = set_capabilities(
        None,
        CapabilitySets {
            effective,
            ..privileges
        },
    )
    .and_then(|()| {
        setrlimit(
            Resource::Memlock,
            Rlimit {
                current: Some(0),
                ..limit
            },
        )
    })
    .map_err(cannot)
    .and_then(|()| work());
    let restored = setrlimit(Resource::Memlock, limit).and(set_capabilities(None, privileges));
    outcome?;
    restored.map_err(|error| Stop::fail(format_args!("the limit was not restored: {error}")))
}
