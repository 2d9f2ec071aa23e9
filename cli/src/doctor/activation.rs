//! Activating each device, which is the first time that libamdf opens a driver.

use amdf::info::EngineKind;
use amdf::{Endpoint, ErrorKind, Fabric};

use super::finding::{Finding, Level, Topic::Device};

pub(super) fn examine(fabric: &Fabric) -> Vec<Finding> {
    match fabric.endpoints() {
        Err(error) => vec![Device.error("discovery", &error)],
        Ok(endpoints) if endpoints.is_empty() => vec![
            Device
                .finding(Level::Problem, "discovery", "libamdf lists no device")
                .advise("it lists only devices that have a driver, and may hide those whose node does not open"),
        ],
        Ok(endpoints) => endpoints.iter().map(activate).collect(),
    }
}

fn activate(endpoint: &Endpoint) -> Finding {
    let name = endpoint.name();
    let outcome = endpoint.open().and_then(amdf::Device::close);
    let target = endpoint.target().unwrap_or("an unknown target");
    if endpoint.queue_families().is_ok_and(<[_]>::is_empty) {
        let detail = format!("libamdf recognises {target} but cannot run work on it");
        return Device.finding(Level::Warning, name, detail);
    }
    match outcome {
        Ok(()) => Device.finding(Level::Ok, name, format_args!("activates as {target}")),
        Err(error) if error.hint().is_some() => Device.error(name, &error),
        Err(error) => Device.error(name, &error).advise(match (error.kind(), endpoint.kind()) {
            (ErrorKind::Unsupported, EngineKind::GPU) => {
                "on Linux libamdf needs KFD interface 1.18 or later: update the kernel or amdgpu"
            }
            (ErrorKind::Unsupported, _) => "update the device's driver and firmware, or libamdf",
            (ErrorKind::NotFound, _) => "its driver or device node is missing",
            _ => "the system's log may show the driver's reason",
        }),
    }
}
