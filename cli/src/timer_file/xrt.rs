//! XRT's `record_timer_ts.json`.

use std::fmt;
use std::io::Read;
use std::num::NonZeroU64;

use amdf::format::xdna::TimerRecord;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Unexpected, Visitor};
use serde_json::value::RawValue;

use super::stream::Text;

const OTHER_JSON: &str = "it is not XRT's record_timer_ts.json";

#[derive(Deserialize)]
struct File {
    // Raw, so that no oddity of the header can stop the records from being read.
    header: Option<Box<RawValue>>,
    record_timer_ts: Option<Records>,
}

#[derive(Default, Deserialize)]
struct Header<'a> {
    #[serde(borrow, rename = "clock_freq_MHz")]
    megahertz: Option<&'a RawValue>,
    #[serde(borrow)]
    buffer_size: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(expecting = "a record with `id` and `cycle`")]
struct Entry {
    id: Whole<{ u32::MAX as u64 }>,
    cycle: Whole<{ u64::MAX }>,
}

pub(super) struct Contents {
    /// Oldest first.
    pub(super) records: Vec<TimerRecord>,
    /// The header's rate, if it has a usable one.
    pub(super) nominal_hz: Option<NonZeroU64>,
    pub(super) has_wrapped: bool,
}

pub(super) fn parse(mut text: Text<impl Read>) -> Result<Contents> {
    let first = text.peek()?.trim_ascii_start().first().copied();
    ensure!(
        first == Some(b'{') || text.is_blank(),
        "{OTHER_JSON}, which is an object with a `record_timer_ts` array"
    );
    let parsed = File::deserialize(&mut serde_json::Deserializer::from_reader(&mut text));
    let file = parsed.map_err(|error| explain(error, &text))?;
    if !text.is_finished()? {
        bail!(
            "invalid JSON: text follows its closing brace, near {:?}",
            text.excerpt()
        );
    }
    let records = file.record_timer_ts.map(|records| records.0);
    let mut records =
        records.with_context(|| format!("{OTHER_JSON}: it has no `record_timer_ts`"))?;

    let header = file.header.as_deref().map(RawValue::get);
    let header = header.and_then(|text| serde_json::from_str::<Header<'_>>(text).ok());
    let header = header.unwrap_or_default();
    let slots = number(header.buffer_size).map(|bytes| bytes as usize / TimerRecord::BYTES);
    let oldest = oldest_after_wrap(&records).filter(|_| slots == Some(records.len()));
    records.rotate_left(oldest.unwrap_or(0));
    // Six decimals are whole hertz.
    let hertz = |megahertz| super::parse_mhz(&format!("{megahertz:.6}")).ok();
    Ok(Contents {
        records,
        nominal_hz: number(header.megahertz).and_then(hertz),
        has_wrapped: oldest.is_some(),
    })
}

/// Where the oldest record is, if the newest ones overwrote the start of the buffer. The ticks
/// then fall once, and never again reach those of the first slot.
fn oldest_after_wrap(records: &[TimerRecord]) -> Option<usize> {
    let mut falls = (1..records.len()).filter(|&at| records[at].ticks() < records[at - 1].ticks());
    let oldest = falls.next().filter(|_| falls.next().is_none())?;
    (records.last()?.ticks() <= records[0].ticks()).then_some(oldest)
}

fn explain(error: serde_json::Error, text: &Text<impl Read>) -> anyhow::Error {
    use serde_json::error::Category;
    match error.classify() {
        Category::Io => std::io::Error::from(error).into(),
        _ if text.is_blank() => anyhow!("it is empty apart from white space"),
        Category::Eof => anyhow!("the JSON is cut off: {error}"),
        Category::Data => anyhow!("bad timer data: {}", shortened(&error.to_string())),
        Category::Syntax => anyhow!("invalid JSON: {error}, near {:?}", text.excerpt()),
    }
}

/// The parser quotes a misplaced string whole. What it expected, and where, comes last.
fn shortened(message: &str) -> String {
    const KEPT: usize = 100;
    let length = message.chars().count();
    if length <= 2 * KEPT {
        return message.to_owned();
    }
    let start: String = message.chars().take(KEPT).collect();
    let end: String = message.chars().skip(length - KEPT).collect();
    format!("{start}...{end}")
}

/// Through a float, so that exponents are read. It may be in quotes.
fn number(value: Option<&RawValue>) -> Option<f64> {
    value?.get().trim_matches('"').trim().parse().ok()
}

struct Records(Vec<TimerRecord>);

impl<'de> Deserialize<'de> for Records {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Records {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`record_timer_ts` to be an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(Entry { id, cycle }) = entries.next_element()? {
            self.0.push(TimerRecord::new(id.0 as u32, cycle.0));
        }
        Ok(self)
    }

    // Boost's property tree, which XRT uses, writes an empty array as "".
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        match text {
            "" => Ok(self),
            _ => Err(E::invalid_type(Unexpected::Other("string"), &self)),
        }
    }
}

/// An integer up to `MOST`, written as a number or as a string.
struct Whole<const MOST: u64>(u64);

impl<'de, const MOST: u64> Deserialize<'de> for Whole<MOST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(0))
    }
}

impl<const MOST: u64> Visitor<'_> for Whole<MOST> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an exact whole number from 0 to {MOST}")
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self, E> {
        if number > MOST {
            return Err(E::invalid_value(Unexpected::Unsigned(number), &self));
        }
        Ok(Self(number))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self, E> {
        // From 2^53 on, the tool that wrote a float has already lost ticks.
        if number.fract() != 0.0 || !(0.0..(1_u64 << 53) as f64).contains(&number) {
            return Err(E::invalid_value(Unexpected::Float(number), &self));
        }
        self.visit_u64(number as u64)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        let text = text.trim();
        let number = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
            Some(digits) => u64::from_str_radix(digits, 16),
            // Not "1.000", which is a thousand in much of the world.
            None => text.strip_suffix(".0").unwrap_or(text).parse(),
        };
        match number {
            Ok(number) => self.visit_u64(number),
            Err(_) => {
                let start: String = text.chars().take(40).collect();
                Err(E::invalid_value(Unexpected::Str(&start), &self))
            }
        }
    }
}
