//! Every change of what is on hand is a movement.

use std::time::Duration;

use compact_str::format_compact;

use super::Stock;
use crate::ledger::Access;
use crate::shop::records::{Appended, Ledger, Ruling};
use crate::values::{OrderId, Remark, Sku, Time, Token};

/// Each SKU's last movement stays however old it is.
pub const RETENTION: Duration = Duration::from_secs(400 * 24 * 3600);
/// More than a batch can make.
const NUMBERS_PER_MILLISECOND: i64 = 100_000;

#[derive(Clone, Debug, PartialEq)]
pub struct StockMovement {
    pub sku: Sku,
    /// It rises for each SKU, and tells the time. So the table needs no index beside its key.
    pub number: i64,
    pub delta: i64,
    pub on_hand: i64,
    pub cause: Cause,
    /// The history starts here, or starts again.
    pub is_first: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub reason: Remark,
    pub order: Option<OrderId>,
}

impl Cause {
    /// The operator's own reason, or else the `usual` one.
    pub fn given(own: Option<&Remark>, usual: &str) -> Self {
        Self { reason: own.cloned().unwrap_or_else(|| Remark::stored(usual)), order: None }
    }

    pub fn of_order(order: &OrderId, reason: &str) -> Self {
        Self { reason: Remark::stored(reason), order: Some(order.clone()) }
    }
}

pub fn first_number_at(time: Time) -> i64 {
    time.0 * NUMBERS_PER_MILLISECOND
}

pub fn time_of(number: i64) -> Time {
    Time(number / NUMBERS_PER_MILLISECOND)
}

/// Appends the movement that takes `stock` from what was last recorded to what it has on hand.
fn append(ledger: &mut Ledger, sku: &Sku, stock: &mut Stock, cause: Cause) {
    if stock.recorded_on_hand == Some(stock.on_hand) {
        return;
    }
    // The entries tell apart the movements of a SKU that is untracked and tracked again in one batch.
    let number =
        (stock.last_movement + 1).max(first_number_at(ledger.now) + ledger.entries.len() as i64);
    let recorded = stock.recorded_on_hand.replace(stock.on_hand);
    stock.last_movement = number;
    let (on_hand, delta) = (stock.on_hand, stock.on_hand - recorded.unwrap_or(0));
    let movement = StockMovement {
        sku: sku.clone(),
        number,
        delta,
        on_hand,
        cause,
        is_first: recorded.is_none(),
    };
    ledger.append(Appended::StockMovement(movement));
}

/// Records what was on hand before there were movements, or what SQL has changed since the last one.
pub fn catch_up(ledger: &mut Ledger, sku: &Sku, stock: &mut Stock) {
    let reason = if stock.recorded_on_hand.is_none() { "opening" } else { "sql" };
    append(ledger, sku, stock, Cause::given(None, reason));
}

/// The stock with `on_hand` changed, and that recorded. With no stock `before`, its tracking starts.
pub fn moved(
    ledger: &mut Ledger,
    sku: &Sku,
    before: Option<Stock>,
    on_hand: i64,
    cause: Cause,
) -> Stock {
    let mut stock = before.unwrap_or_default();
    if before.is_some() {
        catch_up(ledger, sku, &mut stock);
    }
    stock.on_hand = on_hand;
    append(ledger, sku, &mut stock, cause);
    stock
}

/// What orders have added to a SKU since a time. Sales make it negative.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MovedByOrders(pub i64);

impl MovedByOrders {
    /// The SKU and the first number that an id stands for.
    pub fn split_id(id: &Token) -> (&str, i64) {
        let (number, sku) = id.split_once(' ').unwrap_or_default();
        (sku, number.parse().unwrap_or_default())
    }

    /// The caller has locked `stock`, so no order can add to this.
    pub fn since(ledger: &Ledger, sku: &Sku, stock: &Stock, time: Time) -> Ruling<i64> {
        let first = first_number_at(time);
        if stock.last_movement < first {
            return Ok(0);
        }
        let stored = ledger.get::<Self>(&format_compact!("{first} {sku}"), Access::Fresh)?;
        let in_this_batch = ledger.entries.iter().filter_map(|entry| match entry {
            Appended::StockMovement(it) if it.cause.order.is_some() && it.sku == *sku => {
                Some(it.delta)
            }
            _ => None,
        });
        Ok(stored.map_or(0, |moved| moved.0) + in_this_batch.sum::<i64>())
    }
}
