//! Clocks, timers, statistics and traces, on the mock.

mod allocations;
mod capture;
mod clocks;
mod correlation;
#[path = "../support/counter.rs"]
mod counter;
mod firmware;
#[cfg(feature = "kernels")]
mod kernels;
mod npu;
mod statistics;
mod support;
mod timers;
