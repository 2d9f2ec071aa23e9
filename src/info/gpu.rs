//! Facts about GPUs.

use std::fmt;

use crate::macros::{facts, open_enum, open_flags};

open_enum! {
    /// A GPU's hardware family. Use it to describe a device, not to decide what it can do.
    #[doc(alias = "amdf_gpu_architecture_t")]
    GpuArchitecture {
        /// Newer or older than this crate knows.
        UNKNOWN = AMDF_GPU_ARCHITECTURE_UNKNOWN,
        /// Graphics Core Next.
        GCN = AMDF_GPU_ARCHITECTURE_GCN,
        /// Radeon.
        RDNA = AMDF_GPU_ARCHITECTURE_RDNA,
        /// Instinct.
        CDNA = AMDF_GPU_ARCHITECTURE_CDNA,
    }
}

open_flags! {
    /// What an open GPU supports. It can depend on the fabric's [`Lifetime`](super::Lifetime).
    #[doc(alias = "amdf_gpu_device_features_t")]
    GpuFeatures: u64 {
        /// Host pages can be registered with it.
        HOST_REGISTRATION = AMDF_GPU_DEVICE_FEATURE_HOST_REGISTRATION,
        /// It can be closed and opened again within one fabric.
        DEVICE_RECREATION = AMDF_GPU_DEVICE_FEATURE_DEVICE_RECREATION,
        /// It has memory of its own.
        LOCAL_MEMORY = AMDF_GPU_DEVICE_FEATURE_LOCAL_MEMORY,
        /// The host can map the GPU's own memory.
        HOST_VISIBLE_LOCAL_MEMORY = AMDF_GPU_DEVICE_FEATURE_HOST_VISIBLE_LOCAL_MEMORY,
    }
}

facts! {
    /// A graphics IP version. It prints as the compiler's target name, such as `gfx1151`.
    #[derive(Copy, Hash)]
    GfxIp {
        /// The major version.
        major: u32,
        /// The minor version.
        minor: u32,
        /// The stepping.
        stepping: u32,
    }

    /// A GPU's target and compute topology.
    #[doc(alias = "amdf_gpu_endpoint_info_t")]
    GpuInfo {
        /// The instruction set.
        gfx_ip: GfxIp,
        /// The hardware family.
        architecture: GpuArchitecture,
        /// The silicon revision that compilers know, which is not the PCI revision.
        asic_revision: u32,
        /// Lanes in a wavefront.
        wavefront_size: u32,
        /// Working compute units over all dies.
        compute_units: u32,
        /// Waves that one compute unit holds at once.
        waves_per_compute_unit: u32,
        /// How many waves of one compute unit can use scratch memory.
        scratch_waves_per_compute_unit: u32,
        /// Bytes of local data share in a compute unit.
        lds_bytes: u64,
        /// The number of compute dies (XCCs).
        xccs: u32,
        /// Shader engines on each die.
        shader_engines_per_xcc: u32,
        /// The number that ROCm's tools print in hexadecimal after `GPU-`. It is `None` if the GPU
        /// has none or the library is too old to report it.
        #[doc(alias = "uuid")]
        unique_id: Option<u64>,
    }

    /// The facts about a GPU that are known only once it is open.
    #[doc(alias = "amdf_gpu_device_info_t")]
    GpuDeviceInfo {
        /// The features that it supports.
        features: GpuFeatures,
    }
}

impl fmt::Display for GfxIp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "gfx{}{:x}{:x}", self.major, self.minor, self.stepping)
    }
}
