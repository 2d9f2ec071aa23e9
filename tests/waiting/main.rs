//! Notifications and futures, on every kind of queue.

#[path = "../support/forget.rs"]
mod forget;
mod futures;
mod notifier;
mod policies;
mod support;
