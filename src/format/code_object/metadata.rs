//! The fields of the AMDGPU metadata note that a loader needs.

use super::malformed;
use super::message_pack::Reader;
use crate::format::FormatError;
use crate::format::error::Result;

pub(super) struct Metadata<'a> {
    pub(super) target: &'a str,
    pub(super) kernels: Vec<KernelEntry<'a>>,
}

#[derive(Default)]
pub(super) struct KernelEntry<'a> {
    pub(super) name: &'a str,
    pub(super) symbol: &'a str,
    pub(super) arguments: Vec<ArgumentEntry<'a>>,
    pub(super) kernarg_bytes: u32,
    pub(super) kernarg_alignment: u32,
    pub(super) max_workgroup_items: u32,
    pub(super) required_workgroup: Option<[u32; 3]>,
    pub(super) needs_whole_workgroups: bool,
    pub(super) uses_dynamic_stack: bool,
}

#[derive(Default)]
pub(super) struct ArgumentEntry<'a> {
    pub(super) kind: &'a str,
    pub(super) name: Option<&'a str>,
    pub(super) type_name: Option<&'a str>,
    pub(super) offset: u32,
    pub(super) bytes: u32,
    pub(super) pointee_alignment: Option<u32>,
}

pub(super) fn parse(note: &[u8]) -> Result<Metadata<'_>> {
    let (mut target, mut kernels) = (None, None);
    Reader(note).map(|key, value| {
        match key {
            "amdhsa.target" => target = Some(value.text()?),
            "amdhsa.kernels" => kernels = Some(value.array(kernel)?),
            _ => value.skip()?,
        }
        Ok(())
    })?;
    Ok(Metadata {
        target: required(target, "amdhsa.target")?,
        kernels: required(kernels, "amdhsa.kernels")?,
    })
}

fn required<T>(value: Option<T>, key: &str) -> Result<T> {
    value.ok_or_else(|| malformed(format_args!("the metadata has no {key}")))
}

fn kernel<'a>(reader: &mut Reader<'a>) -> Result<KernelEntry<'a>> {
    let mut entry = KernelEntry::default();
    let (mut name, mut symbol, mut kind) = (None, None, "normal");
    let (mut kernarg_bytes, mut alignment, mut max_items) = (None, None, None);
    reader.map(|key, value| {
        match key {
            ".name" => name = Some(value.text()?),
            ".symbol" => symbol = Some(value.text()?),
            ".kind" => kind = value.text()?,
            ".args" => entry.arguments = value.array(argument)?,
            ".kernarg_segment_size" => kernarg_bytes = Some(value.integer()?),
            ".kernarg_segment_align" => alignment = Some(value.integer()?),
            ".max_flat_workgroup_size" => max_items = Some(value.integer()?),
            ".reqd_workgroup_size" => entry.required_workgroup = workgroup(value)?,
            ".uniform_work_group_size" => entry.needs_whole_workgroups = value.flag()?,
            ".uses_dynamic_stack" => entry.uses_dynamic_stack = value.flag()?,
            _ => value.skip()?,
        }
        Ok(())
    })?;
    if kind == "init" {
        return Err(FormatError::new(
            "the code object has global constructors, which this loader does not run",
        ));
    }
    Ok(KernelEntry {
        name: required(name, ".name")?,
        symbol: required(symbol, ".symbol")?,
        kernarg_bytes: required(kernarg_bytes, ".kernarg_segment_size")?,
        kernarg_alignment: required(alignment, ".kernarg_segment_align")?,
        max_workgroup_items: required(max_items, ".max_flat_workgroup_size")?,
        ..entry
    })
}

fn workgroup(reader: &mut Reader<'_>) -> Result<Option<[u32; 3]>> {
    if reader.array_len()? != 3 {
        return Err(malformed(".reqd_workgroup_size does not have 3 entries"));
    }
    let size = [reader.integer()?, reader.integer()?, reader.integer()?];
    Ok((size != [0; 3]).then_some(size))
}

fn argument<'a>(reader: &mut Reader<'a>) -> Result<ArgumentEntry<'a>> {
    let mut entry = ArgumentEntry::default();
    let (mut kind, mut offset, mut bytes) = (None, None, None);
    reader.map(|key, value| {
        match key {
            ".value_kind" => kind = Some(value.text()?),
            ".offset" => offset = Some(value.integer()?),
            ".size" => bytes = Some(value.integer()?),
            ".name" => entry.name = Some(value.text()?),
            ".type_name" => entry.type_name = Some(value.text()?),
            ".pointee_align" => entry.pointee_alignment = Some(value.integer()?),
            _ => value.skip()?,
        }
        Ok(())
    })?;
    Ok(ArgumentEntry {
        kind: required(kind, ".value_kind")?,
        offset: required(offset, ".offset")?,
        bytes: required(bytes, ".size")?,
        ..entry
    })
}
