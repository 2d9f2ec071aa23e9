//! One module per command, each with an `Args` and a `run`.

mod completions;

use crate::output::Stdout;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    Completions(completions::Args),
}

impl Command {
    /// Writes the result, and nothing else, to `out`.
    pub(crate) fn run(self, out: &mut Stdout) -> anyhow::Result<()> {
        match self {
            Self::Completions(args) => completions::run(&args, out),
        }
    }
}
