//! Limits that span orders. They are counted from the orders themselves, so they cannot drift.

use super::{Customer, Order, Purchase, Purchases, units_by_sku};
use crate::ledger::{Access, Entity};
use crate::pricing::Discount;
use crate::shop::catalog::{CodeUses, Product, discount};
use crate::shop::records::{Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::{Code, CustomerId, OrderId};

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
        let live_lines = order.lines.iter().filter(|_| order.status.is_live());
        purchases.extend(live_lines.map(|line| Purchase {
            order: OrderId::stored(order_id),
            discount_code: order.discount_code.clone(),
            sku: line.sku.clone(),
            quantity: line.quantity,
        }));
    }
    Ok(purchases)
}

pub fn check_purchase_limits(
    ledger: &mut Ledger,
    order: &Order,
    buyer: Option<&CustomerId>,
) -> Ruling {
    let units = units_by_sku(order.lines.iter());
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

pub fn use_code(ledger: &mut Ledger, code: &Code, customer: Option<&CustomerId>) -> Ruling {
    let discount = ledger.get::<Discount>(code, Access::Fresh)?;
    let uses = discount::uses(ledger, code, Access::Locked)?;
    let mut used_up =
        discount.as_ref().and_then(|discount| discount.max_uses).is_some_and(|max| uses >= max);
    if let Some(max) = discount.and_then(|discount| discount.max_uses_per_customer) {
        let mut theirs = purchases(ledger, customer)?;
        theirs.retain(|purchase| purchase.discount_code.as_ref() == Some(code));
        theirs.sort_unstable_by(|a, b| a.order.cmp(&b.order));
        theirs.dedup_by(|a, b| a.order == b.order);
        used_up |= theirs.len() as i64 >= max;
    }
    if used_up {
        return Err(Refusal::DiscountUsedUp { discount_code: code.clone() }.into());
    }
    ledger.put(&ledger.lock(code)?, CodeUses { uses: uses + 1 });
    Ok(())
}
