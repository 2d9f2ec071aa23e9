//! Text in any encoding, as a stream of UTF-8 that needs little memory.

use std::io::{self, Read};

use super::text::Encoding;

/// The records of JSON are kept in memory; those of a dump are streamed and have no limit. Unit
/// tests reach a smaller limit sooner.
pub(super) const MAX_JSON_MIB: u64 = if cfg!(test) { 1 } else { 128 };
/// Whole units of every encoding. A character that two chunks share is replaced, which does no
/// harm: the fields that are read are ASCII.
const CHUNK_BYTES: u64 = 1 << 16;

pub(super) struct Text<R> {
    reader: R,
    encoding: Encoding,
    chunk: Vec<u8>,
    position: usize,
    bytes_read: u64,
    is_blank: bool,
}

impl<R: Read> Text<R> {
    pub(super) fn new(reader: R, encoding: Encoding) -> Self {
        Self {
            reader,
            encoding,
            chunk: Vec::new(),
            position: 0,
            bytes_read: 0,
            is_blank: true,
        }
    }

    /// The next bytes, without taking them. They are empty only at the end.
    pub(super) fn peek(&mut self) -> io::Result<&[u8]> {
        if self.position == self.chunk.len() {
            self.read_chunk()?;
        }
        Ok(&self.chunk[self.position..])
    }

    fn read_chunk(&mut self) -> io::Result<()> {
        let mut raw = Vec::new();
        self.bytes_read += (&mut self.reader).take(CHUNK_BYTES).read_to_end(&mut raw)? as u64;
        if self.bytes_read > MAX_JSON_MIB << 20 {
            return Err(io::Error::other(format!(
                "the JSON is larger than the limit of {MAX_JSON_MIB} MiB; a raw dump has no limit"
            )));
        }
        self.chunk = self.encoding.decode(&raw).into_owned().into_bytes();
        self.position = 0;
        self.is_blank = self.is_blank && self.chunk.iter().all(|&byte| is_padding(byte));
        Ok(())
    }

    /// Whether there has been only padding so far.
    pub(super) fn is_blank(&self) -> bool {
        self.is_blank
    }

    /// Skips padding, and tells whether the text ends there.
    pub(super) fn is_finished(&mut self) -> io::Result<bool> {
        while let Some(&byte) = self.peek()?.first() {
            if !is_padding(byte) {
                return Ok(false);
            }
            self.position += 1;
        }
        Ok(true)
    }

    /// The text around the last byte that was read.
    pub(super) fn excerpt(&self) -> String {
        let around = &self.chunk[self.position.saturating_sub(24)..];
        let around = String::from_utf8_lossy(&around[..around.len().min(40)]);
        around.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

/// DOS tools end a file with Ctrl-Z, and C programs with the string's terminator.
fn is_padding(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x1a || byte == 0
}

impl<R: Read> Read for Text<R> {
    /// Gives one byte at a time, which is how the JSON parser asks for them.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let ([byte, ..], [slot, ..]) = (self.peek()?, buffer) else {
            return Ok(0);
        };
        *slot = *byte;
        self.position += 1;
        Ok(1)
    }
}
