//! Moving bytes between the program's own memory and any buffer.

use std::iter;

use bytemuck::Pod;

use super::{Pending, Stream, StreamBuilder, steps};
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::Arena;
use crate::memory::{Buffer, Pool, Slice, SliceMut, Use, Uses};
use crate::queue::Event;

impl Stream {
    /// Copies `data` to `target` in stream order. `data` is free again when this returns.
    ///
    /// It goes through [bounded staging memory](super::StreamBuilder::staging_bytes), so a large
    /// upload waits for its earlier parts.
    ///
    /// # Errors
    ///
    /// As for [`copy`](Self::copy).
    pub fn upload<'t, T: Pod>(
        &mut self,
        data: &[T],
        target: impl Into<SliceMut<'t, T>>,
    ) -> Result<Event> {
        let (data, target) = (bytemuck::cast_slice(data), target.into().inner);
        steps::check_lengths(data.len(), target.len, size_of::<T>())?;
        target.storage.require_permission(&self.gpu().0, true)?;
        if data.is_empty() {
            return Ok(self.record());
        }
        let mut arena = match self.uploads.take() {
            Some(arena) => arena,
            None => {
                let builder = Buffer::builder(&self.gpu().fabric()).device(self.gpu());
                Arena::new(builder, self.options.staging_bytes)?
            }
        };
        let outcome = self.overwrite(target, |stream| {
            stream.upload_through(&mut arena, data, target)
        });
        self.uploads = Some(arena);
        outcome
    }

    fn upload_through(&mut self, arena: &mut Arena, data: &[u8], target: Use<'_>) -> Result<Event> {
        let step = arena.max_piece();
        for (start, part) in (0..).step_by(step).zip(data.chunks(step)) {
            let offset = arena.push(part)?;
            let piece = arena.piece(offset, part.len());
            let outcome = self.copy_bytes(piece, target.part(start..start + part.len()));
            arena.hold_until(self.last());
            outcome?;
        }
        Ok(self.record())
    }

    fn copy_bytes(&mut self, source: Use<'_>, target: Use<'_>) -> Result<Event> {
        let copy = steps::copy(&self.gpu().0, source, target, 1)?;
        // SAFETY: the copy reads `source` and writes `target`.
        unsafe { self.run(iter::once(copy), Uses::new(&[source, target])) }
    }

    /// Takes a copy of `source` as it is at this place in the stream, for the host to collect.
    ///
    /// A source larger than half the [staging memory](super::StreamBuilder::staging_bytes) is read
    /// in parts, and this waits for all but the last.
    ///
    /// # Errors
    ///
    /// As for [`copy`](Self::copy), and if there is no room for the result.
    pub fn read_back<'s, T: Pod>(&mut self, source: impl Into<Slice<'s, T>>) -> Result<Pending<T>> {
        let source = source.into();
        let mut elements = Vec::new();
        elements.try_reserve_exact(source.len()).map_err(|_| {
            let message = format!("no room in host memory for {} bytes", source.inner.len);
            Error::new(ErrorKind::ResourceExhausted, message)
        })?;
        let last = self.read_in_parts(source.inner, |part| elements.extend_from_slice(part))?;
        Ok(Pending::new(elements, last, self.record()))
    }

    /// Copies `source` into `into`, and sleeps until it is there.
    ///
    /// # Errors
    ///
    /// As for [`copy`](Self::copy) and [`Event::wait`].
    pub fn download<'s, T: Pod>(
        &mut self,
        source: impl Into<Slice<'s, T>>,
        into: &mut [T],
    ) -> Result<()> {
        let source = source.into().inner;
        steps::check_lengths(source.len, size_of_val(into), size_of::<T>())?;
        let mut rest = into;
        let mut take = |part: &[T]| {
            let (next, after) = std::mem::take(&mut rest).split_at_mut(part.len());
            next.copy_from_slice(part);
            rest = after;
        };
        let last = self.read_in_parts(source, &mut take)?;
        last.map_or(Ok(()), |last| last.finish(take))
    }

    /// Hands `take` all parts but the last, which is still on its way. The GPU copies one part
    /// while the host takes the one before.
    fn read_in_parts<T: Pod>(
        &mut self,
        source: Use<'_>,
        mut take: impl FnMut(&[T]),
    ) -> Result<Option<Part<T>>> {
        source.storage.require_permission(&self.gpu().0, false)?;
        self.clear_blank(source)?;
        let element = size_of::<T>();
        let step = self.part_len::<T>() * element;
        let mut on_its_way: Option<Part<T>> = None;
        let mut spare = None;
        for start in (0..source.len).step_by(step) {
            let bytes = step.min(source.len - start);
            let mut buffer = match spare.take() {
                Some(buffer) => buffer,
                None => self.staging_buffer(bytes / element)?,
            };
            let target = Use::writing(&mut buffer.storage).part(0..bytes);
            let event = self.copy_bytes(source.part(start..start + bytes), target)?;
            let part = Part {
                buffer,
                len: bytes / element,
                event,
            };
            if let Some(earlier) = on_its_way.replace(part) {
                earlier.finish(&mut take)?;
                spare = Some(earlier.buffer);
            }
        }
        Ok(on_its_way)
    }

    /// The most elements in one part of a read-back.
    fn part_len<T>(&self) -> usize {
        (self.options.staging_bytes / 2 / size_of::<T>()).max(1)
    }

    /// At least `len` elements of system memory, for this GPU to write and the host to read. They
    /// hold earlier results.
    pub(crate) fn staging_buffer<T: Pod>(&mut self, len: usize) -> Result<Buffer<T>> {
        // A pool reuses a block of over an eighth of a slab only for the same size, so those have one.
        let pooled_len = match len * size_of::<T>() > self.options.staging_bytes / 8 {
            true => len.max(self.part_len::<T>()),
            false => len,
        };
        let pool = match &self.read_backs {
            Some(pool) => pool,
            None => self.read_backs.insert(read_back_pool(&self.options)?),
        };
        // What the pool has no room or alignment for is not worth keeping afterwards either.
        pool.allocate(pooled_len)
            .or_else(|error| match error.kind() {
                ErrorKind::ResourceExhausted | ErrorKind::InvalidArgument => {
                    Buffer::zeroed(&self.options.device, len)
                }
                _ => Err(error),
            })
    }
}

fn read_back_pool(options: &StreamBuilder) -> Result<Pool> {
    /// A few of the largest pages that a driver rounds a slab up to.
    const MIN_BUDGET: usize = 256 << 10;
    let memory = Buffer::builder(&options.device.fabric()).device(&options.device);
    let pool = Pool::with_slab_bytes(&memory, options.staging_bytes)?;
    pool.set_budget(Some(MIN_BUDGET.max(2 * options.staging_bytes) as u64));
    Ok(pool)
}

/// Part of a read-back, in staging memory.
pub(super) struct Part<T: Pod> {
    buffer: Buffer<T>,
    len: usize,
    event: Event,
}

impl<T: Pod> Part<T> {
    pub(super) fn finish(&self, take: impl FnOnce(&[T])) -> Result<()> {
        self.event.wait()?;
        self.buffer.view(..self.len).map(take)
    }
}
