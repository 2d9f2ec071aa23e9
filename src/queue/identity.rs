//! Keys for queues and events, which last as long as the process.

use std::ptr;

use super::registry::{Claim, Slot};
use super::{Event, Order};

/// A queue that has had work. One that inherits its timeline starts further along it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct QueueId(EventId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct EventId {
    timeline: usize,
    point: u64,
}

fn id(slot: &Slot, point: u64) -> EventId {
    EventId {
        timeline: ptr::from_ref(slot).addr(),
        point,
    }
}

impl Event {
    pub(crate) fn id(self) -> EventId {
        id(self.slot, self.point)
    }
}

impl Order {
    pub(crate) fn queue(&self) -> QueueId {
        QueueId(id(self.slot, self.base))
    }
}

impl Claim {
    pub(super) fn queue(&self) -> QueueId {
        QueueId(id(self.slot, self.base))
    }
}
