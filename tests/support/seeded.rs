//! Property tests that try the same cases on every run.

use proptest::prelude::ProptestConfig;
use proptest::test_runner::RngSeed;

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(0xa3df),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}
