//! The bytes behind a buffer, and who may touch them when.
//!
//! Exclusion is per buffer and no two buffers share a cache line, so host and device never meet in
//! one. Before a device uses the bytes the host's writes are flushed, and before the host does the
//! device's writes are invalidated, so at most one of `dirty` and `stale` is ever set.

mod access;
mod extents;
mod grant;
mod handover;
mod span;

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use self::extents::Extents;
use self::grant::Grant;
use self::span::Span;
use super::host::HostBytes;
use super::pool::Lease;
use crate::abi::{CacheOperation, Memory, lock};
use crate::error::{Error, Result};
use crate::fabric::sole_owner;
use crate::info::{Cacheability, MemoryFlags};
use crate::queue::{Destination, Event, Usage};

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
    /// Not even a writer may follow work that failed. Without a host view that work may have been
    /// the one to set the bytes, and a queued update of reserved addresses may have left a hole.
    strict: bool,
    /// The bytes go back to an owner who reads them with no cache work.
    foreign: bool,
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
    first_device: Grant,
    offset: usize,
    /// For reserved addresses, the parts that have backing.
    backed: Option<Box<Extents>>,
    /// A pool's claim on the range, dropped once no work uses it.
    lease: Option<Lease>,
    /// `None` only while closing.
    memory: Option<Arc<Memory>>,
}

impl Storage {
    /// # Safety
    ///
    /// Until `lease` is dropped, nothing else uses the cache lines of `range`, and they hold no
    /// unflushed writes; or else the caller at once [shares](Self::share) the result or
    /// [notes them](Self::assume_dirty). The caller sets every byte that has a host view before it
    /// is read.
    #[inline(always)]
    pub(crate) unsafe fn new(
        memory: Arc<Memory>,
        range: Range<usize>,
        lease: Option<Lease>,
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
            foreign: false,
            strict: view.is_none(),
            in_use: AtomicBool::new(false),
            blank: AtomicBool::new(view.is_none()),
            dirty: Span::default(),
            stale: Span::default(),
            cache_work: Mutex::new(()),
            usage: Usage::default(),
            first_device: Grant::first(&memory, range.start),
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
    pub(crate) fn usage(&self) -> &Usage {
        &self.usage
    }

    #[inline]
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

    #[inline]
    pub(crate) fn is_blank(&self) -> bool {
        self.blank.load(Relaxed)
    }

    /// For an exclusive borrower whose work was to set all of a blank buffer, and did not.
    pub(crate) fn restore_blank(&self) {
        self.blank.store(true, Relaxed);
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

    /// The caller has seen to it that no device writes the buffer.
    fn cache_control(&self, operation: CacheOperation, range: Range<usize>) -> Result<()> {
        if self.coherent {
            return Ok(());
        }
        let control = |range: Range<usize>| {
            let range = self.offset + range.start..self.offset + range.end;
            // SAFETY: the lines are backed and belong to this buffer, which no device writes, and no
            // thread writes it while it is borrowed here; or it is shared, and so is not lent.
            unsafe { self.memory().cache_control(operation, range) }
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

    /// Makes the buffer ready for work on `destination`, or refuses.
    #[inline(always)]
    pub(crate) fn admit(&self, destination: &Destination<'_>, write: bool) -> Result<()> {
        let is_ready = self.first_device.allows(destination.device, write)
            && self.usage.is_ordered_by(destination.order)
            && self.dirty.is_empty();
        match is_ready {
            true => Ok(()),
            false => self.make_ready(*destination, write),
        }
    }

    #[cold]
    fn make_ready(&self, destination: Destination<'_>, write: bool) -> Result<()> {
        self.require_permission(destination.device, write)?;
        self.usage.admit(&destination, write)?;
        if write && self.strict {
            self.admit_strictly(&destination)?;
        }
        self.flush_dirty()
    }

    /// Records accepted work. `written` comes only from an exclusive borrow.
    #[inline(always)]
    pub(crate) fn mark(&self, event: Event, written: Option<Range<usize>>) {
        self.usage.mark(event, written.is_some());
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
        if self.foreign {
            self.begin_write()?;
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
            && let Err(mut error) = self.flush_dirty()
        {
            if self.flush_dirty().is_err() {
                crate::abi::leak((self.lease.take(), self.memory.clone()));
                error = error.context("memory with unflushed writes was leaked");
            }
            self.memory().instance().report(Err(error));
        }
        if self.foreign && !self.coherent && !self.stale.is_empty() {
            self.invalidate_when_idle();
        } else if *self.in_use.get_mut() && !self.usage.is_idle() {
            self.usage
                .park(Arc::new((self.lease.take(), self.memory.take())));
        }
    }
}
