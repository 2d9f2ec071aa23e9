//! Moving bytes between the program's own memory and any buffer.

use std::iter;

use bytemuck::Pod;

use super::{Pending, Stream, steps};
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::Arena;
use crate::memory::{Buffer, Slice, SliceMut, Use};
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
        target.storage.require_permission(&self.device().0, true)?;
        if data.is_empty() {
            return Ok(self.record());
        }
        let mut arena = match self.uploads.take() {
            Some(arena) => arena,
            None => {
                let builder = Buffer::builder(&self.device().fabric()).device(self.device());
                Arena::new(builder, self.options.staging_bytes)?
            }
        };
        let outcome = self.upload_through(&mut arena, data, target);
        self.uploads = Some(arena);
        outcome.map(|()| self.record())
    }

    fn upload_through(&mut self, arena: &mut Arena, data: &[u8], target: Use<'_>) -> Result<()> {
        let step = arena.max_piece();
        // An upload in parts can fail between them, and must not leave the rest unset.
        self.clear_blank(target, data.len() <= step)?;
        for (start, part) in (0..).step_by(step).zip(data.chunks(step)) {
            let offset = arena.push(part)?;
            let piece = arena.piece(offset, part.len());
            let outcome = self.copy_bytes(piece, target.part(start..start + part.len()));
            arena.hold_until(self.last());
            outcome?;
        }
        Ok(())
    }

    fn copy_bytes(&mut self, source: Use<'_>, target: Use<'_>) -> Result<Event> {
        let copy = steps::copy(&self.device().0, source, target, 1)?;
        // SAFETY: the copy reads `source` and writes `target`.
        unsafe { self.run(iter::once(copy), [source, target].into_iter()) }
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
        source.storage.require_permission(&self.device().0, false)?;
        if source.len > 0 {
            self.clear_blank(source, false)?;
        }
        let element = size_of::<T>();
        let step = (self.options.staging_bytes / 2 / element).max(1) * element;
        let (mut on_its_way, mut spare): (Option<Part<T>>, _) = (None, None);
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

    /// System memory for this GPU to write and the host to read.
    pub(crate) fn staging_buffer<T: Pod>(&mut self, len: usize) -> Result<Buffer<T>> {
        Buffer::zeroed(self.device(), len)
    }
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
