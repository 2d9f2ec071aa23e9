//! Safe Rust for libamdf.

pub mod format;

pub use amdf_sys as native;
