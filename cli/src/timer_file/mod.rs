//! Reads saved timer records: a raw result-buffer dump, or XRT's `record_timer_ts.json`.
//!
//! The fuzz crate includes this module by path, so it uses nothing else of the program.

mod dump;
mod stream;
mod text;
mod xrt;

use std::io::{Chain, Cursor, Read};
use std::num::NonZeroU64;
use std::vec;

use amdf::format::file_kind;
use amdf::format::xdna::TimerRecord;
use anyhow::{Result, bail, ensure};

use dump::Dump;
use stream::Text;
use text::Encoding;

const SAMPLE_BYTES: u64 = 4096;
const EXPECTED: &str = "a result-buffer dump or XRT's record_timer_ts.json";
const INSIST: &str = "if it is a dump all the same, pass --format dump";

#[derive(Debug)]
pub(crate) struct TimerFile<R> {
    records: Records<Chain<Cursor<Vec<u8>>, R>>,
    nominal_hz: Option<NonZeroU64>,
    has_wrapped: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Format {
    Dump,
    Xrt,
}

impl Format {
    pub(crate) fn parse(name: &str) -> Result<Self, &'static str> {
        match name {
            "dump" => Ok(Self::Dump),
            "xrt" => Ok(Self::Xrt),
            _ => Err("expected dump or xrt"),
        }
    }
}

#[derive(Debug)]
enum Records<R> {
    Dump(Dump<R>),
    Xrt(vec::IntoIter<TimerRecord>),
}

impl<R: Read> TimerFile<R> {
    /// Without `format`, tells the two apart by content. With `count`, reads exactly that many
    /// records.
    pub(crate) fn open(mut reader: R, format: Option<Format>, count: Option<u64>) -> Result<Self> {
        let mut sample = Vec::new();
        (&mut reader).take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        ensure!(!sample.is_empty(), "it is empty; expected {EXPECTED}");
        let json_encoding = match format {
            Some(Format::Dump) => None,
            Some(Format::Xrt) => Some(Encoding::guess(&sample)),
            None => json_encoding(&sample)?,
        };
        let reader = Cursor::new(sample).chain(reader);
        let Some(encoding) = json_encoding else {
            return Ok(Self {
                records: Records::Dump(Dump::open(reader, count)?),
                nominal_hz: None,
                has_wrapped: false,
            });
        };

        let xrt::Contents {
            mut records,
            nominal_hz,
            has_wrapped,
        } = xrt::parse(Text::new(reader, encoding))?;
        if let Some(count) = count {
            check_count(count, records.len() as u64)?;
            records.truncate(count as usize);
        }
        Ok(Self {
            records: Records::Xrt(records.into_iter()),
            nominal_hz,
            has_wrapped,
        })
    }

    /// Whether the buffer was full and had wrapped, so that the records were put back in order.
    pub(crate) fn has_wrapped(&self) -> bool {
        self.has_wrapped
    }

    /// The rate in XRT's header, which is a constant and not a measurement.
    pub(crate) fn nominal_hz(&self) -> Option<NonZeroU64> {
        self.nominal_hz
    }

    pub(crate) fn next_record(&mut self) -> Result<Option<TimerRecord>> {
        match &mut self.records {
            Records::Dump(dump) => dump.next_record(),
            Records::Xrt(records) => Ok(records.next()),
        }
    }

    /// How many all-zero slots were taken for records because real ones came after them.
    pub(crate) fn inner_zero_slots(&self) -> u64 {
        match &self.records {
            Records::Dump(dump) => dump.inner_zero_slots(),
            Records::Xrt(_) => 0,
        }
    }
}

/// `None` for a dump, and an error for a file that is neither kind.
fn json_encoding(sample: &[u8]) -> Result<Option<Encoding>> {
    let encoding = Encoding::guess(sample);
    let text = encoding.decode(sample);
    // A dump may start with a brace, as id 123 does, but its tick counts are full of zero bytes.
    let is_binary = |character: char| character.is_control() && !character.is_whitespace();
    let is_text = !text.chars().take(64).any(is_binary);
    match (text.trim_start().chars().next(), file_kind(sample)) {
        (Some('{' | '[') | None, _) if is_text => Ok(Some(encoding)),
        _ if is_text && text.contains("\"record_timer_ts\"") => {
            bail!("invalid JSON: remove the text before its opening brace")
        }
        (_, Some(kind)) => bail!("it looks like {kind}, not {EXPECTED}; {INSIST}"),
        _ if is_text && encoding.is_wide() => bail!("it looks like text, not {EXPECTED}; {INSIST}"),
        _ => Ok(None),
    }
}

fn check_count(wanted: u64, found: u64) -> Result<()> {
    ensure!(
        wanted <= found,
        "--count asks for {wanted} records and there are only {found}"
    );
    Ok(())
}

/// Reads decimal megahertz as an exact number of hertz.
pub(crate) fn parse_mhz(text: &str) -> Result<NonZeroU64, &'static str> {
    let text = text.trim();
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = fraction.trim_end_matches('0');
    let hertz = format!("{whole}{fraction:0<6}").parse().ok();
    hertz
        .filter(|_| fraction.len() <= 6 && fraction.bytes().all(|byte| byte.is_ascii_digit()))
        .ok_or("expected megahertz above 0 with at most 6 decimals, such as 1800 or 1267.5")
}

#[cfg(test)]
mod tests;
