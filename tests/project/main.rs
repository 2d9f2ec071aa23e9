//! Checks of the repository itself: its layers, its manual and the traits that its API promises.

// They read the repository, which is the same on every system.
#![cfg(target_os = "linux")]

mod api;
mod known_fields;
mod layers;
mod manual;
mod support;
