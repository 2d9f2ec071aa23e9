//! Host code that stands in for GPU kernels.

use std::{fmt, slice};

use bytemuck::Pod;

use super::stand_in::Call;
use super::world::c_text;
use super::{Mock, table};
use crate::{Error, Result};

/// One kernel launch, as its stand-in sees it. See [`Mock::register_kernel`].
#[doc(alias = "amdf_mock_dispatch_t")]
pub struct Dispatch<'a> {
    call: Call<table::Dispatch>,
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
        self.call.read(address, count)
    }

    /// Writes `values` to a device address.
    ///
    /// # Errors
    ///
    /// The range is not in live, writable memory. The device faults, as real hardware would.
    pub fn write<T: Pod>(&self, address: u64, values: &[T]) -> Result<()> {
        self.call.write(address, values)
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
        let body = move |raw: *const table::Dispatch| {
            // SAFETY: the provider lends the dispatch until this returns, and the `Dispatch` made
            // from it does not outlive that.
            let (fields, call) = unsafe { (&*raw, Call::new(raw, (*raw).resolve)) };
            stand_in(&Dispatch { call, fields })
        };
        self.register_stand_in(format!("{name:?}"), body, |run, data, release| {
            // SAFETY: the world is live, the name is NUL-terminated, and `data` is what both
            // callbacks expect.
            unsafe { register(self.world.handle(), c_name.as_ptr(), run, data, release) }
        })
    }
}
