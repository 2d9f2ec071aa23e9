//! Seeded random workloads, which the benchmark runs too.

#[path = "../support/random.rs"]
mod random;

use amdf::Buffer;
use amdf::memory::Pool;

pub(crate) use self::random::Random;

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
