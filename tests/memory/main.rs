//! Buffers, registration, sharing and reservations, on the mock's machines.

#![cfg(target_os = "linux")]

mod allocator;
mod buffers;
mod external;
mod on_devices;
mod queued_updates;
mod registration;
mod remembered;
mod reservation_failures;
mod reservations;
mod selection;
mod support;
mod visibility;
