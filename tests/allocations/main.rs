//! Hot paths do not touch the heap once they have run once. They run on the mock with all its
//! checks, which takes its own memory from C and so is not counted.

#[path = "../support/counter.rs"]
mod counter;
#[allow(dead_code, reason = "other suites use the rest")]
#[path = "../support/designs.rs"]
mod design_files;
mod gpu;
mod host;
mod npu;
mod replays;
