//! The safe layer against a provider that fails or lies, and against programs that nobody planned.
#[path = "../support/assertions.rs"]
mod assertions;
mod coverage;
#[allow(dead_code, reason = "other suites use the rest")]
#[path = "../support/designs.rs"]
mod design_files;
#[path = "../support/forget.rs"]
mod forget;
mod lies;
mod model;
mod rig;
#[cfg(target_os = "linux")] // It reads /proc.
mod soak;
mod sweep;
mod workflows;
