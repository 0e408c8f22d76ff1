//! Stock levels. A product with no stock record is untracked, and never runs out.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::catalog::Product;
use super::event::Event;
use super::ledger::{Access, Ledger, Ruling};
use super::refusal::Refusal;
use super::values::{Delta, Sku, Units};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stock {
    /// Not yet sold, the reserved units included.
    pub on_hand: i64,
    /// Held by pending orders.
    pub reserved: i64,
    /// Whether it sells on below zero.
    pub backorder: bool,
    /// Moves whenever an order takes some, so while it stands still there is no new buyer.
    pub reservations: i64,
}

impl Stock {
    pub fn available(&self) -> i64 {
        self.on_hand - self.reserved
    }

    /// What a refusal says is left.
    pub fn left(&self) -> i64 {
        self.available().max(0)
    }

    pub fn can_supply(&self, units: i64) -> bool {
        self.backorder || units <= self.available()
    }

    /// What is left for a shopper whose own pending order holds `held` units, if that is under `units`.
    pub fn shortage(&self, units: i64, held: i64) -> Option<i64> {
        (!self.can_supply(units - held)).then(|| (self.available() + held).max(0))
    }

    pub fn check_supply(&self, sku: &Sku, units: i64) -> Result<(), Refusal> {
        if self.can_supply(units) {
            Ok(())
        } else {
            Err(Refusal::OutOfStock { sku: sku.clone(), available: self.left() })
        }
    }

    fn save(self, ledger: &mut Ledger, sku: &Sku) -> Ruling {
        let had_some = ledger.lock::<Self>(sku)?.is_some_and(|before| before.available() > 0);
        if had_some && self.available() <= 0 {
            ledger.events.push(Event::StockDepleted { sku: sku.clone() });
        }
        ledger.put(sku, self);
        Ok(())
    }
}

/// The warehouse may have counted fewer units than were reserved. Those who pay first get them.
pub fn missing_from_shelf(ledger: &Ledger, sku: &Sku, units: i64) -> Ruling<Option<Refusal>> {
    let short =
        ledger.lock::<Stock>(sku)?.filter(|stock| !stock.backorder && stock.on_hand < units);
    Ok(short.map(|stock| Refusal::OutOfStock { sku: sku.clone(), available: stock.on_hand.max(0) }))
}

/// Holds units for an order, and says whether the product is tracked.
pub fn reserve(ledger: &mut Ledger, sku: &Sku, units: i64) -> Ruling<bool> {
    let Some(stock) = ledger.lock::<Stock>(sku)? else { return Ok(false) };
    stock.check_supply(sku, units)?;
    Stock { reserved: stock.reserved + units, reservations: stock.reservations + 1, ..*stock }
        .save(ledger, sku)?;
    Ok(true)
}

/// Moves units that an order already accounts for, which is never refused.
pub fn shift(ledger: &mut Ledger, sku: &Sku, on_hand: i64, reserved: i64) -> Ruling {
    let Some(stock) = ledger.lock::<Stock>(sku)? else { return Ok(()) };
    // A row that was replaced by hand may know nothing of this order, which must still be able to end.
    let reserved = (stock.reserved + reserved).max(0);
    Stock { on_hand: stock.on_hand + on_hand, reserved, ..*stock }.save(ledger, sku)
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"on_hand": 1000}))]
pub struct StockInput {
    pub on_hand: Units,
    /// Refuse unless this many are on hand now.
    pub if_on_hand: Option<Units>,
    /// Sell on below zero. If left out, it stays as it is.
    pub backorder: Option<bool>,
}

pub fn set(ledger: &mut Ledger, sku: &Sku, input: &StockInput) -> Ruling {
    ledger.get::<Product>(sku, Access::Fresh)?.ok_or(Refusal::not_found("product"))?;
    let on_hand = ledger.lock::<Stock>(sku)?.map(|stock| stock.on_hand);
    if input.if_on_hand.is_some_and(|expected| Some(expected.get()) != on_hand) {
        return Err(Refusal::StockChanged { on_hand }.into());
    }
    restock(ledger, sku, input.on_hand.get(), input.backorder)
}

pub fn adjust(ledger: &mut Ledger, sku: &Sku, delta: Delta) -> Ruling {
    let stock = ledger.lock::<Stock>(sku)?.ok_or(Refusal::not_found("stock record"))?;
    let on_hand = Units::new(stock.on_hand + delta.get()).map_err(Refusal::invalid)?;
    restock(ledger, sku, on_hand.get(), None)
}

/// A count is taken even if it is below what is reserved: refusing it would go on selling what is not there.
pub fn restock(ledger: &mut Ledger, sku: &Sku, on_hand: i64, backorder: Option<bool>) -> Ruling {
    // Counting from the time keeps a record that was removed and made again from repeating a count.
    let new = Stock { reservations: ledger.now.0 * 1000, ..Stock::default() };
    let before = ledger.lock::<Stock>(sku)?.map_or(new, |stock| *stock);
    let stock = Stock { on_hand, backorder: backorder.unwrap_or(before.backorder), ..before };
    if !stock.backorder && on_hand < before.on_hand.min(0) {
        return Err(Refusal::StockBelowReserved { reserved: stock.reserved }.into());
    }
    stock.save(ledger, sku)?;
    if !stock.can_supply(0) && stock.reserved > 0 && stock != before {
        let reserved = stock.reserved;
        ledger.events.push(Event::StockShort { sku: sku.clone(), on_hand, reserved });
    }
    Ok(())
}

pub fn untrack(ledger: &mut Ledger, sku: &Sku) -> Ruling {
    match ledger.lock::<Stock>(sku)? {
        Some(stock) if stock.reserved > 0 => {
            Err(Refusal::StockBelowReserved { reserved: stock.reserved }.into())
        }
        _ => ledger.remove::<Stock>(sku),
    }
}
