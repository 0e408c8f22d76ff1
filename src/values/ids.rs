//! Ids, names and codes.

use std::fmt;

use compact_str::{CompactString, format_compact};
use serde::{Deserialize, Deserializer, Serialize, de};
use unicode_normalization::UnicodeNormalization;
use utoipa::openapi::schema::{ObjectBuilder, Type};

use super::Time;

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

/// A word by which things are matched. It is kept in lower case, so that all spellings meet.
fn label(text: &str, max_bytes: usize) -> Option<CompactString> {
    printable(&text.trim().to_lowercase().nfc().collect::<String>(), max_bytes)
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

id_type!(
    RuleId,
    "the id of a shipping method or a tax zone is 1 to 128 ASCII characters, with no space and none of \"(),;<>[\\]",
    "post"
);
text_type!(
    Remark,
    "a reason is 1 to 255 bytes of text with no control characters",
    "^[^\\x00-\\x1f\\x7f-\\x9f]{1,255}$",
    "too small",
    |text| printable(text, 255)
);
text_type!(
    Tag,
    "a tag is 1 to 255 bytes of text, in any letter case",
    "^[^\\x00-\\x1f\\x7f-\\x9f]{1,255}$",
    "summer",
    |text| label(text, 255)
);
text_type!(
    Group,
    "a customer group is 1 to 64 bytes of text, in any letter case",
    "^[^\\x00-\\x1f\\x7f-\\x9f]{1,64}$",
    "trade",
    |text| label(text, 64)
);
text_type!(
    TaxClass,
    "a tax class is 1 to 64 bytes of text, in any letter case",
    "^[^\\x00-\\x1f\\x7f-\\x9f]{1,64}$",
    "reduced",
    |text| label(text, 64)
);

impl TaxClass {
    pub const STANDARD: Self = Self(CompactString::const_new("standard"));
}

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
    /// The code with this number among those that come from `seed`: 16 signs, or 80 bits.
    pub fn generate(seed: &str, number: usize) -> Self {
        // With no 0, 1, I or O, which people mix up.
        const SIGNS: &[u8; 32] = b"23456789ABCDEFGHJKLMNPQRSTUVWXYZ";
        let hash = super::sha256(&[seed.as_bytes(), &(number as u64).to_le_bytes()]);
        Self(hash.as_ref()[..16].iter().map(|byte| SIGNS[usize::from(byte % 32)] as char).collect())
    }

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
