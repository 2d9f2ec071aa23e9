//! Keeping a stream in order across its own queues, and behind other queues' work.

use super::Stream;
use super::lane::{Lane, transfer_family};
use crate::error::Result;
use crate::gpu::Op;
use crate::info::{Cacheability, CommandType};
use crate::memory::{Use, Uses};
use crate::queue::{Event, Order};
use crate::recorder;

/// One of a stream's queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Track {
    Main,
    Second,
    #[cfg(feature = "kernels")]
    Compute,
}

impl Stream {
    /// Makes later work on this stream wait for `event`.
    ///
    /// An event of another stream on the same GPU is waited for on the GPU, and this returns at
    /// once; if its work fails, so does this stream. For any other, and on Windows, this call
    /// sleeps until the event.
    ///
    /// # Errors
    ///
    /// The failure of the event's work, or of this stream.
    pub fn wait_for(&mut self, event: Event) -> Result<()> {
        if event.known_progress()?.is_done() {
            return Ok(());
        }
        self.switch_to(Track::Main)?;
        self.follow(Track::Main, event)?;
        event.known_progress().map(drop)
    }

    #[inline]
    pub(super) fn last(&self) -> Event {
        match (self.current, &self.second) {
            (Track::Second, Some(lane)) => lane.last(),
            #[cfg(feature = "kernels")]
            (Track::Compute, _) => self
                .compute
                .as_ref()
                .expect("it is made before it is current")
                .last(),
            _ => self.main.last(),
        }
    }

    #[inline]
    pub(super) fn lane(&mut self, track: Track) -> &mut Lane {
        match (track, &mut self.second) {
            (Track::Second, Some(lane)) => lane,
            _ => &mut self.main,
        }
    }

    #[inline]
    pub(super) fn order(&mut self, track: Track) -> &mut Order {
        #[cfg(feature = "kernels")]
        if track == Track::Compute {
            return self
                .compute
                .as_mut()
                .expect("it is made before it is current")
                .order();
        }
        self.lane(track).order()
    }

    /// Runs `ops` after the stream's earlier work and after all that conflicts with `uses`.
    ///
    /// # Safety
    ///
    /// `ops` touch memory only as `uses` declare.
    #[inline]
    pub(super) unsafe fn run(
        &mut self,
        ops: impl Iterator<Item = Op>,
        uses: Uses<'_>,
    ) -> Result<Event> {
        let track = self.track_for(uses)?;
        // SAFETY: the caller's.
        unsafe { self.run_on(track, ops, uses) }
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run).
    #[inline]
    pub(super) unsafe fn run_on(
        &mut self,
        track: Track,
        ops: impl Iterator<Item = Op>,
        uses: Uses<'_>,
    ) -> Result<Event> {
        self.switch_to(track)?;
        for bytes in uses.iter().copied() {
            if !bytes.storage.usage().is_ordered_by(self.order(track)) {
                self.follow_conflicts(track, bytes)?;
            }
        }
        if recorder::is_on() {
            // SAFETY: the caller's.
            return unsafe { self.run_recorded(track, ops, uses) };
        }
        // SAFETY: the caller's.
        unsafe { self.lane(track).run(ops, uses) }
    }

    #[inline(never)]
    fn follow_conflicts(&mut self, track: Track, bytes: Use<'_>) -> Result<()> {
        let mut conflicts = bytes.storage.usage().conflicts(bytes.write);
        conflicts.try_for_each(|event| self.follow(track, event))
    }

    /// On RDNA, libamdf gives no visibility recipe between SDMA and the host's write-combined view
    /// of device memory, but does for PM4.
    #[inline]
    fn track_for(&mut self, uses: Uses<'_>) -> Result<Track> {
        let write_combined = |bytes: Use<'_>| {
            let view = bytes.storage.memory().view.as_ref();
            view.is_some_and(|view| view.cacheability == Cacheability::WRITE_COMBINED)
        };
        match uses.iter().copied().any(write_combined) {
            true => self.pm4_track(),
            false => Ok(Track::Main),
        }
    }

    #[cold]
    fn pm4_track(&mut self) -> Result<Track> {
        if self.second.is_none() {
            let chosen =
                self.options.engine.is_some() || self.family().command_type == CommandType::PM4;
            if chosen || transfer_family(self.gpu(), CommandType::PM4).is_err() {
                return Ok(Track::Main);
            }
            self.second = Some(Lane::new(
                self.gpu(),
                CommandType::PM4,
                self.options.priority,
            )?);
        }
        Ok(Track::Second)
    }

    /// Makes the transfer queue `track` the one that comes after all of the stream's work.
    #[inline]
    pub(super) fn switch_to(&mut self, track: Track) -> Result<()> {
        if self.current != track {
            let last = self.last();
            self.follow(track, last)?;
            last.known_progress().map(drop)?;
            self.hand_over(track);
        }
        Ok(())
    }

    /// Records that `track` now waits for the current queue, and so for all that that one does.
    pub(super) fn hand_over(&mut self, track: Track) {
        let current = std::mem::replace(&mut self.current, track);
        let mut index = 0;
        while let Some(event) = self.order(current).waited(index) {
            self.order(track).add(event);
            index += 1;
        }
    }

    /// Puts later work on the transfer queue `track` after `event`. That `event` failed is no error
    /// here: whether it matters depends on what uses its results.
    #[inline]
    pub(super) fn follow(&mut self, track: Track, event: Event) -> Result<()> {
        if event.has_retired() || self.order(track).follows(event) {
            return Ok(());
        }
        self.wait_across_queues(track, event)
    }

    #[inline(never)]
    fn wait_across_queues(&mut self, track: Track, event: Event) -> Result<()> {
        let fence = event.device_fence(&self.gpu().0);
        let lane = self.lane(track);
        let (Some(fence), Some(queue)) = (fence, lane.user_queue()) else {
            return event.wait().or_else(|error| {
                if event.has_retired() {
                    Ok(())
                } else {
                    Err(error)
                }
            });
        };
        queue.depend_on(event, Some(fence.memory));
        // SAFETY: the wait only reads the fence, which the dependency keeps.
        unsafe { lane.run([Op::Wait(fence.condition)], Uses::NONE) }?;
        lane.order().add(event);
        Ok(())
    }
}
