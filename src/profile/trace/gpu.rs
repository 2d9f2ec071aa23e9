//! Placing a GPU queue's timestamps on the host clock.
//!
//! The host reads its clock before each submission and after its end, so the two timestamps of that
//! work are observations for a `Correlation`. The driver's clock sample is not used, because it may
//! read another counter.

use std::time::Duration;

use super::layout::Axis;
use super::{Placement, Span};
use crate::info::{PublicationModes, QueueFamily};
use crate::profile::{Clock, Correlation, Ticks};
use crate::recorder::{QueueLog, Work};
use crate::stream::queue_clock;

/// The drift that is assumed: two crystals, each 100 parts per million off.
const DRIFT_PPM: u32 = 200;
/// For kernel queues. AMD measured a clock that the Windows driver calls 100 MHz at 99.8 MHz.
const WINDOWS_DRIFT_PPM: u32 = 2500;

struct Reading {
    /// The host clock before the work was submitted, and after it was seen to end.
    bracket: [Ticks; 2],
    timestamps: [Ticks; 2],
    duration: Duration,
}

impl Reading {
    fn of(work: &Work, clock: Clock, axis: Axis) -> Option<Self> {
        let bracket = [work.submitted, work.retired?].map(|value| axis.ticks(value));
        let values = work.what.times.as_ref()?.read().ok()?;
        let timestamps =
            Some(values.map(|value| clock.ticks(value))).filter(|_| values != [0; 2])?;
        Some(Self {
            bracket,
            timestamps,
            duration: timestamps[1].since(timestamps[0]).ok()?.duration()?,
        })
    }

    /// Adds this reading to `relation`, and returns the earliest and latest start that it then
    /// allows.
    fn start_within(&self, relation: &mut Correlation, axis: Axis) -> Option<[Duration; 2]> {
        let [before, after] = self.bracket;
        for timestamp in self.timestamps {
            relation.observe(before, timestamp, after).ok()?;
        }
        let start = relation.host_time(self.timestamps[0]).ok()?;
        Some([start.earliest(), start.latest()].map(|ticks| axis.time(ticks)))
    }
}

/// Bounds each start by the readings before it. A contradiction starts the correlation again.
fn sweep<'a>(
    readings: impl Iterator<Item = &'a Option<Reading>>,
    axis: Axis,
    drift_ppm: u32,
) -> Vec<Option<[Duration; 2]>> {
    let mut relation = Correlation::new(drift_ppm);
    let mut bounds = |reading: &Reading| {
        reading.start_within(&mut relation, axis).or_else(|| {
            relation = Correlation::new(drift_ppm);
            reading.start_within(&mut relation, axis)
        })
    };
    readings
        .map(|it| it.as_ref().and_then(&mut bounds))
        .collect()
}

/// Work whose timestamps are missing, have no rate or do not fit its bracket is shown as the bracket.
pub(super) fn spans(queue: &QueueLog, family: &QueueFamily, axis: Axis) -> Vec<Span> {
    let clock = Clock::new(queue_clock(&queue.device, family.ordinal).unwrap_or_default());
    let read = |work| Reading::of(work, clock, axis);
    let readings: Vec<_> = queue.work.iter().map(read).collect();
    let drift_ppm = if family.publication_modes.contains(PublicationModes::USER) {
        DRIFT_PPM
    } else {
        WINDOWS_DRIFT_PPM
    };
    let forward = sweep(readings.iter(), axis, drift_ppm);
    let backward = sweep(readings.iter().rev(), axis, drift_ppm)
        .into_iter()
        .rev();
    let bounds = forward.into_iter().zip(backward).map(|(one, other)| {
        let (one, other) = one.zip(other)?;
        let both = [one[0].max(other[0]), one[1].min(other[1])];
        (both[0] <= both[1]).then_some(both)
    });

    let (mut spans, mut previous_end) = (Vec::new(), Duration::ZERO);
    for ((work, reading), bounds) in queue.work.iter().zip(&readings).zip(bounds) {
        let Some(mut span) = axis.bracket(work) else {
            continue;
        };
        if let (Some(reading), Some([earliest, latest])) = (reading, bounds) {
            // The queue runs in order, so a span must not be drawn starting before the previous one
            // ends.
            let start = ((earliest + latest) / 2).max(previous_end.min(latest));
            span = Span {
                name: work.what.name.clone(),
                start,
                duration: reading.duration,
                placement: Placement::Correlated,
                uncertainty: (start - earliest).max(latest - start),
                ..span
            };
            previous_end = span.end();
        }
        spans.push(span);
    }
    spans
}
