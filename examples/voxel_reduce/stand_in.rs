//! The mock cannot run GPU machine code, so there this host code takes the kernel's place.

use std::env;

use amdf::info::ProviderKind;
use amdf::mock::{Dispatch, Machine, Mock};
use amdf::{Fabric, Result};

use crate::cloud::Mode;

/// Swaps a fabric on the mock for one that knows the kernel, and leaves any other alone.
pub(crate) fn install(fabric: Fabric) -> Result<Fabric> {
    if fabric.provider().kind() != ProviderKind::Mock {
        return Ok(fabric);
    }
    let machine = match env::var("AMDF_MOCK_MACHINE") {
        Ok(name) if !name.is_empty() => name.parse()?,
        _ => Machine::default(),
    };
    let mock = Mock::new(machine)?;
    mock.register_kernel("voxel_reduce", voxel_reduce)?;
    mock.open()
}

/// Follows `voxel_reduce.cl`, on the arguments and device memory of the real packet.
fn voxel_reduce(launch: &Dispatch<'_>) -> Result<()> {
    let voxels = launch.argument::<u32>(24)?.min(launch.grid()[0]) as usize;
    let channels = launch.argument::<u32>(28)? as usize;
    let first_only = launch.argument::<u32>(32)? == Mode::First as u32;
    let starts = launch.read::<u32>(launch.argument(8)?, voxels + 1)?;
    let attributes = launch.read::<f32>(launch.argument(0)?, starts[voxels] as usize * channels)?;

    let mut output = Vec::new();
    for voxel in starts.windows(2) {
        let (begin, mut end) = (voxel[0] as usize, voxel[1] as usize);
        if first_only {
            end = end.min(begin + 1);
        }
        for channel in 0..channels {
            let values = (begin..end).map(|point| attributes[point * channels + channel]);
            output.push(values.sum::<f32>() / (end - begin).max(1) as f32);
        }
    }
    launch.write(launch.argument(16)?, &output)
}
