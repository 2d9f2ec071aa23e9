//! Waiting for something that cannot wake us.

use std::thread;
use std::time::{Duration, Instant};

/// Short jobs end within this, and are spared the cost of waking up.
const SPIN: Duration = Duration::from_micros(50);
/// A sleep is this fraction of the time waited so far, which bounds the delay that it adds.
const SLEEP_DIVISOR: u32 = 8;
const MAX_SLEEP: Duration = Duration::from_millis(2);

/// Paces a polling loop: a short spin, then ever longer sleeps.
pub(crate) struct Backoff {
    /// Set at the second pause, so that a wait that ends at once reads no clock.
    start: Option<Instant>,
    paused: bool,
    timeout: Option<Duration>,
}

impl Backoff {
    #[inline]
    pub(crate) fn new(timeout: Option<Duration>) -> Self {
        Self {
            start: None,
            paused: false,
            timeout,
        }
    }

    /// Lets some time pass, or gives `false` if there is none left.
    #[inline]
    pub(crate) fn pause(&mut self) -> bool {
        if !std::mem::replace(&mut self.paused, true) {
            return self.timeout != Some(Duration::ZERO);
        }
        let waited = self.start.get_or_insert_with(Instant::now).elapsed();
        let left = self
            .timeout
            .map_or(Duration::MAX, |timeout| timeout.saturating_sub(waited));
        if waited < SPIN {
            std::hint::spin_loop();
        } else {
            thread::sleep((waited / SLEEP_DIVISOR).min(MAX_SLEEP).min(left));
        }
        !left.is_zero()
    }
}
