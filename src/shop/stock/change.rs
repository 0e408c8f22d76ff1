//! Reserving, selling and restocking through orders.

use super::Stock;
use super::history::{self, Cause};
use crate::ledger::Locked;
use crate::shop::records::{Ledger, Ruling};
use crate::shop::{event::Event, refusal::Refusal};
use crate::values::Sku;

pub(super) fn save(ledger: &mut Ledger, locked: &Locked<Stock>, sku: &Sku, stock: Stock) {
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
    shift_reserved(ledger, sku, units).map(|()| true)
}

/// Changes a tracked SKU for units that an order accounts for. It is never refused.
fn shift(
    ledger: &mut Ledger,
    sku: &Sku,
    reserved: i64,
    more: impl FnOnce(&mut Ledger, Stock) -> Stock,
) -> Ruling {
    let locked = ledger.lock::<Stock>(sku)?;
    let Some(stock) = locked.record.as_deref() else { return Ok(()) };
    // A row that was replaced by hand may know nothing of this order, which must still be able to end.
    let stock = more(ledger, Stock { reserved: (stock.reserved + reserved).max(0), ..*stock });
    save(ledger, &locked, sku, stock);
    Ok(())
}

pub fn shift_reserved(ledger: &mut Ledger, sku: &Sku, units: i64) -> Ruling {
    shift(ledger, sku, units, |_, stock| stock)
}

/// Takes reserved units off the shelf.
pub fn sell(ledger: &mut Ledger, sku: &Sku, units: i64, cause: Cause) -> Ruling {
    shift(ledger, sku, -units, |ledger, stock| Stock {
        sold_since_import: true,
        ..history::moved(ledger, sku, Some(stock), stock.on_hand - units, cause)
    })
}

pub fn restock(ledger: &mut Ledger, sku: &Sku, units: i64, cause: Cause) -> Ruling {
    shift(ledger, sku, 0, |ledger, stock| {
        history::moved(ledger, sku, Some(stock), stock.on_hand + units, cause)
    })
}

/// Gives a change that was made in SQL its movement.
pub fn catch_up(ledger: &mut Ledger, sku: &Sku) -> Ruling {
    shift(ledger, sku, 0, |ledger, mut stock| {
        history::catch_up(ledger, sku, &mut stock);
        stock
    })
}
