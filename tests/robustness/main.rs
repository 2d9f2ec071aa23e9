//! The safe layer against a provider that fails or lies, and against programs that nobody planned.
#![cfg(target_os = "linux")]

#[path = "../support/assertions.rs"]
mod assertions;
mod coverage;
#[path = "../support/forget.rs"]
mod forget;
mod lies;
mod model;
mod rig;
mod soak;
mod sweep;
mod workflows;
