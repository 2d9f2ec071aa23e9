//! Host code that stands in for GPU kernels.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, ptr, slice};

use bytemuck::Pod;

use super::world::c_text;
use super::{Mock, table};
use crate::abi::without_unwinding;
use crate::{Error, ErrorKind, Result};

/// One kernel launch, as its stand-in sees it. See [`Mock::register_kernel`].
#[doc(alias = "amdf_mock_dispatch_t")]
pub struct Dispatch<'a> {
    // The provider finds its own state from this pointer, so it is not narrowed to a reference.
    raw: *const table::Dispatch,
    fields: &'a table::Dispatch,
}

impl Dispatch<'_> {
    /// The grid's size in work-items.
    pub fn grid(&self) -> [u32; 3] {
        self.fields.grid
    }

    /// The workgroup's size in work-items.
    pub fn workgroup(&self) -> [u32; 3] {
        self.fields.workgroup
    }

    /// Reads the argument at byte `offset` of the kernel's arguments. A buffer is a `u64` address.
    ///
    /// # Errors
    ///
    /// The value does not lie within the arguments that the kernel declares.
    pub fn argument<T: Pod>(&self, offset: usize) -> Result<T> {
        let arguments = match self.fields.kernarg_byte_length as usize {
            0 => &[],
            // SAFETY: the provider lends this many bytes until the stand-in returns.
            length => unsafe { slice::from_raw_parts(self.fields.kernarg, length) },
        };
        let size = size_of::<T>();
        let bytes = arguments.get(offset..).and_then(|rest| rest.get(..size));
        bytes.map(bytemuck::pod_read_unaligned).ok_or_else(|| {
            let length = arguments.len();
            let problem = format!("{size} bytes at {offset} exceed {length} bytes of arguments");
            Error::out_of_range(problem)
        })
    }

    /// Reads `count` values from a device address.
    ///
    /// # Errors
    ///
    /// The range is not in live, readable memory. The device faults, as real hardware would.
    pub fn read<T: Pod>(&self, address: u64, count: usize) -> Result<Vec<T>> {
        let bytes = count.saturating_mul(size_of::<T>());
        let source = self.resolve(address, bytes, table::ACCESS_READ)?;
        let mut values = vec![T::zeroed(); count];
        // SAFETY: `source` is valid for `bytes`, the size of the new vector, and any bytes are a `T`.
        // The caller of the unsafe launch vouched that nothing else writes what the kernel reads.
        unsafe { ptr::copy_nonoverlapping(source, values.as_mut_ptr().cast(), bytes) };
        Ok(values)
    }

    /// Writes `values` to a device address.
    ///
    /// # Errors
    ///
    /// The range is not in live, writable memory. The device faults, as real hardware would.
    pub fn write<T: Pod>(&self, address: u64, values: &[T]) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let target = self.resolve(address, bytes.len(), table::ACCESS_WRITE)?;
        // SAFETY: `target` is valid for that many bytes. The caller of the unsafe launch vouched
        // that nothing else uses what the kernel writes.
        unsafe { ptr::copy(bytes.as_ptr(), target, bytes.len()) };
        Ok(())
    }

    fn resolve(&self, address: u64, bytes: usize, access: u32) -> Result<*mut u8> {
        if bytes == 0 {
            return Ok(ptr::dangling_mut());
        }
        // SAFETY: the dispatch is live and this is its stand-in's thread. Any range may be asked for.
        let pointer = unsafe { (self.fields.resolve)(self.raw, address, bytes as u64, access) };
        if pointer.is_null() {
            let problem = format!("the kernel may not access {bytes} bytes at {address:#x}");
            return Err(Error::out_of_range(problem));
        }
        Ok(pointer.cast())
    }
}

impl fmt::Debug for Dispatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dispatch")
            .field("grid", &self.grid())
            .field("workgroup", &self.workgroup())
            .finish_non_exhaustive()
    }
}

