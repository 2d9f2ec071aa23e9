//! Whole tasks through the safe API, as an application does them.

use amdf::{ErrorKind, Fabric};

use crate::selftest::check::Outcome;

cases! { "end_to_end":
    Fabric(devices_open_and_close),
}

fn devices_open_and_close(fabric: &Fabric) -> Outcome {
    let mut opened = 0;
    for endpoint in fabric.endpoints()? {
        match endpoint.open() {
            Err(error) if error.kind() == ErrorKind::Unsupported => {}
            device => {
                let device = device?;
                ensure_eq!(device.kind(), endpoint.kind());
                ensure!(!endpoint.target()?.is_empty());
                device.close()?;
                opened += 1;
            }
        }
        endpoint.close()?;
    }
    require!(opened > 0, "no device can be activated");
    Ok(())
}
