//! Facts about counters.

use std::num::{NonZeroU32, NonZeroU64};

use crate::macros::facts;

facts! {
    /// The rate and width of a counter. Two counters of one rate need not share an epoch.
    #[derive(Copy)]
    #[doc(alias = "amdf_observation_clock_info_t")]
    ClockInfo {
        /// Ticks per second, if known.
        frequency_hz: Option<NonZeroU64>,
        /// How many bits count before the value wraps, if known.
        counter_bits: Option<NonZeroU32>,
    }
}
