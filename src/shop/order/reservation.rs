//! The scarce things that a live order has taken: stock, a use of a code, and part of a balance.

use std::collections::BTreeMap;
use std::time::Duration;

use super::limits;
use super::{Order, Status, units_by_sku};
use crate::ledger::{Access, Entity};
use crate::shop::balance::{Balance, Movement, change as balance_change};
use crate::shop::catalog::{CodeUses, discount};
use crate::shop::records::{Ledger, Need, Ruling};
use crate::shop::stock::{Stock, change as stock_change};
use crate::values::{HoldSeconds, Money, OrderId, Time};

/// When a reservation that is made or extended now runs out.
pub fn end(ledger: &Ledger, seconds: Option<HoldSeconds>) -> Time {
    ledger.now.plus(Duration::from_secs(seconds.map_or(15 * 60, HoldSeconds::get) as u64))
}

pub fn locks(order: &Order) -> impl Iterator<Item = Need> {
    (order.lines.iter().map(|line| Stock::key(&line.sku)))
        .chain(order.discount_code.as_ref().map(CodeUses::key))
        .chain(order.balance_id.as_ref().map(Balance::key))
        .map(|key| (key, Access::Locked))
}

pub fn take(ledger: &mut Ledger, id: &OrderId, order: &mut Order) -> Ruling {
    ledger.require(locks(order))?;
    let is_tracked = units_by_sku(order.lines.iter())
        .into_iter()
        .map(|(sku, units)| Ok((sku.clone(), stock_change::reserve(ledger, sku, units)?)))
        .collect::<Ruling<BTreeMap<_, _>>>()?;
    order.lines.iter_mut().for_each(|line| line.tracked = is_tracked[&line.sku]);
    let buyer = order.buyer();
    limits::check_purchase_limits(ledger, order, buyer.as_ref())?;
    if let Some(code) = &order.discount_code {
        limits::use_code(ledger, code, buyer.as_ref())?;
    }
    move_balance(ledger, id, order, -order.balance_used)
}

pub fn give_back(ledger: &mut Ledger, id: &OrderId, order: &Order) -> Ruling {
    ledger.require(locks(order))?;
    for (sku, units) in order.tracked_units() {
        match order.status {
            Status::Confirmed => stock_change::shift(ledger, sku, units, 0)?,
            _ => stock_change::shift(ledger, sku, 0, -units)?,
        }
    }
    if let Some(code) = &order.discount_code {
        let uses = (discount::uses(ledger, code, Access::Locked)? - 1).max(0);
        ledger.put(&ledger.lock(code)?, CodeUses { uses });
    }
    move_balance(ledger, id, order, order.balance_used)
}

fn move_balance(ledger: &mut Ledger, id: &OrderId, order: &Order, delta: Money) -> Ruling {
    let Some(balance) = order.balance_id.clone().filter(|_| delta != 0) else { return Ok(()) };
    balance_change::apply(
        ledger,
        Movement { balance, delta, order: Some(id.clone()) },
        &order.currency,
    )
}
