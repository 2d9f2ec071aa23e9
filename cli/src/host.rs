//! This program and the system it runs on, as a bug report needs them.

use std::env::consts;
use std::path::Path;
use std::{fmt, fs};

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Host {
    amdf_version: &'static str,
    os: &'static str,
    architecture: &'static str,
    kernel: Option<String>,
}

impl Host {
    /// `root` is the folder that holds `proc`.
    pub(crate) fn under(root: &Path) -> Self {
        let kernel = fs::read_to_string(root.join("proc/sys/kernel/osrelease")).ok();
        // Wine shows a program the files of the system below it.
        let kernel = kernel.filter(|_| cfg!(unix) || root != Path::new("/"));
        Self {
            amdf_version: env!("CARGO_PKG_VERSION"),
            os: consts::OS,
            architecture: consts::ARCH,
            kernel: kernel.map(|release| release.trim().to_owned()),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "amdf {} on {} {}",
            self.amdf_version, self.os, self.architecture
        )?;
        match &self.kernel {
            Some(release) => write!(f, ", kernel {release}"),
            None => Ok(()),
        }
    }
}
