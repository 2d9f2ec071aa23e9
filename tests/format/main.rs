//! The pure encoders and decoders, against golden vectors and bad input.

mod chrome;
#[cfg(feature = "kernels")]
mod code_object;
mod design;
mod gpu_packets;
mod support;
#[cfg(feature = "kernels")]
#[path = "../support/kernels.rs"]
mod test_kernels;
mod transaction;
mod vectors;
mod xdna_records;
