//! A cart as it is stored: lines, and no totals, because prices change while carts do not.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::event::Event;
use super::ledger::{Access, Ledger, Ruling};
use super::refusal::Refusal;
use super::values::{
    Attributes, CartId, Code, Currency, LineId, Money, OrderId, Sku, Time, Token, digest,
};

pub const MAX_LINES: usize = 500;
pub const MAX_ATTRIBUTE_BYTES: usize = 128 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cart {
    pub version: i64,
    pub currency: Currency,
    pub attributes: Attributes,
    pub discount_code: Option<Code>,
    /// The latest checkout. Only that order itself says whether it is still pending.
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

    /// The cart, which is empty if it was never written.
    pub fn get(ledger: &Ledger, id: &CartId, access: Access) -> Ruling<Arc<Self>> {
        let stored = ledger.get::<Self>(id, access)?;
        Ok(stored.unwrap_or_else(|| Arc::new(Self::empty(ledger.currency.clone()))))
    }

    /// Stores `self` as the next version of `before`, unless nothing changed.
    pub fn save(mut self, ledger: &mut Ledger, id: &CartId, before: &Self) {
        if self != *before {
            self.version += 1;
            self.updated_at = ledger.now;
            self.abandoned = false;
            ledger.put(id, self);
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

/// How long a cart may lie untouched.
#[derive(Clone, Copy, Debug)]
pub struct IdleRules {
    pub abandon_after: Duration,
    pub expire_after: Duration,
}

/// Reports or erases a cart if it has been idle for long enough.
pub fn tidy(ledger: &mut Ledger, id: &CartId, rules: IdleRules) -> Ruling {
    let Some(cart) = ledger.lock::<Cart>(id)? else { return Ok(()) };
    let now = ledger.now;
    if cart.updated_at.plus(rules.abandon_after) <= now && !cart.abandoned && !cart.lines.is_empty()
    {
        ledger.events.push(Event::CartAbandoned { cart_id: id.clone(), version: cart.version });
        ledger.put(id, Cart { abandoned: true, ..Cart::clone(&cart) });
    }
    if cart.updated_at.plus(rules.expire_after) <= now {
        ledger.remove::<Cart>(id)?;
    }
    Ok(())
}
