//! Putting, withdrawing and finding discount codes.

use std::collections::BTreeMap;

use serde::Deserialize;
use utoipa::ToSchema;

use super::revision;
use super::{CodeUses, Spellings};
use crate::ledger::Access;
use crate::pricing::Discount;
use crate::shop::records::{Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::{Amount, Amounts, Code, Currency, Limit, Percent, Time, Update};

/// The code that someone means by `typed`: that one if it exists, or else one that looks the same.
pub fn resolve(ledger: &Ledger, typed: &Code, access: Access) -> Ruling<Code> {
    if ledger.get::<Discount>(typed, access)?.is_some_and(|discount| !discount.withdrawn) {
        return Ok(typed.clone());
    }
    let found = ledger.get_each::<Spellings>(typed.dotless_spellings().iter(), Access::Fresh)?;
    Ok(found.iter().flatten().next().map_or(typed, |found| &found.0).clone())
}

/// The code that an operator means. An exact match wins even if it is withdrawn, or a repeated
/// `DELETE` would go on to a code that looks the same.
fn resolve_to_change(ledger: &Ledger, typed: &Code) -> Ruling<Code> {
    match ledger.get::<Discount>(typed, Access::Locked)? {
        Some(_) => Ok(typed.clone()),
        None => resolve(ledger, typed, Access::Locked),
    }
}

pub fn uses(ledger: &Ledger, code: &Code, access: Access) -> Ruling<i64> {
    Ok(ledger.get::<CodeUses>(code, access)?.map_or(0, |stored| stored.uses))
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"percent_off": 10, "max_uses_per_customer": 1}))]
pub struct DiscountInput {
    /// Give this or `amount_off`.
    pub percent_off: Option<Percent>,
    pub amount_off: Option<BTreeMap<Currency, Amount>>,
    #[serde(default)]
    #[schema(value_type = Option<Limit>)]
    pub max_uses: Update<Limit>,
    #[serde(default)]
    #[schema(value_type = Option<Limit>)]
    pub max_uses_per_customer: Update<Limit>,
    #[serde(default)]
    #[schema(value_type = Option<Time>)]
    pub starts_at: Update<Time>,
    #[serde(default)]
    #[schema(value_type = Option<Time>)]
    pub ends_at: Update<Time>,
}

pub fn put(ledger: &mut Ledger, code: &Code, input: &DiscountInput) -> Ruling {
    let amount_off = Amounts::default().with(input.amount_off.iter().flatten());
    if input.percent_off.is_some() != amount_off.is_empty() {
        return Err(Refusal::invalid("give either percent_off or amount_off").into());
    }
    let code = &resolve_to_change(ledger, code)?;
    // A code that was withdrawn starts afresh.
    let locked = ledger.lock::<Discount>(code)?;
    let stored = locked.record.clone().filter(|stored| !stored.withdrawn).unwrap_or_default();
    let discount = Discount {
        percent_off: input.percent_off.map(Percent::get),
        amount_off,
        max_uses: input.max_uses.apply(stored.max_uses, Limit::get),
        max_uses_per_customer: input
            .max_uses_per_customer
            .apply(stored.max_uses_per_customer, Limit::get),
        starts_at: input.starts_at.apply(stored.starts_at, |time| time),
        ends_at: input.ends_at.apply(stored.ends_at, |time| time),
        withdrawn: false,
        revision: 0,
    };
    if discount.starts_at.zip(discount.ends_at).is_some_and(|(start, end)| end <= start) {
        return Err(Refusal::invalid("ends_at must be after starts_at").into());
    }
    revision::save(ledger, &locked, discount).map(drop)
}

pub fn withdraw(ledger: &mut Ledger, code: &Code) -> Ruling {
    let locked = ledger.lock::<Discount>(&resolve_to_change(ledger, code)?)?;
    let discount = locked.record.as_deref().ok_or(Refusal::not_found("discount code"))?;
    revision::save(ledger, &locked, Discount { withdrawn: true, ..discount.clone() }).map(drop)
}

/// The code that was typed and its `max_uses`, unless it takes nothing off in `currency` now.
pub fn find_valid(
    ledger: &Ledger,
    typed: &Code,
    currency: &Currency,
    access: Access,
) -> Ruling<(Code, Option<i64>)> {
    let code = resolve(ledger, typed, access)?;
    match ledger.get::<Discount>(&code, access)?.filter(|discount| !discount.withdrawn) {
        Some(discount) => match discount.reduction(0, currency, ledger.now) {
            Ok(_) => Ok((code, discount.max_uses)),
            Err(problem) => Err(Refusal::for_code(code, problem).into()),
        },
        None => Err(Refusal::UnknownDiscount { discount_code: code }.into()),
    }
}
