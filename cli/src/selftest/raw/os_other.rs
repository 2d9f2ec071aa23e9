//! Outside Linux, the cases that need its descriptors and limits are skipped.

#[cfg(windows)]
#[path = "os_windows.rs"]
mod windows;

#[cfg(windows)]
pub(crate) use windows::Event;

use crate::selftest::check::{Outcome, Stop};

fn needs_linux<T>() -> Outcome<T> {
    Err(Stop::skip("needs Linux"))
}

#[cfg(not(windows))]
pub(crate) enum Event {}

#[cfg(not(windows))]
impl Event {
    pub(crate) fn new(_api: &super::Api) -> Outcome<Self> {
        needs_linux()
    }

    pub(crate) fn native(&self) -> amdf::native::amdf_native_event_t {
        match *self {}
    }

    pub(crate) fn drain(&self) -> Outcome<bool> {
        match *self {}
    }
}

pub(crate) enum Descriptor {}

impl Descriptor {
    pub(crate) fn observe(_number: i64) -> Outcome<Self> {
        needs_linux()
    }

    pub(crate) fn is_open(&self) -> bool {
        match *self {}
    }

    pub(crate) fn closes_on_exec(&self) -> Outcome<bool> {
        match *self {}
    }
}

pub(crate) fn without_locked_memory(_needed: u64, _work: impl FnOnce() -> Outcome) -> Outcome {
    needs_linux()
}
