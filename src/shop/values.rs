//! Ids, numbers and times that are valid once parsed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use compact_str::{CompactString, format_compact};
use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize, Serializer};
use unicode_normalization::UnicodeNormalization;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, Schema, SchemaFormat, Type};
use utoipa::{PartialSchema, ToSchema};

use crate::json::Json;

/// An amount in the currency's minor unit.
pub type Money = i64;

/// The largest integer that JavaScript holds exactly.
pub const MAX_MONEY: Money = (1 << 53) - 1;

macro_rules! schema {
    ($name:ident, $object:expr) => {
        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                $object.into()
            }
        }
        impl ToSchema for $name {}
    };
}

macro_rules! text_type {
    ($name:ident, $rule:literal, $pattern:literal, $example:literal, $accept:expr) => {
        #[doc = $rule]
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub struct $name(CompactString);

        impl $name {
            pub fn parse(text: &str) -> Result<Self, &'static str> {
                let accept: fn(&str) -> Option<CompactString> = $accept;
                accept(text).map(Self).ok_or($rule)
            }

            /// Skips the check: what MySQL holds is the truth, even if it was typed by hand.
            pub fn stored(text: impl Into<CompactString>) -> Self {
                Self(text.into())
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let from_user = input.is_human_readable();
                let text = CompactString::deserialize(input)?;
                if from_user {
                    Self::parse(&text).map_err(de::Error::custom)
                } else {
                    Ok(Self(text))
                }
            }
        }

        schema!(
            $name,
            ObjectBuilder::new()
                .schema_type(Type::String)
                .description(Some($rule))
                .pattern(Some($pattern))
                .examples([$example])
        );
    };
}

macro_rules! id_type {
    ($name:ident, $rule:literal, $example:literal) => {
        text_type!($name, $rule, "^[A-Za-z0-9.:@!#$%&'*+/=?^_`{|}~-]{1,128}$", $example, id);
    };
}

/// It has room for any e-mail address, and for the subjects that identity providers issue.
fn id(text: &str) -> Option<CompactString> {
    let is_allowed = |byte: u8| byte.is_ascii_graphic() && !br#""(),;<>[\]"#.contains(&byte);
    ((1..=128).contains(&text.len()) && text.bytes().all(is_allowed)).then(|| text.into())
}

fn printable(text: &str, max_bytes: usize) -> Option<CompactString> {
    ((1..=max_bytes).contains(&text.len()) && !text.contains(char::is_control)).then(|| text.into())
}

id_type!(
    CartId,
    "a cart id is 1 to 128 ASCII characters, with no space and none of \"(),;<>[\\]",
    "u42"
);
id_type!(
    CustomerId,
    "a customer id is 1 to 128 ASCII characters, with no space and none of \"(),;<>[\\]",
    "u42"
);
id_type!(
    BalanceId,
    "a balance id is 1 to 128 ASCII characters, with no space and none of \"(),;<>[\\]",
    "gift-7"
);
id_type!(
    OrderId,
    "an order id is 1 to 128 ASCII characters, with no space and none of \"(),;<>[\\]",
    "1a2c9e0f3b15d7a40c96e2f8"
);
id_type!(
    LineId,
    "a line id is 1 to 128 ASCII characters, with no space and none of \"(),;<>[\\]",
    "5d7a40c96e2f81a2"
);
text_type!(
    Sku,
    "a SKU is 1 to 255 bytes of text with no control characters",
    "^[^\\x00-\\x1f\\x7f-\\x9f]{1,255}$",
    "mug",
    |text| printable(text, 255)
);
text_type!(
    Name,
    "a name is 1 to 1,024 bytes of text with no control characters",
    "^[^\\x00-\\x1f\\x7f-\\x9f]{1,1024}$",
    "Mug",
    |text| printable(text, 1024)
);
text_type!(
    Code,
    "a discount code is 1 to 64 bytes of text, in any letter case",
    "^[^\\x00-\\x1f\\x7f-\\x9f]{1,64}$",
    "WELCOME10",
    // Down and then up, so that letters with several capital forms meet in one.
    |text| printable(&text.trim().to_lowercase().to_uppercase(), 64)
);
text_type!(
    Currency,
    "a currency is an ISO 4217 code in capitals, such as USD",
    "^[A-Z]{3}$",
    "USD",
    |text| iso_currency::Currency::from_code(text).map(|_| text.into())
);

