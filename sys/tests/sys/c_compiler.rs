//! Builds the C that the tests load and run.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// A command that compiles `source` to `output`; the caller adds flags.
pub(crate) fn compile(source: &str, output: &Path) -> Command {
    let file = output.with_extension("c");
    fs::write(&file, source).unwrap();
    let compiler = env::var("CC").unwrap_or_else(|_| "cc".to_owned());
    let mut words = compiler.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or("cc"));
    command.args(words).arg(file).arg("-o").arg(output);
    command
}
