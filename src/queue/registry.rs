//! The process's timelines, and the way from one to its queue.
//!
//! Timelines are never freed, so an event or a stamp can name one without counting references. A
//! queue that ends cleanly leaves its timeline to the next queue, whose points go on from there.
//! Old events therefore stay true, and a buffer has no more stamps than there were queues at once.

use std::ops::Deref;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::{DeviceFence, Event, Timeline};
use crate::abi::{Device, NativeEvent, lock};
use crate::error::Result;

/// A timeline that has come further is not passed on, which leaves a provider all other points.
const MAX_INHERITED_POINT: u64 = 1 << 48;

static ALL: Mutex<Vec<&'static Slot>> = Mutex::new(Vec::new());
static FREE: Mutex<Vec<&'static Slot>> = Mutex::new(Vec::new());

/// A live queue, as one who holds only an event can use it.
pub(crate) trait Source: Send + Sync {
    fn device(&self) -> &Arc<Device>;
    fn fence(&self, point: u64) -> Option<DeviceFence>;
    fn refresh(&self) -> Result<()>;
    fn wait(&self, point: u64, timeout: Option<Duration>) -> Result<()>;
    /// Whether `point` is of this queue, and not of an earlier one on its timeline.
    fn issued(&self, point: u64) -> bool;
    fn can_notify(&self) -> bool;
    /// Asks for a signal at `point`, which it issued, and keeps `event` until then.
    fn notify(&self, point: u64, event: &Arc<NativeEvent>) -> Result<()>;
}

/// Each has cache lines of its own, so that queues on different threads do not slow each other.
#[repr(align(128))]
pub(crate) struct Slot {
    timeline: Timeline,
    source: Mutex<Option<Weak<dyn Source>>>,
    #[cfg(feature = "async")]
    pub(super) watch: super::watch::Watch,
}

impl Slot {
    pub(super) fn source(&self) -> Option<Arc<dyn Source>> {
        lock(&self.source).as_ref()?.upgrade()
    }

    pub(super) fn set_source(&self, source: Option<Weak<dyn Source>>) {
        *lock(&self.source) = source;
    }
}

impl Deref for Slot {
    type Target = Timeline;

    #[inline]
    fn deref(&self) -> &Timeline {
        &self.timeline
    }
}

/// One queue's hold on a timeline.
pub(super) struct Claim {
    pub(super) slot: &'static Slot,
    /// Where earlier queues left off. The provider's points are counted from here.
    pub(super) base: u64,
}

impl Claim {
    pub(super) fn new() -> Self {
        let inherited = lock(&FREE).pop();
        let slot = inherited.unwrap_or_else(|| {
            let slot = Box::leak(Box::new(Slot {
                timeline: Timeline::new(),
                source: Mutex::new(None),
                #[cfg(feature = "async")]
                watch: Default::default(),
            }));
            lock(&ALL).push(slot);
            slot
        });
        let base = slot.submitted();
        Self { slot, base }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let (slot, last) = (self.slot, self.slot.submitted());
        slot.set_source(None);
        slot.free_retired();
        if !slot.has_failed() && slot.has_retired(last) && last < MAX_INHERITED_POINT {
            lock(&FREE).push(slot);
        }
    }
}

/// The last submission of each open queue whose device passes `filter`.
pub(crate) fn live_queues(filter: impl Fn(&Arc<Device>) -> bool) -> Vec<Event> {
    let slots = lock(&ALL).clone();
    let last_submission = |slot: &'static Slot| {
        // Holding the queue keeps its timeline from passing to another.
        let queue = slot.source()?;
        filter(queue.device()).then(|| Event::new(slot, slot.submitted()))
    };
    slots.into_iter().filter_map(last_submission).collect()
}

#[cfg(all(test, loom))]
pub(super) fn forget_timelines() {
    lock(&ALL).clear();
    lock(&FREE).clear();
}
