//! Counts and adjustments from a warehouse, which may arrive long after they were made.

use std::time::Duration;

use serde::Deserialize;
use utoipa::ToSchema;

use super::history::{self, Cause, MovedByOrders};
use super::{Stock, change};
use crate::ledger::Access;
use crate::pricing::Product;
use crate::shop::records::{Ledger, Ruling};
use crate::shop::{event::Event, refusal::Refusal};
use crate::values::{Delta, Remark, Sku, Time, Units};

/// How far a warehouse's clock may be ahead of MySQL's.
const CLOCK_SKEW: Duration = Duration::from_secs(60);
/// The movements since a count are summed while its stock is locked.
const MAX_LATENESS: Duration = Duration::from_secs(31 * 24 * 3600);

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"on_hand": 1000}))]
pub struct StockInput {
    pub on_hand: Units,
    /// When the units were counted. What orders have sold or restocked since then is applied on top.
    pub counted_at: Option<Time>,
    /// Refuse unless this many are on hand now.
    pub if_on_hand: Option<Units>,
    /// Sell on below zero. If left out, it stays as it is.
    pub backorder: Option<bool>,
    pub reason: Option<Remark>,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"delta": 24, "reason": "delivery"}))]
pub struct StockAdjustment {
    pub delta: Delta,
    pub reason: Option<Remark>,
}

/// What a warehouse says is on hand.
pub struct Count {
    pub on_hand: i64,
    /// Now, if `None`.
    pub counted_at: Option<Time>,
    pub backorder: Option<bool>,
    pub cause: Cause,
}

pub fn set(ledger: &mut Ledger, sku: &Sku, input: &StockInput) -> Ruling {
    let on_hand = ledger.lock::<Stock>(sku)?.record.map(|stock| stock.on_hand);
    if on_hand.is_none() {
        ledger.get::<Product>(sku, Access::Fresh)?.ok_or(Refusal::not_found("product"))?;
    }
    if input.if_on_hand.is_some_and(|expected| Some(expected.get()) != on_hand) {
        return Err(Refusal::StockChanged { on_hand }.into());
    }
    let (counted_at, backorder) = (input.counted_at, input.backorder);
    let cause = Cause::given(input.reason.as_ref(), "count");
    take(ledger, sku, Count { on_hand: input.on_hand.get(), counted_at, backorder, cause }, |_| {})
}

pub fn check_time(counted_at: Option<Time>, now: Time) -> Result<(), Refusal> {
    let is_usable = |time| (now.minus(MAX_LATENESS)..=now.plus(CLOCK_SKEW)).contains(&time);
    Refusal::unless(
        counted_at.is_none_or(is_usable),
        "counted_at: it must be within the last 31 days, and not in the future",
    )
}

/// `finish` may change more of the stock before it is stored.
pub fn take(
    ledger: &mut Ledger,
    sku: &Sku,
    count: Count,
    finish: impl FnOnce(&mut Stock),
) -> Ruling {
    check_time(count.counted_at, ledger.now)?;
    let before = ledger.lock::<Stock>(sku)?.record;
    let last_count = before.as_ref().and_then(|stock| stock.counted_at);
    let mut on_hand = count.on_hand;
    if let Some((stock, counted_at)) = before.as_ref().zip(count.counted_at) {
        if let Some(last) = last_count.filter(|last| counted_at < *last) {
            return Err(Refusal::StaleCount { counted_at: last }.into());
        }
        on_hand += MovedByOrders::since(ledger, sku, stock, counted_at)?;
        if !count.backorder.unwrap_or(stock.backorder) {
            // More has been sold than the count found.
            on_hand = on_hand.max(count.on_hand.min(0));
        }
    }
    let counted_at = count.counted_at.map_or(ledger.now, |time| time.min(ledger.now));
    replace(ledger, sku, on_hand, count.backorder, count.cause, |stock| {
        stock.counted_at = last_count.max(Some(counted_at));
        finish(stock);
    })
}

pub fn adjust(ledger: &mut Ledger, sku: &Sku, input: &StockAdjustment) -> Ruling {
    let stock = ledger.lock::<Stock>(sku)?.record.ok_or(Refusal::not_found("stock record"))?;
    let on_hand = Units::new(stock.on_hand + input.delta.get()).map_err(Refusal::invalid)?;
    replace(
        ledger,
        sku,
        on_hand.get(),
        None,
        Cause::given(input.reason.as_ref(), "adjustment"),
        |_| {},
    )
}

/// A figure is taken even if it is below what is reserved: refusing it would go on selling what is not there.
pub fn replace(
    ledger: &mut Ledger,
    sku: &Sku,
    on_hand: i64,
    backorder: Option<bool>,
    cause: Cause,
    finish: impl FnOnce(&mut Stock),
) -> Ruling {
    let locked = ledger.lock::<Stock>(sku)?;
    let stored = locked.record.as_deref().copied();
    let before = stored.unwrap_or_default();
    let (reserved, backorder) = (before.reserved, backorder.unwrap_or(before.backorder));
    if !backorder && on_hand < before.on_hand.min(0) {
        return Err(Refusal::StockBelowReserved { reserved }.into());
    }
    let mut stock = Stock { backorder, ..history::moved(ledger, sku, stored, on_hand, cause) };
    finish(&mut stock);
    change::save(ledger, &locked, sku, stock);
    if !stock.can_supply(0)
        && reserved > 0
        && (on_hand, backorder) != (before.on_hand, before.backorder)
    {
        ledger.append(Event::StockShort { sku: sku.clone(), on_hand, reserved });
    }
    Ok(())
}

pub fn untrack(ledger: &mut Ledger, sku: &Sku) -> Ruling {
    let locked = ledger.lock::<Stock>(sku)?;
    if let Some(stock) = locked.record.as_deref() {
        if stock.reserved > 0 {
            return Err(Refusal::StockBelowReserved { reserved: stock.reserved }.into());
        }
        history::moved(ledger, sku, Some(*stock), 0, Cause::given(None, "untracked"));
    }
    ledger.remove(&locked);
    Ok(())
}
