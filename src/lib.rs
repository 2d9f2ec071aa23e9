//! Safe Rust for libamdf, AMD's C ABI for Radeon and Instinct GPUs and Ryzen AI (XDNA) NPUs.

mod abi;
mod error;
mod fabric;
pub mod format;
pub mod gpu;
pub mod info;
mod macros;
pub mod memory;
#[cfg(feature = "mock")]
pub mod mock;
mod queue;
pub mod stream;
pub mod xdna;

pub use amdf_sys as native;
pub use error::{Error, ErrorKind, Rejected, Result, Status, StatusDomain};
pub use fabric::{Device, Endpoint, Fabric, FabricBuilder, NativeApi};
pub use memory::Buffer;
#[cfg(feature = "async")]
pub use queue::EventFuture;
pub use queue::{Event, Notifier, Progress};
pub use stream::Stream;
