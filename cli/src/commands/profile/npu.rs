//! The NPU's stage: one run of a transaction stream.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use amdf::format::xdna::Transaction;
use amdf::info::ClockInfo;
use amdf::profile::{Capture, NpuTimers, Stages};
use amdf::xdna::{Context, Program, Queue};
use amdf::{Device, ErrorKind};
use anyhow::{Context as _, Result, ensure};

use super::report::NpuSummary;
use super::{finish, run_stage};
use crate::output::{printable, warn};
use crate::timer_rows::{Decimal, Deltas, TimerRow};

/// The time to name the spans grows with the square of their number, hence this limit.
const MAX_TRACED_TIMERS: usize = 4096;

pub(super) struct Npu {
    queue: Queue,
    program: Program,
    /// Present if a trace is to show them.
    spans: Option<NpuTimers>,
    /// The timer's rate and records in the last run.
    clock: ClockInfo,
    pub(super) timers: Vec<TimerRow>,
}

impl Npu {
    /// Loads `stream`, or the demonstration, in a context of its own.
    pub(super) fn new(npu: &Device, stream: Option<Transaction>, traced: bool) -> Result<Self> {
        let columns = stream.as_ref().map(|stream| stream.geometry().columns());
        let context = context_for(npu, columns.unwrap_or(1).into())?;
        let stream = stream.map_or_else(|| demonstration(&context), Ok)?;
        let (program, mut queue) = (context.load(&stream)?, context.queue()?);
        // Only an attach shows whether the driver records timers.
        queue.attach_results(program.timer_count())?;
        Ok(Self {
            program,
            queue,
            spans: traced.then(|| name_spans(&stream)).transpose()?.flatten(),
            clock: ClockInfo::default(),
            timers: Vec::new(),
        })
    }

    pub(super) fn run(&mut self, stages: &mut Stages, capture: Option<&Capture>) -> Result<()> {
        const STAGE: &str = "NPU run";
        let (queue, program) = (&mut self.queue, &self.program);
        let context = queue.context();
        let fabric = context.device().fabric();
        queue.attach_results(program.timer_count())?;
        let event = run_stage(&fabric, stages, STAGE, |_| {
            let event = if program.is_inert() {
                queue.submit(&[program])
            } else {
                // SAFETY: the stream is the user's own code, which `--stream` says is run on trust.
                unsafe { queue.submit_unchecked(&[program], &[]) }
            }?;
            finish(event, "the stream").map(|()| event)
        })?;

        // Asked at once, since the rate drops when the NPU goes idle.
        self.clock = context.timer_clock().unwrap_or_else(|error| {
            if error.kind() != ErrorKind::Unsupported && self.timers.is_empty() {
                warn(error);
            }
            ClockInfo::default()
        });
        let records = queue.collect_results()?;
        let mut deltas = Deltas::new(self.clock.frequency_hz());
        self.timers = records.clone().map(|record| deltas.row(record)).collect();
        if let (Some(capture), Some(spans)) = (capture, &self.spans) {
            capture.add_npu_spans(event, &spans.measure(records, self.clock)?);
        }

        // From the first timer to the last, unless there is one alone or the timer restarted.
        let steps = self.timers.get(1..).filter(|steps| !steps.is_empty());
        let ticks = steps.and_then(|steps| steps.iter().map(|row| row.delta_ticks).sum());
        let stage = stages.stage(STAGE);
        stage.add_device_time(ticks.and_then(|ticks| self.clock.duration(ticks)));
        stage.count("records", self.timers.len() as u64);
        Ok(())
    }

    pub(super) fn summary(&self) -> NpuSummary {
        let context = self.queue.context();
        let endpoint = context.device().endpoint();
        NpuSummary {
            name: endpoint.name().to_owned(),
            target: endpoint.target().ok().map(str::to_owned),
            columns: context.info().columns(),
            timer_hz: self.clock.frequency_hz().map(Decimal),
        }
    }
}

/// A span from each timer to the next.
fn name_spans(stream: &Transaction) -> Result<Option<NpuTimers>> {
    if stream.timer_count() > MAX_TRACED_TIMERS {
        warn(format_args!(
            "the stream has more than {MAX_TRACED_TIMERS} timers, so the timeline leaves them out"
        ));
        return Ok(None);
    }
    let pairs: BTreeSet<_> = stream.timer_ids().zip(stream.timer_ids().skip(1)).collect();
    let mut spans = NpuTimers::new(stream);
    for (start, end) in pairs {
        spans.name(&format!("timer {start} to {end}"), start, end)?;
    }
    Ok(Some(spans))
}

/// A runnable stream with timers in it.
pub(super) fn read_stream(path: &Path) -> Result<Transaction> {
    let is_stdin = path == Path::new("-");
    let read = || {
        let reader: Box<dyn Read> = if is_stdin {
            Box::new(std::io::stdin().lock())
        } else {
            Box::new(File::open(path)?)
        };
        let mut bytes = Vec::new();
        let past_limit = Transaction::MAX_BYTES as u64 + 1;
        reader.take(past_limit).read_to_end(&mut bytes)?;
        let stream = Transaction::parse(&bytes)?;
        // Checked before timers are added, so that an error's offset matches the file.
        stream.check_runnable()?;
        match stream.timer_count() {
            0 => Ok(stream.with_timers_around(0, 1)?),
            _ => anyhow::Ok(stream),
        }
    };
    read().with_context(|| {
        if is_stdin {
            "cannot run standard input".to_owned()
        } else {
            format!("cannot run {}", printable(path.display()))
        }
    })
}

/// Timers around ever longer runs of NOOPs.
fn demonstration(context: &Context) -> Result<Transaction> {
    let mut stream = Transaction::builder(context.geometry()?);
    stream.record_timer(0);
    for (id, noops) in (1..).zip([1, 16, 256]) {
        for _ in 0..noops {
            stream.noop();
        }
        stream.record_timer(id);
    }
    Ok(stream.build()?)
}

/// The smallest context of `npu` that has `columns`.
fn context_for(npu: &Device, columns: u32) -> Result<Context> {
    let info = npu.xdna_info()?;
    let (fewest, most) = (info.min_context_columns(), info.max_context_columns());
    ensure!(
        columns <= most,
        "the stream is for {columns} columns, and a context of this NPU has at most {most}"
    );
    let step = info.context_column_step().max(1);
    let columns = fewest + columns.saturating_sub(fewest).next_multiple_of(step);
    Ok(Context::builder(npu).columns(columns).build()?)
}
