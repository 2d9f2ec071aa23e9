//! AMDGPU code objects (`.hsaco`, version 5 or 6), as clang builds them.
//!
//! ```
//! use amdf::format::aql::{Dispatch, Grid};
//! use amdf::format::code_object::{ArgumentValue::*, CodeObject};
//!
//! # let file = &std::fs::read("tests/data/kernels/vadd.gfx1151.hsaco").unwrap();
//! # let (image_address, kernarg_address, a, b, c) = (0x10000, 0x20000, 0x30000, 0x40000, 0x50000);
//! let code = CodeObject::parse(file)?;
//! code.check_target(11, 5, 1)?;
//! let mut image = vec![0; code.image_bytes()];
//! code.write_image(image_address, &mut image)?;
//!
//! let vadd = code.kernel("vadd")?;
//! let grid = Grid::new(&[1000], &[64])?;
//! let count = 1000_u32.to_le_bytes();
//! let values = [Buffer(a), Buffer(b), Buffer(c), Bytes(&count)];
//! let mut kernargs = vec![0; vadd.kernarg_bytes()];
//! let group_bytes = vadd.write_kernargs(grid, 0, values, &mut kernargs)?;
//! let launch = Dispatch::new(image_address + vadd.descriptor_offset(), kernarg_address, grid)
//!     .with_private_bytes(vadd.private_bytes())
//!     .with_group_bytes(group_bytes);
//! # Ok::<(), amdf::format::FormatError>(())
//! ```

mod argument;
mod elf;
mod image;
mod kernel;
mod message_pack;
mod metadata;
mod target;

use std::fmt;

pub use argument::{Argument, ArgumentKind, ArgumentValue};
pub use kernel::Kernel;

use super::FormatError;
use super::error::Result;
use image::Image;
use target::Target;

/// A checked code object: its loadable image and its kernels.
///
/// The checks cover the file's structure. They say nothing about what its code does.
#[derive(Clone)]
pub struct CodeObject {
    target: Target,
    image: Image,
    image_bytes: usize,
    kernels: Vec<Kernel>,
}

impl CodeObject {
    /// The limit on a file, and on the memory that it asks to be loaded into: 512 MiB.
    pub const MAX_BYTES: usize = 512 << 20;

    /// Checks a file and copies what is needed to load it.
    ///
    /// # Errors
    ///
    /// For a file of another kind or version, a malformed one, one that needs outside symbols or
    /// global constructors, or one past [`MAX_BYTES`](Self::MAX_BYTES).
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let file = elf::File::parse(bytes)?;
        let metadata = metadata::parse(file.metadata()?)?;
        let target = Target::new(metadata.target, file.machine_id())?;
        let image = file.image()?;
        let descriptors = file.descriptor_symbols()?;

        // Instruction fetch runs ahead of the last instruction.
        let mut image_bytes = image.end().next_multiple_of(64) + 192;
        let mut kernels = Vec::new();
        for entry in metadata.kernels {
            let offset = descriptors.get(entry.symbol.as_bytes()).ok_or_else(|| {
                malformed(format_args!("no kernel descriptor {:?}", entry.symbol))
            })?;
            let kernel = Kernel::new(entry, *offset, &image, &target)?;
            image_bytes = image_bytes.max(kernel.prefetch_end());
            kernels.push(kernel);
        }
        Ok(Self {
            target,
            image,
            image_bytes,
            kernels,
        })
    }

    /// The chip that the code was built for, such as `gfx1151`.
    pub fn target(&self) -> &str {
        self.target.name()
    }

    /// Checks that the code was built for the GPU with this `gfx_ip`.
    ///
    /// libamdf reports neither XNACK nor SRAM ECC, so a build for one setting is not checked.
    ///
    /// # Errors
    ///
    /// For any other chip, and for a generic target.
    pub fn check_target(&self, major: u32, minor: u32, stepping: u32) -> Result<()> {
        self.target.check(major, minor, stepping)
    }

    /// How much executable memory the image needs, padding included.
    pub fn image_bytes(&self) -> usize {
        self.image_bytes
    }

    /// The alignment that the image's GPU address needs: a page or more.
    pub fn image_alignment(&self) -> u64 {
        self.image.alignment
    }

    /// Whether the code has variables, so that the GPU must be able to write the image.
    pub fn needs_writable_image(&self) -> bool {
        self.image.has_variables
    }

    /// Fills all of `memory` with the image as the GPU must see it at `address`.
    ///
    /// [Invalidate the instruction cache](super::pm4::Encoder::invalidate_instructions) before
    /// the first launch.
    ///
    /// # Errors
    ///
    /// If `memory` is shorter than [`image_bytes`](Self::image_bytes), or `address` is misaligned
    /// or too high for a relocation. `memory` is then unchanged.
    pub fn write_image(&self, address: u64, memory: &mut [u8]) -> Result<()> {
        check_room("the code image", self.image_bytes, memory)?;
        super::packet::check_range("the code image", address, self.image_bytes as u64, 64)?;
        self.image.write(address, memory)
    }

    /// Every kernel, in the order of the metadata.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The kernel called `name`, which for C++ is the mangled name.
    ///
    /// # Errors
    ///
    /// If there is none; the message lists the first few that there are.
    pub fn kernel(&self, name: &str) -> Result<&Kernel> {
        let found = self.kernels.iter().find(|kernel| kernel.name() == name);
        found.ok_or_else(|| {
            let names: Vec<_> = self.kernels.iter().take(8).map(Kernel::name).collect();
            FormatError::new(format_args!(
                "the code object has no kernel {name:?}; it has {} in all, starting with {names:?}",
                self.kernels.len()
            ))
        })
    }
}

impl fmt::Debug for CodeObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CodeObject")
            .field("target", &self.target())
            .field("image_bytes", &self.image_bytes)
            .field("kernels", &self.kernels)
            .finish_non_exhaustive()
    }
}

fn malformed(cause: impl fmt::Display) -> FormatError {
    FormatError::new(format_args!("malformed code object: {cause}"))
}

#[inline]
fn check_room(what: &str, needed: usize, memory: &[u8]) -> Result<()> {
    if memory.len() < needed {
        return Err(FormatError::new(format_args!(
            "{what} needs {needed} bytes and was given {}",
            memory.len()
        )));
    }
    Ok(())
}
