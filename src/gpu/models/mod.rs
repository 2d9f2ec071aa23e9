//! Loom models of the real dependency and ring code.

mod dependencies;
mod ring;
