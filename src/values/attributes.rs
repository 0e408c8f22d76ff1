//! Free text on a cart, a line or an order.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de};
use utoipa::ToSchema;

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

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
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
                "attributes and details are at most {} pairs and {} bytes",
                Self::MAX_PAIRS,
                Self::MAX_BYTES
            )));
        }
        Ok(attributes)
    }
}
