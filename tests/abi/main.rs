//! What changes between core ABIs. Each test holds on all of them, and CI runs it on each.

mod contracts;
mod extensions;

const ABI: u32 = amdf::native::AMDF_ABI_VERSION_LATEST;
