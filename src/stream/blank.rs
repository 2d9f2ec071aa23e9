//! Giving memory without a host view the zeros that it counts as holding.

use super::Stream;
use crate::error::Result;
use crate::memory::Use;
use crate::queue::Event;

impl Stream {
    /// Makes `bytes` ready for work that may read them, or write only some of them.
    #[inline]
    pub(super) fn clear_blank(&mut self, bytes: Use<'_>) -> Result<()> {
        match bytes.storage.is_blank() && bytes.len > 0 {
            true => self.clear(bytes),
            false => Ok(()),
        }
    }

    /// A reader leaves the buffer blank, and so clears only its own part.
    #[cold]
    fn clear(&mut self, bytes: Use<'_>) -> Result<()> {
        bytes.storage.require_permission(&self.gpu().0, true)?;
        if !bytes.write {
            return self.fill_bytes(bytes, &[0]).map(drop);
        }
        let whole = Use {
            start: 0,
            len: bytes.storage.len(),
            ..bytes
        };
        self.overwrite(whole, |stream| stream.fill_bytes(whole, &[0]))
            .map(drop)
    }

    /// Has `write` set every byte of `target`, which is not empty.
    #[inline]
    pub(super) fn overwrite(
        &mut self,
        target: Use<'_>,
        write: impl FnOnce(&mut Self) -> Result<Event>,
    ) -> Result<Event> {
        if target.len < target.storage.len() {
            self.clear_blank(target)?;
        }
        let was_blank = target.storage.is_blank();
        let outcome = write(self);
        // It can fail between two submissions, of which the first has ended the blankness.
        if was_blank && outcome.is_err() {
            target.storage.restore_blank();
        }
        outcome
    }
}
