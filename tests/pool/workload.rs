//! Seeded random workloads, which the benchmark runs too.

use amdf::Buffer;
use amdf::memory::Pool;

/// SplitMix64.
pub(crate) struct Random(pub(crate) u64);

impl Random {
    pub(crate) fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % limit as u64) as usize
    }

    /// Every power of two from `least` up to `most` is as likely as any other.
    fn log_uniform(&mut self, least: usize, most: usize) -> usize {
        let low = least << self.below((most / least).ilog2() as usize);
        low + self.below(low)
    }
}

/// Gives a size from the slab size.
pub(crate) type Distribution = fn(&mut Random, usize) -> usize;

pub(crate) const DISTRIBUTIONS: [(&str, Distribution); 6] = [
    ("small", |random, slab| 1 + random.below(slab / 256)),
    ("uniform", |random, slab| 1 + random.below(slab / 8)),
    ("log-uniform", |random, slab| {
        random.log_uniform(slab / 4096, slab)
    }),
    ("powers of two", |random, slab| slab >> random.below(12)),
    ("small with a few large", |random, slab| {
        match random.below(50) {
            0 => slab / 16 + random.below(slab / 2),
            _ => 1 + random.below(slab / 512),
        }
    }),
    ("large", |random, slab| slab / 8 + random.below(slab)),
];

/// Allocates and frees at random with about `slabs` slabs' worth in use. Gives the most that was
/// ever held, less one slab, over the peak in use.
pub(crate) fn churn(
    pool: &Pool,
    slab: usize,
    slabs: usize,
    steps: usize,
    mut distribution: impl FnMut(&mut Random, usize) -> usize,
) -> amdf::Result<f64> {
    let mut random = Random(1);
    let mut live: Vec<Buffer> = Vec::new();
    for _ in 0..steps {
        let bytes = distribution(&mut random, slab);
        while !live.is_empty() && pool.stats().bytes_in_use() as usize + bytes > slabs * slab {
            live.swap_remove(random.below(live.len()));
        }
        live.push(pool.allocate(bytes)?);
        if random.below(4) == 0 {
            live.swap_remove(random.below(live.len()));
        }
    }
    let stats = pool.stats();
    let beyond_one_slab = stats.peak_bytes_held().saturating_sub(slab as u64);
    Ok(beyond_one_slab as f64 / stats.peak_bytes_in_use() as f64)
}
