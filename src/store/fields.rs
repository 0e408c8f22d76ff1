//! Reads the columns of a row in order.
//!
//! One odd value that was typed by hand must not take a whole batch down. So only a value that cannot
//! be given any meaning fails, and then only its own record.

use compact_str::CompactString;
use mysql_async::{Row, Value};

use crate::shop::job::JobState;
use crate::shop::order::Status;
use crate::values::{
    Attributes, BalanceId, CartId, Code, Currency, CustomerId, Name, OrderId, Sku, Time, Token,
};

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
    fn time_or_null(&mut self) -> Option<Time> {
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

    fn attributes(&mut self) -> Attributes {
        let pairs = self.json::<serde_json::Map<_, _>>().into_iter().flatten();
        let as_text = |value: serde_json::Value| {
            value.as_str().map_or_else(|| value.to_string(), str::to_owned)
        };
        Attributes(pairs.map(|(key, value)| (key, as_text(value))).collect())
    }
}

/// A type that a record's field can have. `sql::Literal` is the way back.
pub trait Column: Sized {
    fn read(row: &mut Fields) -> Reading<Self>;
}

macro_rules! columns {
    ($($($type:ty),+ => |$row:ident| $read:expr;)*) => {
        $($(impl Column for $type {
            fn read($row: &mut Fields) -> Reading<Self> {
                $read
            }
        })+)*
    };
}

columns! {
    i64 => |row| Ok(row.number());
    Option<i64> => |row| Ok(row.number_or_null());
    bool => |row| Ok(row.flag());
    Time => |row| Ok(row.time());
    Option<Time> => |row| Ok(row.time_or_null());
    Attributes => |row| Ok(row.attributes());
    Token => |row| Ok(row.text());
    String => |row| Ok(row.text().into());
    Option<String> => |row| Ok(row.text_or_null().map(Into::into));
    Sku, Name, Currency => |row| Ok(Self::stored(row.text()));
    Option<CartId> => |row| Ok(row.text_or_null().map(CartId::stored));
    Option<CustomerId> => |row| Ok(row.text_or_null().map(CustomerId::stored));
    Option<BalanceId> => |row| Ok(row.text_or_null().map(BalanceId::stored));
    Option<OrderId> => |row| Ok(row.text_or_null().map(OrderId::stored));
    Option<Code> => |row| Ok(row.text_or_null().map(Code::stored));
    Option<Vec<CartId>> => |row| Ok(row.json());
    Status, JobState => |row| row.choice();
    Vec<String> => |row| Ok(row.json().unwrap_or_default());
}
