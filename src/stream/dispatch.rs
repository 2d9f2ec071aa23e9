//! Checking one launch and laying out its arguments, which is the same for AQL and PM4.

use super::argument::Passed;
use super::{Argument, Kernel, Launch};
use crate::error::{Error, ErrorKind, Result};
use crate::format::code_object::ArgumentValue;
use crate::format::{FormatError, aql};

/// On gfx12 a wave finds its workgroup's y and z in the two halves of one register.
const GFX12_MAX_GROUPS: u32 = u16::MAX as u32;

/// One launch of a kernel.
pub(super) struct Dispatch<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) size: Launch,
    arguments: &'a [Argument<'a>],
    /// How many of `arguments` fill a parameter.
    values: usize,
    packed: Option<&'a [u8]>,
    pub(super) kernarg_bytes: usize,
    /// The address of a timer's `TimestampPair`, for the GPU to write the start and end into.
    pub(super) times: Option<u64>,
}

impl<'a> Dispatch<'a> {
    /// Checks that the kernel's GPU can run this size and reach the declared memory.
    pub(super) fn new(
        kernel: &'a Kernel,
        size: Launch,
        arguments: &'a [Argument<'a>],
    ) -> Result<Self> {
        let module = &kernel.module.0;
        if module.gpu.gfx_ip.major == 12 {
            check_gfx12_groups(size.grid)?;
        }
        let (mut values, mut packed) = (0, None);
        for argument in arguments {
            if let Some(bytes) = argument.declared() {
                (bytes.storage).require_permission(&module.device.0, bytes.write)?;
            }
            match argument.0 {
                Passed::Declared(_) => continue,
                Passed::Packed(block) => packed = Some(block),
                Passed::Buffer(_) | Passed::Other(_) => {}
                Passed::Scalar(_) | Passed::PackedScalar(_) => {
                    return Err(Error::invalid("only a recorded launch can take a scalar")
                        .with_hint("pass Argument::value"));
                }
            }
            values += 1;
        }
        let kernarg_bytes = match packed {
            Some(_) if values > 1 => {
                let message = "a packed block holds all parameters, so nothing else can be passed";
                return Err(Error::invalid(message)
                    .with_hint("declare its buffers with Argument::also_reads and also_writes"));
            }
            Some(block) => (kernel.info().packed_kernarg_bytes(block.len())).map_err(invalid)?,
            None => kernel.info().kernarg_bytes(),
        };
        Ok(Self {
            kernel,
            size,
            arguments,
            values,
            packed,
            kernarg_bytes,
            times: None,
        })
    }

    /// Checks the arguments against the kernel, and fills the first `kernarg_bytes` of `block`.
    /// Gives the bytes of shared memory that each workgroup needs.
    pub(super) fn write_kernargs(&self, block: &mut [u8]) -> Result<u32> {
        let (info, module) = (self.kernel.info(), &self.kernel.module.0);
        let (grid, shared_bytes) = (self.size.grid, self.size.shared_bytes);
        let mut values = self
            .arguments
            .iter()
            .filter_map(|argument| match &argument.0 {
                Passed::Buffer(binding) => {
                    let address = binding.inner.address(&module.device.0);
                    Some(ArgumentValue::Buffer(
                        address.expect("its access was checked"),
                    ))
                }
                Passed::Other(value) => Some(*value),
                _ => None,
            });
        // The kernel compares their number with its own first, which a filter does not know.
        let values = (0..self.values).map(|_| values.next().expect("they were counted"));
        let group_bytes = match self.packed {
            Some(packed) => info.write_packed_kernargs(grid, shared_bytes, packed, block),
            None => info.write_kernargs(grid, shared_bytes, values, block),
        }
        .map_err(invalid)?;

        let most = module.gpu.lds_bytes;
        if u64::from(group_bytes) > most {
            let message =
                format!("a workgroup has {most} bytes of shared memory, not {group_bytes}");
            return Err(Error::out_of_range(message));
        }
        Ok(group_bytes)
    }

    /// The body of its AQL packet, once the arguments lie at `kernarg_address`.
    pub(super) fn aql(&self, kernarg_address: u64, group_bytes: u32) -> aql::Dispatch {
        let descriptor = self.kernel.descriptor_address();
        aql::Dispatch::new(descriptor, kernarg_address, self.size.grid)
            .with_private_bytes(self.kernel.info().private_bytes())
            .with_group_bytes(group_bytes)
    }
}

fn check_gfx12_groups(grid: aql::Grid) -> Result<()> {
    for (axis, name) in [(1, "y"), (2, "z")] {
        let groups = grid.work_items()[axis].div_ceil(grid.workgroup()[axis].into());
        if groups > GFX12_MAX_GROUPS {
            let message = format!(
                "gfx12 runs at most {GFX12_MAX_GROUPS} workgroups along {name}, not {groups}"
            );
            return Err(Error::out_of_range(message).with_hint("put the long axis along x"));
        }
    }
    Ok(())
}

fn invalid(error: FormatError) -> Error {
    Error::caused_by(ErrorKind::InvalidArgument, error)
}
