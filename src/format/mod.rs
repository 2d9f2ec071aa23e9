//! Pure encoders and decoders for the bytes that devices read and write.
//!
//! Nothing here needs a provider or a device, and nothing here is `unsafe`.
#![forbid(unsafe_code)]

mod bytes;
mod error;
mod file_kind;
pub mod xdna;

pub use error::FormatError;
pub use file_kind::file_kind;