impl Currency {
    /// How many decimal digits the minor unit has.
    pub fn exponent(&self) -> u32 {
        iso_currency::Currency::from_code(self)
            .and_then(iso_currency::Currency::exponent)
            .map_or(0, u32::from)
    }
}

impl CartId {
    pub const GUEST_PREFIX: &str = "guest-";

    /// A guest can have as many carts as they like, so such an id does not name a person.
    pub fn is_guests(&self) -> bool {
        self.starts_with(Self::GUEST_PREFIX)
    }
}

impl CustomerId {
    /// The same for all ways to write one customer: an e-mail address matches in any letter case.
    /// The column `orders.customer_key` holds the same.
    pub fn canonical(&self) -> Self {
        Self(if self.contains('@') { self.0.to_ascii_lowercase() } else { self.0.clone() })
    }
}

impl Code {
    /// What `discounts.dotless_code` holds for codes that look like this one: with or without the
    /// dot on a capital I, and with each accent as part of its letter or after it.
    pub fn dotless_spellings(&self) -> [Self; 2] {
        let dotless = self.replace("I\u{307}", "I");
        [Self(dotless.nfc().collect()), Self(dotless.nfd().collect())]
    }
}

impl OrderId {
    /// Starts with the time, so that new orders are appended to their index.
    pub fn new(at: Time, random: u64) -> Self {
        Self(format_compact!("{:011x}{:013x}", at.0, random >> 12))
    }
}

macro_rules! number_type {
    ($name:ident, $what:literal, $min:expr, $max:expr) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
        pub struct $name(i64);

        impl $name {
            pub const MIN: i64 = $min;
            pub const MAX: i64 = $max;

            pub fn new(number: i64) -> Result<Self, String> {
                if (Self::MIN..=Self::MAX).contains(&number) {
                    Ok(Self(number))
                } else {
                    Err(Self::refuse(number))
                }
            }

            pub fn get(self) -> i64 {
                self.0
            }

            fn refuse(given: impl fmt::Display) -> String {
                format!(
                    "{} is a whole number from {} to {}, not {given:.40}",
                    $what,
                    Self::MIN,
                    Self::MAX
                )
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let Json(given) = Json::deserialize(input)?;
                given
                    .as_i64()
                    .map_or_else(|| Err(Self::refuse(given.to_string())), Self::new)
                    .map_err(de::Error::custom)
            }
        }

        schema!(
            $name,
            ObjectBuilder::new()
                .schema_type(Type::Integer)
                .minimum(Some::<i64>($min))
                .maximum(Some::<i64>($max))
        );
    };
}

number_type!(Quantity, "a quantity", 1, 100_000);
number_type!(QuantityOrZero, "a quantity", 0, Quantity::MAX);
number_type!(Amount, "an amount", 0, 100_000_000_000);
number_type!(Units, "a stock level", -Units::MAX, 1_000_000_000_000);
number_type!(Delta, "a delta", -Delta::MAX, 1_000_000_000_000);
number_type!(Limit, "a limit", 1, 1_000_000_000);
number_type!(Percent, "a percentage", 1, 100);
number_type!(HoldSeconds, "a hold in seconds", 1, 30 * 24 * 3600);

/// Milliseconds since 1970, by MySQL's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

