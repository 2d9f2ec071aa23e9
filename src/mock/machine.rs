//! The machines that the mock can simulate.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// A simulated machine. It displays as, and parses from, its name in `AMDF_MOCK_MACHINE`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Machine {
    /// `strix-halo`: a gfx1151 GPU and an NPU that share system memory.
    #[default]
    StrixHalo,
    /// `strix-point`: a gfx1150 GPU and an NPU that share system memory.
    StrixPoint,
    /// `rx7900xtx`: a gfx1100 GPU with local memory.
    Rx7900Xtx,
    /// `rx9070xt`: a gfx1201 GPU with local memory.
    Rx9070Xt,
    /// `mi300x-8`: eight gfx942 GPUs with local memory and no PM4 queues.
    Mi300x8,
    /// `strix-halo-windows`: Strix Halo as the Windows provider reports it, with kernel queues only.
    StrixHaloWindows,
    /// `none`: a provider that finds no device.
    None,
}

impl Machine {
    /// Every machine.
    pub const ALL: &[Self] = &[
        Self::StrixHalo,
        Self::StrixPoint,
        Self::Rx7900Xtx,
        Self::Rx9070Xt,
        Self::Mi300x8,
        Self::StrixHaloWindows,
        Self::None,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::StrixHalo => "strix-halo",
            Self::StrixPoint => "strix-point",
            Self::Rx7900Xtx => "rx7900xtx",
            Self::Rx9070Xt => "rx9070xt",
            Self::Mi300x8 => "mi300x-8",
            Self::StrixHaloWindows => "strix-halo-windows",
            Self::None => "none",
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Machine {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        if let Some(&machine) = Self::ALL.iter().find(|machine| machine.name() == name) {
            return Ok(machine);
        }
        let names = Vec::from_iter(Self::ALL.iter().map(|machine| machine.name())).join(", ");
        let message = format!("no machine is named {name:?}; choose from {names}");
        Err(Error::invalid(message))
    }
}
