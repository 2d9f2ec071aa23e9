//! The `amdf` binary, run as a user runs it. One module per command.

mod completions;
mod conventions;
#[cfg(target_os = "linux")]
mod doctor;
#[cfg(target_os = "linux")]
mod info;
#[cfg(target_os = "linux")]
mod mock;
#[cfg(target_os = "linux")]
mod profile;
#[cfg(target_os = "linux")]
mod selftest;
mod support;
mod timers;
