//! A moment in time.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, SchemaFormat, Type};

/// Milliseconds since 1970, by MySQL's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

impl Time {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let milliseconds = text.parse().ok().map(jiff::Timestamp::as_millisecond);
        let time = milliseconds.filter(|milliseconds| *milliseconds >= 0).map(Self);
        time.ok_or("a time is RFC 3339, from 1970 on, such as 2030-01-31T12:00:00Z")
    }

    pub fn plus(self, span: Duration) -> Self {
        Self(self.0 + span.as_millis() as i64)
    }

    pub fn minus(self, span: Duration) -> Self {
        Self(self.0 - span.as_millis() as i64)
    }

    pub fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX)
    }
}

impl std::fmt::Display for Time {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.timestamp().fmt(formatter)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        if output.is_human_readable() {
            self.timestamp().serialize(output)
        } else {
            self.0.serialize(output)
        }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        if !input.is_human_readable() {
            return i64::deserialize(input).map(Self);
        }
        Self::parse(&Cow::<str>::deserialize(input)?).map_err(de::Error::custom)
    }
}

schema!(
    Time,
    ObjectBuilder::new()
        .schema_type(Type::String)
        .format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime)))
);
