//! The scarce things that a live order has taken: stock, uses of discounts, and part of a balance.

use std::collections::BTreeMap;
use std::time::Duration;

use super::limits;
use super::{Order, Status, units_by_sku};
use crate::ledger::{Access, Entity};
use crate::pricing::Discount;
use crate::shop::balance::{Balance, Movement, change as balance_change};
use crate::shop::discount::uses;
use crate::shop::records::{Ledger, Need, Ruling};
use crate::shop::stock::{Stock, change as stock_change, history::Cause};
use crate::values::{HoldSeconds, Money, OrderId, Time};

/// When a reservation that is made or extended now runs out.
pub fn end(ledger: &Ledger, seconds: Option<HoldSeconds>) -> Time {
    ledger.now.plus(Duration::from_secs(seconds.map_or(15 * 60, HoldSeconds::get) as u64))
}

/// Asks at once for all that the order takes or gives back, and for `more`.
pub fn require(ledger: &Ledger, order: &Order, more: Option<Need>) -> Ruling {
    let stock = order.lines.iter().map(|line| Stock::key(&line.sku));
    let own = stock.chain(order.balance_id.as_ref().map(Balance::key));
    let mut needs: Vec<_> = own.map(|key| (key, Access::Locked)).chain(more).collect();
    for used in &order.discounts {
        match ledger.get::<Discount>(&used.id, Access::Cached) {
            Ok(Some(discount)) => needs.extend(uses::locks(
                &used.id,
                &discount,
                used.code.as_ref(),
                order.buyer().as_ref(),
            )),
            _ => needs.push((Discount::key(&used.id), Access::Cached)),
        }
    }
    ledger.require(needs)
}

pub fn take(ledger: &mut Ledger, id: &OrderId, order: &mut Order) -> Ruling {
    require(ledger, order, None)?;
    let is_tracked = units_by_sku(order.lines.iter())
        .into_iter()
        .map(|(sku, units)| Ok((sku.clone(), stock_change::reserve(ledger, sku, units)?)))
        .collect::<Ruling<BTreeMap<_, _>>>()?;
    order.lines.iter_mut().for_each(|line| line.tracked = is_tracked[&line.sku]);
    let buyer = order.buyer();
    limits::check_purchase_limits(ledger, order, buyer.as_ref())?;
    for used in &mut order.discounts {
        uses::take(ledger, used, id, buyer.as_ref())?;
    }
    move_balance(ledger, id, order, -order.balance_used)
}

/// All that has not been refunded.
pub fn give_back(ledger: &mut Ledger, id: &OrderId, order: &Order) -> Ruling {
    require(ledger, order, None)?;
    for (sku, units) in order.tracked_units() {
        match order.status {
            Status::Confirmed => {
                stock_change::restock(ledger, sku, units, Cause::of_order(id, "cancellation"))?
            }
            _ => stock_change::shift_reserved(ledger, sku, -units)?,
        }
    }
    for used in &order.discounts {
        uses::give_back(ledger, used, order.buyer().as_ref())?;
    }
    move_balance(ledger, id, order, order.balance_used - order.refunded_to_balance)
}

pub(super) fn move_balance(
    ledger: &mut Ledger,
    id: &OrderId,
    order: &Order,
    delta: Money,
) -> Ruling {
    let Some(balance) = order.balance_id.clone().filter(|_| delta != 0) else { return Ok(()) };
    balance_change::apply(
        ledger,
        Movement { balance, delta, order: Some(id.clone()) },
        &order.currency,
    )
}
