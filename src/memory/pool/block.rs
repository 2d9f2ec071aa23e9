//! The part of a slab that one buffer has.

use std::sync::{Arc, Mutex};

use super::slabs::{BlockId, Place, Slabs};
use crate::abi::lock;
use crate::memory::storage::{Origin, Storage};

/// Goes back to its slab when dropped. Its storage drops it once no work uses the bytes.
pub(in crate::memory) struct Block {
    slabs: Arc<Mutex<Slabs>>,
    id: BlockId,
}

impl Block {
    /// Makes a storage of the first `bytes` at `place`.
    ///
    /// # Safety
    ///
    /// `place` was taken from `slabs` for at least `bytes`. With a host view, every byte is set
    /// before it is read.
    #[inline]
    pub(super) unsafe fn storage(slabs: &Arc<Mutex<Slabs>>, place: Place, bytes: usize) -> Storage {
        let (slabs, id) = (Arc::clone(slabs), place.id);
        let range = place.offset..place.offset + bytes;
        // SAFETY: the block covers whole cache lines, which stay taken until it is dropped, and
        // their last user flushed them. The caller promises that the bytes are set.
        unsafe { Storage::with_origin(place.memory, range, Origin::Pool(Self { slabs, id })) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // Freeing a slab calls the provider, so it happens after the lock is released.
        let unwanted_slab = lock(&self.slabs).give_back(self.id);
        drop(unwanted_slab);
    }
}
