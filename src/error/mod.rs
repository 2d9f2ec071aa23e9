//! The crate's one error type.

mod rejected;
mod status;

use std::borrow::Cow;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::{fmt, io};

pub use rejected::Rejected;
pub use status::{Status, StatusDomain};

use crate::format::FormatError;

/// The result of a fallible operation of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, broadly enough to decide what to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No libamdf is installed where one was looked for.
    LibraryNotFound,
    /// A library file exists but will not load, or is not libamdf.
    LibraryUnusable,
    /// The library serves another core ABI, or too old a version of an extension.
    VersionMismatch,
    /// The library, device or memory does not offer what was asked for.
    Unsupported,
    /// An argument is malformed or does not belong with the others.
    InvalidArgument,
    /// A size, offset or index is outside its limits.
    OutOfRange,
    /// A file or byte stream is malformed.
    InvalidData,
    /// There is no such device or object.
    NotFound,
    /// The process may not use the device.
    PermissionDenied,
    /// Memory, a budget or a hardware slot has run out.
    ResourceExhausted,
    /// Unfinished work or another owner holds the object. Trying again later can succeed.
    Busy,
    /// A deadline passed. Nothing was cancelled.
    TimedOut,
    /// The object is not in a state that allows the call.
    FailedPrecondition,
    /// The device can no longer run work.
    DeviceLost,
    /// The device's firmware failed a command.
    ExecutionFailed,
    /// The library gave an answer that its contract rules out, and the answer was not used.
    ProviderMisbehaved,
    /// Reading or writing a file or stream failed.
    Io,
    /// Anything else; [`Error::status`] has the native code.
    Other,
}

/// A failure, with the native operation and status when libamdf reported it.
///
/// The error's text is complete: it includes the cause and the hint. To inspect the cause,
/// downcast [`source`](std::error::Error::source) to [`io::Error`], [`FormatError`] or
/// [`LoadError`](crate::native::LoadError).
///
/// ```
/// use amdf::{ErrorKind, Fabric};
///
/// // SAFETY: no such file exists, so no foreign code runs.
/// let error = unsafe { Fabric::load("/nowhere/libamdf.so") }.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::LibraryNotFound);
/// assert!(error.hint().is_some());
/// ```
#[derive(Clone, thiserror::Error)]
#[error(transparent)]
pub struct Error(Arc<Details>);

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}{}", hint_suffix(.hint.as_deref()))]
struct Details {
    kind: ErrorKind,
    message: Cow<'static, str>,
    operation: Option<&'static str>,
    status: Option<Status>,
    hint: Option<Cow<'static, str>>,
    source: Option<Arc<Cause>>,
}

/// The error behind an [`Error`]. It is only ever read, so a panic cannot leave it half changed.
type Cause = AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>;

fn hint_suffix(hint: Option<&str>) -> String {
    hint.map_or_else(String::new, |hint| format!(" (hint: {hint})"))
}

impl Error {
    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The table entry concerned, such as `core.memory_create`.
    pub fn operation(&self) -> Option<&'static str> {
        self.0.operation
    }

    /// The status that libamdf returned, with its domain and code.
    pub fn status(&self) -> Option<Status> {
        self.0.status
    }

    /// A likely cause or remedy. It is also the end of the error's text.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            operation: None,
            status: None,
            hint: None,
            source: None,
        }))
    }

    /// An error with the text of `source`, which it keeps.
    pub(crate) fn caused_by(
        kind: ErrorKind,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::new(kind, source.to_string()).with_source(source)
    }

    /// A table entry returned `status`.
    pub(crate) fn native(operation: &'static str, status: Status) -> Self {
        Self(Arc::new(Details {
            kind: status.kind(),
            message: format!("{operation} failed: {status}").into(),
            operation: Some(operation),
            status: Some(status),
            hint: status.hint(operation).map(Cow::Borrowed),
            source: None,
        }))
    }

    /// A table entry succeeded with an answer that cannot be right.
    pub(crate) fn misbehaved(operation: &'static str, answer: impl fmt::Display) -> Self {
        let message = format!("{operation} broke its contract: {answer}");
        Self::new(ErrorKind::ProviderMisbehaved, message).in_operation(operation)
    }

    pub(crate) fn invalid(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn unsupported(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn out_of_range(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::OutOfRange, message)
    }

    pub(crate) fn is(&self, status: Status) -> bool {
        self.0.status == Some(status)
    }

    pub(crate) fn in_operation(mut self, operation: &'static str) -> Self {
        Arc::make_mut(&mut self.0).operation = Some(operation);
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        Arc::make_mut(&mut self.0).kind = kind;
        self
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<Cow<'static, str>>) -> Self {
        Arc::make_mut(&mut self.0).hint = Some(hint.into());
        self
    }

    /// Keeps `source` for callers to inspect. The message must already describe it.
    pub(crate) fn with_source(
        mut self,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        Arc::make_mut(&mut self.0).source = Some(Arc::new(AssertUnwindSafe(source.into())));
        self
    }

    /// Puts what was being done in front of the message.
    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        let details = Arc::make_mut(&mut self.0);
        details.message = format!("{context}: {}", details.message).into();
        self
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl From<FormatError> for Error {
    fn from(error: FormatError) -> Self {
        Self::caused_by(ErrorKind::InvalidData, error)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::caused_by(ErrorKind::Io, error)
    }
}
