//! Measures amdf against raw table calls and hrx-rs. `docs/performance.md` has the method.

mod peer;
#[path = "../../support/mod.rs"]
mod support;

use std::process::ExitCode;

use peer::Hrx;
use support::{Result, Rig};

fn main() -> ExitCode {
    // Without this, hrx-rs may download its own copy of libamdf.
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("HRX_OFFLINE", "1") };
    support::exit_code(compare())
}

fn compare() -> Result {
    let rig = Rig::new()?;
    let hrx = Hrx::open(&rig.mock)?;
    support::run(&rig, Some(&|case| hrx.work(case)))
}
