//! Clocks, timers, statistics and traces, on the mock.

mod allocations;
mod capture;
mod clocks;
mod correlation;
mod firmware;
#[cfg(feature = "kernels")]
mod kernels;
mod npu;
mod statistics;
mod support;
mod timers;
