//! Checks of the repository itself: its layers, its manual and the traits that its API promises.

#![cfg(target_os = "linux")]

mod api;
mod layers;
mod manual;
mod support;
