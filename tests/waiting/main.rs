//! Notifications and futures, on every kind of queue.

#![cfg(target_os = "linux")]

#[path = "../support/forget.rs"]
mod forget;
mod futures;
mod notifier;
mod support;
