//! An error that hands a value back.

use std::fmt;
use std::sync::Arc;

use super::{Cause, Error};

/// The error of a call that takes ownership of a value. It gives the value back.
///
/// `?` turns it into a plain [`Error`] and drops the value. It has the same text and
/// [`source`](std::error::Error::source) as that error.
#[derive(thiserror::Error)]
#[error("{error}")]
pub struct Rejected<T> {
    error: Error,
    source: Option<Arc<Cause>>,
    // Boxed, so that a large value does not make every result large.
    value: Box<T>,
}

impl<T> Rejected<T> {
    pub(crate) fn new(error: Error, value: T) -> Self {
        Self {
            source: error.0.source.clone(),
            error,
            value: Box::new(value),
        }
    }

    /// Why the call failed.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The value that was passed to the call.
    pub fn into_inner(self) -> T {
        *self.value
    }

    /// Both the error and the value.
    ///
    /// ```
    /// # let gpu = amdf::mock::Mock::new(amdf::mock::Machine::StrixHalo)?.open()?.open_gpu()?;
    /// let bytes = amdf::Buffer::<u8>::zeroed(&gpu, 7)?;
    /// let (error, bytes) = bytes.cast::<u32>().unwrap_err().into_parts();
    /// assert_eq!(error.kind(), amdf::ErrorKind::InvalidArgument);
    /// assert_eq!(bytes.len(), 7);
    /// # Ok::<(), amdf::Error>(())
    /// ```
    pub fn into_parts(self) -> (Error, T) {
        (self.error, *self.value)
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
