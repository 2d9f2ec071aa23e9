use super::malformed;
use crate::format::FormatError;
use crate::format::error::Result;

/// `EF_AMDGPU_MACH` values of LLVM 19 for the chips that libamdf drives. A newer chip is known by
/// its name in the metadata alone.
const MACHINES: &[(u8, &str)] = &[
    (0x2f, "gfx906"),
    (0x30, "gfx908"),
    (0x3f, "gfx90a"),
    (0x41, "gfx1100"),
    (0x43, "gfx1150"),
    (0x44, "gfx1103"),
    (0x46, "gfx1101"),
    (0x47, "gfx1102"),
    (0x48, "gfx1200"),
    (0x4a, "gfx1151"),
    (0x4c, "gfx942"),
    (0x4e, "gfx1201"),
    (0x55, "gfx1152"),
];

#[derive(Clone, Debug)]
pub(super) struct Target(String);

impl Target {
    /// `target_id` is as in `amdgcn-amd-amdhsa--gfx942:xnack-`.
    pub(super) fn new(target_id: &str, machine_id: u8) -> Result<Self> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
        let name = (target_id.split_once("--"))
            .and_then(|(_, chip)| chip.split(':').next())
            .filter(|name| name.starts_with("gfx") && name.bytes().all(is_plain))
            .ok_or_else(|| malformed(format_args!("unknown target {target_id:?}")))?;
        let contradicts = |&(id, known): &(u8, &str)| (id == machine_id) != (known == name);
        if MACHINES.iter().any(contradicts) {
            return Err(malformed(format_args!(
                "the metadata is for {name} and the ELF header for machine {machine_id:#x}"
            )));
        }
        Ok(Self(name.to_owned()))
    }

    pub(super) fn name(&self) -> &str {
        &self.0
    }

    pub(super) fn check(&self, major: u32, minor: u32, stepping: u32) -> Result<()> {
        let gpu = format!("gfx{major}{minor}{stepping:x}");
        if gpu == self.0 {
            return Ok(());
        }
        Err(FormatError::new(format_args!(
            "the code object is for {} and the GPU is a {gpu}; build it with -mcpu={gpu}",
            self.0
        )))
    }

    /// How far past a kernel's entry the GPU may fetch before it starts.
    pub(super) fn prefetch_bytes(&self, rsrc3: u32) -> usize {
        let field_mask = match &self.0["gfx".len()..] {
            chip if chip.starts_with('9') || chip.starts_with("10") => 0,
            chip if chip.starts_with("11") => 0x3f,
            _ => 0xff,
        };
        128 * (rsrc3 >> 4 & field_mask) as usize
    }
}
