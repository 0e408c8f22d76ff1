//! Takes a person out of an order, and leaves its amounts.

use super::refund::Refund;
use super::{Status, status};
use crate::ledger::{Access, Entity};
use crate::shop::discount::uses;
use crate::shop::records::{Ledger, Ruling};
use crate::values::{Attributes, OrderId};

pub fn anonymize(ledger: &mut Ledger, id: &OrderId) -> Ruling {
    let mut order = status::get(ledger, id)?;
    // Only its cart can tell whether a later order has replaced it, so it must not be paid late without one.
    if order.status == Status::Expired && order.cart_id.is_some() {
        status::cancel(ledger, id, None)?;
        order = status::get(ledger, id)?;
    }
    let (buyer, is_live) = (order.buyer(), order.status.is_live());
    for used in &mut order.discounts {
        if std::mem::take(&mut used.counted_for_customer) && is_live && buyer.is_some() {
            uses::add_to_customer(ledger, &used.id, buyer.as_ref(), -1)?;
        }
    }
    let refunds: Vec<_> = (1..=order.refund_count).map(|number| Refund::id(id, number)).collect();
    ledger.require(refunds.iter().map(|id| (Refund::key(id), Access::Locked)))?;
    for refund in &refunds {
        let locked = ledger.lock::<Refund>(refund)?;
        if let Some(refund) = locked.record.as_deref() {
            ledger.put(&locked, Refund { reason: None, ..refund.clone() });
        }
    }
    (order.customer, order.customer_group, order.cart_id, order.cart_version) =
        (None, None, None, None);
    order.attributes = Attributes::default();
    order.lines.iter_mut().for_each(|line| line.attributes = Attributes::default());
    ledger.put(&ledger.lock(id)?, order);
    Ok(())
}
