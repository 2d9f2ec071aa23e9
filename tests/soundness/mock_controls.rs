//! The mock's controls are safe, so none may make it tell a lie that cannot be checked.

use amdf::ErrorKind::InvalidArgument;
use amdf::Status;
use amdf::mock::{Machine, Mock};

use crate::support::*;

#[test]
fn a_call_cannot_be_made_to_succeed_without_effect() {
    let mock = Mock::new(Machine::StrixHalo).unwrap();
    // These would lend bytes that a device still writes, and a hole.
    for entry in [
        "core.kernel_queue_wait",
        "core.memory_reservation_update",
        "*",
    ] {
        assert_fails(mock.fail(entry, 1, Status::OK), InvalidArgument, "OK");
        assert_fails(mock.fail_from(entry, 1, Status::OK), InvalidArgument, "OK");
    }
}
