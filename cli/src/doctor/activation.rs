//! Activating each device, which is the first time that libamdf opens a driver.

use amdf::info::EngineKind;
use amdf::{Endpoint, ErrorKind, Fabric};

use super::finding::{Finding, Level, Topic::Device};

/// The findings, and the kinds of which some device activates.
pub(super) fn examine(fabric: &Fabric) -> (Vec<Finding>, Vec<EngineKind>) {
    let endpoints = match fabric.endpoints() {
        Err(error) => return (vec![Device.error("discovery", &error)], Vec::new()),
        Ok(endpoints) => endpoints,
    };
    let activate = |endpoint| {
        (
            endpoint,
            Endpoint::open(endpoint).and_then(amdf::Device::close),
        )
    };
    let outcomes: Vec<_> = endpoints.iter().map(activate).collect();
    let activated = outcomes.iter().filter(|(_, outcome)| outcome.is_ok());
    let working: Vec<_> = activated.map(|(endpoint, _)| endpoint.kind()).collect();
    let judge = |(endpoint, outcome): (&Endpoint, _)| {
        judge(endpoint, outcome, working.contains(&endpoint.kind()))
    };
    let mut findings: Vec<_> = outcomes.into_iter().map(judge).collect();
    if findings.is_empty() {
        findings.push(
            Device
                .finding(Level::Problem, "discovery", "libamdf lists no device")
                .advise(if cfg!(windows) {
                    "it lists only devices that have a driver: look for them in Device Manager"
                } else {
                    "it lists only devices that have a driver, and may hide those whose node does not open"
                }),
        );
    }
    (findings, working)
}

fn judge(endpoint: &Endpoint, outcome: amdf::Result<()>, has_working_peer: bool) -> Finding {
    let name = endpoint.name();
    let target = endpoint.target().unwrap_or("an unknown target");
    if endpoint.queue_families().is_ok_and(<[_]>::is_empty) {
        let detail = format!("libamdf recognises {target} but cannot run work on it");
        return Device.finding(Level::Warning, name, detail);
    }
    match outcome {
        Ok(()) => Device.finding(Level::Ok, name, format_args!("activates as {target}")),
        Err(error) if !cfg!(windows) && has_working_peer && error.kind() == ErrorKind::NotFound => {
            Device.finding(Level::Warning, name, "its node is missing, as in a container that was given only other devices")
        }
        Err(error) if error.hint().is_some() => Device.error(name, &error),
        Err(error) => Device.error(name, &error).advise(match (error.kind(), endpoint.kind()) {
            (ErrorKind::Unsupported, EngineKind::GPU) if !cfg!(windows) => {
                "on Linux libamdf needs KFD interface 1.18 or later: update the kernel or amdgpu"
            }
            (ErrorKind::Unsupported, _) => "update the device's driver and firmware, or libamdf",
            (ErrorKind::NotFound, _) if cfg!(windows) => "its driver is missing: see Device Manager",
            (ErrorKind::NotFound, _) => "its driver or device node is missing",
            _ => "the system's log may show the driver's reason",
        }),
    }
}
