//! How a case ends early: skipped for a missing capability, or failed.

use std::fmt::Display;
use std::panic::Location;

/// Why a case did not pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Skip(String),
    Fail(String),
}

pub(crate) type Outcome<T = ()> = Result<T, Stop>;

impl Stop {
    /// A failure that names the line of the check, for whoever reads the bug report.
    #[track_caller]
    pub(crate) fn fail(message: impl Display) -> Self {
        let place = Location::caller();
        let file = place.file().replace('\\', "/");
        let file = file.rsplit("selftest/").next().unwrap_or(&file);
        Self::Fail(format!("{message} ({file}:{})", place.line()))
    }

    pub(crate) fn skip(reason: impl Display) -> Self {
        Self::Skip(reason.to_string())
    }
}

/// Lets cases on the safe API use `?`. They check capabilities first, so any error is a failure.
impl From<amdf::Error> for Stop {
    #[track_caller]
    fn from(error: amdf::Error) -> Self {
        Self::fail(error)
    }
}

impl From<amdf::format::FormatError> for Stop {
    #[track_caller]
    fn from(error: amdf::format::FormatError) -> Self {
        Self::fail(error)
    }
}

/// Fails the case unless the condition holds.
macro_rules! ensure {
    ($condition:expr) => {
        ensure!($condition, "expected {}", stringify!($condition))
    };
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::selftest::check::Stop::fail(format_args!($($message)+)));
        }
    };
}

/// Fails the case unless the first value equals the second.
macro_rules! ensure_eq {
    ($actual:expr, $expected:expr) => {
        match (&$actual, &$expected) {
            (actual, expected) => ensure!(
                actual == expected,
                "{} is {actual:?}, expected {expected:?}",
                stringify!($actual)
            ),
        }
    };
}

/// Skips the case, with a reason, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {
        if !$condition {
            return Err($crate::selftest::check::Stop::skip(format_args!($($reason)+)));
        }
    };
}

/// Fails at the first byte that differs.
#[track_caller]
pub(crate) fn same_bytes(actual: &[u8], expected: &[u8]) -> Outcome {
    ensure_eq!(actual.len(), expected.len());
    match actual.iter().zip(expected).position(|(a, b)| a != b) {
        None => Ok(()),
        Some(at) => Err(Stop::fail(format_args!(
            "byte {at} of {} is {:#04x}, expected {:#04x}",
            actual.len(),
            actual[at],
            expected[at]
        ))),
    }
}

/// In how many places two lists of one length differ.
pub(crate) fn differing<T: PartialEq>(actual: &[T], expected: &[T]) -> usize {
    assert_eq!(actual.len(), expected.len());
    actual.iter().zip(expected).filter(|(a, b)| a != b).count()
}

/// Bytes that differ with the seed and do not repeat by page, so a misplaced range shows.
pub(crate) fn pattern(seed: u64, length: u64) -> Vec<u8> {
    let byte = |index: u64| (index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8;
    (0..length).map(|at| byte((seed << 32) + at)).collect()
}

/// Whether all of `bits` are set.
pub(crate) fn has<T: Copy + PartialEq + std::ops::BitAnd<Output = T>>(set: T, bits: T) -> bool {
    set & bits == bits
}

/// Turns a skip into `None`, for a part of a case that is optional.
pub(crate) fn optional<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(Stop::Skip(_)) => Ok(None),
        other => other.map(Some),
    }
}
