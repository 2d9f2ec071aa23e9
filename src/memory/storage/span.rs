//! The part of a buffer that is owed cache work.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The smallest range that covers all that were added. Adding needs the buffer exclusively.
#[derive(Default)]
pub(super) struct Span {
    start: AtomicUsize,
    /// 0 when empty. Clearing releases the cache work that emptied it.
    end: AtomicUsize,
}

impl Span {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.end.load(Acquire) == 0
    }

    #[inline]
    pub(super) fn get(&self) -> Range<usize> {
        self.start.load(Relaxed)..self.end.load(Acquire)
    }

    #[inline]
    pub(super) fn add(&self, range: Range<usize>) {
        let (start, end) = match self.get() {
            _ if range.is_empty() => return,
            Range { end: 0, .. } => (range.start, range.end),
            old => (old.start.min(range.start), old.end.max(range.end)),
        };
        self.start.store(start, Relaxed);
        self.end.store(end, Relaxed);
    }

    pub(super) fn clear(&self) {
        self.end.store(0, Release);
    }
}
