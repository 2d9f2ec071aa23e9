//! `ROCR_VISIBLE_DEVICES`. Each case is a child process with an environment of its own.

use amdf::mock::{Machine, Mock};
use amdf::{Endpoint, Result};

use crate::processes::{ignored_test, stderr_of};

#[test]
#[ignore = "the other test of this module runs it"]
fn child() -> Result<()> {
    let fabric = Mock::new(Machine::Mi300x8)?.open()?;
    let all = fabric.endpoints()?;
    assert_eq!(all.len(), 8);
    let position = |gpu: &Endpoint| all.iter().position(|it| it.id() == gpu.id()).unwrap();
    match fabric.open_gpu() {
        Ok(gpu) => {
            let visible: Vec<_> = fabric.visible_gpus()?.iter().map(position).collect();
            eprint!("{} of {visible:?}", position(&gpu.endpoint()));
        }
        Err(error) => eprint!("{:?}: {error}", error.kind()),
    }
    Ok(())
}

fn opened_under(value: &str) -> String {
    stderr_of(ignored_test("visible_gpus::child").env("ROCR_VISIBLE_DEVICES", value))
}

#[test]
fn a_job_gets_the_gpus_that_its_scheduler_names() -> Result<()> {
    assert_eq!(opened_under("3"), "3 of [3]");
    assert_eq!(opened_under("6,2,8,1"), "6 of [6, 2]");
    for value in ["8", "", "GPU-XX"] {
        let outcome = opened_under(value);
        let lists_the_gpus = outcome.contains("7 (") && outcome.contains("renderD135");
        assert!(
            outcome.starts_with("NotFound") && lists_the_gpus,
            "{outcome}"
        );
    }
    let endpoints = Mock::new(Machine::Mi300x8)?.open()?.endpoints()?;
    match endpoints[5].gpu_info()?.unique_id() {
        Some(id) => assert_eq!(opened_under(&format!("GPU-{id:016X},0")), "5 of [5, 0]"),
        None => assert!(opened_under("GPU-0a").contains("no known `GPU-` id")),
    }
    Ok(())
}
