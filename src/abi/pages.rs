//! Host memory that is fit to be registered.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use crate::error::{Error, ErrorKind, Result};

/// Whole pages that nothing else in the process lies in.
pub(crate) struct Pages {
    block: NonNull<u8>,
    layout: Layout,
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: it owns its bytes, and gives out only their address.
unsafe impl Send for Pages {}
// SAFETY: sharing it gives out only the address and the length.
unsafe impl Sync for Pages {}

impl Pages {
    /// The largest unit of registration that any provider has.
    const UNIT: u64 = 64 << 10;

    /// Allocates `bytes` zeros, rounded up to one or more units.
    pub(crate) fn zeroed(bytes: u64, alignment: u64) -> Result<Self> {
        let exhausted = || {
            let message = format!("the host has no room for {bytes} bytes");
            Error::new(ErrorKind::ResourceExhausted, message)
        };
        let (layout, len, alignment) = Self::measure(bytes, alignment).ok_or_else(exhausted)?;
        // SAFETY: the size is not zero.
        let block = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or_else(exhausted)?;
        let address = block.addr().get();
        // SAFETY: the block has `alignment` bytes to spare.
        let start = unsafe { block.add(address.next_multiple_of(alignment) - address) };
        Ok(Self {
            block,
            layout,
            start,
            len,
        })
    }

    /// Asks for spare bytes and aligns within them. Given a large alignment, the allocator would
    /// write the zeros itself instead of taking untouched pages from the system.
    fn measure(bytes: u64, alignment: u64) -> Option<(Layout, usize, usize)> {
        let len = usize::try_from(bytes.max(1).checked_next_multiple_of(Self::UNIT)?).ok()?;
        let alignment = alignment.max(Self::UNIT).checked_next_power_of_two()?;
        let alignment = usize::try_from(alignment).ok()?;
        let layout = Layout::array::<u8>(len.checked_add(alignment)?).ok()?;
        Some((layout, len, alignment))
    }

    pub(crate) fn pointer(&self) -> NonNull<u8> {
        self.start
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: `zeroed` allocated the block with this layout.
        unsafe { alloc::dealloc(self.block.as_ptr(), self.layout) }
    }
}
