//! The `amdf` binary, run as a user runs it. One module per command.

mod completions;
mod conventions;
#[cfg(target_os = "linux")] // It examines a Linux tree.
mod doctor;
mod info;
mod mock;
mod profile;
mod selftest;
mod support;
mod timers;
#[cfg(windows)]
mod windows;
