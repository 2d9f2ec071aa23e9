//! WSL 2, where a GPU is reached through Windows and not through the PCI bus.

use std::path::Path;

use amdf::native::AMDF_ABI_VERSION_LATEST as ABI;

use super::finding::{Finding, Level, Topic::Driver};
use super::nodes;

const NODE: &str = "dev/dxg";
/// The first ABI whose Linux library is known to have the WSL provider.
const SERVING_ABI: u32 = 20;

pub(super) fn is_present(root: &Path) -> bool {
    root.join(NODE).exists()
}

pub(super) fn examine(root: &Path, gpu_works: bool) -> Vec<Finding> {
    let route = "GPUs are reached through /dev/dxg, and there is no NPU";
    let finding = if gpu_works {
        Driver.finding(Level::Ok, "WSL 2", route)
    } else if ABI >= SERVING_ABI {
        Driver.finding(Level::Info, "WSL 2", route).advise(
            "if libamdf lists no GPU, install AMD's Radeon driver in Windows and run `wsl --shutdown`",
        )
    } else {
        let detail = format!(
            "{route}; libamdf serves such GPUs at ABI {SERVING_ABI} and not at 10, and this \
             program is for ABI {ABI}"
        );
        Driver.finding(Level::Problem, "WSL 2", detail).advise(format_args!(
            "build libamdf at ABI {SERVING_ABI} as docs/getting-started.md shows, set AMDF_LIBRARY \
             to it and run `amdf doctor` for the command that rebuilds this program; or run amdf \
             in Windows itself"
        ))
    };
    vec![finding, nodes::open(root, NODE)]
}
