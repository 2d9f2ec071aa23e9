//! The times that firmware notes for one kernel dispatch.

use std::fmt;

use super::timestamp::Promise;
use super::{Interval, Ticks};
use crate::error::{Error, Result};
use crate::fabric::Device;
use crate::queue::Event;
use crate::recorder::TimestampPair;
use crate::stream::{Argument, Kernel, Launch, Stream};

/// A kernel launch with the times at which firmware began and finished its packet.
///
/// They enclose the kernel's instructions, and leave out the time that it waited in the queue.
/// They are of the stream's compute queue, and so of another clock than its
/// [timestamps](Stream::timestamp).
pub struct TimedLaunch {
    gpu: Device,
    pair: TimestampPair,
    promise: Promise,
}

impl TimedLaunch {
    /// The end of the launch.
    pub fn event(&self) -> Event {
        self.promise.event
    }

    /// Its start and its end.
    ///
    /// # Errors
    ///
    /// As for [`Timestamp::ticks`](super::Timestamp::ticks), and
    /// [`Unsupported`](crate::ErrorKind::Unsupported) if firmware wrote no times.
    pub fn ticks(&self) -> Result<(Ticks, Ticks)> {
        match self.promise.read(&self.gpu, &self.pair)? {
            [start, end] if start.value() == 0 && end.value() == 0 => Err(Error::unsupported(
                "firmware wrote no times for the dispatch",
            )),
            [start, end] => Ok((start, end)),
        }
    }

    /// The interval from its start to its end.
    ///
    /// # Errors
    ///
    /// As for [`ticks`](Self::ticks).
    pub fn elapsed(&self) -> Result<Interval> {
        let (start, end) = self.ticks()?;
        end.since(start)
    }
}

impl fmt::Debug for TimedLaunch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimedLaunch")
            .field("event", &self.event())
            .finish_non_exhaustive()
    }
}

impl Stream {
    /// [`launch`](Self::launch), with firmware's own times for the dispatch. It does not wait.
    ///
    /// # Errors
    ///
    /// As for [`launch`](Self::launch), and [`Unsupported`](crate::ErrorKind::Unsupported) if the
    /// GPU does not time dispatches.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[doc(alias = "AMDF_GPU_USER_QUEUE_FLAG_DISPATCH_TIMESTAMPS")]
    pub unsafe fn launch_timed(
        &mut self,
        kernel: &Kernel,
        launch: Launch,
        arguments: &[Argument<'_>],
    ) -> Result<TimedLaunch> {
        let epoch = self.gpu().reset_epoch()?;
        // SAFETY: the caller's.
        let (pair, timed) = unsafe { self.launch_with_timestamps(kernel, launch, arguments) }?;
        Ok(TimedLaunch {
            gpu: self.device(),
            pair,
            promise: Promise::new(timed, epoch),
        })
    }
}
