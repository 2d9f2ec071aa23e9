//! Addresses that stay while the memory behind them changes.

mod bind;
mod builder;
mod ledger;
mod queued;

use std::fmt;
use std::ops::{Range, RangeBounds};
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;

pub use self::builder::ReservationBuilder;
use self::ledger::Ledger;
use super::slice::{byte_offset, byte_range};
use super::{Buffer, BufferBuilder, Site, Slice, SliceMut, Storage};
use crate::abi;
use crate::error::{Error, Result};
use crate::fabric::{Device, Fabric};
use crate::info::{MemoryFlags, Permissions, ReservationAccess, Visibility};
use crate::native::amdf_memory_reservation_t;

/// A range of addresses that never moves, with [`Buffer`]s bound behind parts of it.
///
/// It suits an array that grows in place, such as a key-value cache. Binding takes the buffer and
/// unbinding gives it back, so no byte can be reached in two ways. Adjoining bindings can be read,
/// written and given to devices as if they were one buffer. A part with nothing bound is a *hole*,
/// and a range with a hole in it is [`OutOfRange`](crate::ErrorKind::OutOfRange).
///
/// Offsets, ranges and lengths count elements. Work on any part makes all of it busy, except for
/// [`bind`](Self::bind). Dropping it frees the bound buffers once that work is over.
///
/// ```
/// # if cfg!(windows) { return Ok(()); } // The mock has no host reservations on Windows.
/// # let fabric = amdf::mock::Mock::new(amdf::mock::Machine::StrixHalo)?.open()?;
/// use amdf::memory::Reservation;
///
/// let gpu = fabric.open_gpu()?;
/// let mut cache = Reservation::builder(&fabric).host().device(&gpu).reserve::<f32>(1 << 20)?;
/// let step = cache.granularity_bytes() / size_of::<f32>();
/// for offset in [0, step] {
///     cache.bind(offset, cache.backing().zeroed(step)?)?;
/// }
/// cache.view_mut(..2 * step)?.fill(1.0);
/// assert!(cache.view(..3 * step).is_err());
/// assert_eq!(cache.unbind(step)?.view(..2)?, [1.0, 1.0]);
/// # Ok::<(), amdf::Error>(())
/// ```
#[doc(alias = "amdf_memory_reservation_t")]
pub struct Reservation<T: Pod = u8> {
    /// Tracks work on all the addresses. It is given only ranges that `backed` has checked.
    whole: Buffer<T>,
    ledger: Ledger,
}

impl Reservation {
    /// Starts a reservation for the host, for devices, or for both.
    pub fn builder(fabric: &Fabric) -> ReservationBuilder {
        ReservationBuilder::new(fabric)
    }
}

impl<T: Pod> Reservation<T> {
    fn new(native: abi::Reservation) -> Self {
        Self {
            // SAFETY: the reservation is new, and every range goes through `backed`.
            whole: Buffer::new(unsafe { Storage::reserved(Arc::clone(&native.memory)) }),
            ledger: Ledger::new(native),
        }
    }

    /// The number of elements that the addresses span, bound or not.
    #[expect(clippy::len_without_is_empty, reason = "it is never empty")]
    pub fn len(&self) -> usize {
        self.whole.len()
    }

    /// What the offset and the length of a binding are multiples of, in bytes.
    pub fn granularity_bytes(&self) -> usize {
        self.ledger.native.granularity as usize
    }

    /// A builder of buffers that can be bound here. Add
    /// [`device_local`](BufferBuilder::device_local) for a GPU's own memory.
    ///
    /// On Linux an NPU binds only memory that it shares with a GPU. If the reservation has no GPU,
    /// add one with [`device`](BufferBuilder::device).
    pub fn backing(&self) -> BufferBuilder {
        let native = &self.ledger.native;
        let mut builder = Buffer::builder(&Fabric(Arc::clone(native.memory.instance())))
            .with_flags(native.source_flags)
            .with_access_flags(MemoryFlags::MAPPING_SOURCE);
        for (device, access) in native.memory.accesses_by_device() {
            let device = Device(Arc::clone(device));
            builder = if Permissions::READ_WRITE.contains(access.info.permissions) {
                builder.device(&device)
            } else {
                builder.device_with(&device, access.info.permissions)
            };
        }
        builder
    }

    /// The elements that each bound buffer covers, in order.
    pub fn bindings(&self) -> impl Iterator<Item = Range<usize>> {
        let size = size_of::<T>();
        let bound = self.ledger.bound.iter();
        bound.map(move |(start, backing)| start / size..(start + backing.len()) / size)
    }

