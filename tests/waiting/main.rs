//! Notifications and futures, on every kind of queue.

#![cfg(target_os = "linux")]

mod futures;
mod notifier;
mod support;
