//! The mock provider: its engines, its Rust controls and its exported form.
#![cfg(target_os = "linux")]

mod c_program;
mod controls;
mod engines;
mod events;
mod export;
mod kernels;
