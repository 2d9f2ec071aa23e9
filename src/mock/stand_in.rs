//! What the stand-ins of kernels and of designs share: the call from C, and device memory.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex};

use bytemuck::Pod;

use super::{Mock, table};
use crate::abi::{lock, without_unwinding};
use crate::{Error, ErrorKind, Result};

/// Gives a running stand-in access to device memory.
pub(super) struct MemoryAccess<T> {
    // The provider finds its own state from this pointer, so it is not narrowed to a reference.
    raw: *const T,
    resolve: table::Resolve<T>,
}

impl<T> MemoryAccess<T> {
    /// # Safety
    ///
    /// `raw` is the argument of the stand-in that runs on this thread, `resolve` is its field, and
    /// the result is dropped before that stand-in returns.
    pub(super) unsafe fn new(raw: *const T, resolve: table::Resolve<T>) -> Self {
        Self { raw, resolve }
    }

    pub(super) fn read<V: Pod>(&self, address: u64, count: usize) -> Result<Vec<V>> {
        let bytes = count.saturating_mul(size_of::<V>());
        let source = self.resolve(address, bytes, table::ACCESS_READ)?;
        let mut values = vec![V::zeroed(); count];
        // SAFETY: `source` is valid for `bytes`, the size of the new vector, and any bytes are a `V`.
        // Whoever launched the device code promised that nothing else writes what it reads.
        unsafe { ptr::copy_nonoverlapping(source, values.as_mut_ptr().cast(), bytes) };
        Ok(values)
    }

    pub(super) fn write<V: Pod>(&self, address: u64, values: &[V]) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let target = self.resolve(address, bytes.len(), table::ACCESS_WRITE)?;
        // SAFETY: `target` is valid for that many bytes. Whoever launched the device code promised
        // that nothing else uses what it writes.
        unsafe { ptr::copy(bytes.as_ptr(), target, bytes.len()) };
        Ok(())
    }

    fn resolve(&self, address: u64, bytes: usize, access: u32) -> Result<*mut u8> {
        if bytes == 0 {
            return Ok(ptr::dangling_mut());
        }
        // SAFETY: by the promise of `new`, the call is live and this is its thread. Any range may be
        // asked for.
        let pointer = unsafe { (self.resolve)(self.raw, address, bytes as u64, access) };
        if pointer.is_null() {
            let problem = format!("it may not access {bytes} bytes at {address:#x}");
            return Err(Error::out_of_range(problem));
        }
        Ok(pointer.cast())
    }
}

/// The error messages of stand-ins that failed. The callback can give C only a `bool`.
pub(super) type Failures = Arc<Mutex<Vec<String>>>;

struct StandIn<T> {
    /// What it stands in for, in messages.
    subject: String,
    body: Box<dyn Fn(*const T) -> Result<()> + Send + Sync>,
    failures: Failures,
}

impl Mock {
    /// Hands `body` to the provider through `register`, which says whether it was taken.
    pub(super) fn register_stand_in<T>(
        &self,
        subject: String,
        body: impl Fn(*const T) -> Result<()> + Send + Sync + 'static,
        register: impl FnOnce(table::StandIn<T>, *mut c_void, table::Release) -> bool,
    ) -> Result<()> {
        let data = Box::into_raw(Box::new(StandIn {
            subject,
            body: Box::new(body),
            failures: self.world.stand_in_failures.clone(),
        }))
        .cast();
        if register(run::<T>, data, release::<T>) {
            return Ok(());
        }
        // SAFETY: the provider did not take `data`.
        unsafe { release::<T>(data) };
        Err(Error::new(
            ErrorKind::ResourceExhausted,
            "no memory for a stand-in",
        ))
    }
}

thread_local! {
    static IN_STAND_IN: Cell<bool> = const { Cell::new(false) };
}

/// Turns the deadlock of a control called from a stand-in into a failure of that stand-in.
pub(super) fn assert_outside_stand_in() {
    assert!(
        !IN_STAND_IN.get(),
        "a stand-in must not call the mock's controls"
    );
}

unsafe extern "C" fn run<T>(data: *mut c_void, raw: *const T) -> bool {
    // SAFETY: the provider passes the registered `StandIn`, which it has not released.
    let stand_in = unsafe { &*data.cast::<StandIn<T>>() };
    IN_STAND_IN.set(true);
    let outcome = without_unwinding(|| (stand_in.body)(raw));
    IN_STAND_IN.set(false);
    let cause = match outcome {
        Some(Ok(())) => return true,
        Some(Err(error)) => error.to_string(),
        None => "it panicked".to_owned(),
    };
    let message = format!("the stand-in for {} failed: {cause}", stand_in.subject);
    lock(&stand_in.failures).push(message);
    false
}

unsafe extern "C" fn release<T>(data: *mut c_void) {
    // SAFETY: `data` is the box from `register_stand_in`, and is released once.
    let stand_in = unsafe { Box::from_raw(data.cast::<StandIn<T>>()) };
    without_unwinding(|| drop(stand_in));
}
