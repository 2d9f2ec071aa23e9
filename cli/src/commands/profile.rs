use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use amdf::format::xdna::Transaction;
use amdf::info::ProviderKind;
use amdf::xdna::Context;
use amdf::{Device, ErrorKind};
use anyhow::{Context as _, Result, ensure};
use serde::Serialize;

use crate::output::{printable, warn};
use crate::provider::{self, ProviderSummary};
use crate::timer_rows::{Decimal, Deltas, Layout, RowPrinter, TimerRow};

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Run a transaction stream on the NPU and print its timer records
///
/// Each delta is from the previous record, rounded down to whole nanoseconds. It is unknown where
/// the driver tells no rate, and where the ticks go backwards. A run may take 60 seconds.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  amdf profile
  amdf profile --stream model_txn.bin --json")]
pub(crate) struct Args {
    /// The stream to run, unchecked: pass only one that you trust [default: timers between NOOPs]
    ///
    /// An AIE transaction of version 0.1, up to 64 MiB, or - for standard input. One without
    /// timers gets a pair around it, with the ids 0 and 1. Register ops run as they are, and can
    /// point the NPU's DMA at any memory of this process.
    #[arg(long, value_name = "FILE")]
    stream: Option<PathBuf>,

    /// Print JSON: `provider`, `npu`, and a `timers` array of id, ticks and delta_ns
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Serialize)]
struct Report {
    provider: ProviderSummary,
    npu: NpuRun,
    timers: Vec<TimerRow>,
}

#[derive(Debug, Serialize)]
struct NpuRun {
    name: String,
    target: Option<String>,
    columns: u32,
    timer_hz: Option<Decimal<NonZeroU64>>,
}

pub(crate) fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let stream = args.stream.as_deref().map(read_stream).transpose()?;
    let fabric = provider::open()?;
    let outcome = profile_npu(&fabric.open_npu()?, stream);
    fabric.take_teardown_errors().into_iter().for_each(warn);
    let (npu, timers) = outcome?;

    if npu.timer_hz.is_none() {
        warn("the driver does not tell the timer's rate, so there are no nanoseconds");
    }
    let report = Report {
        provider: ProviderSummary::of(fabric.provider()),
        npu,
        timers,
    };
    if args.json {
        serde_json::to_writer_pretty(&mut *out, &report)?;
        return Ok(writeln!(out)?);
    }
    print_text(&report, out)?;
    if fabric.provider().kind() == ProviderKind::Mock {
        writeln!(out, "\nThe mock's times say nothing about hardware.")?;
    }
    Ok(())
}

/// A runnable stream with timers in it.
fn read_stream(path: &Path) -> Result<Transaction> {
    let is_stdin = path == Path::new("-");
    let read = || {
        let reader: Box<dyn Read> = match is_stdin {
            true => Box::new(std::io::stdin().lock()),
            false => Box::new(File::open(path)?),
        };
        let mut bytes = Vec::new();
        let past_limit = Transaction::MAX_BYTES as u64 + 1;
        reader.take(past_limit).read_to_end(&mut bytes)?;
        let stream = Transaction::parse(&bytes)?;
        // Before timers move the ops, so that an offset is one in the file.
        stream.check_runnable()?;
        match stream.timer_count() {
            0 => Ok(stream.with_timers_around(0, 1)?),
            _ => anyhow::Ok(stream),
        }
    };
    read().with_context(|| match is_stdin {
        true => "cannot run standard input".to_owned(),
        false => format!("cannot run {}", printable(path.display())),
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

/// Runs `stream`, or the demonstration, once in a context of its own.
fn profile_npu(npu: &Device, stream: Option<Transaction>) -> Result<(NpuRun, Vec<TimerRow>)> {
    let columns = stream.as_ref().map(|stream| stream.geometry().columns());
    let context = context_for(npu, columns.unwrap_or(1).into())?;
    let program = context.load(&stream.map_or_else(|| demonstration(&context), Ok)?)?;
    let mut queue = context.queue()?;
    queue.attach_results(program.timer_count())?;

    let event = match program.is_inert() {
        true => queue.submit(&[&program]),
        // SAFETY: the stream is the user's own code, which `--stream` says is run on trust.
        false => unsafe { queue.submit_unchecked(&[&program], &[]) },
    }?;
    let progress = event
        .wait_timeout(TIME_LIMIT)
        .context("the stream failed")?;
    ensure!(
        progress.is_done(),
        "the stream did not finish within {TIME_LIMIT:?}"
    );

    // Asked at once, since the rate drops when the NPU goes idle.
    let hz = match context.timer_clock() {
        Ok(clock) => clock.frequency_hz(),
        Err(error) => {
            if error.kind() != ErrorKind::Unsupported {
                warn(error);
            }
            None
        }
    };
    let mut deltas = Deltas::new(hz);
    let timers = queue.collect_results()?.map(|record| deltas.row(record));
    let endpoint = npu.endpoint();
    let run = NpuRun {
        name: endpoint.name().to_owned(),
        target: endpoint.target().ok().map(str::to_owned),
        columns: context.info().columns(),
        timer_hz: hz.map(Decimal),
    };
    Ok((run, timers.collect()))
}

fn print_text(report: &Report, out: &mut impl Write) -> Result<()> {
    let npu = &report.npu;
    writeln!(out, "provider: {}", printable(&report.provider))?;
    let plural = if npu.columns == 1 { "" } else { "s" };
    write!(
        out,
        "NPU: {}, {} column{plural}",
        printable(&npu.name),
        npu.columns
    )?;
    if let Some(Decimal(hz)) = npu.timer_hz {
        write!(out, ", timer at {} MHz", hz.get() as f64 / 1e6)?;
    }
    writeln!(out, "\n")?;
    let mut printer = RowPrinter::start(out, Layout::Table)?;
    report
        .timers
        .iter()
        .try_for_each(|row| printer.print(row))?;
    Ok(printer.finish()?)
}
