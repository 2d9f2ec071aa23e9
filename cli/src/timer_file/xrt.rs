//! XRT's `record_timer_ts.json`.

use std::fmt;
use std::num::NonZeroU64;

use amdf::format::xdna::TimerRecord;
use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Unexpected, Visitor};
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct File<'a> {
    // Raw, so that no oddity of the header can stop the records from being read.
    #[serde(borrow)]
    header: Option<&'a RawValue>,
    record_timer_ts: Option<Records>,
}

#[derive(Deserialize)]
struct Header<'a> {
    #[serde(borrow, rename = "clock_freq_MHz")]
    megahertz: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(expecting = "a record with `id` and `cycle`")]
struct Entry {
    id: Whole<{ u32::MAX as u64 }>,
    cycle: Whole<{ u64::MAX }>,
}

/// The records, and the header's rate if it has a usable one.
pub(super) fn parse(text: &str) -> Result<(Vec<TimerRecord>, Option<NonZeroU64>)> {
    const OTHER_JSON: &str = "it is not XRT's record_timer_ts.json";
    // DOS tools end a file with Ctrl-Z, and C programs with the string's terminator.
    let text = text.trim_end_matches(|c: char| c.is_whitespace() || c == '\x1a' || c == '\0');
    ensure!(!text.is_empty(), "it is empty apart from white space");
    ensure!(
        text.trim_start().starts_with('{'),
        "{OTHER_JSON}, which is an object with a `record_timer_ts` array"
    );
    let file: File<'_> = serde_json::from_str(text).map_err(|error| match error.classify() {
        serde_json::error::Category::Eof => anyhow!("the JSON is cut off: {error}"),
        serde_json::error::Category::Data => anyhow!("bad timer data: {error}"),
        _ => anyhow!("invalid JSON: {error}, near {:?}", excerpt(text, &error)),
    })?;
    let records = file.record_timer_ts;
    let records = records.with_context(|| format!("{OTHER_JSON}: it has no `record_timer_ts`"))?;
    Ok((records.0, file.header.and_then(nominal_hz)))
}

fn excerpt(text: &str, error: &serde_json::Error) -> String {
    let line = text.lines().nth(error.line().saturating_sub(1));
    let around = line.unwrap_or_default().bytes();
    let around: Vec<_> = around
        .skip(error.column().saturating_sub(24))
        .take(40)
        .collect();
    String::from_utf8_lossy(&around).trim().to_owned()
}

fn nominal_hz(header: &RawValue) -> Option<NonZeroU64> {
    let header: Header<'_> = serde_json::from_str(header.get()).ok()?;
    let megahertz: f64 = header
        .megahertz
        .get()
        .trim_matches('"')
        .trim()
        .parse()
        .ok()?;
    // Through a float, so that exponents are read; six decimals are whole hertz.
    super::parse_mhz(&format!("{megahertz:.6}")).ok()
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
