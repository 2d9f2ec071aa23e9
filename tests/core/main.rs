//! Fabrics, endpoints, buffers and the NPU, against the mock as a shared library.
#![cfg(target_os = "linux")]

mod aperture;
mod buffers;
mod contexts;
mod endpoints;
mod errors;
#[path = "../support/forget.rs"]
mod forget;
mod in_flight;
mod negotiation;
mod provider_choice;
mod results;
mod support;
mod teardown;
mod threads;
