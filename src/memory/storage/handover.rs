//! Giving a buffer's bytes to another owner: a process, a reservation, or the program's pages.

use std::ops::Range;
use std::sync::Arc;

use super::{Extents, Storage};
use crate::abi::{CacheOperation, Held, Memory};
use crate::error::{Error, ErrorKind, Result};
use crate::queue::Destination;

impl Storage {
    pub(in crate::memory) fn is_pooled(&self) -> bool {
        self.lease.is_some()
    }

    /// Fails unless no work uses the bytes, and leaves no cache work pending.
    pub(in crate::memory) fn quiesce(&mut self) -> Result<()> {
        self.begin_write()?;
        self.flush_dirty()
    }

    /// As [`quiesce`](Self::quiesce), for bytes that others are going to read. They must have been
    /// set, or those others would see what the memory's last user left in it.
    pub(in crate::memory) fn publish(&mut self) -> Result<()> {
        if self.is_blank() {
            let message = "the buffer has no host view, and no stream has cleared it yet";
            return Err(Error::new(ErrorKind::FailedPrecondition, message)
                .with_hint("fill it or upload to it with a Stream first"));
        }
        self.usage.admit_host(false)?;
        self.quiesce()
    }

    /// As [`publish`](Self::publish), for devices that are not known here. They may need the flush
    /// that the buffer's own do not.
    pub(in crate::memory) fn publish_to_strangers(&mut self) -> Result<()> {
        self.publish()?;
        if !std::mem::take(&mut self.coherent) {
            return Ok(());
        }
        let flushed = self.cache_control(CacheOperation::Flush, 0..self.len);
        self.coherent = true;
        flushed
    }

    /// Releases memory that is [quiet](Self::quiesce), and gives back the owner of its pages.
    pub(in crate::memory) fn into_held(mut self) -> Result<Option<Held>> {
        self.take_memory()?.into_held()
    }

    /// Notes that devices may have written the bytes from `start` on while they were not this
    /// buffer's.
    pub(in crate::memory) fn assume_stale(&mut self, start: usize) {
        self.stale.add(start..self.len);
        *self.in_use.get_mut() = true;
    }

    /// Notes that the host may have written the bytes before they were this buffer's.
    pub(in crate::memory) fn assume_dirty(&mut self) {
        if !self.coherent {
            self.dirty.add(0..self.len);
        }
    }

    pub(in crate::memory) fn mark_foreign(&mut self) {
        self.foreign = true;
    }

    /// Gives up foreign memory, which is released once work is over and its writes are brought in.
    #[cold]
    pub(super) fn invalidate_when_idle(&mut self) {
        if let Some(memory) = self.memory.take() {
            let stale = self.stale.get();
            self.usage
                .park(Arc::new(LastInvalidation { memory, stale }));
        }
    }

    /// Tracks reserved addresses, all of them holes.
    ///
    /// # Safety
    ///
    /// `memory` has no other storage, and the caller names no range that has a
    /// [hole](Self::first_hole) to any method.
    pub(in crate::memory) unsafe fn reserved(memory: Arc<Memory>) -> Self {
        let whole = 0..memory.info.bytes as usize;
        // SAFETY: the caller's; backing is published before it is bound.
        let mut storage = unsafe { Self::new(memory, whole, None) };
        storage.backed = Some(Box::default());
        (storage.coherent, storage.strict) = (storage.lendable, false);
        *storage.blank.get_mut() = false;
        storage
    }

    pub(in crate::memory) fn first_hole(&self, range: Range<usize>) -> Option<usize> {
        self.backed.as_ref()?.first_gap(range)
    }

    /// Notes that `backing` now fills the hole at `range`. The reservation is from then on only as
    /// coherent and as private as that is.
    pub(in crate::memory) fn fill_hole(&mut self, range: Range<usize>, backing: &Self) {
        self.coherent &= backing.coherent;
        if backing.shared {
            self.share();
        }
        self.extents().insert(range);
    }

    pub(in crate::memory) fn open_hole(&mut self, range: Range<usize>) {
        self.extents().remove(range);
    }

    pub(in crate::memory) fn open_all_holes(&mut self) {
        *self.extents() = Extents::default();
    }

    pub(in crate::memory) fn mark_remapped(&mut self) {
        self.strict = true;
    }

    /// Fails if a writer ahead of `destination` has.
    #[inline(never)]
    pub(in crate::memory) fn admit_strictly(&self, destination: &Destination<'_>) -> Result<()> {
        self.usage.admit(destination, false)
    }

    fn extents(&mut self) -> &mut Extents {
        self.backed.as_mut().expect("only a reservation has holes")
    }
}

/// Invalidates part of a whole allocation when it is dropped.
struct LastInvalidation {
    memory: Arc<Memory>,
    stale: Range<usize>,
}

impl Drop for LastInvalidation {
    fn drop(&mut self) {
        let stale = self.stale.clone();
        // SAFETY: this was parked behind all work, and the owner has not got the memory back.
        let outcome = unsafe { self.memory.cache_control(CacheOperation::Invalidate, stale) };
        self.memory.instance().report(outcome);
    }
}
