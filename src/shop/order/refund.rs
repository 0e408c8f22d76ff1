//! Gives back part of a confirmed order, at the amounts that were paid for it.

use std::sync::Arc;

use compact_str::format_compact;
use serde::Deserialize;
use utoipa::ToSchema;

use super::{Order, Status, reservation, status};
use crate::ledger::{Access, Entity};
use crate::shop::balance::Balance;
use crate::shop::cart::{MAX_LINES, line_id};
use crate::shop::event::{Event, RefundEvent};
use crate::shop::records::{Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::shop::stock::{Stock, change as stock_change, history::Cause};
use crate::values::{Amount, LineId, Money, OrderId, Quantity, Remark, Time, Token};

const MAX_REFUNDS: i64 = 1000;
/// Each line twice, restocked and not, and as many gifts.
const MAX_ITEMS: usize = 4 * MAX_LINES;

#[derive(Clone, Debug, PartialEq)]
pub struct Refund {
    pub order_id: OrderId,
    /// With its shipping and its tax.
    pub amount: Money,
    pub tax: Money,
    pub shipping: Money,
    pub to_balance: Money,
    pub reason: Option<Remark>,
    pub created_at: Time,
    pub items: Vec<RefundedItem>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RefundedItem {
    pub position: i64,
    /// The position of the order's line.
    pub line: i64,
    pub quantity: i64,
    pub restock: bool,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"items": [{"line_id": "78efdcb06caed5b0", "quantity": 1, "restock": true}], "reason": "too small"}))]
pub struct RefundInput {
    #[serde(default)]
    pub items: Vec<ReturnedItem>,
    /// How much of the order's `shipping` to give back. Its tax goes with it.
    pub shipping: Option<Amount>,
    pub reason: Option<Remark>,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReturnedItem {
    pub line_id: LineId,
    pub quantity: Quantity,
    /// Whether the units go back on the shelf.
    pub restock: bool,
}

impl Refund {
    pub fn id(order: &OrderId, number: i64) -> Token {
        format_compact!("{order}.{number}")
    }

    pub fn to_payment(&self) -> Money {
        self.amount - self.to_balance
    }

    /// The oldest first.
    pub fn all_of(ledger: &Ledger, id: &OrderId, order: &Order) -> Ruling<Vec<Option<Arc<Self>>>> {
        let ids: Vec<_> =
            (1..=order.refund_count.min(MAX_REFUNDS)).map(|number| Self::id(id, number)).collect();
        ledger.get_each(ids.iter(), Access::Cached)
    }
}

/// What `more` of `whole` parts are worth, once `done` have been given back. However the parts are
/// taken, they add up to `worth` exactly.
fn share(worth: Money, whole: i64, done: i64, more: i64) -> Money {
    let up_to = |parts: i64| (i128::from(worth) * i128::from(parts) / i128::from(whole)) as Money;
    up_to(done + more) - up_to(done)
}

/// Counts the input against `order`, and works out what it comes to.
fn work_out(
    id: &OrderId,
    order: &mut Order,
    input: &RefundInput,
    now: Time,
) -> Result<Refund, Refusal> {
    let places: foldhash::HashMap<_, _> = order
        .lines
        .iter()
        .enumerate()
        .map(|(place, line)| (line_id(&line.sku, &line.variant), place))
        .collect();
    let (mut goods, mut tax, mut items) = (0, 0, Vec::new());
    for (ReturnedItem { line_id, quantity, restock }, position) in input.items.iter().zip(0..) {
        let place = places.get(line_id);
        let place = place.ok_or_else(|| {
            Refusal::invalid(format!("items[{position}]: the order has no line {line_id}"))
        })?;
        let (line, quantity) = (&mut order.lines[*place], quantity.get());
        let left = line.quantity - line.refunded_quantity;
        if quantity > left {
            return Err(Refusal::RefundTooLarge { line_id: Some(line_id.clone()), left });
        }
        goods += share(line.total(), line.quantity, line.refunded_quantity, quantity);
        tax += share(line.tax, line.quantity, line.refunded_quantity, quantity);
        line.refunded_quantity += quantity;
        items.push(RefundedItem { position, line: line.position, quantity, restock: *restock });
    }
    let (shipping, left) =
        (input.shipping.map_or(0, Amount::get), order.shipping - order.refunded_shipping);
    if shipping > left {
        return Err(Refusal::RefundTooLarge { line_id: None, left });
    }
    if order.shipping > 0 {
        tax += share(order.shipping_tax, order.shipping, order.refunded_shipping, shipping);
    } else if order.lines.iter().all(|line| line.refunded_quantity == line.quantity) {
        // A tax that the backend put on no line and on free shipping goes with the last unit.
        tax += order.shipping_tax;
    }
    let amount = goods + shipping + if order.tax_included { 0 } else { tax };
    let payment_left =
        order.total() - order.balance_used - (order.refunded - order.refunded_to_balance);
    let to_balance = (amount - payment_left).max(0);
    order.refund_count += 1;
    order.refunded += amount;
    order.refunded_shipping += shipping;
    order.refunded_to_balance += to_balance;
    let (order_id, reason) = (id.clone(), input.reason.clone());
    Ok(Refund { order_id, amount, tax, shipping, to_balance, reason, created_at: now, items })
}

/// Returns the refund's number.
pub fn refund(ledger: &mut Ledger, id: &OrderId, input: &RefundInput) -> Ruling<i64> {
    let has_something =
        !input.items.is_empty() || input.shipping.is_some_and(|amount| amount.get() > 0);
    Refusal::unless(has_something, "give items, shipping or both")?;
    Refusal::unless(input.items.len() <= MAX_ITEMS, format_args!("items: at most {MAX_ITEMS}"))?;
    let mut order = status::get(ledger, id)?;
    if order.status != Status::Confirmed {
        return Err(Refusal::OrderNotConfirmed { order_status: order.status }.into());
    }
    if order.refund_count >= MAX_REFUNDS {
        return Err(Refusal::limit("the refunds of an order", MAX_REFUNDS).into());
    }
    let refund = work_out(id, &mut order, input, ledger.now)?;
    let restocked = refund.items.iter().filter(|item| item.restock).filter_map(|item| {
        order.line_at(item.line).filter(|line| line.tracked).map(|line| (&line.sku, item.quantity))
    });
    let balance = order.balance_id.as_ref().filter(|_| refund.to_balance > 0).map(Balance::key);
    let keys = restocked.clone().map(|(sku, _)| Stock::key(sku)).chain(balance);
    ledger.require(keys.map(|key| (key, Access::Locked)))?;

    let (number, refund_id) = (order.refund_count, Refund::id(id, order.refund_count));
    ledger.append(Event::OrderRefunded(RefundEvent {
        order: order.event_data(id),
        refund_id: refund_id.to_string(),
        amount: refund.amount,
        to_payment: refund.to_payment(),
        to_balance: refund.to_balance,
    }));
    for (sku, units) in restocked {
        stock_change::restock(ledger, sku, units, Cause::of_order(id, "refund"))?;
    }
    reservation::move_balance(ledger, id, &order, refund.to_balance)?;
    // The order's lock is what keeps this id free.
    let locked = ledger.lock_new(&refund_id);
    ledger.put(&locked, refund);
    ledger.put(&ledger.lock(id)?, order);
    Ok(number)
}
