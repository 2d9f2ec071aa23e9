//! The stamps that say which work uses a piece of memory.

use std::{iter, ptr};

use super::registry::Slot;
use super::sync::OnceLock;
use super::sync::atomic::Ordering::Relaxed;
use super::sync::atomic::{AtomicPtr, AtomicU64};
use super::{Event, Order, Site};
use crate::abi::Keep;
use crate::error::Result;

/// The last use and the last write of some memory on each queue that has had it.
///
/// It is a list that only grows, so submitters that share the memory for reading need no lock.
/// Each entry has one writer, its queue's submitter. Relaxed order is enough: a stamp only matters
/// to a conflicting access, whose exclusive borrow is ordered against the submitter's.
#[derive(Default)]
pub(crate) struct Usage {
    /// The queue of `first` until there is a second entry, and otherwise null. Only compared.
    sole: AtomicPtr<Slot>,
    first: Entry,
}

#[derive(Default)]
struct Entry {
    queue: OnceLock<&'static Slot>,
    used: AtomicU64,
    written: AtomicU64,
    next: OnceLock<Box<Entry>>,
}

impl Entry {
    #[inline]
    fn stamp(&self, point: u64, write: bool) {
        self.used.store(point, Relaxed);
        if write {
            self.written.store(point, Relaxed);
        }
    }
}

impl Usage {
    fn entries(&self) -> impl Iterator<Item = (&'static Slot, &Entry)> {
        iter::successors(Some(&self.first), |entry| {
            entry.next.get().map(|next| &**next)
        })
        .filter_map(|entry| Some((*entry.queue.get()?, entry)))
    }

    #[inline]
    fn is_only_on(&self, slot: &Slot) -> bool {
        ptr::eq(self.sole.load(Relaxed), slot)
    }

    /// Whether the queue of `order` alone has had the memory, so that new work there follows all.
    #[inline]
    pub(crate) fn is_ordered_by(&self, order: &Order) -> bool {
        self.is_only_on(order.slot)
    }

    fn entry(&self, slot: &'static Slot) -> &Entry {
        // A second queue waits for this to finish, so its clearing of `sole` comes last.
        self.first.queue.get_or_init(|| {
            self.sole.store(ptr::from_ref(slot).cast_mut(), Relaxed);
            slot
        });
        let mut entry = &self.first;
        while !ptr::eq(*entry.queue.get_or_init(|| slot), slot) {
            entry = entry.next.get_or_init(|| {
                self.sole.store(ptr::null_mut(), Relaxed);
                Box::default()
            });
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
        if self.is_ordered_by(site.order) {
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
        match self.is_only_on(event.slot) {
            true => self.first.stamp(event.point, write),
            false => self.stamp_among_queues(event, write),
        }
    }

    #[cold]
    fn stamp_among_queues(&self, event: Event, write: bool) {
        // First, since another thread may have seen this very work fail already.
        if write {
            self.forget_retired_writes();
        }
        self.entry(event.slot).stamp(event.point, write);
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
