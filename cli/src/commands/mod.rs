//! One module per command, each with an `Args` and a `run`.

mod completions;
mod doctor;
mod info;
mod inspect;
mod mock;
mod profile;
mod selftest;
mod timers;

use crate::output::Stdout;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    Info(info::Args),
    Inspect(inspect::Args),
    Profile(profile::Args),
    Timers(timers::Args),
    Doctor(doctor::Args),
    Selftest(selftest::Args),
    Mock(mock::Args),
    Completions(completions::Args),
}

impl Command {
    /// Writes the result, and nothing else, to `out`.
    pub(crate) fn run(self, out: &mut Stdout) -> anyhow::Result<()> {
        match self {
            Self::Info(args) => info::run(&args, out),
            Self::Inspect(args) => inspect::run(&args, out),
            Self::Profile(args) => profile::run(&args, out),
            Self::Timers(args) => timers::run(&args, out),
            Self::Doctor(args) => doctor::run(&args, out),
            Self::Selftest(args) => selftest::run(&args, out),
            Self::Mock(args) => mock::run(&args, out),
            Self::Completions(args) => completions::run(&args, out),
        }
    }
}
