//! The `amdf` command.

mod argument_rows;
mod commands;
mod doctor;
mod host;
mod input_file;
mod output;
mod output_file;
mod provider;
mod selection;
mod selftest;
mod timer_file;
mod timer_rows;

use std::process::ExitCode;

use clap::Parser;

/// Inspect, profile and test AMD GPUs and XDNA NPUs through libamdf.
#[derive(Debug, Parser)]
#[command(
    name = "amdf",
    version,
    after_help = "Exit status: 0 on success, 1 on a failure, 2 on wrong usage."
)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let mut stdout = output::stdout();
    let outcome = match Cli::try_parse() {
        Ok(cli) => cli.command.run(&mut stdout),
        Err(wrong_usage) if wrong_usage.use_stderr() => wrong_usage.exit(),
        // Left to itself, clap would ignore a failure to write the help.
        Err(help) => stdout.get_mut().write_with(|| help.print()),
    };
    output::finish(stdout, outcome)
}
