//! NPU contexts, programs, designs and results, against the mock.
#![cfg(target_os = "linux")]

mod aperture;
mod contexts;
mod results;
#[path = "../support/rig.rs"]
mod support;