impl Time {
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
        Cow::<str>::deserialize(input)?
            .parse()
            .ok()
            .map(jiff::Timestamp::as_millisecond)
            .filter(|milliseconds| *milliseconds >= 0)
            .map(Self)
            .ok_or_else(|| {
                de::Error::custom("a time is RFC 3339, from 1970 on, such as 2030-01-31T12:00:00Z")
            })
    }
}

schema!(
    Time,
    ObjectBuilder::new()
        .schema_type(Type::String)
        .format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime)))
);

/// The shop's own notes on a cart or a line: up to 32 pairs of text, 2 KiB in all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
#[schema(example = json!({"engraving": "For Mum"}))]
pub struct Attributes(pub BTreeMap<String, String>);

impl Attributes {
    const MAX_PAIRS: usize = 32;
    const MAX_BYTES: usize = 2048;

    /// With room for the escapes in its JSON.
    pub fn bytes(&self) -> usize {
        let texts = self.0.iter().flat_map(|(key, value)| [key, value]);
        let escaped = |byte| match byte {
            b'"' | b'\\' | b'\n' => 2,
            ..b' ' => 6,
            _ => 1,
        };
        texts.flat_map(|text| text.bytes()).map(escaped).sum()
    }

    pub fn is_within_limits(&self) -> bool {
        self.0.len() <= Self::MAX_PAIRS && self.bytes() <= Self::MAX_BYTES
    }

    /// The same text for equal attributes, and none for no attributes.
    pub fn to_json(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| serde_json::json!(self.0).to_string())
    }
}

impl<'de> Deserialize<'de> for Attributes {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let from_user = input.is_human_readable();
        let attributes = Self(BTreeMap::deserialize(input)?);
        if from_user && !attributes.is_within_limits() {
            return Err(de::Error::custom(format!(
                "attributes are at most {} pairs and {} bytes",
                Self::MAX_PAIRS,
                Self::MAX_BYTES
            )));
        }
        Ok(attributes)
    }
}

/// An amount for each currency. It is a slice, because an instance may hold a million of these.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amounts(Box<[(Currency, Money)]>);

impl Amounts {
    pub fn get(&self, currency: &Currency) -> Option<Money> {
        self.0.iter().find(|(listed, _)| listed == currency).map(|(_, amount)| *amount)
    }

    pub fn to_map(&self) -> BTreeMap<Currency, Money> {
        self.0.iter().cloned().collect()
    }

    /// With `given` added, or in the place of what is there for the same currencies.
    pub fn with<'a>(&self, given: impl IntoIterator<Item = (&'a Currency, &'a Amount)>) -> Self {
        let given = given.into_iter().map(|(currency, amount)| (currency.clone(), amount.get()));
        self.0.iter().cloned().chain(given).collect()
    }
}

impl FromIterator<(Currency, Money)> for Amounts {
    fn from_iter<T: IntoIterator<Item = (Currency, Money)>>(amounts: T) -> Self {
        Self(BTreeMap::from_iter(amounts).into_iter().collect())
    }
}

impl std::ops::Deref for Amounts {
    type Target = [(Currency, Money)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// The id of a row that is named by a hash, or of the only row of its table.
pub type Token = CompactString;

/// A 128-bit hash of `parts` that nobody can steer, as 22 characters.
pub fn digest(parts: &[&[u8]]) -> Token {
    use base64::Engine as _;
    use sha2::Digest as _;
    let mut hasher = sha2::Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(&hasher.finalize()[..16]).into()
}

/// A field of a `PUT` that stays as it is if it is left out, and is cleared by null.
#[derive(Clone, Copy, Debug)]
pub struct Update<T>(Option<Option<T>>);

impl<T> Default for Update<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Update<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Option::deserialize(input).map(|given| Self(Some(given)))
    }
}

impl<T> Update<T> {
    pub fn apply<U>(self, stored: Option<U>, convert: impl FnOnce(T) -> U) -> Option<U> {
        self.0.map_or(stored, |given| given.map(convert))
    }
}
