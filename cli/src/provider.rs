//! Choosing the provider, and naming it in reports.

use std::fmt;

use amdf::info::Provider;
use amdf::{Fabric, FabricBuilder};
use serde::Serialize;

use crate::output;

/// Opens the provider that the environment selects. When no libamdf is installed and
/// `AMDF_PROVIDER` does not forbid it, that is the mock, and standard error says so.
pub(crate) fn open() -> amdf::Result<Fabric> {
    open_with(Fabric::builder())
}

/// As [`open`], with the options of `builder`.
pub(crate) fn open_with(builder: FabricBuilder) -> amdf::Result<Fabric> {
    let fabric = builder.mock_fallback(true).open()?;
    if fabric.provider().is_fallback() {
        output::warn(if cfg!(target_os = "macos") {
            "AMD makes no libamdf for macOS, so this runs on the mock"
        } else {
            "no libamdf was found, so this runs on the mock; `amdf doctor` says why"
        });
    }
    Ok(fabric)
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ProviderSummary {
    kind: String,
    path: Option<String>,
    abi_version: u32,
    gpu_version: Option<u32>,
    xdna_version: Option<u32>,
    observation_version: Option<u32>,
}

impl ProviderSummary {
    pub(crate) fn of(provider: &Provider) -> Self {
        Self {
            kind: provider.kind().to_string(),
            path: provider.path().map(|path| path.display().to_string()),
            abi_version: provider.abi_version(),
            gpu_version: provider.gpu_version(),
            xdna_version: provider.xdna_version(),
            observation_version: provider.observation_version(),
        }
    }
}

impl fmt::Display for ProviderSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)?;
        if let Some(path) = &self.path {
            write!(f, " ({path})")?;
        }
        write!(f, ", ABI {}", self.abi_version)?;
        for (name, version) in [
            ("GPU", self.gpu_version),
            ("XDNA", self.xdna_version),
            ("observation", self.observation_version),
        ] {
            match version {
                Some(version) => write!(f, ", {name} extension {version}")?,
                None => write!(f, ", no {name} extension")?,
            }
        }
        Ok(())
    }
}
