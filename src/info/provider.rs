//! Facts about the library that serves a fabric.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::macros::open_enum;

open_enum! {
    /// How long the driver state that a fabric acquires may last.
    #[doc(alias = "amdf_native_lifetime_t")]
    Lifetime {
        /// Until the process ends. This allows registering host memory with a Linux GPU. But a
        /// second fabric with this lifetime can get `EBUSY` from that GPU, even after the first is
        /// gone.
        PROCESS = AMDF_NATIVE_LIFETIME_PROCESS,
        /// Until the fabric is gone. Such fabrics do not get in the way of each other. A Linux GPU
        /// needs version 1.19 of the KFD driver for this.
        INSTANCE = AMDF_NATIVE_LIFETIME_INSTANCE,
    }
}

/// Whether devices are real or simulated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ProviderKind {
    /// A library that is not this project's mock.
    Vendor,
    /// The mock, however it was loaded. Its times say nothing about hardware.
    Mock,
}

impl fmt::Display for ProviderKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Vendor => "vendor",
            Self::Mock => "mock",
        })
    }
}

/// The library that serves a fabric, and the versions agreed with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provider {
    pub(crate) kind: ProviderKind,
    pub(crate) path: Option<PathBuf>,
    pub(crate) fallback: bool,
    pub(crate) gpu_version: Option<u32>,
    pub(crate) xdna_version: Option<u32>,
    pub(crate) observation_version: Option<u32>,
}

impl Provider {
    /// Whether this is the mock.
    pub fn kind(&self) -> ProviderKind {
        self.kind
    }

    /// The path or name it was loaded by; `None` for one linked into the program.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Whether the mock is used because no library was found.
    pub fn is_fallback(&self) -> bool {
        self.fallback
    }

    /// The core ABI, which is always the one this crate was built for.
    pub fn abi_version(&self) -> u32 {
        amdf_sys::AMDF_ABI_VERSION_LATEST
    }

    /// The version of the GPU extension, if the library has it.
    pub fn gpu_version(&self) -> Option<u32> {
        self.gpu_version
    }

    /// The version of the XDNA extension, if the library has it.
    pub fn xdna_version(&self) -> Option<u32> {
        self.xdna_version
    }

    /// The version of the observation extension, if the library has it.
    pub fn observation_version(&self) -> Option<u32> {
        self.observation_version
    }
}
