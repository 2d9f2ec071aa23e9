//! Passing failure on from work that a queue waits for on the device.
//!
//! A queue that waits for a failed one would otherwise look busy for ever, or finish on bad data.

use std::collections::VecDeque;
use std::sync::TryLockError;

use crate::abi::{Health, Keep, Observation};
use crate::error::Result;
use crate::queue::Event;
use crate::queue::sync::atomic::Ordering::{Acquire, Release};
use crate::queue::sync::atomic::{AtomicBool, AtomicU64};
use crate::queue::sync::{Mutex, lock};

struct Dependency {
    /// The queue's own submission that waits.
    point: u64,
    on: Event,
    /// The fence that it polls.
    _memory: Option<Keep>,
}

pub(super) struct Dependencies {
    /// In the order of their points.
    list: Mutex<VecDeque<Dependency>>,
    any: AtomicBool,
    /// All dependencies up to this point have succeeded.
    cleared: AtomicU64,
}

impl Default for Dependencies {
    fn default() -> Self {
        Self {
            list: Mutex::default(),
            any: AtomicBool::new(false),
            cleared: AtomicU64::new(u64::MAX),
        }
    }
}

impl Dependencies {
    /// Called before the submission `point` is published.
    pub(super) fn add(&self, point: u64, on: Event, memory: Option<Keep>) {
        let mut list = lock(&self.list);
        list.push_back(Dependency {
            point,
            on,
            _memory: memory,
        });
        self.cleared.fetch_min(point - 1, Release);
        self.any.store(true, Release);
    }

    /// Corrects what was `seen` of the queue. A submission counts as finished only once all that it
    /// waited for has succeeded, and the queue fails if any of that has.
    #[inline]
    pub(super) fn qualify(&self, seen: Observation) -> Result<Observation> {
        if self.any.load(Acquire) && seen.health == Health::GOOD {
            self.check(seen)
        } else {
            Ok(seen)
        }
    }

    fn check(&self, seen: Observation) -> Result<Observation> {
        let held_back = || Observation {
            retired: seen.retired.min(self.cleared.load(Acquire)),
            ..seen
        };
        // Two queues can wait for each other's earlier work, so this thread may hold the lock.
        let mut list = match self.list.try_lock() {
            Ok(list) => list,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return Ok(held_back()),
        };
        while let Some(first) = list.front() {
            let looked = first.on.poll();
            if let Err(failure) = first.on.known_progress() {
                let health = Health::caused_by(&failure);
                return Ok(Observation { health, ..seen });
            }
            if !looked?.is_done() || first.point > seen.retired {
                break;
            }
            list.pop_front();
            let cleared = list.front().map_or(u64::MAX, |next| next.point - 1);
            self.cleared.store(cleared, Release);
        }
        self.any.store(!list.is_empty(), Release);
        Ok(held_back())
    }
}
