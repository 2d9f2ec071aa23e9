//! The GPUs of KFD, Linux's compute driver, in the order in which ROCr numbers them.

use std::fs::{self, OpenOptions};
use std::path::Path;

pub(super) const TOPOLOGY: &str = "sys/devices/virtual/kfd/kfd/topology/nodes";

#[derive(Debug, PartialEq, Eq)]
pub(super) struct KfdGpu {
    /// The number in the name of its render node.
    pub(super) render_minor: u32,
    pub(super) unique_id: Option<u64>,
}

/// `None` if there is no topology under `root`, as on Windows and WSL.
pub(super) fn gpus(root: &Path) -> Option<Vec<KfdGpu>> {
    let entries = fs::read_dir(root.join(TOPOLOGY)).ok()?.flatten();
    let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut nodes: Vec<u32> = numbers.collect();
    nodes.sort_unstable();
    Some(nodes.iter().filter_map(|&node| gpu(root, node)).collect())
}

/// `None` for a CPU, and for a GPU that this process may not use. ROCr gives neither a number, so
/// the first GPU of a container is 0 there.
fn gpu(root: &Path, node: u32) -> Option<KfdGpu> {
    let properties = fs::read_to_string(root.join(format!("{TOPOLOGY}/{node}/properties"))).ok()?;
    let nonzero = |name| {
        let mut pairs = properties.lines().filter_map(|line| line.split_once(' '));
        let (_, value) = pairs.find(|(key, _)| *key == name)?;
        value.trim().parse::<u64>().ok().filter(|&value| value != 0)
    };
    nonzero("simd_count")?;
    let render_minor = nonzero("drm_render_minor")?.try_into().ok()?;
    let render_node = root.join(format!("dev/dri/renderD{render_minor}"));
    OpenOptions::new()
        .read(true)
        .write(true)
        .open(render_node)
        .ok()?;
    Some(KfdGpu {
        render_minor,
        unique_id: nonzero("unique_id"),
    })
}
