//! Limits that span a customer's orders. They are counted from the orders themselves, so they cannot drift.
//!
//! A short history is read under the customer's lock. A long one must not be read while stock is
//! locked, so the rule stops, the engine counts it outside any transaction, and the rule runs again.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Order, units_by_sku};
use crate::ledger::{Access, Entity};
use crate::pricing::Product;
use crate::shop::records::{Ledger, Ruling, Stop};
use crate::shop::refusal::Refusal;
use crate::values::{Code, CustomerId, Sku};

/// A customer's row, whose lock lets their limits be checked one order at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Customer {
    /// Moves with each order that a limit is checked for.
    pub version: i64,
}

/// What a customer's live orders add up to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Purchases {
    /// Without gifts and refunded units.
    pub units: BTreeMap<Sku, i64>,
    /// The orders that have each discount.
    pub orders: BTreeMap<Code, i64>,
    /// There are too many lines to read under a lock, and the sums are empty.
    pub is_too_long: bool,
}

/// Purchases that were counted with no lock. They hold for as long as the customer is at `version`.
#[derive(Clone, Debug, PartialEq)]
pub struct History {
    pub version: i64,
    pub purchases: Arc<Purchases>,
}

impl Purchases {
    pub fn add(&mut self, order: &Order, times: i64) {
        if order.status.is_live() {
            for (sku, units) in units_by_sku(order.lines.iter().filter(|line| !line.gift)) {
                *self.units.entry(sku.clone()).or_default() += times * units;
            }
            for used in &order.discounts {
                *self.orders.entry(used.id.clone()).or_default() += times;
            }
        }
    }
}

/// Locks a customer and counts what they have bought: as stored, and what this batch changes of that.
fn purchases(ledger: &mut Ledger, customer: Option<&CustomerId>) -> Ruling<[Arc<Purchases>; 2]> {
    let as_typed = customer.ok_or(Refusal::CustomerRequired)?;
    let id = &as_typed.canonical();
    // An instance of release 0.1.0 that runs beside this one locks the id as it was typed.
    let locks = [id, as_typed].map(|id| (Customer::key(id), Access::Locked));
    ledger.require(locks.into_iter().chain([(Purchases::key(id), Access::Fresh)]))?;
    let stored_version = |id| {
        let stored = ledger
            .slot(&Customer::key(id))
            .and_then(|slot| Customer::from_record(slot.before.as_ref()?));
        stored.map_or(0, |customer| customer.version)
    };
    let (versions, mut stored) = (
        [id, as_typed].map(stored_version),
        ledger.get::<Purchases>(id, Access::Fresh)?.unwrap_or_default(),
    );
    if stored.is_too_long {
        let history = ledger.get::<History>(id, Access::Fresh).ok().flatten();
        let history = history.filter(|history| history.version == versions[0]);
        stored = history.ok_or_else(|| Stop::NeedsOutside(History::key(id)))?.purchases.clone();
    }
    for (id, version) in [id, as_typed].into_iter().zip(versions) {
        // Only a row can be locked. If two batches insert this one, one of them starts again.
        ledger.put(&ledger.lock(id)?, Customer { version: version + 1 });
    }
    let mut changes = Purchases::default();
    for (_, before, after) in ledger.changed_in::<Order>(&Purchases::key(id)) {
        before.into_iter().for_each(|order| changes.add(order, -1));
        changes.add(after, 1);
    }
    Ok([stored, changes.into()])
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
        if purchases.iter().filter_map(|part| part.units.get(*sku)).sum::<i64>() + units > limit {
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
    Ok(purchases(ledger, buyer)?.iter().filter_map(|part| part.orders.get(id)).sum())
}
