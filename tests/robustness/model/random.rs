use std::ops::Range;

/// A seeded source of choices.
pub(super) struct Random(fastrand::Rng);

impl Random {
    pub(super) fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub(super) fn below(&mut self, end: usize) -> usize {
        self.0.usize(..end)
    }

    pub(super) fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub(super) fn bytes(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.0.fill(&mut bytes);
        bytes
    }

    /// Up to `most`. Sizes around a cache line are as likely as large ones.
    pub(super) fn size(&mut self, most: usize) -> usize {
        match self.below(4) {
            0 => most,
            1 => self.below(most + 1),
            _ => self.below(most.min(200) + 1),
        }
    }

    /// `len` bytes somewhere in `within`.
    pub(super) fn place(&mut self, len: usize, within: Range<usize>) -> Range<usize> {
        let start = within.start + self.size(within.len() - len);
        start..start + len
    }

    pub(super) fn part(&mut self, within: Range<usize>) -> Range<usize> {
        let len = self.size(within.len());
        self.place(len, within)
    }

    pub(super) fn pick<'a, T>(&mut self, items: &'a mut [T]) -> Option<&'a mut T> {
        self.0.choice(items)
    }

    pub(super) fn take<T>(&mut self, items: &mut Vec<T>) -> Option<T> {
        (!items.is_empty()).then(|| items.swap_remove(self.below(items.len())))
    }

    pub(super) fn shuffle<T>(&mut self, items: &mut [T]) {
        self.0.shuffle(items);
    }
}