    /// The elements of `bytes`, if all of them have backing.
    fn backed(&self, bytes: Range<usize>) -> Result<Range<usize>> {
        self.ledger.check_usable()?;
        let size = size_of::<T>();
        let elements = bytes.start / size..bytes.end / size;
        match self.whole.storage.first_hole(bytes) {
            None => Ok(elements),
            Some(hole) => Err(Error::out_of_range(format!(
                "elements {elements:?} of the reservation have a hole at {}",
                hole / size
            ))),
        }
    }

    fn backed_range(&self, range: impl RangeBounds<usize>) -> Result<Range<usize>> {
        self.backed(byte_range::<T>(range, self.whole.storage.len())?)
    }

    fn backed_offset(&self, offset: usize, data: &[T]) -> Result<usize> {
        let start = byte_offset::<T>(offset, data.len(), self.whole.storage.len())?;
        Ok(self.backed(start..start + size_of_val(data))?.start)
    }

    /// Borrows the elements in `range`, as [`Buffer::view`] does. Once an exported or imported
    /// buffer has been bound, this fails, and only [`read`](Self::read) and [`write`](Self::write)
    /// work.
    pub fn view(&self, range: impl RangeBounds<usize>) -> Result<&[T]> {
        self.whole.view(self.backed_range(range)?)
    }

    /// Borrows the elements in `range` to change them, as [`Buffer::view_mut`] does.
    pub fn view_mut(&mut self, range: impl RangeBounds<usize>) -> Result<&mut [T]> {
        self.whole.view_mut(self.backed_range(range)?)
    }

    /// Copies elements out, as [`Buffer::read`] does.
    pub fn read(&self, offset: usize, into: &mut [T]) -> Result<()> {
        self.whole.read(self.backed_offset(offset, into)?, into)
    }

    /// Copies `data` in, as [`Buffer::write`] does.
    pub fn write(&mut self, offset: usize, data: &[T]) -> Result<()> {
        self.whole.write(self.backed_offset(offset, data)?, data)
    }

    /// Selects the elements in `range`, to pass to work that reads them.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Slice<'_, T>> {
        self.whole.slice(self.backed_range(range)?)
    }

    /// Selects the elements in `range`, to pass to work that writes them.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<SliceMut<'_, T>> {
        self.whole.slice_mut(self.backed_range(range)?)
    }

    /// Sleeps until all work that uses or updates the reservation has finished, as
    /// [`Buffer::wait`] does.
    pub fn wait(&self) -> Result<()> {
        self.whole.wait()
    }

    /// The address that `device` uses for the first element, whether or not that is bound.
    pub fn device_address(&self, device: &Device) -> Result<u64> {
        Ok(self.access(device)?.address())
    }

    /// The address and permissions that `device` has, or an error if the builder did not name it.
    #[doc(alias = "memory_reservation_query_access_info")]
    pub fn access(&self, device: &Device) -> Result<&ReservationAccess> {
        let native = &self.ledger.native;
        let ordinal = native.memory.access(&device.0)?.ordinal;
        Ok(&native.projections[ordinal as usize].info)
    }

    /// The address and permissions that the host has, if the builder asked for host access.
    pub fn host_access(&self) -> Option<&ReservationAccess> {
        let mut sides = self.ledger.native.projections.iter();
        Some(&sides.find(|side| side.device.is_none())?.info)
    }

    /// The first element's host address, if the host has access. Using it gets no checks
    /// or cache work, and touching a hole ends the process.
    pub fn host_pointer(&self) -> Option<NonNull<T>> {
        self.whole.host_pointer()
    }

    /// What makes `producer`'s writes visible to `consumer` in the binding that starts at `offset`.
    pub fn visibility(
        &self,
        offset: usize,
        producer: Site<'_>,
        consumer: Site<'_>,
    ) -> Result<Visibility> {
        let start = self.binding_at(offset)?.start;
        let memory = self.ledger.bound[&start].memory();
        let through = Some(&*self.ledger.native.memory);
        let consumer = consumer.on(memory, through);
        producer.on(memory, through).visibility_to(consumer)
    }

    /// The raw reservation. It stays owned by this crate: do not destroy or update it.
    pub fn native_handle(&self) -> *mut amdf_memory_reservation_t {
        self.ledger.native.raw()
    }

    /// Frees the addresses and the bound buffers now. Unlike dropping, this returns any error.
    ///
    /// # Errors
    ///
    /// [`Busy`](crate::ErrorKind::Busy) while work uses it; it is then freed after that work. If
    /// the driver fails, the bound buffers are leaked.
    #[doc(alias = "memory_reservation_destroy")]
    pub fn close(self) -> Result<()> {
        drop(self.ledger);
        self.whole.close()
    }
}

impl<T: Pod> fmt::Debug for Reservation<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservation")
            .field("element", &std::any::type_name::<T>())
            .field("len", &self.len())
            .field("bindings", &self.ledger.bound.len())
            .finish_non_exhaustive()
    }
}
