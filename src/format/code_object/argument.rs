//! A kernel's arguments: those that its caller passes, and the hidden ones of the launch.

use std::ops::Range;

use super::malformed;
use super::metadata::ArgumentEntry;
use crate::format::aql::Grid;
use crate::format::error::Result;

/// The hidden arguments that point at services of AMD's runtime, in a code object of `version`.
fn runtime_services(version: u32) -> &'static [&'static str] {
    const SERVICES: [&str; 6] = [
        "hidden_hostcall_buffer",
        "hidden_multigrid_sync_arg",
        "hidden_default_queue",
        "hidden_completion_action",
        // Version 5 added these two.
        "hidden_heap_v1",
        "hidden_queue_ptr",
    ];
    if version == 4 {
        &SERVICES[..4]
    } else {
        &SERVICES
    }
}

/// Which [`ArgumentValue`] a parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ArgumentKind {
    /// A pointer to global memory.
    Buffer,
    /// A number or a struct, by value.
    Bytes,
    /// An OpenCL `__local` pointer.
    Shared,
}

/// What a launch passes for one parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ArgumentValue<'a> {
    /// A GPU address.
    Buffer(u64),
    /// The little-endian bytes of a value, of exactly the parameter's size.
    Bytes(&'a [u8]),
    /// How many bytes of shared memory (LDS) each workgroup gets for a `__local` pointer.
    Shared(u32),
}

/// A parameter that the kernel's source declares.
#[derive(Clone, Debug)]
pub struct Argument {
    kind: ArgumentKind,
    name: Option<String>,
    type_name: Option<String>,
    pub(super) place: Range<usize>,
    pub(super) pointee_alignment: u32,
}

impl Argument {
    /// Which value it takes.
    pub fn kind(&self) -> ArgumentKind {
        self.kind
    }

    /// Its name in the source, if the compiler kept it.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Its type in the source, if the compiler kept it.
    pub fn type_name(&self) -> Option<&str> {
        self.type_name.as_deref()
    }

    /// Where it lies in the kernarg block.
    pub fn offset(&self) -> usize {
        self.place.start
    }

    /// Its size in the kernarg block.
    pub fn bytes(&self) -> usize {
        self.place.len()
    }
}

/// A hidden argument whose value is not always zero. The number is the axis.
#[derive(Clone, Copy, Debug)]
pub(super) enum Hidden {
    BlockCount(usize),
    GroupSize(usize),
    Remainder(usize),
    Dimensions,
    DynamicGroupBytes,
}

impl Hidden {
    fn named(kind: &str) -> Option<Self> {
        let (stem, suffix) = kind.strip_prefix("hidden_")?.rsplit_once('_')?;
        let axis = ["x", "y", "z"].iter().position(|&axis| axis == suffix);
        match (stem, suffix) {
            ("block_count", _) => axis.map(Self::BlockCount),
            ("group_size", _) => axis.map(Self::GroupSize),
            ("remainder", _) => axis.map(Self::Remainder),
            ("grid", "dims") => Some(Self::Dimensions),
            ("dynamic_lds", "size") => Some(Self::DynamicGroupBytes),
            _ => None,
        }
    }

    pub(super) fn bytes(self) -> usize {
        match self {
            Self::BlockCount(_) | Self::DynamicGroupBytes => 4,
            Self::GroupSize(_) | Self::Remainder(_) | Self::Dimensions => 2,
        }
    }

    pub(super) fn value(self, grid: Grid, dynamic_group_bytes: u32) -> u32 {
        let (items, group) = (grid.work_items(), grid.workgroup().map(u32::from));
        match self {
            // This counts whole groups only. A group whose index reaches it is the partial one.
            Self::BlockCount(axis) => items[axis] / group[axis],
            Self::GroupSize(axis) => group[axis],
            Self::Remainder(axis) => items[axis] % group[axis],
            Self::Dimensions => grid.dimensions().into(),
            Self::DynamicGroupBytes => dynamic_group_bytes,
        }
    }
}

/// The contents of a kernarg block.
#[derive(Clone, Debug, Default)]
pub(super) struct Signature {
    pub(super) explicit: Vec<Argument>,
    /// The hidden arguments to fill in, each with its offset. The others stay zero.
    pub(super) hidden: Vec<(Hidden, usize)>,
    /// The kind of the first argument that the kernel needs and nobody can supply.
    pub(super) unsupported: Option<String>,
    /// Where the hidden arguments that follow the last explicit one start, if there are any.
    pub(super) hidden_start: Option<usize>,
    /// Where the last argument ends.
    pub(super) end: usize,
}

impl Signature {
    pub(super) fn new(entries: &[ArgumentEntry<'_>], version: u32) -> Result<Self> {
        // An optimised build lists only the services that it uses. An unoptimised one lists them
        // all, used or not, and would never run if that counted against it.
        let services = runtime_services(version);
        let is_listed = |service: &&str| entries.iter().any(|entry| entry.kind == *service);
        let lists_every_service = services.iter().all(is_listed);

        let mut signature = Self::default();
        for entry in entries {
            let start = entry.offset as usize;
            let place = start..start.saturating_add(entry.bytes as usize);
            if start < signature.end {
                return Err(malformed(format_args!(
                    "the argument at offset {start} overlaps the one before it"
                )));
            }
            signature.end = place.end;
            if entry.kind.starts_with("hidden_") {
                signature.hidden_start.get_or_insert(start);
            } else {
                signature.hidden_start = None;
            }
            match entry.kind {
                "global_buffer" => signature.add(entry, place, ArgumentKind::Buffer)?,
                "by_value" => signature.add(entry, place, ArgumentKind::Bytes)?,
                "dynamic_shared_pointer" => signature.add(entry, place, ArgumentKind::Shared)?,
                "hidden_none"
                | "hidden_global_offset_x"
                | "hidden_global_offset_y"
                | "hidden_global_offset_z" => {}
                kind if lists_every_service && services.contains(&kind) => {}
                kind => match Hidden::named(kind) {
                    Some(hidden) => {
                        check_size(entry, hidden.bytes())?;
                        signature.hidden.push((hidden, start));
                    }
                    None => _ = signature.unsupported.get_or_insert_with(|| kind.to_owned()),
                },
            }
        }
        Ok(signature)
    }

    fn add(
        &mut self,
        entry: &ArgumentEntry<'_>,
        place: Range<usize>,
        kind: ArgumentKind,
    ) -> Result<()> {
        match kind {
            ArgumentKind::Buffer => check_size(entry, 8)?,
            ArgumentKind::Shared => check_size(entry, 4)?,
            ArgumentKind::Bytes => {}
        }
        self.explicit.push(Argument {
            kind,
            name: entry.name.map(str::to_owned),
            type_name: entry.type_name.map(str::to_owned),
            place,
            pointee_alignment: entry.pointee_alignment.unwrap_or(16).max(1),
        });
        Ok(())
    }
}

fn check_size(entry: &ArgumentEntry<'_>, bytes: usize) -> Result<()> {
    if entry.bytes as usize != bytes {
        return Err(malformed(format_args!(
            "a {} argument has {} bytes, not {bytes}",
            entry.kind, entry.bytes
        )));
    }
    Ok(())
}
