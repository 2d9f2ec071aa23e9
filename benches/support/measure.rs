//! Timing that holds up on a busy machine.

use std::time::Instant;

use super::{Error, Result};

/// One side of a case. It does its work so many times, checks the effect, and gives the
/// nanoseconds that one time took.
pub(crate) type Work = Box<dyn FnMut(u32) -> Result<f64>>;

/// The mean nanoseconds of `step`, which is given its index. Each use is a function of its own.
#[inline(never)]
pub(crate) fn time<E: Into<Error>>(
    repeats: u32,
    mut step: impl FnMut(u32) -> std::result::Result<(), E>,
) -> Result<f64> {
    let start = Instant::now();
    for index in 0..repeats {
        step(index).map_err(Into::into)?;
    }
    Ok(start.elapsed().as_secs_f64() * 1e9 / f64::from(repeats))
}

/// The median of each side over `rounds`, after one round to warm up. The sides take turns, and
/// take turns at going first, so noise meets them all alike.
pub(crate) fn medians(sides: &mut [Work], rounds: usize, repeats: u32) -> Result<Vec<f64>> {
    let mut samples = vec![Vec::new(); sides.len()];
    for round in 0..=rounds {
        for turn in 0..sides.len() {
            let side = (round + turn) % sides.len();
            samples[side].push(sides[side](repeats)?);
        }
    }
    let median = |mut samples: Vec<f64>| {
        samples[1..].sort_by(f64::total_cmp);
        samples[1 + rounds / 2]
    };
    Ok(samples.into_iter().map(median).collect())
}