/// Kernels.
impl Mock {
    /// Runs `stand_in` once for each launch of the kernel `name`, in place of its machine code. It
    /// replaces an earlier one of that name. Launching a kernel that has none fails the queue, and
    /// so does a stand-in that returns an error or panics.
    ///
    /// A stand-in runs on any thread while the mock is locked. It must reach the mock only through
    /// its [`Dispatch`], and must not own or use a fabric or anything made from one. With the
    /// option `fast`, its addresses are not checked.
    ///
    /// ```
    /// use amdf::mock::{Machine, Mock};
    ///
    /// // __kernel void scale(__global float *values, float factor)
    /// let mock = Mock::new(Machine::StrixHalo)?;
    /// mock.register_kernel("scale", |launch| {
    ///     let (address, factor) = (launch.argument(0)?, launch.argument::<f32>(8)?);
    ///     let mut values = launch.read::<f32>(address, launch.grid()[0] as usize)?;
    ///     values.iter_mut().for_each(|value| *value *= factor);
    ///     launch.write(address, &values)
    /// })?;
    /// # Ok::<(), amdf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The name holds a NUL, or the mock is out of memory.
    pub fn register_kernel<F>(&self, name: &str, stand_in: F) -> Result<()>
    where
        F: Fn(&Dispatch<'_>) -> Result<()> + Send + Sync + 'static,
    {
        let c_name = c_text(name)?;
        let register = self.world.controls().register_kernel;
        let data = Box::into_raw(Box::new(StandIn {
            name: name.to_owned(),
            body: Box::new(stand_in),
            failures: self.world.kernel_failures.clone(),
        }))
        .cast();
        // SAFETY: the world is live, the name is NUL-terminated, and `data` is what both callbacks
        // expect. The provider owns it from a success on.
        if unsafe { register(self.world.handle(), c_name.as_ptr(), run, data, release) } {
            return Ok(());
        }
        // SAFETY: the provider did not take `data`.
        unsafe { release(data) };
        Err(Error::new(
            ErrorKind::ResourceExhausted,
            "no memory for a stand-in",
        ))
    }
}

/// Why stand-ins failed, which the C side has no way to carry.
#[derive(Clone, Default)]
pub(super) struct Failures(Arc<Mutex<Vec<String>>>);

impl Failures {
    fn lock(&self) -> MutexGuard<'_, Vec<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn messages(&self) -> Vec<String> {
        self.lock().clone()
    }
}

type Body = dyn Fn(&Dispatch<'_>) -> Result<()> + Send + Sync;

struct StandIn {
    name: String,
    body: Box<Body>,
    failures: Failures,
}

thread_local! {
    static IN_STAND_IN: Cell<bool> = const { Cell::new(false) };
}

/// Turns the deadlock of a control called from a stand-in into a failed kernel.
pub(super) fn assert_outside_stand_in() {
    assert!(
        !IN_STAND_IN.get(),
        "a kernel stand-in must not call the mock's controls"
    );
}

unsafe extern "C" fn run(data: *mut c_void, raw: *const table::Dispatch) -> bool {
    // SAFETY: the provider passes the registered `StandIn`, which it has not released, and a
    // dispatch that is live for this call.
    let (stand_in, fields) = unsafe { (&*data.cast::<StandIn>(), &*raw) };
    IN_STAND_IN.set(true);
    let outcome = without_unwinding(|| (stand_in.body)(&Dispatch { raw, fields }));
    IN_STAND_IN.set(false);
    let cause = match outcome {
        Some(Ok(())) => return true,
        Some(Err(error)) => error.to_string(),
        None => "it panicked".to_owned(),
    };
    let message = format!("the stand-in for {:?} failed: {cause}", stand_in.name);
    stand_in.failures.lock().push(message);
    false
}

unsafe extern "C" fn release(data: *mut c_void) {
    // SAFETY: `data` is the box from `register_kernel`, and is released once.
    let stand_in = unsafe { Box::from_raw(data.cast::<StandIn>()) };
    without_unwinding(|| drop(stand_in));
}
