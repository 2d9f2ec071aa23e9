//! The `amdf` binary, run as a user runs it. One module per command.

mod completions;
mod conventions;
mod doctor;
mod support;
mod timers;
