//! Seeded random choices.
#![allow(dead_code, reason = "each suite uses a part")]

use std::ops::Range;

/// SplitMix64 from the given seed. Unlike a crate's generator, its sequence never changes.
pub(crate) struct Random(pub(crate) u64);

impl Random {
    fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub(crate) fn below(&mut self, end: usize) -> usize {
        (self.word() % end as u64) as usize
    }

    /// Every power of two from `least` up to `most` is as likely as any other.
    pub(crate) fn log_uniform(&mut self, least: usize, most: usize) -> usize {
        let low = least << self.below((most / least).ilog2() as usize);
        low + self.below(low)
    }

    pub(crate) fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub(crate) fn bytes(&mut self, len: usize) -> Vec<u8> {
        let words: Vec<u64> = (0..len.div_ceil(8)).map(|_| self.word()).collect();
        bytemuck::cast_slice(&words)[..len].to_vec()
    }

    /// Up to `most`. Sizes around a cache line are as likely as large ones.
    pub(crate) fn size(&mut self, most: usize) -> usize {
        match self.below(4) {
            0 => most,
            1 => self.below(most + 1),
            _ => self.below(most.min(200) + 1),
        }
    }

    /// `len` bytes somewhere in `within`.
    pub(crate) fn place(&mut self, len: usize, within: Range<usize>) -> Range<usize> {
        let start = within.start + self.size(within.len() - len);
        start..start + len
    }

    pub(crate) fn part(&mut self, within: Range<usize>) -> Range<usize> {
        let len = self.size(within.len());
        self.place(len, within)
    }

    pub(crate) fn pick<'a, T>(&mut self, items: &'a mut [T]) -> Option<&'a mut T> {
        (!items.is_empty()).then(|| &mut items[self.below(items.len())])
    }

    pub(crate) fn take<T>(&mut self, items: &mut Vec<T>) -> Option<T> {
        (!items.is_empty()).then(|| items.swap_remove(self.below(items.len())))
    }

    pub(crate) fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len() {
            items.swap(last, self.below(last + 1));
        }
    }
}
