//! Facts about counters.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use crate::macros::facts;

facts! {
    /// The rate and width of a counter. Two counters with the same rate need not start from the
    /// same zero.
    ///
    /// In the default value both are unknown.
    #[derive(Copy, Default)]
    #[doc(alias = "amdf_observation_clock_info_t")]
    ClockInfo {
        /// Ticks per second, if known.
        frequency_hz: Option<NonZeroU64>,
        /// How many bits count before the value wraps, if known.
        counter_bits: Option<NonZeroU32>,
    }
}

impl ClockInfo {
    /// Describes a counter. As in the C ABI, 0 stands for unknown.
    pub const fn new(frequency_hz: u64, counter_bits: u32) -> Self {
        Self {
            frequency_hz: NonZeroU64::new(frequency_hz),
            counter_bits: NonZeroU32::new(counter_bits),
        }
    }

    /// How long `ticks` last, rounded down to a nanosecond; `None` if the rate is unknown.
    pub fn duration(&self, ticks: u64) -> Option<Duration> {
        let hz = self.frequency_hz?.get();
        let nanoseconds = u128::from(ticks % hz) * 1_000_000_000 / u128::from(hz);
        Some(Duration::new(ticks / hz, nanoseconds as u32))
    }
}
