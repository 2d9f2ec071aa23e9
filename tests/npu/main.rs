//! NPU contexts, programs, designs and results, against the mock.
#![cfg(target_os = "linux")]

mod aperture;
mod contexts;
#[allow(dead_code, reason = "other suites use the rest")]
#[path = "../support/designs.rs"]
mod design_files;
mod launches;
mod results;
#[path = "../support/rig.rs"]
mod support;
