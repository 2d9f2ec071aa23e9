//! Builds C test programs.
#![cfg_attr(windows, expect(dead_code, reason = "Wine has no C compiler"))]

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::processes::{c_compiler, run};

/// A path in the build folder that only this test process uses.
pub(crate) fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mock-{name}-{}", std::process::id()))
}

/// Compiles a file of `mock/tests` to `program`, with the `CC` and `CFLAGS` that built the mock.
pub(crate) fn compile(source: &str, program: &Path, flags: &[&OsStr]) {
    let c_flags = env::var("CFLAGS").unwrap_or_default();
    run(c_compiler()
        .args(c_flags.split_whitespace())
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
