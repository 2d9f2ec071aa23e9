//! Builds and runs C test programs.
#![cfg_attr(windows, expect(dead_code, reason = "Wine has no C compiler"))]

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A path in the build folder that only this test process uses.
pub(crate) fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mock-{name}-{}", std::process::id()))
}

/// Compiles a file of `mock/tests` to `program`, with the `CC` and `CFLAGS` that built the mock.
pub(crate) fn compile(source: &str, program: &Path, flags: &[&OsStr]) {
    let compiler = env::var("CC").unwrap_or_else(|_| "cc".to_owned());
    let c_flags = env::var("CFLAGS").unwrap_or_default();
    let mut words = compiler
        .split_whitespace()
        .chain(c_flags.split_whitespace());
    run(Command::new(words.next().expect("CC names a compiler"))
        .args(words)
        .args(["-std=c11", "-Wall", "-Wextra", "-Werror"])
        .arg(
            Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("mock/tests")
                .join(source),
        )
        .args(flags)
        .arg("-o")
        .arg(program));
}

/// Returns the standard output of a command that must succeed.
pub(crate) fn run(command: &mut Command) -> String {
    let output = command.output().expect("the command starts");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{command:?}: {}\n{log}",
        output.status
    );
    String::from_utf8(output.stdout).expect("the output is text")
}
