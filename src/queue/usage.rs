//! The stamps that say which work uses a piece of memory.

use std::{iter, ptr};

use super::registry::Slot;
use super::sync::OnceLock;
use super::sync::atomic::AtomicU64;
use super::sync::atomic::Ordering::Relaxed;
use super::{Event, Site};
use crate::abi::Keep;
use crate::error::Result;

/// The last use and the last write of some memory on each queue that has had it.
///
/// It is a list that only grows, so submitters that share the memory for reading need no lock.
/// Each entry has one writer, its queue's submitter. Relaxed order is enough: a stamp only matters
/// to a conflicting access, whose exclusive borrow is ordered against the submitter's.
#[derive(Default)]
pub(crate) struct Usage {
    queue: OnceLock<&'static Slot>,
    used: AtomicU64,
    written: AtomicU64,
    next: OnceLock<Box<Usage>>,
}

impl Usage {
    fn entries(&self) -> impl Iterator<Item = (&'static Slot, &Self)> {
        iter::successors(Some(self), |entry| entry.next.get().map(|next| &**next))
            .filter_map(|entry| Some((*entry.queue.get()?, entry)))
    }

    #[inline]
    fn is_for(&self, slot: &Slot) -> bool {
        self.queue.get().is_some_and(|own| ptr::eq(*own, slot))
    }

    #[inline(never)]
    fn entry(&self, slot: &'static Slot) -> &Self {
        let mut entry = self;
        while !ptr::eq(*entry.queue.get_or_init(|| slot), slot) {
            entry = entry.next.get_or_init(Box::default);
        }
        entry
    }

    /// The work, per queue, that a reader or a writer has to come after. It may be long over.
    pub(crate) fn conflicts(&self, write: bool) -> impl Iterator<Item = Event> {
        self.entries().map(move |(slot, entry)| {
            let point = if write { &entry.used } else { &entry.written };
            Event::new(slot, point.load(Relaxed))
        })
    }

    /// Fails unless the host may read or write now. Reading also needs the writers to have
    /// succeeded.
    pub(crate) fn admit_host(&self, write: bool) -> Result<()> {
        self.conflicts(write)
            .try_for_each(|event| admit_after(event, write))
    }

    /// Fails unless work on `site` may read or write now. After it, `stamp` does not allocate.
    #[inline]
    pub(crate) fn admit(&self, site: &Site<'_>, write: bool) -> Result<()> {
        if self.is_for(site.order.slot) && self.next.get().is_none() {
            return Ok(());
        }
        self.admit_among_queues(site, write)
    }

    #[inline(never)]
    fn admit_among_queues(&self, site: &Site<'_>, write: bool) -> Result<()> {
        self.entry(site.order.slot);
        self.conflicts(write)
            .filter(|&event| !site.order.follows(event))
            .try_for_each(|event| admit_after(event, write))
    }

    #[inline]
    pub(crate) fn stamp(&self, event: Event, write: bool) {
        let entry = match self.is_for(event.slot) {
            true => self,
            false => self.entry(event.slot),
        };
        entry.used.store(event.point, Relaxed);
        if write {
            // First, since another thread may have seen this very work fail already.
            if self.next.get().is_some() {
                self.forget_retired_writes();
            }
            entry.written.store(event.point, Relaxed);
        }
    }

    /// New contents replace those of writers that are over, and with them any failure of theirs.
    /// The caller has the memory to itself.
    pub(crate) fn forget_retired_writes(&self) {
        for (slot, entry) in self.entries() {
            if slot.has_retired(entry.written.load(Relaxed)) {
                entry.written.store(0, Relaxed);
            }
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.conflicts(true).all(Event::has_retired)
    }

    /// Holds `keep` until every use has retired.
    pub(crate) fn park(&self, keep: Keep) {
        for event in self.conflicts(true) {
            event.park(keep.clone());
        }
    }
}

fn admit_after(event: Event, write: bool) -> Result<()> {
    event.require_retired()?;
    if write {
        return Ok(());
    }
    let outcome = event.known_progress();
    outcome
        .map(drop)
        .map_err(|failure| failure.context("the work that wrote the memory failed"))
}
