//! Assertions on errors and on bytes.
#![allow(dead_code, reason = "each suite uses a part")]

use std::fmt::Debug;

use amdf::{Error, ErrorKind, Result};

/// Checks the kind of an error, and that its text names the cause.
#[track_caller]
pub(crate) fn assert_error(error: &Error, kind: ErrorKind, cause: &str) {
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(cause), "{cause:?} in: {error}");
}

/// Checks that `outcome` is such an error, and returns it for further checks.
#[track_caller]
pub(crate) fn fails(
    outcome: Result<impl Debug, impl Into<Error>>,
    kind: ErrorKind,
    cause: &str,
) -> Error {
    let error = outcome.map_err(Into::into).unwrap_err();
    assert_error(&error, kind, cause);
    error
}

/// [`fails`], where the error is of no further use.
#[track_caller]
pub(crate) fn assert_fails(
    outcome: Result<impl Debug, impl Into<Error>>,
    kind: ErrorKind,
    cause: &str,
) {
    fails(outcome, kind, cause);
}

/// Like `assert_eq!`, but prints only the first byte that differs.
#[track_caller]
pub(crate) fn assert_same(actual: &[u8], expected: &[u8]) {
    assert_eq!(actual.len(), expected.len());
    if actual != expected {
        let at = actual.iter().zip(expected).position(|(a, b)| a != b);
        let at = at.unwrap();
        panic!("byte {at} is {}, not {}", actual[at], expected[at]);
    }
}
