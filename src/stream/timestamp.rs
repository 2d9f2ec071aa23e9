//! Having the GPU write down the time, for timers and for trace capture.

use std::iter;

use super::Stream;
use super::ordering::Track;
#[cfg(feature = "kernels")]
use super::{Argument, Kernel, Launch};
use crate::error::{ErrorKind, Result};
use crate::fabric::Device;
use crate::gpu::Op;
use crate::info::{ClockInfo, QueueFamily};
use crate::memory::{Use, Uses};
use crate::queue::{Event, QueueId};
use crate::recorder::{self, Description, TimestampPair, TimestampPools};

/// What a stream keeps for its timestamps.
#[derive(Debug, Default)]
pub(super) struct Timing {
    slots: TimestampPools,
    /// By family ordinal. Asking may enter the driver.
    clocks: Vec<(u32, ClockInfo)>,
}

/// Work that writes times into a slot, and the clock that they are of.
pub(crate) struct TimedWork {
    pub(crate) event: Event,
    pub(crate) queue: QueueId,
    pub(crate) clock: ClockInfo,
}

/// A family's clock. Queues write ticks even if the library cannot tell their rate.
pub(crate) fn queue_clock(gpu: &Device, family: u32) -> Result<ClockInfo> {
    gpu.0
        .queue_clock(family)
        .or_else(|error| match error.kind() {
            ErrorKind::Unsupported | ErrorKind::VersionMismatch => Ok(ClockInfo::default()),
            _ => Err(error),
        })
}

impl Timing {
    fn clock(&mut self, gpu: &Device, family: &QueueFamily) -> Result<ClockInfo> {
        let ordinal = family.ordinal;
        if let Some(&(_, clock)) = self.clocks.iter().find(|known| known.0 == ordinal) {
            return Ok(clock);
        }
        let clock = queue_clock(gpu, ordinal)?;
        self.clocks.push((ordinal, clock));
        Ok(clock)
    }
}

impl Stream {
    pub(crate) fn timestamp_pair(&mut self) -> Result<TimestampPair> {
        self.timing.slots.stamps(&self.options.device)
    }

    /// Writes the time as the start of `slot`, once all earlier work has finished. It is always
    /// the main queue that does so, since a stream's queues need not share an epoch.
    pub(crate) fn write_timestamp(&mut self, slot: &mut TimestampPair) -> Result<TimedWork> {
        let clock = self.timing.clock(&self.options.device, &self.main.family)?;
        let bytes = Use::writing(&mut slot.buffer.storage);
        let target = bytes.address(&self.gpu().0)? + slot.offsets[0] as u64;
        let stamp = iter::once(Op::Timestamp { target });
        // SAFETY: the packet writes eight bytes of the slot.
        let event = unsafe { self.run_on(Track::Main, stamp, Uses::new(&[bytes])) }?;
        let queue = self.order(Track::Main).queue();
        Ok(TimedWork {
            event,
            queue,
            clock,
        })
    }

