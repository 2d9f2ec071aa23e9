//! Facts about any endpoint.

use std::fmt;

use crate::macros::{facts, open_enum, open_flags};

/// A provider's opaque identity for an endpoint, device, context or allocation.
///
/// Use it to tell live objects apart. A new object can get the id of one that is gone.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[doc(alias = "amdf_endpoint_id_t", alias = "amdf_device_id_t")]
pub struct Id(pub(crate) [u64; 2]);

impl Id {
    /// The two words of the C ABI.
    pub fn words(self) -> [u64; 2] {
        self.0
    }

    /// The ABI writes "none" as all zeros.
    pub(crate) fn nonzero(words: [u64; 2]) -> Option<Self> {
        (words != [0; 2]).then_some(Self(words))
    }

    pub(crate) fn words_or_zero(id: Option<Self>) -> [u64; 2] {
        id.map_or([0; 2], Self::words)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:016x}", self.0[0], self.0[1])
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Id({self})")
    }
}

open_enum! {
    /// The kind of processor behind an endpoint.
    #[doc(alias = "amdf_engine_kind_t")]
    EngineKind {
        /// The provider could not tell.
        UNKNOWN = AMDF_ENGINE_KIND_UNKNOWN,
        /// A Radeon or Instinct GPU.
        GPU = AMDF_ENGINE_KIND_GPU,
        /// A Ryzen AI NPU.
        XDNA = AMDF_ENGINE_KIND_XDNA,
    }
}

open_flags! {
    /// What the operating system says an endpoint is for.
    #[doc(alias = "amdf_endpoint_type_flags_t")]
    EndpointFlags: u32 {
        /// It can drive a screen.
        DISPLAY_SUPPORTED = AMDF_ENDPOINT_TYPE_FLAG_DISPLAY_SUPPORTED,
        /// It can render graphics.
        RENDER_SUPPORTED = AMDF_ENDPOINT_TYPE_FLAG_RENDER_SUPPORTED,
        /// It only computes.
        COMPUTE_ONLY = AMDF_ENDPOINT_TYPE_FLAG_COMPUTE_ONLY,
        /// It is emulated.
        SOFTWARE_DEVICE = AMDF_ENDPOINT_TYPE_FLAG_SOFTWARE_DEVICE,
    }
}

facts! {
    /// An endpoint's PCI identity. A value that the platform does not report is 0.
    #[derive(Copy)]
    #[doc(alias = "amdf_pci_info_t")]
    PciInfo {
        /// The vendor id: `0x1002` for GPUs, `0x1022` for NPUs.
        vendor_id: u32,
        /// The device id.
        device_id: u32,
        /// The id of the board's vendor.
        subsystem_vendor_id: u32,
        /// The id of the board.
        subsystem_device_id: u32,
        /// The revision id.
        revision_id: u32,
    }

    /// A PCI function's address. It prints as `lspci -D` does, such as `0000:c5:00.0`.
    #[derive(Copy, Hash)]
    #[doc(alias = "amdf_endpoint_pci_address_t", alias = "bdf")]
    PciAddress {
        /// The domain, or segment.
        domain: u32,
        /// The bus.
        bus: u32,
        /// The device on that bus.
        device: u32,
        /// The function of that device.
        function: u32,
    }

    /// Where an endpoint sits in the machine.
    #[doc(alias = "amdf_endpoint_info_t")]
    EndpointInfo {
        /// Its PCI identity.
        pci: PciInfo,
        /// Where it is on the PCI bus, if the provider says. Libraries before ABI 17 do not.
        pci_address: Option<PciAddress>,
        /// The operating system's name for it, for matching it up with Vulkan or DXGI.
        native_identity: Option<NativeIdentity>,
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            domain,
            bus,
            device,
            function,
        } = self;
        write!(f, "{domain:04x}:{bus:02x}:{device:02x}.{function:x}")
    }
}

/// How the operating system identifies an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "amdf_endpoint_native_identity_t")]
pub enum NativeIdentity {
    /// A render or accelerator node.
    #[non_exhaustive]
    LinuxDevice {
        /// The node's major number.
        major: u32,
        /// The node's minor number.
        minor: u32,
    },
    /// A display adapter.
    #[non_exhaustive]
    WindowsAdapter {
        /// The adapter's LUID, with its high part in the upper 32 bits.
        luid: u64,
        /// The physical adapter within it.
        physical_adapter_index: u32,
    },
    /// A kind of identity that this crate does not know.
    #[non_exhaustive]
    Unknown {
        /// Its `amdf_endpoint_native_identity_type_t`.
        raw_type: u32,
    },
}
