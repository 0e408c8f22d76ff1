//! Counts the uses of discounts, exactly and on any number of instances.
//!
//! A discount with `max_uses` has one row that its orders lock. Without that, they append changes
//! instead. `settle` adds those to the row, in the background and whenever a limit has to be checked.

use super::{CodeUses, CustomerUses, IssuedCode, UseChange, UseCount};
use crate::ledger::{Access, Entity};
use crate::pricing::Discount;
use crate::shop::order::{OrderDiscount, limits};
use crate::shop::records::{Appended, Ledger, Need, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::{Code, CustomerId, OrderId};

/// The changes are read after the lock is taken, so nobody else can be adding them to the row.
pub fn count_needs(id: &Code) -> [Need; 2] {
    [(CodeUses::key(id), Access::Locked), (UseCount::key(id), Access::Fresh)]
}

/// What taking or giving back one use of the discount locks.
pub fn locks(
    id: &Code,
    discount: &Discount,
    code: Option<&Code>,
    buyer: Option<&CustomerId>,
) -> impl Iterator<Item = Need> + use<> {
    let issued = code.filter(|code| *code != id).map(IssuedCode::key);
    let counts_for = buyer.filter(|_| code.is_none() && discount.max_uses_per_customer.is_some());
    let customers = counts_for.map(|buyer| CustomerUses::key(&CustomerUses::id(buyer, id)));
    let own = issued.into_iter().chain(customers).map(|key| (key, Access::Locked));
    own.chain(discount.max_uses.map(|_| count_needs(id)).into_iter().flatten())
}

/// Locks the discount's count, adds the appended changes to it, and returns it.
pub fn settle(ledger: &mut Ledger, id: &Code) -> Ruling<i64> {
    ledger.require(count_needs(id))?;
    let in_this_batch = ledger.entries.iter().filter_map(|entry| match entry {
        Appended::UseChange(change) if change.discount == *id => Some(change.delta),
        _ => None,
    });
    let stored = ledger.get::<UseCount>(id, Access::Fresh)?.map_or(0, |count| count.uncounted);
    let (locked, uncounted) = (ledger.lock::<CodeUses>(id)?, stored + in_this_batch.sum::<i64>());
    let uses = (locked.record.as_ref().map_or(0, |count| count.uses) + uncounted).max(0);
    if uncounted != 0 {
        ledger.put(&locked, CodeUses { uses });
        let change = UseChange { discount: id.clone(), delta: -uncounted, if_revision: None };
        ledger.append(Appended::UseChange(change));
    }
    Ok(uses)
}

/// The uses before the change, if the discount has a limit to check them against.
fn add_to_count(
    ledger: &mut Ledger,
    id: &Code,
    discount: &Discount,
    delta: i64,
) -> Ruling<Option<i64>> {
    // With a limit this adds nothing, and only sees to it that the limit has not been lowered since it was read.
    let appended = if discount.max_uses.is_none() { delta } else { 0 };
    let change =
        UseChange { discount: id.clone(), delta: appended, if_revision: Some(discount.revision) };
    ledger.append(Appended::UseChange(change));
    if discount.max_uses.is_none() {
        return Ok(None);
    }
    let uses = settle(ledger, id)?;
    ledger.put(&ledger.lock(id)?, CodeUses { uses: (uses + delta).max(0) });
    Ok(Some(uses))
}

/// Returns the uses before the change.
pub fn add_to_customer(
    ledger: &mut Ledger,
    id: &Code,
    buyer: Option<&CustomerId>,
    delta: i64,
) -> Ruling<i64> {
    let locked = ledger
        .lock::<CustomerUses>(&CustomerUses::id(buyer.ok_or(Refusal::CustomerRequired)?, id))?;
    let before = locked.record.as_ref().map_or(0, |count| count.uses);
    match before + delta {
        uses @ 1.. => ledger.put(&locked, CustomerUses { uses }),
        _ => ledger.remove(&locked),
    }
    Ok(before)
}

pub fn take(
    ledger: &mut Ledger,
    used: &mut OrderDiscount,
    order: &OrderId,
    buyer: Option<&CustomerId>,
) -> Ruling {
    let discount = ledger.get::<Discount>(&used.id, Access::Cached)?.unwrap_or_default();
    let uses = add_to_count(ledger, &used.id, &discount, 1)?;
    let mut is_used_up = uses.zip(discount.max_uses).is_some_and(|(uses, most)| uses >= most);
    if let Some(code) = used.issued_code() {
        let locked = ledger.lock::<IssuedCode>(code)?;
        is_used_up |= locked.record.as_ref().is_none_or(|issued| issued.order_id.is_some());
        ledger
            .put(&locked, IssuedCode { discount: used.id.clone(), order_id: Some(order.clone()) });
    }
    used.counted_for_customer = used.code.is_none() && discount.max_uses_per_customer.is_some();
    if let Some(most) = discount.max_uses_per_customer {
        is_used_up |= most
            <= match used.counted_for_customer {
                true => add_to_customer(ledger, &used.id, buyer, 1)?,
                false => limits::orders_with_discount(ledger, buyer, &used.id)?,
            };
    }
    if is_used_up {
        let discount_code = used.code.as_ref().unwrap_or(&used.id).clone();
        return Err(Refusal::DiscountUsedUp { discount_code }.into());
    }
    Ok(())
}

pub fn give_back(ledger: &mut Ledger, used: &OrderDiscount, buyer: Option<&CustomerId>) -> Ruling {
    let discount = ledger.get::<Discount>(&used.id, Access::Cached)?.unwrap_or_default();
    add_to_count(ledger, &used.id, &discount, -1)?;
    if let Some(code) = used.issued_code() {
        let locked = ledger.lock::<IssuedCode>(code)?;
        if let Some(issued) = locked.record.as_deref() {
            ledger.put(&locked, IssuedCode { order_id: None, ..issued.clone() });
        }
    }
    if used.counted_for_customer && buyer.is_some() {
        add_to_customer(ledger, &used.id, buyer, -1)?;
    }
    Ok(())
}
