//! The compiled kernels in `tests/data/kernels`, and host code that stands in for `vadd`.
#![allow(dead_code, reason = "each suite uses a part")]

use amdf::Result;
use amdf::mock::Dispatch;

/// Reads the code object with a name such as `vadd.gfx1151`.
pub(crate) fn file(name: &str) -> Vec<u8> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/kernels");
    std::fs::read(format!("{folder}/{name}.hsaco")).unwrap()
}

/// Does on the host what `vadd.cl` does on a GPU.
pub(crate) fn vadd(launch: &Dispatch<'_>) -> Result<()> {
    let n = launch.value::<u32>(3)?.min(launch.grid()[0]) as usize;
    let a = launch.read_buffer::<f32>(0, n)?;
    let b = launch.read_buffer::<f32>(1, n)?;
    let sums = Vec::from_iter(a.iter().zip(b).map(|(a, b)| a + b));
    launch.write_buffer(2, &sums)
}
