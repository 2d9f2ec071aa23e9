//! Transfers that are recorded once and replayed.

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
            match self
                .touched
                .iter_mut()
                .find(|old| (old.buffer, old.write) == (new.buffer, new.write))
            {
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
        for (index, touched) in self.touched.iter().enumerate() {
            let grants = |binding: &Binding<'_>| {
                let bytes = binding.inner;
                let covers = |start| {
                    start <= touched.addresses.start
                        && touched.addresses.end <= start + bytes.len as u64
                };
                // Submitting checks only the permission that the binding itself needs.
                let readable = || bytes.storage.require_permission(&self.device.0, false);
                bytes.address(&self.device.0).is_ok_and(covers)
                    && (bytes.write == touched.write || (bytes.write && readable().is_ok()))
            };
            // Bindings in the order of first use are found at once.
            if !bindings.get(index).is_some_and(grants) && !bindings.iter().any(grants) {
                return Err(touched.unbound());
            }
        }
        Ok(())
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
