//! An error that hands a value back.

use std::fmt;

use super::Error;

/// The error of a call that took a value and could not use it, with that value.
///
/// `?` turns it into a plain [`Error`] and drops the value.
pub struct Rejected<T> {
    error: Error,
    // Boxed, so that a large value does not make every result large.
    value: Box<T>,
}

impl<T> Rejected<T> {
    #[cold]
    pub(crate) fn new(error: Error, value: T) -> Self {
        let value = Box::new(value);
        Self { error, value }
    }

    /// Why the call failed.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The value, as it was.
    pub fn into_inner(self) -> T {
        *self.value
    }
}

impl<T> From<Rejected<T>> for Error {
    fn from(rejected: Rejected<T>) -> Self {
        rejected.error
    }
}

impl<T> fmt::Debug for Rejected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<T> fmt::Display for Rejected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<T> std::error::Error for Rejected<T> {}
