//! The `amdf` binary, run as a user runs it. One module per command.

mod completions;
mod conventions;
mod doctor;
#[cfg(target_os = "linux")]
mod info;
#[cfg(target_os = "linux")]
mod mock;
#[cfg(target_os = "linux")]
mod profile;
mod support;
mod timers;
