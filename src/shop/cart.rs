//! A cart as it is stored: lines, and no totals, because prices change while carts do not.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::discount::CodeUses;
use super::event::Event;
use super::ledger::{Access, Ledger, Ruling};
use super::order::Order;
use super::record::{Entity, Key};
use super::refusal::Refusal;
use super::stock::Stock;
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

    /// The shopper has not changed the cart, so its version stays.
    pub fn set_last_order(ledger: &mut Ledger, id: &CartId, order: Option<OrderId>) -> Ruling {
        let cart = Self::get(ledger, id, Access::Locked)?;
        if cart.version == 0 && order.is_none() {
            // It had been erased, and was kept only to name its order.
            return ledger.remove::<Self>(id);
        }
        // A cart with a new order is in use, so it is not idle.
        let updated_at = if order.is_some() { ledger.now } else { cart.updated_at };
        ledger.put(id, Self { last_order: order, updated_at, ..Self::clone(&cart) });
        Ok(())
    }

    /// The records beside the catalog that showing this cart may take.
    pub fn related_keys(&self) -> impl Iterator<Item = Key> {
        (self.skus().map(Stock::key))
            .chain(self.last_order.as_ref().map(Order::key))
            .chain(self.discount_code.as_ref().map(CodeUses::key))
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

/// How long a cart may lie untouched.
#[derive(Clone, Copy, Debug)]
pub struct IdleRules {
    pub abandon_after: Duration,
    pub expire_after: Duration,
}

/// An order that may yet be paid stays the cart's, so that the next checkout replaces it.
pub fn erase(ledger: &mut Ledger, id: &CartId) -> Ruling {
    let cart = Cart::get(ledger, id, Access::Locked)?;
    let unpaid = Order::unpaid_for(ledger, &cart, Access::Locked)?;
    ledger.remove::<Cart>(id)?;
    Cart::set_last_order(ledger, id, unpaid.map(|(id, _)| id))
}

/// Reports or erases a cart if it has been idle for long enough. One that is being paid for is not idle.
pub fn tidy(ledger: &mut Ledger, id: &CartId, rules: IdleRules) -> Ruling {
    let Some(cart) = ledger.lock::<Cart>(id)? else { return Ok(()) };
    if Order::pending_for(ledger, &cart, Access::Fresh)?.is_some() {
        return Ok(());
    }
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
