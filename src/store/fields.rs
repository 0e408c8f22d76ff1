//! Reads the columns of a row in order.
//!
//! One odd value that was typed by hand must not take a whole batch down. So only a value that cannot
//! be given any meaning fails, and then only its own record.

use compact_str::CompactString;
use mysql_async::{Row, Value};

use crate::values::{Attributes, Time};

/// A value, or what was found in its place.
pub type Reading<T> = Result<T, String>;

pub struct Fields {
    row: Row,
    next: usize,
}

impl From<Row> for Fields {
    fn from(row: Row) -> Self {
        Self { row, next: 0 }
    }
}

impl Fields {
    /// The next column, without moving past it.
    pub fn peek(&self) -> Option<&[u8]> {
        match self.row.as_ref(self.next)? {
            Value::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn go_to(&mut self, column: usize) {
        self.next = column;
    }

    fn parse<T>(&mut self, parse: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        let value = self.peek().and_then(parse);
        self.next += 1;
        value
    }

    pub fn text_or_null(&mut self) -> Option<CompactString> {
        self.parse(|bytes| Some(CompactString::from_utf8_lossy(bytes)))
    }

    pub fn text(&mut self) -> CompactString {
        self.text_or_null().unwrap_or_default()
    }

    pub fn number_or_null(&mut self) -> Option<i64> {
        self.parse(|bytes| str::from_utf8(bytes).ok()?.parse().ok())
    }

    pub fn number(&mut self) -> i64 {
        self.number_or_null().unwrap_or_default()
    }

    pub fn flag(&mut self) -> bool {
        self.number() != 0
    }

    /// A date that is too late to hold, such as 9999-12-31, is the latest that can be held.
    pub fn time_or_null(&mut self) -> Option<Time> {
        self.parse(|bytes| {
            let civil = jiff::fmt::temporal::DateTimeParser::new().parse_datetime(bytes).ok()?;
            let time = jiff::tz::Offset::UTC.to_timestamp(civil).unwrap_or(jiff::Timestamp::MAX);
            Some(Time(time.as_millisecond()))
        })
    }

    pub fn time(&mut self) -> Time {
        self.time_or_null().unwrap_or_default()
    }

    /// The variant of an enum that the column names.
    pub fn choice<T: std::str::FromStr>(&mut self) -> Reading<T> {
        let text = self.text();
        text.parse()
            .map_err(|_| format!("the value {text:?}, which this release of cartd does not know"))
    }

    pub fn json<T: serde::de::DeserializeOwned>(&mut self) -> Option<T> {
        self.parse(|bytes| serde_json::from_slice(bytes).ok())
    }

    /// NULL is the empty value.
    pub fn json_or_empty<T: serde::de::DeserializeOwned + Default>(&mut self) -> Reading<T> {
        let read = self.parse(|bytes| Some(serde_json::from_slice(bytes))).transpose();
        read.map(Option::unwrap_or_default)
            .map_err(|error| format!("JSON that cannot be used: {error}"))
    }

    pub fn attributes(&mut self) -> Attributes {
        let pairs = self.json::<serde_json::Map<_, _>>().into_iter().flatten();
        let as_text = |value: serde_json::Value| {
            value.as_str().map_or_else(|| value.to_string(), str::to_owned)
        };
        Attributes(pairs.map(|(key, value)| (key, as_text(value))).collect())
    }
}
