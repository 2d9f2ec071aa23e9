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
#[cfg(feature = "kernels")]
mod launching;
mod npu;
#[cfg(feature = "kernels")]
mod picture;
#[cfg(feature = "kernels")]
mod replays;
mod statistics;
#[cfg(feature = "kernels")]
mod streams;
mod support;
#[cfg(feature = "kernels")]
#[path = "../support/kernels.rs"]
mod test_kernels;
mod timers;
