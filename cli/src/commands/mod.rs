//! One module per command, each with an `Args` and a `run`.

mod completions;
mod doctor;
mod selftest;
mod timers;

use crate::output::Stdout;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    Timers(timers::Args),
    Doctor(doctor::Args),
    Selftest(selftest::Args),
    Completions(completions::Args),
}

impl Command {
    /// Writes the result, and nothing else, to `out`.
    pub(crate) fn run(self, out: &mut Stdout) -> anyhow::Result<()> {
        match self {
            Self::Timers(args) => timers::run(&args, out),
            Self::Doctor(args) => doctor::run(&args, out),
            Self::Selftest(args) => selftest::run(&args, out),
            Self::Completions(args) => completions::run(&args, out),
        }
    }
}
