//! Limits that span orders. They are counted from the orders themselves, so they cannot drift.

use std::collections::BTreeSet;

use super::{Customer, Order, Purchase, Purchases, units_by_sku};
use crate::ledger::{Access, Entity};
use crate::pricing::Product;
use crate::shop::records::{Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::{Code, CustomerId};

/// Locks a customer and lists what they have bought, the orders of this batch included.
fn purchases(ledger: &mut Ledger, customer: Option<&CustomerId>) -> Ruling<Vec<Purchase>> {
    let as_typed = customer.ok_or(Refusal::CustomerRequired)?;
    let id = &as_typed.canonical();
    // An instance of release 0.1.0 that runs beside this one locks the id as it was typed.
    for id in [id, as_typed] {
        // Only a row can be locked. If two batches insert this one, one of them starts again.
        ledger.put(&ledger.lock(id)?, Customer {});
    }
    let stored = ledger.get::<Purchases>(id, Access::Fresh)?;
    let mut purchases = stored.map(|stored| stored.0.clone()).unwrap_or_default();
    for (order_id, order) in ledger.changed_in::<Order>(&Purchases::key(id)) {
        purchases.retain(|purchase| *purchase.order != *order_id);
        purchases.extend(Purchase::all_in(order_id, order));
    }
    Ok(purchases)
}

pub fn check_purchase_limits(
    ledger: &mut Ledger,
    order: &Order,
    buyer: Option<&CustomerId>,
) -> Ruling {
    let units = units_by_sku(order.lines.iter().filter(|line| !line.gift));
    let products = ledger.get_each::<Product>(units.keys().copied(), Access::Fresh)?;
    let limits = products.iter().map(|product| product.as_ref()?.limit_per_customer);
    let limited: Vec<_> =
        units.iter().zip(limits).filter_map(|(units, limit)| Some((units, limit?))).collect();
    if limited.is_empty() {
        return Ok(());
    }
    let purchases = purchases(ledger, buyer)?;
    for ((sku, units), limit) in limited {
        let bought: i64 = purchases
            .iter()
            .filter(|bought| bought.sku == **sku)
            .map(|bought| bought.quantity)
            .sum();
        if bought + units > limit {
            return Err(Refusal::sku_limit("purchases by one customer", limit, sku).into());
        }
    }
    Ok(())
}

pub fn orders_with_discount(
    ledger: &mut Ledger,
    buyer: Option<&CustomerId>,
    id: &Code,
) -> Ruling<i64> {
    let theirs = purchases(ledger, buyer)?;
    let with_it = theirs.iter().filter(|purchase| purchase.discounts.contains(id));
    Ok(BTreeSet::from_iter(with_it.map(|purchase| &purchase.order)).len() as i64)
}
