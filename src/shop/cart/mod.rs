//! A cart as it is stored: lines, and no totals, because prices change while carts do not.

pub mod access;
pub mod code;
pub mod edit;
pub mod erase;
pub mod merge;
pub mod notice;
pub mod priced;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::shop::refusal::Refusal;
use crate::values::{Attributes, Code, Currency, LineId, Money, OrderId, Sku, Time, Token, digest};

pub const MAX_LINES: usize = 500;
pub const MAX_ATTRIBUTE_BYTES: usize = 128 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cart {
    pub version: i64,
    pub currency: Currency,
    pub attributes: Attributes,
    pub discount_code: Option<Code>,
    /// The only order of this cart that may yet be paid. That order itself says whether it is pending.
    pub last_order: Option<OrderId>,
    pub updated_at: Time,
    /// Whether this version has been reported as abandoned.
    pub abandoned: bool,
    /// In the order of their positions.
    pub lines: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub sku: Sku,
    /// Tells apart the lines of one SKU: a digest of the attributes, or empty.
    pub variant: Token,
    pub attributes: Attributes,
    pub quantity: i64,
    /// The unit price when the shopper last changed this line.
    pub price_seen: Option<Money>,
    pub position: i64,
}

impl Line {
    pub fn variant_of(attributes: &Attributes) -> Token {
        attributes.to_json().map(|json| digest(&[json.as_bytes()])).unwrap_or_default()
    }

    pub fn is(&self, sku: &Sku, variant: &str) -> bool {
        self.sku == *sku && self.variant == variant
    }

    pub fn id(&self) -> LineId {
        line_id(&self.sku, &self.variant)
    }
}

pub fn line_id(sku: &Sku, variant: &str) -> LineId {
    let hash = xxh3_64_with_seed(sku.as_bytes(), xxh3_64(variant.as_bytes()));
    LineId::stored(&*const_hex::Buffer::<8>::new().format(&hash.to_be_bytes()))
}

impl Cart {
    pub fn empty(currency: Currency) -> Self {
        Self {
            version: 0,
            currency,
            attributes: Attributes::default(),
            discount_code: None,
            last_order: None,
            updated_at: Time::default(),
            abandoned: false,
            lines: Vec::new(),
        }
    }

    /// Puts `line` last.
    pub fn push(&mut self, line: Line) {
        let position = self.lines.last().map_or(1, |last| last.position + 1);
        self.lines.push(Line { position, ..line });
    }

    pub fn skus(&self) -> impl Iterator<Item = &Sku> + Clone {
        self.lines.iter().map(|line| &line.sku)
    }

    /// The units of `sku` over all its lines.
    pub fn units_of(&self, sku: &Sku) -> i64 {
        self.lines.iter().filter(|line| line.sku == *sku).map(|line| line.quantity).sum()
    }

    /// For each line, the units of its SKU over all lines.
    pub fn units_of_each_sku(&self) -> impl Iterator<Item = (&Sku, i64)> {
        let mut totals = foldhash::HashMap::<_, i64>::default();
        // Only a line with attributes can share its SKU with another.
        if self.lines.iter().any(|line| !line.variant.is_empty()) {
            self.lines
                .iter()
                .for_each(|line| *totals.entry(&line.sku).or_default() += line.quantity);
        }
        self.lines
            .iter()
            .map(move |line| (&line.sku, *totals.get(&line.sku).unwrap_or(&line.quantity)))
    }

    pub fn attribute_bytes(&self) -> usize {
        self.attributes.bytes()
            + self.lines.iter().map(|line| line.attributes.bytes()).sum::<usize>()
    }

    /// Refuses attributes that are past the limit and have grown from `bytes_before`.
    pub fn check_attribute_bytes(&self, bytes_before: usize) -> Result<(), Refusal> {
        if self.attribute_bytes() > MAX_ATTRIBUTE_BYTES.max(bytes_before) {
            return Err(Refusal::limit(
                "the bytes of attributes in a cart",
                MAX_ATTRIBUTE_BYTES as i64,
            ));
        }
        Ok(())
    }
}
