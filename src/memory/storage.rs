//! The bytes behind a buffer, and who may touch them when.
//!
//! Exclusion is per buffer and no two buffers share a cache line, so host and device never meet in
//! one. Before a device uses the bytes the host's writes are flushed, and before the host does the
//! device's writes are invalidated, so at most one of `dirty` and `stale` is ever set.

mod extents;
mod handover;
mod span;

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use self::extents::Extents;
use self::span::Span;
use super::host::HostBytes;
use crate::abi::{CacheOperation, Device, HostView, Keep, Memory, lock};
use crate::error::{Error, Result};
use crate::fabric::sole_owner;
use crate::info::{Cacheability, MemoryFlags, Permissions};
use crate::queue::{Event, Site, Usage};

/// An untyped buffer: a range of an allocation that nothing else in this process touches.
pub(crate) struct Storage {
    /// Absent without a host view.
    host: Option<HostBytes>,
    len: usize,
    /// Mapped like ordinary memory, and not shared with another process.
    lendable: bool,
    /// No device needs host cache work.
    coherent: bool,
    /// Another process or buffer may change the bytes at any time.
    shared: bool,
    /// A queue has been told to change what is behind these reserved addresses.
    remapped: bool,
    /// Some work has used it since the host last had it to itself.
    in_use: AtomicBool,
    /// Nothing has set the bytes, which the host cannot reach. They count as zeros.
    blank: AtomicBool,
    /// Written through a view and not flushed.
    dirty: Span,
    /// Given to a device to write, and not invalidated.
    stale: Span,
    /// Lets those who share the buffer do its pending cache work once.
    cache_work: Mutex<()>,
    usage: Usage,
    offset: usize,
    /// For reserved addresses, the parts that have backing.
    backed: Option<Box<Extents>>,
    /// Dropped once no work uses the range: a pool's claim on it, say.
    lease: Option<Keep>,
    /// `None` only while closing.
    memory: Option<Arc<Memory>>,
}

