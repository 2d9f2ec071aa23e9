use std::io::Write;

use amdf::info::ProviderKind;
use anyhow::ensure;

use crate::output::printable;
use crate::selftest::{self, Report};

/// Check the provider and its devices against the contracts of libamdf
#[derive(Debug, clap::Args)]
#[command(
    after_help = "A case that needs something the machine lacks is skipped, with the reason. \
No case provokes a device fault, and every wait is bounded.\n\n\
Examples:\n  amdf selftest --json > selftest.json\n  amdf selftest --filter npu"
)]
pub(crate) struct Args {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Run only the cases whose name contains TEXT
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Also switch the NPU's firmware recorder on and off, which other processes share
    #[arg(long)]
    firmware_trace: bool,
}

pub(crate) fn run(args: &Args, out: &mut impl Write) -> anyhow::Result<()> {
    let filter = args.filter.as_deref().unwrap_or_default();
    let cases = selftest::matching(filter);
    ensure!(
        !cases.is_empty(),
        "no case has {filter:?} in its name; names start with {}",
        selftest::areas().join(", ")
    );

    let fabric = crate::provider::open()?;
    let may_trace = args.firmware_trace || fabric.provider().kind() == ProviderKind::Mock;
    let mut report = Report::new(&fabric);
    // Text appears case by case, so that a provider that crashes still leaves a useful report.
    let mut show = |line: &dyn std::fmt::Display| {
        if args.json {
            Ok(())
        } else {
            writeln!(out, "{}", printable(line)).and_then(|()| out.flush())
        }
    };
    for line in report.heading() {
        show(&line)?;
    }
    selftest::run(&fabric, cases, may_trace, |result| {
        show(&result)?;
        report.add(result);
        Ok(())
    })?;
    show(&"")?;
    show(&report.totals())?;
    if args.json {
        serde_json::to_writer_pretty(&mut *out, &report)?;
        writeln!(out)?;
    }
    let failed = report.failed_names();
    ensure!(
        failed.is_empty(),
        "the self-test failed: {}",
        failed.join(", ")
    );
    Ok(())
}
