//! What happens to an order after checkout: it is confirmed, cancelled, extended, or expires.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use super::reservation;
use super::{Order, Status};
use crate::ledger::{Access, Entity};
use crate::shop::cart::{Cart, access};
use crate::shop::catalog::Product;
use crate::shop::records::{Ledger, Need, Ruling, Stop};
use crate::shop::refusal::Refusal;
use crate::shop::stock::{Stock, change as stock_change, history::Cause};
use crate::values::{Attributes, CartId, Code, HoldSeconds, OrderId};

/// A condition on a cancel, so that a late "payment failed" cannot undo an order that was paid.
#[derive(Clone, Copy, Debug, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IfStatus {
    /// An expired order meets this too.
    Pending,
}

pub fn confirm(ledger: &mut Ledger, id: &OrderId) -> Ruling {
    let mut order = get(ledger, id)?;
    match order.status {
        Status::Confirmed => return Ok(()),
        Status::Cancelled => return Err(Refusal::OrderCancelled.into()),
        Status::Pending => {}
        Status::Expired => take_again(ledger, id, &mut order)?,
    }
    let units = order.tracked_units();
    ledger.require(
        units.keys().map(|sku| (Stock::key(sku), Access::Locked)).chain(cart_lock(&order)),
    )?;
    // Release 0.1.0 could leave a cart with two pending orders.
    if let Some(cart) = &order.cart_id
        && ledger
            .lock::<Cart>(cart)?
            .record
            .is_some_and(|cart| cart.last_order.as_ref() != Some(id))
    {
        return Err(refund_required("another order has replaced it"));
    }
    for (sku, units) in units {
        if let Some(missing) = stock_change::missing_from_shelf(ledger, sku, units)? {
            return Err(refund_required(missing));
        }
        stock_change::sell(ledger, sku, units, Cause::of_order(id, "sale"))?;
    }
    take_out_of_cart(ledger, &order)?;
    enter(ledger, id, order, Status::Confirmed)
}

pub fn cancel(ledger: &mut Ledger, id: &OrderId, condition: Option<IfStatus>) -> Ruling {
    let order = get(ledger, id)?;
    if condition.is_some() && !order.status.is_unpaid() {
        return Err(Refusal::OrderNotPending { order_status: order.status }.into());
    }
    if order.status == Status::Cancelled {
        return Ok(());
    }
    if order.status.is_live() {
        reservation::require(ledger, &order, cart_lock(&order))?;
        reservation::give_back(ledger, id, &order)?;
    }
    enter(ledger, id, order, Status::Cancelled)
}

/// Ends the order if its reservation has run out.
pub fn expire(ledger: &mut Ledger, id: &OrderId) -> Ruling {
    let order = get(ledger, id)?;
    if order.status != Status::Pending || order.expires_at > ledger.now {
        return Ok(());
    }
    reservation::give_back(ledger, id, &order)?;
    enter(ledger, id, order, Status::Expired)
}

/// Counts from now and never shortens, so that repeats do not add up.
pub fn extend(ledger: &mut Ledger, id: &OrderId, seconds: Option<HoldSeconds>) -> Ruling {
    let order = get(ledger, id)?;
    if order.status != Status::Pending {
        return Err(Refusal::OrderNotPending { order_status: order.status }.into());
    }
    let expires_at = order.expires_at.max(reservation::end(ledger, seconds));
    ledger.put(&ledger.lock(id)?, Order { expires_at, ..order });
    Ok(())
}

pub(super) fn get(ledger: &Ledger, id: &OrderId) -> Ruling<Order> {
    Ok(Arc::unwrap_or_clone(ledger.lock(id)?.record.ok_or(Refusal::not_found("order"))?))
}

fn cart_lock(order: &Order) -> Option<Need> {
    order.cart_id.as_ref().map(|cart| (Cart::key(cart), Access::Locked))
}

fn enter(ledger: &mut Ledger, id: &OrderId, order: Order, status: Status) -> Ruling {
    if let Some(cart) = order.cart_id.as_ref().filter(|_| !status.is_unpaid())
        && is_last_order_of(ledger, cart, id)?
    {
        access::set_last_order(ledger, cart, None)?;
    }
    let order = Order { status, ..order };
    ledger.append(order.event(id));
    ledger.put(&ledger.lock(id)?, order);
    Ok(())
}

fn is_last_order_of(ledger: &Ledger, cart: &CartId, id: &OrderId) -> Ruling<bool> {
    Ok(access::get(ledger, cart, Access::Locked)?.last_order.as_ref() == Some(id))
}

fn refund_required(cause: impl ToString) -> Stop {
    Refusal::RefundRequired { cause: cause.to_string() }.into()
}

/// For a payment that has come after the reservation ran out.
fn take_again(ledger: &mut Ledger, id: &OrderId, order: &mut Order) -> Ruling {
    // The cart's lines may have gone into a later order, and must not be bought twice.
    if let Some(cart) = &order.cart_id
        && !is_last_order_of(ledger, cart, id)?
    {
        return Err(refund_required("another order has replaced it, or its cart is gone"));
    }
    let skus = order.lines.iter().map(|line| &line.sku);
    for (sku, product) in skus.clone().zip(ledger.get_each::<Product>(skus, Access::Fresh)?) {
        if product.is_none_or(|product| product.withdrawn) {
            return Err(refund_required(Refusal::ProductUnavailable { sku: sku.clone() }));
        }
    }
    reservation::take(ledger, id, order).map_err(|stop| match stop {
        Stop::Refused(cause) => refund_required(cause),
        other => other,
    })
}

/// Takes what was ordered out of its cart, and leaves what has been added since.
fn take_out_of_cart(ledger: &mut Ledger, order: &Order) -> Ruling {
    let Some(id) = &order.cart_id else { return Ok(()) };
    let mut cart = Arc::unwrap_or_clone(access::get(ledger, id, Access::Locked)?);
    let ordered: BTreeMap<_, _> =
        order.lines.iter().map(|line| ((&line.sku, &line.variant), line.quantity)).collect();
    for line in &mut cart.lines {
        line.quantity -= ordered.get(&(&line.sku, &line.variant)).unwrap_or(&0);
    }
    cart.lines.retain(|line| line.quantity > 0);
    let is_used = |code: &Code| order.discounts.iter().any(|used| used.code.as_ref() == Some(code));
    let kept =
        cart.codes().into_iter().filter(|code| !cart.lines.is_empty() && !is_used(&code.code));
    cart.set_codes(kept.collect());
    if cart.lines.is_empty() {
        cart.attributes = Attributes::default();
    }
    access::save(ledger, id, cart)
}