impl Storage {
    /// # Safety
    ///
    /// Until `lease` is dropped, nothing else uses the cache lines of `range`, and they hold no
    /// unflushed writes. The caller sets every byte that has a host view before it is read.
    pub(crate) unsafe fn new(
        memory: Arc<Memory>,
        range: Range<usize>,
        lease: Option<Keep>,
    ) -> Self {
        assert!(range.start <= range.end && range.end as u64 <= memory.info.bytes);
        let view = memory.view.as_ref();
        let cached = view.is_some_and(|view| view.cacheability == Cacheability::WRITE_BACK);
        let mut flags = memory.accesses().iter().map(|access| access.info.flags);
        Self {
            // SAFETY: the view covers the whole memory, which `self` keeps.
            host: view.map(|view| unsafe { HostBytes::new(view, range.clone()) }),
            len: range.len(),
            lendable: cached,
            coherent: cached && flags.all(|flags| flags.contains(MemoryFlags::HOST_COHERENT)),
            shared: false,
            remapped: false,
            in_use: AtomicBool::new(false),
            blank: AtomicBool::new(view.is_none()),
            dirty: Span::default(),
            stale: Span::default(),
            cache_work: Mutex::new(()),
            usage: Usage::default(),
            offset: range.start,
            backed: None,
            lease,
            memory: Some(memory),
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Where the bytes start in [`memory`](Self::memory).
    #[inline]
    pub(crate) fn offset(&self) -> usize {
        self.offset
    }

    #[inline]
    pub(crate) fn memory(&self) -> &Arc<Memory> {
        self.memory
            .as_ref()
            .expect("only a closed storage has no memory")
    }

    #[inline]
    pub(crate) fn address(&self, device: &Device) -> Result<u64> {
        Ok(self.memory().access(device)?.address + self.offset as u64)
    }

    pub(crate) fn usage(&self) -> &Usage {
        &self.usage
    }

    pub(crate) fn host_pointer(&self) -> Option<std::ptr::NonNull<u8>> {
        self.host.as_ref().map(HostBytes::pointer)
    }

    /// Whether [`bytes`](Self::bytes) and [`bytes_mut`](Self::bytes_mut) are available at all.
    pub(crate) fn is_lendable(&self) -> bool {
        self.lendable
    }

    pub(crate) fn is_coherent(&self) -> bool {
        self.coherent
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.blank.load(Relaxed)
    }

    /// From now on the bytes may change at any time, so they are only ever copied.
    pub(crate) fn share(&mut self) {
        (self.shared, self.lendable, self.coherent) = (true, false, false);
        *self.blank.get_mut() = false;
    }

    fn host(&self) -> Result<&HostBytes> {
        self.host.as_ref().ok_or_else(|| {
            Error::unsupported("the buffer has no host view")
                .with_hint("move its contents with a Stream, or build it host_visible()")
        })
    }

    fn view(&self) -> Option<&HostView> {
        self.memory().view.as_ref()
    }

    /// The caller has seen to it that no device writes the buffer.
    fn cache_control(&self, operation: CacheOperation, range: Range<usize>) -> Result<()> {
        let Some(view) = self.view().filter(|_| !self.coherent) else {
            return Ok(());
        };
        let control = |range: Range<usize>| {
            let range = self.offset + range.start..self.offset + range.end;
            // SAFETY: the lines are backed and belong to this buffer, which no device writes, and no
            // thread writes it while it is borrowed here.
            unsafe { view.cache_control(operation, range) }
        };
        match &self.backed {
            None => control(range),
            Some(backed) => backed.within(range).try_for_each(control),
        }
    }

    #[cold]
    fn settle(&self, span: &Span, operation: CacheOperation) -> Result<()> {
        let _once = lock(&self.cache_work);
        if !span.is_empty() {
            if let CacheOperation::Invalidate = operation {
                self.usage.admit_host(false)?;
            }
            self.cache_control(operation, span.get())?;
            span.clear();
        }
        Ok(())
    }

    /// Waits for nothing: fails unless devices are done writing, and brings in what they wrote.
    #[inline]
    fn begin_read(&self) -> Result<()> {
        match self.stale.is_empty() {
            true => Ok(()),
            false => self.catch_up(),
        }
    }

    #[inline(never)]
    fn catch_up(&self) -> Result<()> {
        if self.coherent {
            self.usage.admit_host(false)?;
            self.stale.clear();
            return Ok(());
        }
        self.settle(&self.stale, CacheOperation::Invalidate)
    }

    /// Fails unless devices are done with the buffer altogether.
    #[inline]
    pub(crate) fn begin_write(&mut self) -> Result<()> {
        match *self.in_use.get_mut() {
            false => Ok(()),
            true => self.take_back(),
        }
    }

    #[inline(never)]
    fn take_back(&mut self) -> Result<()> {
        self.usage.admit_host(true)?;
        // A stale line that the host writes in part would go back over the device's bytes.
        self.cache_control(CacheOperation::Invalidate, self.stale.get())?;
        self.stale.clear();
        self.usage.forget_retired_writes();
        *self.in_use.get_mut() = false;
        Ok(())
    }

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
    pub(super) unsafe fn bytes_unchecked(&self, range: Range<usize>) -> Result<&[u8]> {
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
        // SAFETY: the bytes are ordinary memory that only this process writes.
        unsafe { self.bytes_mut_unchecked(range) }
    }

    /// # Safety
    ///
    /// No other process or buffer writes the bytes while they are borrowed.
    #[inline]
    pub(crate) unsafe fn bytes_mut_unchecked(&mut self, range: Range<usize>) -> Result<&mut [u8]> {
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

    #[inline(never)]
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
    pub(crate) fn zero(&mut self) -> Result<()> {
        debug_assert!(!self.shared);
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

    /// Publishes what was written through views.
    #[inline]
    pub(crate) fn flush_dirty(&self) -> Result<()> {
        match self.dirty.is_empty() {
            true => Ok(()),
            false => self.settle(&self.dirty, CacheOperation::Flush),
        }
    }

    /// Cache work for accesses that this crate did not see.
    pub(crate) fn force(&mut self, operation: CacheOperation, range: Range<usize>) -> Result<()> {
        self.host()?;
        self.begin_write()?;
        self.flush_dirty()?;
        self.cache_control(operation, range)
    }

    /// Fails unless the buffer was made for `device` to read, or to write.
    #[inline]
    pub(crate) fn require_permission(&self, device: &Device, write: bool) -> Result<()> {
        let granted = self.memory().access(device)?.info.permissions;
        let needed = match write {
            true => Permissions::WRITE,
            false => Permissions::READ,
        };
        match granted.contains(needed) {
            true => Ok(()),
            false => Err(not_permitted(needed, granted)),
        }
    }

    /// Makes the buffer ready for work on `site`, or refuses.
    #[inline]
    pub(crate) fn admit(&self, site: &Site<'_>, write: bool) -> Result<()> {
        self.require_permission(site.device, write)?;
        self.usage.admit(site, write)?;
        if self.remapped {
            self.admit_remapped(site)?;
        }
        self.flush_dirty()
    }

    /// Records accepted work. `written` comes only from an exclusive borrow.
    #[inline]
    pub(crate) fn stamp(&self, event: Event, written: Option<Range<usize>>) {
        self.usage.stamp(event, written.is_some());
        self.in_use.store(true, Relaxed);
        if let Some(range) = written {
            self.stale.add(range);
            self.blank.store(false, Relaxed);
        }
    }

    /// Releases the memory now, unless work still uses it.
    pub(crate) fn close(mut self) -> Result<()> {
        self.usage.admit_host(true)?;
        if self.lease.is_some() {
            return Ok(());
        }
        if self.is_survived() {
            self.flush_dirty()?;
        }
        self.take_memory()?.close()
    }

    /// The memory, for closing, if nothing else holds it.
    fn take_memory(&mut self) -> Result<Memory> {
        self.dirty.clear();
        let memory = self.memory.take();
        sole_owner(memory.expect("a storage is closed once"), "memory")
    }

    /// Whether the bytes go on to another owner, who must not inherit lines that could be written
    /// back over its data.
    fn is_survived(&self) -> bool {
        self.lease.is_some() || self.shared || self.backed.is_some()
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if self.is_survived()
            && let Err(error) = self.flush_dirty()
        {
            crate::abi::leak((self.lease.take(), self.memory.clone()));
            let error = error.context("memory with unflushed writes was leaked");
            self.memory().instance().report(Err(error));
        }
        if *self.in_use.get_mut() && !self.usage.is_idle() {
            self.usage
                .park(Arc::new((self.lease.take(), self.memory.take())));
        }
    }
}

#[cold]
fn not_permitted(needed: Permissions, granted: Permissions) -> Error {
    Error::invalid(format!(
        "the device needs {needed} on a buffer that grants it only {granted}"
    ))
}