    /// The last step of [`run_on`](Self::run_on), between two timestamps if the fabric is traced.
    ///
    /// # Safety
    ///
    /// As for `run_on`, which has put `track` behind all that conflicts with `uses`.
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn run_recorded(
        &mut self,
        track: Track,
        ops: impl Iterator<Item = Op>,
        uses: Uses<'_>,
    ) -> Result<Event> {
        let mut ops = ops.peekable();
        let is_work = !matches!(ops.peek(), None | Some(Op::Timestamp { .. }));
        let Some(mut recording) = is_work.then(|| recorder::begin(self.gpu())).flatten() else {
            // SAFETY: the caller's.
            return unsafe { self.lane(track).run(ops, uses) };
        };
        let device = self.gpu().clone();
        let mut times = recording.slot(&device, TimestampPools::stamps);
        let (mut stamps, mut slot_bytes) = ([None; 2], None);
        if let Some(TimestampPair { buffer, offsets }) = &mut times {
            let address = buffer.device_address(&device)?;
            stamps = offsets.map(|offset| {
                let target = address + offset as u64;
                Some(Op::Timestamp { target })
            });
            slot_bytes = Some(Use::writing(&mut buffer.storage));
        }
        let (mut copied, mut filled) = (0, 0);
        let ops = ops.inspect(|op| match *op {
            Op::Copy { bytes, .. } => copied += bytes,
            Op::Fill { bytes, .. } => filled += bytes,
            _ => {}
        });
        let ops = stamps[0].into_iter().chain(ops).chain(stamps[1]);
        let uses = uses.and(slot_bytes.as_slice());
        let lane = self.lane(track);
        // SAFETY: the caller's, and the stamps go to a slot that no other work uses.
        let event = unsafe { lane.run(ops, uses) }?;

        let name = match (copied, filled) {
            (_, 0) => "copy",
            (0, _) => "fill",
            _ => "copy and fill",
        };
        let what = Description {
            name: name.into(),
            bytes: Some(copied + filled),
            times,
        };
        let queue = lane.order().queue();
        recording.submitted((&device, Some(&lane.family), queue), event, what);
        Ok(event)
    }
}

#[cfg(feature = "kernels")]
impl Stream {
    /// A launch whose start and end firmware writes into the slot that is returned.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    pub(crate) unsafe fn launch_with_timestamps(
        &mut self,
        kernel: &Kernel,
        launch: Launch,
        arguments: &[Argument<'_>],
    ) -> Result<(TimestampPair, TimedWork)> {
        let gpu = &self.options.device;
        let family = aql_family(gpu)?;
        if !times_dispatches(family) {
            let message = "this GPU's AQL queues do not time dispatches";
            return Err(crate::Error::unsupported(message).with_hint("use Stream::timed"));
        }
        let clock = self.timing.clock(gpu, family)?;
        let mut slot = self.timing.slots.signal(gpu)?;
        // A dispatch has one signal, so a trace gets only the bracket of this one.
        // SAFETY: the caller's.
        let event = unsafe { self.launch_recorded(kernel, launch, arguments, Some(&mut slot)) }?;
        let queue = self.order(Track::Compute).queue();
        let timed = TimedWork {
            event,
            queue,
            clock,
        };
        Ok((slot, timed))
    }

    /// A launch that completes `signal`, and that is recorded if the fabric is traced.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch). `signal` is fresh from [`TimestampPools::signal`].
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn launch_recorded(
        &mut self,
        kernel: &Kernel,
        launch: Launch,
        arguments: &[Argument<'_>],
        signal: Option<&mut TimestampPair>,
    ) -> Result<Event> {
        let device = self.gpu().clone();
        let family = aql_family(&device)?;
        let mut recording = recorder::is_on()
            .then(|| recorder::begin(&device))
            .flatten();
        let mut times = recording
            .as_mut()
            .filter(|_| signal.is_none() && times_dispatches(family))
            .and_then(|recording| recording.slot(&device, TimestampPools::signal));
        let block = signal.or(times.as_mut());
        let block = block.map(|slot| Use::writing(&mut slot.buffer.storage));
        // SAFETY: the caller's, and either slot is an armed signal that nothing else uses.
        let event = unsafe { self.dispatch(kernel, launch, arguments, block) }?;
        if let Some(recording) = recording {
            let what = Description {
                name: recorder::bounded(kernel.info().name()),
                bytes: None,
                times,
            };
            let queue = self.order(Track::Compute).queue();
            recording.submitted((&device, Some(family), queue), event, what);
        }
        Ok(event)
    }
}

#[cfg(feature = "kernels")]
fn aql_family(gpu: &Device) -> Result<&QueueFamily> {
    use crate::info::{CommandType, PublicationModes};
    crate::gpu::family(gpu, CommandType::AQL, PublicationModes::USER)
}

#[cfg(feature = "kernels")]
fn times_dispatches(family: &QueueFamily) -> bool {
    family.format_features & crate::native::AMDF_GPU_AQL_FORMAT_FEATURE_DISPATCH_TIMESTAMPS != 0
}
