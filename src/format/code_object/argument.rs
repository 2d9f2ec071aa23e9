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

/// A hidden argument whose value is not always zero, as its index in [`Hidden::KINDS`].
#[derive(Clone, Copy, Debug)]
struct Hidden(usize);

impl Hidden {
    /// The name and size of each, in the order of [`values`](Self::values).
    const KINDS: [(&str, usize); 11] = [
        ("hidden_block_count_x", 4),
        ("hidden_block_count_y", 4),
        ("hidden_block_count_z", 4),
        ("hidden_group_size_x", 2),
        ("hidden_group_size_y", 2),
        ("hidden_group_size_z", 2),
        ("hidden_remainder_x", 2),
        ("hidden_remainder_y", 2),
        ("hidden_remainder_z", 2),
        ("hidden_grid_dims", 2),
        ("hidden_dynamic_lds_size", 4),
    ];

    fn named(kind: &str) -> Option<Self> {
        let index = Self::KINDS.iter().position(|&(name, _)| name == kind);
        index.map(Self)
    }

    fn bytes(self) -> usize {
        Self::KINDS[self.0].1
    }

    fn values(grid: Grid, dynamic_group_bytes: u32) -> [u32; Self::KINDS.len()] {
        let (items, group) = (grid.work_items(), grid.workgroup().map(u32::from));
        [
            // These count whole groups only. A group whose index reaches one is the partial one.
            items[0] / group[0],
            items[1] / group[1],
            items[2] / group[2],
            group[0],
            group[1],
            group[2],
            items[0] % group[0],
            items[1] % group[1],
            items[2] % group[2],
            grid.dimensions().into(),
            dynamic_group_bytes,
        ]
    }
}

/// The contents of a kernarg block.
#[derive(Clone, Debug, Default)]
pub(super) struct Signature {
    pub(super) explicit: Vec<Argument>,
    /// The hidden arguments to fill in, each with its offset. The others stay zero.
    hidden: Vec<(Hidden, usize)>,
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

    /// Fills in the hidden arguments of a launch. `kernargs` reaches at least to `end`.
    pub(super) fn write_hidden(&self, grid: Grid, dynamic_group_bytes: u32, kernargs: &mut [u8]) {
        let values = Hidden::values(grid, dynamic_group_bytes);
        for &(hidden, offset) in &self.hidden {
            let value = values[hidden.0];
            // A copy of a known size is one store, where any other is a call.
            if hidden.bytes() == 2 {
                kernargs[offset..offset + 2].copy_from_slice(&(value as u16).to_le_bytes());
            } else {
                kernargs[offset..offset + 4].copy_from_slice(&value.to_le_bytes());
            }
        }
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
