use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;

use crate::doctor;

/// Explain why this machine does or does not work, and what to do
#[derive(Debug, clap::Args)]
#[command(
    after_help = "The mock is examined only if AMDF_PROVIDER or AMDF_LIBRARY asks for it. \
The exit status is 1 if a problem is found; warnings leave it at 0."
)]
pub(crate) struct Args {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Look for dev, sys, proc and etc under DIR instead of /
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

pub(crate) fn run(args: &Args, out: &mut impl Write) -> anyhow::Result<()> {
    if let Some(root) = &args.root {
        ensure!(root.is_dir(), "--root {root:?} is not a folder");
    }
    let diagnosis = doctor::examine(args.root.as_deref());
    let written = if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&diagnosis)?)
    } else {
        diagnosis.write_text(out)
    };
    // A problem is a failure even if the reader has left.
    match diagnosis.problems() {
        0 => Ok(written?),
        1 => anyhow::bail!("found 1 problem"),
        count => anyhow::bail!("found {count} problems"),
    }
}
