mod gpu;
mod npu;
mod progress;
mod report;
mod svg;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use amdf::format::xdna::Transaction;
use amdf::profile::{Samples, Stage, Stages, Trace};
use amdf::{ErrorKind, Event, Fabric};
use anyhow::{Context, Result, bail, ensure};

use self::gpu::Gpu;
use self::npu::Npu;
use self::progress::ProgressBar;
use self::report::Report;
use crate::output::{describe, printable, warn};
use crate::output_file::{self, OutputFile};
use crate::provider::{self, ProviderSummary};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_ROUNDS: i64 = 1_000_000;
const MAX_EVENTS: usize = 100_000;
/// The name of the host span around each round.
const ROUND: &str = "round";

/// Time an upload, a GPU copy, an NPU run and a read-back
///
/// It uses the first GPU and the first NPU, and leaves out the stages of a kind that is missing.
/// It prints each stage's host and device time, and the timer records of the last NPU run. Each
/// delta is from the previous record, rounded down to whole nanoseconds. It is unknown where the
/// driver tells no rate, and where the ticks go backwards. A stage may take 60 seconds.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  amdf profile --repeat 100 --trace trace.json --svg timeline.svg
  amdf profile --stream model_txn.bin --json")]
pub(crate) struct Args {
    /// The stream to run, unchecked: pass only one that you trust [default: timers between NOOPs]
    ///
    /// An AIE transaction of version 0.1, up to 64 MiB, or - for standard input. One without
    /// timers gets a pair around it, with the ids 0 and 1. Register ops run as they are, and can
    /// point the NPU's DMA at any memory of this process.
    #[arg(long, value_name = "FILE")]
    stream: Option<PathBuf>,

    /// Run N rounds, up to a million, and sum them
    #[arg(
        long,
        value_name = "N",
        default_value_t = 1,
        allow_negative_numbers = true
    )]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_ROUNDS))]
    repeat: u32,

    /// Print JSON: `provider`, `gpu`, `npu`, `rounds`, `stages`, and `timers` of id, ticks and
    /// delta_ns
    #[arg(long)]
    json: bool,

    /// Also write a Chrome trace for Perfetto, of the first 100000 events
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// Also draw the first three rounds on a timeline
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

pub(crate) fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let stream = args.stream.as_deref().map(npu::read_stream).transpose()?;
    ensure!(
        args.trace.is_none() || args.trace != args.svg,
        "--trace and --svg name the same file"
    );
    // Before the work, so that a wrong path does not cost a long run.
    let create = |path| Output::create(path, args.stream.as_deref());
    let trace_file = args.trace.as_deref().map(create).transpose()?;
    let svg_file = args.svg.as_deref().map(create).transpose()?;

    let fabric = provider::open()?;
    let outcome = measure(&fabric, args, stream);
    fabric.take_teardown_errors().into_iter().for_each(warn);
    let (report, trace) = outcome?;
    report.warn_of_unknown_rates();

    if let Some(trace) = trace {
        if trace.dropped() > 0 {
            warn(format_args!(
                "{} events are not on the timeline: it holds {MAX_EVENTS}, and no NPU timers \
                 without a rate",
                trace.dropped()
            ));
        }
        trace_file.map_or(Ok(()), |it| it.write(|file| trace.write_chrome(file)))?;
        svg_file.map_or(Ok(()), |it| {
            it.write(|file| svg::draw(&trace, &report, file))
        })?;
    }
    if args.json {
        report.print_json(out)
    } else {
        report.print_text(out)
    }
}

struct Output {
    file: OutputFile,
    failure: String,
}

impl Output {
    fn create(path: &Path, stream: Option<&Path>) -> Result<Self> {
        let failure = format!("cannot write {}", printable(path.display()));
        let is_stream = |stream: &Path| {
            output_file::is_input((stream != Path::new("-")).then_some(stream), path)
        };
        ensure!(
            !stream.is_some_and(is_stream),
            "{failure}: it is the stream"
        );
        let file = OutputFile::create(path).with_context(|| failure.clone())?;
        Ok(Self { file, failure })
    }

