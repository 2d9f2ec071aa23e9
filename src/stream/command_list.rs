//! Transfers that are recorded once and replayed.

use std::collections::HashMap;
use std::ops::Range;

use bytemuck::Pod;

use super::steps::{self, Step};
use crate::error::{Error, Result};
use crate::fabric::Device;
use crate::gpu::Op;
use crate::memory::{Binding, Slice, SliceMut, Use};

/// Copies and fills, checked once and then [replayed](super::Stream::replay) together.
///
/// The list holds addresses and no buffers, so those stay free to be refilled between replays.
/// Each replay names them again, which is what protects them.
///
/// ```
/// # let gpu = amdf::mock::Mock::new(amdf::mock::Machine::StrixHalo)?.open()?.open_gpu()?;
/// use amdf::{Buffer, Stream, memory::Binding, stream::CommandList};
///
/// let mut input = Buffer::<u32>::zeroed(&gpu, 2)?;
/// let mut output = Buffer::<u32>::zeroed(&gpu, 3)?;
/// let mut list = CommandList::new(&gpu);
/// list.copy(&input, output.slice_mut(1..)?)?;
/// list.fill(output.slice_mut(..1)?, 0xff)?;
///
/// let mut stream = Stream::new(&gpu)?;
/// for frame in 0..3 {
///     input.write(0, &[frame, frame])?;
///     stream.replay(&list, &[Binding::read(&input), Binding::write(&mut output)])?.wait()?;
///     assert_eq!(output.view(..)?, [0xff, frame, frame]);
/// }
/// # Ok::<(), amdf::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CommandList {
    device: Device,
    pub(super) steps: Vec<Step>,
    /// For each buffer, the smallest address range that covers all that is read, and likewise all
    /// that is written.
    touched: Vec<Touched>,
    /// The index in `touched` for a buffer's address and whether it is written.
    touched_index: HashMap<(u64, bool), usize>,
}

#[derive(Clone, Debug)]
struct Touched {
    /// The address of the buffer's first byte.
    buffer: u64,
    addresses: Range<u64>,
    write: bool,
}

impl CommandList {
    /// Starts an empty list for streams of `gpu`.
    pub fn new(gpu: &Device) -> Self {
        Self {
            device: gpu.clone(),
            steps: Vec::new(),
            touched: Vec::new(),
            touched_index: HashMap::new(),
        }
    }

    /// Records a [`Stream::copy`](super::Stream::copy), to run after all that was recorded before.
    ///
    /// # Errors
    ///
    /// If the lengths differ, or if either was not made for this GPU or lacks the permission. The
    /// list is then unchanged.
    pub fn copy<'s, 't, T: Pod>(
        &mut self,
        source: impl Into<Slice<'s, T>>,
        target: impl Into<SliceMut<'t, T>>,
    ) -> Result<()> {
        let (source, target) = (source.into().inner, target.into().inner);
        let copy = steps::copy(&self.device.0, source, target, size_of::<T>())?;
        self.record([Step::Op(copy)], &[source, target])
    }

