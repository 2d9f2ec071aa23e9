//! The storage of a reservation, which has holes.

use std::ops::Range;
use std::sync::Arc;

use super::cache::HostMode;
use super::extents::Extents;
use super::{Origin, Storage};
use crate::abi::Memory;

#[derive(Default)]
pub(in crate::memory) struct Reserved {
    /// The ranges that have backing.
    pub(super) backed: Extents,
    /// A queue has been asked to change the backing.
    pub(super) has_queued_updates: bool,
}

impl Storage {
    /// Tracks reserved addresses, all of them holes.
    ///
    /// # Safety
    ///
    /// `memory` has no other storage, and the caller names no range that has a
    /// [hole](Self::first_hole) to any method.
    pub(in crate::memory) unsafe fn reserved(memory: Arc<Memory>) -> Self {
        let whole = 0..memory.info.bytes as usize;
        let origin = Origin::Reservation(Box::default());
        // SAFETY: the caller promises to use only bound ranges, and backing is set and flushed
        // before it is bound.
        let mut storage = unsafe { Self::with_origin(memory, whole, origin) };
        // Coherence belongs to the backing, and there is none yet.
        if storage.cache.mode == HostMode::Incoherent {
            storage.cache.mode = HostMode::Coherent;
        }
        *storage.blank.get_mut() = false;
        storage
    }

    pub(in crate::memory) fn first_hole(&self, range: Range<usize>) -> Option<usize> {
        match &self.origin {
            Origin::Reservation(reserved) => reserved.backed.first_gap(range),
            _ => None,
        }
    }

    /// Notes that `backing` now fills the hole at `range`. If it is shared or not coherent, the
    /// whole reservation is treated so from now on.
    pub(in crate::memory) fn fill_hole(&mut self, range: Range<usize>, backing: &Self) {
        if backing.is_shared() {
            self.share();
        } else if self.is_coherent() && !backing.is_coherent() {
            self.cache.mode = HostMode::Incoherent;
        }
        self.reserved_mut().backed.insert(range);
    }

    pub(in crate::memory) fn open_hole(&mut self, range: Range<usize>) {
        self.reserved_mut().backed.remove(range);
    }

    pub(in crate::memory) fn open_all_holes(&mut self) {
        self.reserved_mut().backed = Extents::default();
    }

    pub(in crate::memory) fn note_queued_update(&mut self) {
        self.reserved_mut().has_queued_updates = true;
    }

    fn reserved_mut(&mut self) -> &mut Reserved {
        match &mut self.origin {
            Origin::Reservation(reserved) => reserved,
            _ => unreachable!("only a reservation has holes"),
        }
    }
}
