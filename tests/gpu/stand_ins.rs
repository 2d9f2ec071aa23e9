//! The test kernels, and the host code that the mock runs for them.

use amdf::Result;
use amdf::mock::Dispatch;
use amdf::stream::{Kernel, Module};

use crate::support::Rig;
use crate::test_kernels::{self, vadd};

pub(crate) fn file(name: &str, target: &str) -> Vec<u8> {
    test_kernels::file(&format!("{name}.{target}"))
}

pub(crate) fn module(rig: &Rig, name: &str) -> Result<Module> {
    Module::load(&rig.gpu, &file(name, rig.gpu.endpoint().target()?))
}

/// Loads `vadd` or `scratch`, with its stand-in.
pub(crate) fn load(rig: &Rig, name: &str) -> Result<Kernel> {
    rig.mock.register_kernel("vadd", vadd)?;
    rig.mock.register_kernel("scratch", scratch)?;
    module(rig, name)?.kernel(name)
}

fn scratch(launch: &Dispatch<'_>) -> Result<()> {
    let n = launch.value::<u32>(2)?.min(launch.grid()[0]) as usize;
    let input = launch.read_buffer::<u32>(0, n)?;
    let output = Vec::from_iter((0..).zip(input).map(|(i, value): (u32, _)| i + value % 64));
    launch.write_buffer(1, &output)
}
