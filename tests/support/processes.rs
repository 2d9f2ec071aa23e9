//! Child processes: the C compiler, the programs that it builds, and the test program itself.
#![allow(dead_code, reason = "each suite uses a part")]

use std::env;
use std::process::{Command, Output};

/// The compiler that `CC` names, with any options that follow the name there.
pub(crate) fn c_compiler() -> Command {
    let compiler = env::var("CC").unwrap_or_else(|_| "cc".to_owned());
    let mut words = compiler.split_whitespace();
    let mut command = Command::new(words.next().expect("CC names a compiler"));
    command.args(words);
    command
}

/// Runs only the ignored test `name` of this test program, and lets what it prints through.
pub(crate) fn ignored_test(name: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", name, "--ignored", "--nocapture"]);
    command
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub(crate) fn run(command: &mut Command) -> String {
    String::from_utf8(succeed(command).stdout).expect("the output is text")
}

/// Runs a command that must succeed, and returns its standard error.
#[track_caller]
pub(crate) fn stderr_of(command: &mut Command) -> String {
    String::from_utf8(succeed(command).stderr).expect("the output is text")
}

#[track_caller]
fn succeed(command: &mut Command) -> Output {
    let output = command.output().expect("the command starts");
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}{}",
        output.status,
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    output
}
