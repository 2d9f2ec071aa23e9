//! Turning a recorder's log into named tracks.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use super::{Placement, Span, Track, gpu, npu};
use crate::fabric::Device;
use crate::info::EngineKind;
use crate::profile::Ticks;
use crate::queue::Event;
use crate::recorder::{HostSpan, Log, QueueLog, Work};

/// The names, starts and ends that NPU timers gave, by submission.
pub(super) type TimerSpans = HashMap<Event, Vec<(Box<str>, [Ticks; 2])>>;

/// The host clock, counted from the start of the capture.
#[derive(Clone, Copy)]
pub(super) struct Axis(Ticks);

impl Axis {
    pub(super) fn ticks(self, value: u64) -> Ticks {
        self.0.clock().ticks(value)
    }

    /// The time since the start of the capture; zero for an earlier reading.
    pub(super) fn time(self, ticks: Ticks) -> Duration {
        let interval = ticks.since(self.0).ok();
        interval.and_then(|it| it.duration()).unwrap_or_default()
    }

    fn span(self, name: Box<str>, ends: [u64; 2], placement: Placement) -> Span {
        let [start, end] = ends.map(|value| self.time(self.ticks(value)));
        Span {
            name,
            start,
            duration: end.saturating_sub(start),
            placement,
            uncertainty: Duration::ZERO,
            bytes: None,
        }
    }

    /// From the submission of `work` to its retirement; `None` unless it has succeeded.
    pub(super) fn bracket(self, work: &Work) -> Option<Span> {
        let retired = work.retired?;
        work.event.known_progress().ok()?.is_done().then(|| {
            let name = format!("{} (submit to retire)", work.what.name).into();
            Span {
                bytes: work.what.bytes,
                ..self.span(name, [work.submitted, retired], Placement::Bracket)
            }
        })
    }
}

pub(super) fn tracks(log: Log, timer_spans: &TimerSpans, origin: Ticks) -> Vec<Track> {
    let axis = Axis(origin);
    let mut tracks = Tracks::default();
    for (name, spans) in threads(log.host_spans, axis) {
        tracks.add(&name, None, spans);
    }
    let mut devices = Vec::new();
    for queue in &log.queues {
        let (device, engine) = (device_name(queue, &mut devices), Some(queue.device.kind()));
        match &queue.family {
            Some(family) => {
                let name = format!("{device} {}", family.command_type);
                tracks.add(&name, engine, gpu::spans(queue, family, axis));
            }
            None => {
                let (brackets, timers) = npu::spans(queue, timer_spans, axis);
                let name = tracks.add(&device, engine, brackets);
                tracks.add(&format!("{name} timers"), engine, timers);
            }
        }
    }
    tracks.rows
}

fn threads(host_spans: Vec<HostSpan>, axis: Axis) -> Vec<(String, Vec<Span>)> {
    let (mut threads, mut known) = (Vec::new(), HashMap::new());
    for span in host_spans {
        let index = *known.entry(span.thread.id()).or_insert_with(|| {
            let name = format!("CPU {}", span.thread.name().unwrap_or("thread"));
            threads.push((name, Vec::new()));
            threads.len() - 1
        });
        let ends = [span.start, span.end];
        (threads[index].1).push(axis.span(span.name, ends, Placement::Host));
    }
    threads
}

/// Devices of a kind are numbered in the order of their first work.
fn device_name<'a>(queue: &'a QueueLog, seen: &mut Vec<&'a Device>) -> String {
    let device = &queue.device;
    if !seen.contains(&device) {
        seen.push(device);
    }
    let earlier = seen.iter().take_while(|other| **other != device);
    let number = earlier.filter(|it| it.kind() == device.kind()).count();
    let kind = if device.0.is_gpu() { "GPU" } else { "NPU" };
    format!("{kind} {number}")
}

#[derive(Default)]
struct Tracks {
    rows: Vec<Track>,
    uses_of_name: HashMap<String, usize>,
}

impl Tracks {
    /// Adds as many rows as `spans` need, and returns the name that the rows were given.
    fn add(&mut self, name: &str, engine: Option<EngineKind>, spans: Vec<Span>) -> String {
        let uses = self.uses_of_name.entry(name.to_owned()).or_default();
        *uses += 1;
        let name = match *uses {
            1 => name.to_owned(),
            nth => format!("{name} #{nth}"),
        };
        for (index, spans) in nested_rows(spans).into_iter().enumerate() {
            let name = match index {
                0 => name.clone(),
                _ => format!("{name} (row {})", index + 1),
            };
            self.rows.push(Track {
                name,
                engine,
                spans,
            });
        }
        name
    }
}

/// Spreads spans over rows in which none partly overlap, since viewers drop those that do.
fn nested_rows(mut spans: Vec<Span>) -> Vec<Vec<Span>> {
    spans.sort_by_key(|span| (span.start, Reverse(span.duration)));
    // Each row, with the end times of its open spans, outermost first.
    let mut rows: Vec<(Vec<Span>, Vec<Duration>)> = Vec::new();
    for span in spans {
        let fitting = rows.iter_mut().position(|(_, open)| {
            while open.pop_if(|end| *end <= span.start).is_some() {}
            open.last().is_none_or(|&end| span.end() <= end)
        });
        let index = fitting.unwrap_or(rows.len());
        rows.resize_with(rows.len().max(index + 1), Default::default);
        rows[index].1.push(span.end());
        rows[index].0.push(span);
    }
    rows.into_iter().map(|(spans, _)| spans).collect()
}
