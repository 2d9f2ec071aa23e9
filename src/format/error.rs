use std::fmt;

pub(super) type Result<T> = std::result::Result<T, FormatError>;

/// Bytes that cannot be decoded, or arguments that cannot be encoded.
#[derive(Clone, PartialEq, Eq)]
pub struct FormatError(Box<Cause>);

// Boxed so that an encoder's `Result` is hardly larger than its packet.
#[derive(Clone, PartialEq, Eq)]
struct Cause {
    message: String,
    offset: Option<usize>,
}

impl FormatError {
    #[cold]
    pub(super) fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Cause {
            message: message.to_string(),
            offset: None,
        }))
    }

    #[cold]
    pub(super) fn at(offset: usize, message: impl fmt::Display) -> Self {
        let mut error = Self::new(message);
        error.0.offset = Some(offset);
        error
    }

    /// The cause, without the offset.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where in the input the fault lies, in bytes, if it lies in one place.
    pub fn offset(&self) -> Option<usize> {
        self.0.offset
    }
}

impl fmt::Display for FormatError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        match self.offset() {
            Some(offset) => write!(f, " (at byte offset {offset})"),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for FormatError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FormatError")
            .field("message", &self.message())
            .field("offset", &self.offset())
            .finish()
    }
}

impl std::error::Error for FormatError {}