    fn write(mut self, contents: impl FnOnce(&mut OutputFile) -> io::Result<()>) -> Result<()> {
        let written = contents(&mut self.file).and_then(|()| self.file.commit());
        written.context(self.failure)
    }
}

fn measure(
    fabric: &Fabric,
    args: &Args,
    stream: Option<Transaction>,
) -> Result<(Report, Option<Trace>)> {
    let traced = args.trace.is_some() || args.svg.is_some();
    let mut npu = open_npu(fabric, stream, traced)?;
    let mut gpu = open_gpu(fabric, npu.is_some())?;
    gpu.as_mut().map_or(Ok(()), Gpu::warm_up)?;

    let capture = traced.then(|| fabric.start_trace(MAX_EVENTS)).transpose();
    let capture = capture.context("there can be no timeline without the provider's host clock")?;
    let (mut stages, mut rounds) = (Stages::new(), Samples::with_capacity(args.repeat as usize));
    let mut progress = ProgressBar::new(args.repeat);
    for done in 0..args.repeat {
        progress.show(done);
        let (_span, start) = (fabric.trace_span(ROUND), Instant::now());
        if let Some(gpu) = &mut gpu {
            gpu.upload_and_copy(&mut stages)?;
        }
        if let Some(npu) = &mut npu {
            npu.run(&mut stages, capture.as_ref())?;
        }
        if let Some(gpu) = &mut gpu {
            gpu.read_back(&mut stages)?;
        }
        rounds.push(start.elapsed())?;
    }
    let report = Report {
        provider: ProviderSummary::of(fabric.provider()),
        is_simulated: fabric.provider().kind() == amdf::info::ProviderKind::Mock,
        gpu: gpu.as_ref().map(Gpu::summary),
        npu: npu.as_ref().map(Npu::summary),
        rounds: report::Rounds::of(rounds).context("no round ran")?,
        stages,
        timers: npu.map(|npu| npu.timers).unwrap_or_default(),
    };
    Ok((report, capture.map(|capture| capture.stop())))
}

/// An NPU that should work but does not is an error. Leaving out its stage would hide the fault.
fn open_npu(fabric: &Fabric, stream: Option<Transaction>, traced: bool) -> Result<Option<Npu>> {
    let is_needed = stream.is_some();
    let npu = match fabric.open_npu() {
        Err(error) if !is_needed && error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened
            .map_err(Into::into)
            .and_then(|npu| Npu::new(&npu, stream, traced)),
    };
    let is_not_offered = |error: &anyhow::Error| {
        let kind = error.downcast_ref().map(amdf::Error::kind);
        matches!(
            kind,
            Some(ErrorKind::Unsupported | ErrorKind::VersionMismatch)
        )
    };
    match npu {
        Err(error) if !is_needed && is_not_offered(&error) => {
            warn(format_args!("the NPU is left out: {error}"));
            Ok(None)
        }
        npu => npu.map(Some),
    }
}

/// If there is an NPU to profile, a missing or failing GPU is no error.
fn open_gpu(fabric: &Fabric, has_npu: bool) -> Result<Option<Gpu>> {
    let gpu = match fabric.open_gpu() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            if has_npu {
                return Ok(None);
            }
            bail!("there is no GPU or NPU to profile; `amdf doctor` looks for the cause");
        }
        opened => opened.map_err(Into::into).and_then(|gpu| Gpu::new(&gpu)),
    };
    match gpu {
        Err(error) if has_npu => {
            warn(format_args!("the GPU is left out: {}", describe(&error)));
            Ok(None)
        }
        gpu => gpu.map(Some),
    }
}

/// Runs `work` as a stage of the table and a span of the timeline.
fn run_stage<T>(
    fabric: &Fabric,
    stages: &mut Stages,
    name: &str,
    work: impl FnOnce(&mut Stage) -> Result<T>,
) -> Result<T> {
    let _span = fabric.trace_span(name);
    stages.stage(name).run(work)
}

fn finish(event: Event, what: &str) -> Result<()> {
    let progress = event.wait_timeout(TIME_LIMIT);
    let progress = progress.with_context(|| format!("{what} failed"))?;
    ensure!(
        progress.is_done(),
        "{what} did not finish within {TIME_LIMIT:?}"
    );
    Ok(())
}
