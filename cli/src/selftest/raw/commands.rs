//! The command bytes that cases submit.

use amdf::format::xdna::{Geometry, Transaction};
use amdf::format::{Compare, aql, pm4, sdma};
use amdf::native::*;

use super::{AQL, PM4, SDMA, Transfer, XDNA};
use crate::selftest::check::{Outcome, Stop};

type GpuInfo = amdf_gpu_endpoint_info_t;
type Family = amdf_queue_family_info_t;

/// What a copy writes to its fence when it is done.
pub(crate) const COMPLETED: u32 = 0x600d_f00d;

fn pm4_encoder(gpu: &GpuInfo, family: &Family) -> Outcome<pm4::Encoder> {
    // Guessing at the cache control of an unknown chip could hang it.
    pm4::Encoder::new(family.format_features, gpu.gfx_ip.major, gpu.gfx_ip.minor)
        .map_err(Stop::skip)
}

pub(crate) fn engine_name(family: &Family) -> &'static str {
    match family.command_type {
        PM4 => "PM4",
        SDMA => "SDMA",
        AQL => "AQL",
        XDNA => "XDNA",
        _ => "unknown",
    }
}

pub(crate) fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Packets that do nothing. `length` is in words, and a multiple of eight.
pub(crate) fn padding(gpu: &GpuInfo, family: &Family, length: usize) -> Outcome<Vec<u32>> {
    if family.command_type == SDMA {
        return Ok(vec![sdma::NOP; length]);
    }
    let encoder = pm4_encoder(gpu, family)?;
    let mut words = vec![0; length];
    for packet in words.chunks_mut(256) {
        packet[0] = encoder.nop(packet.len())?;
    }
    Ok(words)
}

pub(crate) fn copy(
    gpu: &GpuInfo,
    family: &Family,
    transfer: &Transfer,
    fence: u64,
) -> Outcome<Vec<u32>> {
    let &Transfer {
        source,
        destination,
        length,
    } = transfer;
    let mut words = Vec::new();
    if family.command_type == SDMA {
        let encoder = sdma::Encoder::new(family.format_features)?;
        words.extend(encoder.acquire().into_iter().flatten());
        words.extend(encoder.copy(source, destination, length)?.flatten());
        words.extend(encoder.release().into_iter().flatten());
        words.extend(encoder.fence(fence, COMPLETED)?);
    } else {
        let encoder = pm4_encoder(gpu, family)?;
        words.extend_from_slice(&encoder.barrier());
        words.extend(encoder.copy(source, destination, length)?.flatten());
        words.extend(encoder.drain());
        words.extend_from_slice(&encoder.barrier());
        words.extend(encoder.write(fence, COMPLETED)?);
        words.extend_from_slice(&encoder.pad(words.len()));
    }
    Ok(words)
}

/// An AQL packet that waits for nothing and then counts a signal down.
pub(crate) fn barrier(signal: u64) -> Outcome<[u32; 16]> {
    Ok(aql::Encoder::new(0).barrier_and(aql::Header::SYSTEM, &[], signal)?)
}

/// Packets that take the AQL signal at `signal` from 1 to 0.
pub(crate) fn clear_signal(gpu: &GpuInfo, family: &Family, signal: u64) -> Outcome<Vec<u32>> {
    let value = signal + aql::Signal::VALUE_OFFSET as u64;
    Ok(match family.command_type {
        AQL => barrier(signal)?.to_vec(),
        SDMA => sdma::Encoder::new(family.format_features)?
            .fence(value, 0)?
            .to_vec(),
        _ => {
            let encoder = pm4_encoder(gpu, family)?;
            padded(encoder, &encoder.write(value, 0)?)
        }
    })
}

/// Packets that block their queue, without a time limit, until the AQL signal at `signal` is 0.
pub(crate) fn await_signal(gpu: &GpuInfo, family: &Family, signal: u64) -> Outcome<Vec<u32>> {
    let value = signal + aql::Signal::VALUE_OFFSET as u64;
    Ok(match family.command_type {
        AQL => aql::Encoder::new(0)
            .barrier_and(aql::Header::SYSTEM, &[signal], 0)?
            .to_vec(),
        SDMA => sdma::Encoder::new(family.format_features)?
            .wait(value, Compare::Equal, 0, u32::MAX)?
            .to_vec(),
        _ => {
            let encoder = pm4_encoder(gpu, family)?;
            padded(encoder, &encoder.wait(value, Compare::Equal, 0, u32::MAX)?)
        }
    })
}

fn padded(encoder: pm4::Encoder, packet: &[u32]) -> Vec<u32> {
    [packet, &encoder.pad(packet.len())].concat()
}

/// A no-op, then each timer marker followed by another.
pub(crate) fn transaction(context: &amdf_xdna_context_info_t, markers: &[u32]) -> Outcome<Vec<u8>> {
    let mut builder = Transaction::builder(Geometry::aie2p(context.logical_column_count as u8));
    builder.noop();
    for &id in markers {
        builder.record_timer(id).noop();
    }
    Ok(builder.build()?.as_bytes().to_vec())
}
