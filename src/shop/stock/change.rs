//! Reserving, selling and counting stock.

use serde::Deserialize;
use utoipa::ToSchema;

use super::Stock;
use crate::ledger::{Access, Locked};
use crate::shop::catalog::Product;
use crate::shop::records::{Ledger, Ruling};
use crate::shop::{event::Event, refusal::Refusal};
use crate::values::{Delta, Sku, Units};

fn save(ledger: &mut Ledger, locked: &Locked<Stock>, sku: &Sku, stock: Stock) {
    if locked.record.as_ref().is_some_and(|before| before.available() > 0) && stock.available() <= 0
    {
        ledger.append(Event::StockDepleted { sku: sku.clone() });
    }
    ledger.put(locked, stock);
}

/// The warehouse may have counted fewer units than were reserved. Those who pay first get them.
pub fn missing_from_shelf(ledger: &Ledger, sku: &Sku, units: i64) -> Ruling<Option<Refusal>> {
    let short =
        ledger.lock::<Stock>(sku)?.record.filter(|stock| !stock.backorder && stock.on_hand < units);
    Ok(short.map(|stock| Refusal::OutOfStock { sku: sku.clone(), available: stock.on_hand.max(0) }))
}

/// Reserves units for an order, and says whether the product is tracked.
pub fn reserve(ledger: &mut Ledger, sku: &Sku, units: i64) -> Ruling<bool> {
    let Some(stock) = ledger.lock::<Stock>(sku)?.record else { return Ok(false) };
    stock.check_supply(sku, units)?;
    shift(ledger, sku, 0, units).map(|()| true)
}

/// Adds to the two counts, for units that an order accounts for. It is never refused.
pub fn shift(ledger: &mut Ledger, sku: &Sku, on_hand: i64, reserved: i64) -> Ruling {
    let locked = ledger.lock::<Stock>(sku)?;
    let Some(stock) = locked.record.as_deref() else { return Ok(()) };
    // A row that was replaced by hand may know nothing of this order, which must still be able to end.
    let reserved = (stock.reserved + reserved).max(0);
    save(ledger, &locked, sku, Stock { on_hand: stock.on_hand + on_hand, reserved, ..*stock });
    Ok(())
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
    let on_hand = ledger.lock::<Stock>(sku)?.record.map(|stock| stock.on_hand);
    if input.if_on_hand.is_some_and(|expected| Some(expected.get()) != on_hand) {
        return Err(Refusal::StockChanged { on_hand }.into());
    }
    restock(ledger, sku, input.on_hand.get(), input.backorder)
}

pub fn adjust(ledger: &mut Ledger, sku: &Sku, delta: Delta) -> Ruling {
    let stock = ledger.lock::<Stock>(sku)?.record.ok_or(Refusal::not_found("stock record"))?;
    let on_hand = Units::new(stock.on_hand + delta.get()).map_err(Refusal::invalid)?;
    restock(ledger, sku, on_hand.get(), None)
}

/// A count is taken even if it is below what is reserved: refusing it would go on selling what is not there.
pub fn restock(ledger: &mut Ledger, sku: &Sku, on_hand: i64, backorder: Option<bool>) -> Ruling {
    let locked = ledger.lock::<Stock>(sku)?;
    let before = locked.record.as_deref().copied().unwrap_or_default();
    let (reserved, backorder) = (before.reserved, backorder.unwrap_or(before.backorder));
    if !backorder && on_hand < before.on_hand.min(0) {
        return Err(Refusal::StockBelowReserved { reserved }.into());
    }
    let stock = Stock { on_hand, reserved, backorder };
    save(ledger, &locked, sku, stock);
    if !stock.can_supply(0) && reserved > 0 && stock != before {
        ledger.append(Event::StockShort { sku: sku.clone(), on_hand, reserved });
    }
    Ok(())
}

pub fn untrack(ledger: &mut Ledger, sku: &Sku) -> Ruling {
    let locked = ledger.lock::<Stock>(sku)?;
    if let Some(stock) = locked.record.as_ref().filter(|stock| stock.reserved > 0) {
        return Err(Refusal::StockBelowReserved { reserved: stock.reserved }.into());
    }
    ledger.remove(&locked);
    Ok(())
}