    /// Records a [`Stream::fill`](super::Stream::fill), to run after all that was recorded before.
    ///
    /// # Errors
    ///
    /// As for [`copy`](Self::copy).
    pub fn fill<'t, T: Pod>(&mut self, target: impl Into<SliceMut<'t, T>>, value: T) -> Result<()> {
        let (target, element) = (target.into().inner, bytemuck::bytes_of(&value));
        let steps = steps::fill(target.address(&self.device.0)?, target.len as u64, element);
        let read = Use {
            write: false,
            ..target
        };
        if steps::fill_reads_target(element) {
            self.record(steps, &[target, read])
        } else {
            self.record(steps, &[target])
        }
    }

    fn record(&mut self, steps: impl IntoIterator<Item = Step>, uses: &[Use<'_>]) -> Result<()> {
        let device = &self.device.0;
        let describe = |bytes: &Use<'_>| {
            bytes.storage.require_permission(device, bytes.write)?;
            let (buffer, start) = (bytes.storage.address(device)?, bytes.address(device)?);
            Ok(Touched {
                buffer,
                addresses: start..start + bytes.len as u64,
                write: bytes.write,
            })
        };
        let touched = uses.iter().map(describe).collect::<Result<Vec<_>>>()?;
        if touched.iter().all(|new| new.addresses.is_empty()) {
            return Ok(());
        }
        for new in touched {
            let index = self.touched_index.entry((new.buffer, new.write));
            let index = *index.or_insert(self.touched.len());
            match self.touched.get_mut(index) {
                Some(Touched { addresses: old, .. }) => {
                    *old = old.start.min(new.addresses.start)..old.end.max(new.addresses.end);
                }
                None => self.touched.push(new),
            }
        }
        if !self.steps.is_empty() {
            self.steps.push(Step::Op(Op::Order));
        }
        self.steps.extend(steps);
        Ok(())
    }

    /// Fails unless the list is for `gpu` and `bindings` allow all that the steps do.
    pub(super) fn check(&self, gpu: &Device, bindings: &[Binding<'_>]) -> Result<()> {
        if self.device != *gpu {
            return Err(Error::invalid(
                "the command list was recorded for another device",
            ));
        }
        let mut sorted = [None, None];
        for (index, touched) in self.touched.iter().enumerate() {
            let Range { start, end } = touched.addresses;
            let allowed = |binding: &Binding<'_>| allowed_addresses(gpu, binding, touched.write);
            let grants = |binding: &Binding<'_>| {
                allowed(binding).is_some_and(|range| range.start <= start && end <= range.end)
            };
            // Bindings in the order of first use are found at once.
            let is_granted = if bindings.get(index).is_some_and(grants) {
                true
            } else if bindings.len() <= FEW_BINDINGS {
                bindings.iter().any(grants)
            } else {
                sorted[usize::from(touched.write)]
                    .get_or_insert_with(|| SortedRanges::new(bindings.iter().filter_map(allowed)))
                    .one_covers(start..end)
            };
            if !is_granted {
                return Err(touched.unbound());
            }
        }
        Ok(())
    }
}

/// Up to this many bindings are searched one by one, which allocates nothing.
const FEW_BINDINGS: usize = 32;

/// The addresses that `binding` lets `gpu` write, or read.
fn allowed_addresses(gpu: &Device, binding: &Binding<'_>, write: bool) -> Option<Range<u64>> {
    let bytes = binding.inner;
    // Submitting checks only the permission that the binding itself needs.
    let is_readable = || bytes.storage.require_permission(&gpu.0, false).is_ok();
    let start = bytes.address(&gpu.0).ok()?;
    (bytes.write == write || (bytes.write && is_readable()))
        .then(|| start..start + bytes.len as u64)
}

/// Address ranges in the order of their starts. Each end is the highest of all up to there.
struct SortedRanges(Vec<Range<u64>>);

impl SortedRanges {
    fn new(ranges: impl Iterator<Item = Range<u64>>) -> Self {
        let mut ranges = Vec::from_iter(ranges);
        ranges.sort_unstable_by_key(|range| range.start);
        let mut highest = 0;
        for range in &mut ranges {
            highest = range.end.max(highest);
            range.end = highest;
        }
        Self(ranges)
    }

    fn one_covers(&self, wanted: Range<u64>) -> bool {
        let count = self.0.partition_point(|range| range.start <= wanted.start);
        self.0[..count]
            .last()
            .is_some_and(|range| wanted.end <= range.end)
    }
}

impl Touched {
    fn unbound(&self) -> Error {
        let (start, end) = (
            self.addresses.start - self.buffer,
            self.addresses.end - self.buffer,
        );
        let verb = if self.write { "writes" } else { "reads" };
        Error::invalid(format!(
            "the list {verb} bytes {start}..{end} of the buffer at {:#x}, which no binding allows",
            self.buffer
        ))
    }
}
