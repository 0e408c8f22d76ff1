//! Where an order goes.

use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, de};
use utoipa::ToSchema;
use utoipa::openapi::schema::{ObjectBuilder, Type};

text_type!(
    Country,
    "a country is an ISO 3166-1 code of two letters, such as DE or GB",
    "^[A-Za-z]{2}$",
    "DE",
    |text| {
        let code = CompactString::from(text).to_ascii_uppercase();
        // Kosovo has no code in the standard, and carriers use this one.
        let is_known = code == "XK" || code.parse::<iso_currency::Country>().is_ok();
        (code.len() == 2 && is_known).then_some(code)
    }
);
text_type!(
    Region,
    "a region is the 1 to 3 letters or digits after the hyphen in its ISO 3166-2 code, such as CA for US-CA",
    "^[A-Za-z0-9]{1,3}$",
    "CA",
    |text| {
        let is_code =
            (1..=3).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
        is_code.then(|| CompactString::from(text).to_ascii_uppercase())
    }
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"country": "US", "region": "CA"}))]
pub struct Destination {
    pub country: Country,
    pub region: Option<Region>,
}

impl Destination {
    /// Reads what `Display` writes.
    pub fn stored(code: &str) -> Self {
        let (country, region) = code.split_once('-').map_or((code, None), |(a, b)| (a, Some(b)));
        Self { country: Country::stored(country), region: region.map(Region::stored) }
    }
}

/// As in ISO 3166: `DE`, or `US-CA`.
impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.country.fmt(formatter)?;
        self.region.iter().try_for_each(|region| write!(formatter, "-{region}"))
    }
}
