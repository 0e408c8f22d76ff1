//! Discount codes: what they take off, and how often they may be used.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::cart::Cart;
use super::catalog::CatalogEntry;
use super::ledger::{Access, Ledger, Ruling};
use super::order::Order;
use super::refusal::Refusal;
use super::values::{Amount, Amounts, CartId, Code, Currency, Limit, Money, Percent, Time, Update};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discount {
    /// If there is none, `amount_off` applies.
    pub percent_off: Option<i64>,
    pub amount_off: Amounts,
    pub max_uses: Option<i64>,
    pub max_uses_per_customer: Option<i64>,
    pub starts_at: Option<Time>,
    pub ends_at: Option<Time>,
    pub withdrawn: bool,
    pub revision: i64,
}

/// The pending and confirmed orders that used a code. It is a record of its own because it changes
/// with every order, and the catalog's revision must not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CodeUses(pub i64);

/// The stored code that has a given dotless spelling.
#[derive(Clone, Debug, PartialEq)]
pub struct Spellings(pub Code);

pub const USED_UP: &str = "has been used as often as it may be";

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

impl CodeUses {
    pub fn get(ledger: &Ledger, code: &Code, access: Access) -> Ruling<i64> {
        Ok(ledger.get::<Self>(code, access)?.map_or(0, |uses| uses.0))
    }
}

impl Discount {
    /// What comes off `subtotal`, or why nothing does. A percentage is rounded half up.
    pub fn reduction(
        discount: Option<&Self>,
        subtotal: Money,
        currency: &Currency,
        now: Time,
    ) -> Result<Money, &'static str> {
        let discount =
            discount.filter(|discount| !discount.withdrawn).ok_or("has been withdrawn")?;
        if discount.starts_at.is_some_and(|start| now < start) {
            return Err("has not started");
        }
        if discount.ends_at.is_some_and(|end| now >= end) {
            return Err("has ended");
        }
        let amount = match discount.percent_off {
            Some(percent) => (subtotal * percent + 50) / 100,
            None => discount.amount_off.get(currency).ok_or("is not valid in this currency")?,
        };
        Ok(amount.min(subtotal))
    }
}

impl CatalogEntry for Discount {
    fn revision(&mut self) -> &mut i64 {
        &mut self.revision
    }
}

/// Splits `amount` in proportion to `costs`. The largest remainders get the odd units.
pub fn prorate(amount: Money, costs: &[Money]) -> Vec<Money> {
    let whole = costs.iter().map(|cost| i128::from(*cost)).sum::<i128>().max(1);
    let exact = |index: usize| i128::from(costs[index]) * i128::from(amount);
    let mut shares: Vec<Money> =
        (0..costs.len()).map(|index| (exact(index) / whole) as Money).collect();
    let odd_units = amount - shares.iter().sum::<Money>();
    let mut by_remainder: Vec<usize> = (0..costs.len()).collect();
    by_remainder.sort_by_cached_key(|index| std::cmp::Reverse(exact(*index) % whole));
    for index in by_remainder.into_iter().take(odd_units as usize) {
        shares[index] += 1;
    }
    shares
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
    let stored =
        ledger.lock::<Discount>(code)?.filter(|stored| !stored.withdrawn).unwrap_or_default();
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
    discount.save(ledger, code).map(drop)
}

pub fn withdraw(ledger: &mut Ledger, code: &Code) -> Ruling {
    let code = &resolve_to_change(ledger, code)?;
    let discount = ledger.lock::<Discount>(code)?.ok_or(Refusal::not_found("discount code"))?;
    Discount { withdrawn: true, ..Discount::clone(&discount) }.save(ledger, code).map(drop)
}

/// Refuses a code that does not exist, or that takes nothing off in `currency` now.
pub fn check_valid(
    ledger: &Ledger,
    code: &Code,
    currency: &Currency,
    access: Access,
) -> Ruling<Option<i64>> {
    let discount = ledger.get::<Discount>(code, access)?.filter(|discount| !discount.withdrawn);
    let discount =
        discount.ok_or_else(|| Refusal::UnknownDiscount { discount_code: code.clone() })?;
    Discount::reduction(Some(&discount), 0, currency, ledger.now)
        .map_err(|reason| Refusal::DiscountUnavailable { discount_code: code.clone(), reason })?;
    Ok(discount.max_uses)
}

/// Puts a code on a cart, or takes it off. Only an order uses it up.
pub fn set_on_cart(ledger: &mut Ledger, id: &CartId, code: Option<&Code>) -> Ruling {
    let before = Cart::get(ledger, id, Access::Locked)?;
    let code = code.map(|typed| resolve(ledger, typed, Access::Cached)).transpose()?;
    if let Some(code) = &code
        && let Some(max_uses) = check_valid(ledger, code, &before.currency, Access::Cached)?
        && is_used_up_for(ledger, &before, code, max_uses)?
    {
        return Err(Refusal::DiscountUsedUp { discount_code: code.clone() }.into());
    }
    Cart { discount_code: code, ..Cart::clone(&before) }.save(ledger, id, &before);
    Ok(())
}

/// The use that the cart's own pending order holds does not count against it.
pub fn is_used_up_for(ledger: &Ledger, cart: &Cart, code: &Code, max_uses: i64) -> Ruling<bool> {
    let holds_one = Order::pending_for(ledger, cart, Access::Cached)?
        .is_some_and(|(_, order)| order.terms.discount_code.as_ref() == Some(code));
    Ok(CodeUses::get(ledger, code, Access::Cached)? - i64::from(holds_one) >= max_uses)
}
