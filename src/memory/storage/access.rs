//! The host's reads and writes of a buffer.

use std::ops::Range;

use super::Storage;
use crate::abi::{CacheOperation, lock};
use crate::error::{Error, Result};
use crate::memory::host::HostBytes;

impl Storage {
    #[cold]
    fn not_lendable(&self) -> Error {
        match self.host() {
            Err(error) => error,
            Ok(_) if self.shared => {
                Error::unsupported("memory that another process can write is not lent as a slice")
                    .with_hint("copy with read() and write(), or use view_unchecked()")
            }
            Ok(_) => {
                Error::unsupported("the CPU does not cache this memory, so reading it is very slow")
                    .with_hint("write to it with write(), and read it back with a Stream")
            }
        }
    }

    /// Lends `range`, which is in bounds.
    #[inline]
    pub(crate) fn bytes(&self, range: Range<usize>) -> Result<&[u8]> {
        let Some(host) = self.host.as_ref().filter(|_| self.lendable) else {
            return Err(self.not_lendable());
        };
        self.begin_read()?;
        // SAFETY: no work writes the bytes, and submitting a write needs the buffer exclusively.
        Ok(unsafe { host.slice(range) })
    }

    /// Lends `range` of any memory that has a host view.
    ///
    /// # Safety
    ///
    /// No other process or buffer writes the bytes while they are borrowed.
    pub(in crate::memory) unsafe fn bytes_unchecked(&self, range: Range<usize>) -> Result<&[u8]> {
        let host = self.host()?;
        self.refetch(range.clone())?;
        // SAFETY: the caller's, and as in `bytes`.
        Ok(unsafe { host.slice(range) })
    }

    /// Lends `range`, which is in bounds. It counts as written from now on, so nothing depends on
    /// the borrow's end.
    #[inline]
    pub(crate) fn bytes_mut(&mut self, range: Range<usize>) -> Result<&mut [u8]> {
        if !self.lendable {
            return Err(self.not_lendable());
        }
        // SAFETY: the bytes are ordinary memory that only this buffer reaches.
        unsafe { self.bytes_mut_unchecked(range) }
    }

    /// # Safety
    ///
    /// No other process or buffer reads or writes the bytes while they are borrowed.
    #[inline]
    pub(crate) unsafe fn bytes_mut_unchecked(&mut self, range: Range<usize>) -> Result<&mut [u8]> {
        self.host()?;
        self.begin_write()?;
        if !self.coherent {
            if self.shared {
                self.refetch(range.clone())?;
            }
            self.dirty.add(range.clone());
        }
        // SAFETY: no work uses the bytes, and submitting any needs a borrow of the buffer.
        Ok(unsafe { self.host()?.slice_mut(range) })
    }

    /// Copies out the bytes at `offset`, which are in bounds.
    #[inline]
    pub(crate) fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        if self.shared {
            return self.read_shared(offset, into);
        }
        into.copy_from_slice(self.bytes(offset..offset + into.len())?);
        Ok(())
    }

    fn read_shared(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        let host = self.host()?;
        self.refetch(offset..offset + into.len())?;
        host.read_volatile(offset, into);
        Ok(())
    }

    /// Brings in what others may have written to `range` of shared memory.
    fn refetch(&self, range: Range<usize>) -> Result<()> {
        self.begin_read()?;
        if !self.shared {
            return Ok(());
        }
        self.flush_dirty()?;
        let _serial = lock(&self.cache_work);
        self.cache_control(CacheOperation::Invalidate, range)
    }

    /// Copies in bytes at `offset`, which are in bounds, and publishes them to devices.
    #[inline]
    pub(crate) fn write(&mut self, offset: usize, data: &[u8]) -> Result<()> {
        if let Some(host) = &self.host
            && self.coherent
            && !*self.in_use.get_mut()
        {
            // SAFETY: the buffer is borrowed exclusively, no work uses it, and it is not shared.
            unsafe { host.write(offset, data) };
            return Ok(());
        }
        self.write_with(offset..offset + data.len(), |host, shared| match shared {
            true => host.write_volatile(offset, data),
            // SAFETY: as above, once `write_with` calls this.
            false => unsafe { host.write(offset, data) },
        })
    }

    /// Sets every byte to zero. For a new buffer.
    #[inline]
    pub(crate) fn zero(&mut self) -> Result<()> {
        debug_assert!(!self.shared);
        if let Some(host) = &self.host
            && self.coherent
            && !*self.in_use.get_mut()
        {
            // SAFETY: as in `write`.
            unsafe { host.zero() };
            return Ok(());
        }
        // SAFETY: the buffer is borrowed exclusively, no work uses it, and it is not shared.
        self.write_with(0..self.len, |host, _| unsafe { host.zero() })
    }

    #[inline(never)]
    fn write_with(
        &mut self,
        range: Range<usize>,
        store: impl FnOnce(&HostBytes, bool),
    ) -> Result<()> {
        self.host()?;
        self.begin_write()?;
        self.refetch(range.clone())?;
        store(self.host()?, self.shared);
        // If the flush fails, it is tried again before a device gets the buffer.
        self.cache_control(CacheOperation::Flush, range.clone())
            .inspect_err(|_| self.dirty.add(range))
    }
}
