//! Reading and writing through a buffer's host pointer.

use std::ops::Range;
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use crate::abi::HostView;

/// Mapped bytes. Every access checks its bounds. The caller must rule out conflicting access.
pub(super) struct HostBytes {
    pointer: NonNull<u8>,
    len: usize,
}

// SAFETY: the safe methods are atomic, and the others leave exclusion to their callers.
unsafe impl Send for HostBytes {}
// SAFETY: threads that share it can only use the atomic methods, or promise exclusion themselves.
unsafe impl Sync for HostBytes {}

impl HostBytes {
    /// # Safety
    ///
    /// `range` of `view` is backed for as long as the result is used.
    pub(super) unsafe fn new(view: &HostView, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= view.len);
        Self {
            // SAFETY: the range was just checked against the view.
            pointer: unsafe { view.pointer.add(range.start) },
            len: range.len(),
        }
    }

    pub(super) fn pointer(&self) -> NonNull<u8> {
        self.pointer
    }

    #[inline]
    fn at(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset <= self.len && len <= self.len - offset);
        self.pointer.as_ptr().wrapping_add(offset)
    }

    /// # Safety
    ///
    /// The bytes have been set, and nothing writes them while they are borrowed.
    #[inline]
    pub(super) unsafe fn slice(&self, range: Range<usize>) -> &[u8] {
        // SAFETY: the caller promises set bytes with no writer, and `at` checks the bounds.
        unsafe { slice::from_raw_parts(self.at(range.start, range.len()), range.len()) }
    }

    /// # Safety
    ///
    /// The bytes have been set, and nothing else touches them while they are borrowed.
    #[inline]
    #[expect(clippy::mut_from_ref, reason = "the bytes are not part of `self`")]
    pub(super) unsafe fn slice_mut(&self, range: Range<usize>) -> &mut [u8] {
        // SAFETY: the caller promises set bytes with no other user, and `at` checks the bounds.
        unsafe { slice::from_raw_parts_mut(self.at(range.start, range.len()), range.len()) }
    }

    /// # Safety
    ///
    /// The bytes have been set, and nothing writes them meanwhile.
    #[inline]
    pub(super) unsafe fn read(&self, offset: usize, into: &mut [u8]) {
        // SAFETY: the caller promises set bytes with no writer, so `into` lies elsewhere. `at`
        // checks the bounds.
        unsafe {
            ptr::copy_nonoverlapping(self.at(offset, into.len()), into.as_mut_ptr(), into.len())
        }
    }

    /// # Safety
    ///
    /// Nothing else touches the bytes meanwhile.
    #[inline]
    pub(super) unsafe fn write(&self, offset: usize, data: &[u8]) {
        // SAFETY: the caller promises that nothing else uses the bytes, so `data` lies elsewhere.
        // `at` checks the bounds.
        unsafe { ptr::copy_nonoverlapping(data.as_ptr(), self.at(offset, data.len()), data.len()) }
    }

    /// # Safety
    ///
    /// Nothing else touches the bytes meanwhile.
    pub(super) unsafe fn zero(&self) {
        // SAFETY: the caller promises that nothing else uses the bytes.
        unsafe { self.pointer.write_bytes(0, self.len) }
    }

    /// The bytes as atomics: single ones up to a word boundary, words, and single ones again.
    fn atomics(&self, offset: usize, len: usize) -> (&[AtomicU8], &[AtomicU64], &[AtomicU8]) {
        // SAFETY: `at` checks the bounds, and atomics may be changed by others at any time.
        unsafe { slice::from_raw_parts(self.at(offset, len).cast::<AtomicU8>(), len).align_to() }
    }

    /// Copies out bytes that may be changing. The copy may be torn.
    pub(super) fn read_volatile(&self, offset: usize, into: &mut [u8]) {
        let (head, words, tail) = self.atomics(offset, into.len());
        let (into_head, rest) = into.split_at_mut(head.len());
        let (into_words, into_tail) = rest.as_chunks_mut();
        for (byte, atomic) in into_head
            .iter_mut()
            .chain(into_tail)
            .zip(head.iter().chain(tail))
        {
            *byte = atomic.load(Relaxed);
        }
        for (word, atomic) in into_words.iter_mut().zip(words) {
            *word = atomic.load(Relaxed).to_ne_bytes();
        }
    }

    /// Copies over bytes that others may be reading or changing.
    pub(super) fn write_volatile(&self, offset: usize, data: &[u8]) {
        let (head, words, tail) = self.atomics(offset, data.len());
        let (data_head, rest) = data.split_at(head.len());
        let (data_words, data_tail) = rest.as_chunks();
        for (byte, atomic) in data_head
            .iter()
            .chain(data_tail)
            .zip(head.iter().chain(tail))
        {
            atomic.store(*byte, Relaxed);
        }
        for (word, atomic) in data_words.iter().zip(words) {
            atomic.store(u64::from_ne_bytes(*word), Relaxed);
        }
    }
}
