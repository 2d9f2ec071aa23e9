//! Plain facts that a provider reports about endpoints, devices, queues and memory.
//!
//! A newer library may report values and flag bits that this crate has no name for. They are kept
//! and print as numbers, which is why enumerations here are structs with constants.

mod clock;
mod endpoint;
mod firmware_trace;
mod gpu;
mod memory;
mod memory_external;
mod memory_reservation;
mod memory_visibility;
mod provider;
mod queue;
mod xdna;

pub use clock::*;
pub use endpoint::*;
pub use firmware_trace::*;
pub use gpu::*;
pub use memory::*;
pub use memory_external::*;
pub use memory_reservation::*;
pub use memory_visibility::*;
pub use provider::*;
pub use queue::*;
pub use xdna::*;
