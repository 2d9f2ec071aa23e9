//! The safe layer's hot paths on the mock. `benches/compare` runs the same cases against hrx-rs.

mod support;

use std::process::ExitCode;

use support::Rig;

fn main() -> ExitCode {
    support::exit_code(Rig::new().and_then(|rig| support::run(&rig, None)))
}
