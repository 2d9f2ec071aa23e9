//! The `amdf` command.

mod argument_rows;
mod commands;
mod doctor;
mod host;
mod input_file;
mod output;
mod output_file;
mod provider;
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
    let command = Cli::parse().command;
    let mut stdout = output::stdout();
    let outcome = command.run(&mut stdout);
    output::finish(stdout, outcome)
}
