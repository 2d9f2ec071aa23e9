//! What changes between core ABIs. Each test holds on all of them, and CI runs it on several.

mod caching;
mod contracts;
mod extensions;
mod facts;
#[cfg(amdf_has_load_pdi)]
mod load_pdi;
mod previous_backing;
mod simulator;
mod stopping;
#[path = "../support/rig.rs"]
mod support;

use support::ABI;
