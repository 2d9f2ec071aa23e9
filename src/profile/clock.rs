//! Readings that know which counter they are of.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::info::{ClockInfo, Id};
use crate::queue::QueueId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Host,
    /// The second host clock of a driver's sample.
    System,
    Queue(QueueId),
    Driver {
        device: Id,
        family: u32,
    },
    Other(u64),
}

/// One counter, between one reset and the next. Equal rates do not make clocks equal.
///
/// This crate makes the clocks of the readings that it takes. Make your own for ticks that you get
/// from raw packets or from a file.
///
/// ```
/// use std::time::Duration;
///
/// use amdf::{info::ClockInfo, profile::Clock};
///
/// let info = ClockInfo::new(100_000_000, 36);
/// let clock = Clock::new(info);
/// let wrapped = clock.ticks(5).since(clock.ticks((1 << 36) - 5))?;
/// assert_eq!(wrapped.duration(), Some(Duration::from_nanos(100)));
/// assert!(clock.ticks(5).since(Clock::new(info).ticks(0)).is_err());
/// # Ok::<(), amdf::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    pub(super) source: Source,
    /// The device's reset epoch.
    pub(super) epoch: u64,
    pub(super) info: ClockInfo,
}

impl Clock {
    /// A clock that is unrelated to every other.
    pub fn new(info: ClockInfo) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self::of(Source::Other(COUNT.fetch_add(1, Relaxed)), 0, info)
    }

    pub(super) fn of(source: Source, epoch: u64, info: ClockInfo) -> Self {
        Self {
            source,
            epoch,
            info,
        }
    }

    /// Its rate and width.
    pub fn info(&self) -> ClockInfo {
        self.info
    }

    /// A reading of it. Bits past the counter's width are dropped.
    pub fn ticks(&self, value: u64) -> Ticks {
        Ticks {
            value: value & self.mask().unwrap_or(u64::MAX),
            clock: *self,
        }
    }

    fn mask(&self) -> Option<u64> {
        let bits = self.info.counter_bits?.get().min(u64::BITS);
        Some(u64::MAX >> (u64::BITS - bits))
    }
}

/// One reading of a [`Clock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticks {
    value: u64,
    clock: Clock,
}

impl Ticks {
    /// The counter's value.
    pub fn value(self) -> u64 {
        self.value
    }

    /// The clock that it is of.
    pub fn clock(self) -> Clock {
        self.clock
    }

    /// The interval from `earlier` to this reading.
    ///
    /// On a counter of known width it is the shorter way round: a wrap is counted through, and
    /// readings half the range or more apart count as [reversed](Interval::is_reversed). A counter
    /// of unknown width is not assumed to wrap.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the readings are of different
    /// clocks, or a reset lies between them.
    pub fn since(self, earlier: Self) -> Result<Interval> {
        if self.clock != earlier.clock {
            return Err(unrelated(self.clock, earlier.clock));
        }
        let ticks = match self.clock.mask() {
            None => i128::from(self.value) - i128::from(earlier.value),
            Some(mask) => match self.value.wrapping_sub(earlier.value) & mask {
                forward if forward <= mask / 2 => forward.into(),
                forward => i128::from(forward) - i128::from(mask) - 1,
            },
        };
        Ok(Interval {
            ticks,
            clock: self.clock.info,
        })
    }
}

#[cold]
fn unrelated(one: Clock, other: Clock) -> Error {
    if one.source == other.source && one.epoch != other.epoch {
        return Error::invalid("the device was reset between the two readings");
    }
    Error::invalid("the two readings are of different clocks, which share no epoch")
        .with_hint("relate each to the host clock with a Correlation")
}

/// The distance between two readings of one clock.
///
/// It prints as a duration where it has one, and as ticks otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    ticks: i128,
    clock: ClockInfo,
}

impl Interval {
    /// Its length in ticks, negative if it is reversed.
    pub fn ticks(self) -> i128 {
        self.ticks
    }

    /// Whether its end was stamped before its start.
    pub fn is_reversed(self) -> bool {
        self.ticks < 0
    }

    /// Its length at the clock's nominal rate, rounded down to a nanosecond. `None` if the rate is
    /// unknown or the interval is reversed.
    pub fn duration(self) -> Option<Duration> {
        self.clock.duration(self.ticks.try_into().ok()?)
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.duration() {
            Some(duration) => fmt::Debug::fmt(&duration, f),
            None => f.pad(&format!("{} ticks", self.ticks)),
        }
    }
}
