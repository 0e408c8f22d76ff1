//! Putting and withdrawing discounts.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use utoipa::ToSchema;

use super::{IssuedCode, code, uses};
use crate::ledger::Access;
use crate::pricing::{
    AutomaticDiscounts, Buy, BuyGet, Discount, Get, Gift, Product, Selector, Target, Trigger,
};
use crate::shop::catalog::{WHOLE_LIST, check_period, others_in_list, revision};
use crate::shop::records::{Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::{
    Amount, Amounts, Code, Country, Currency, Group, Limit, Name, Percent, Quantity, Time, Update,
};

/// Those that have ended count until they are deleted.
pub const MAX_AUTOMATIC: usize = 2000;
/// The SKUs and tags in one selector, and the groups of one discount.
const MAX_NAMES: usize = 1000;

/// A limit or a time that is left out stays, and null clears it. Any other field goes back to its default.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"title": "Welcome", "percent_off": 10, "max_uses_per_customer": 1}))]
pub struct DiscountInput {
    /// For the shopper.
    pub title: Option<Name>,
    #[serde(default)]
    pub trigger: Trigger,
    #[serde(default)]
    pub target: Target,
    /// Give this, `amount_off` or `gift`.
    pub percent_off: Option<Percent>,
    /// For each unit, if the target is `items`.
    pub amount_off: Option<BTreeMap<Currency, Amount>>,
    pub gift: Option<Gift>,
    pub products: Option<Selector>,
    /// For each `buy`, `get` more units of `products` are discounted.
    pub buy: Option<Buy>,
    pub get: Option<Get>,
    /// How often one cart can have the buy-get.
    pub max_times: Option<Limit>,
    /// Of the selected products, before any discount.
    pub min_subtotal: Option<BTreeMap<Currency, Amount>>,
    pub min_quantity: Option<Quantity>,
    pub groups: Option<BTreeSet<Group>>,
    pub countries: Option<BTreeSet<Country>>,
    /// An `order` discount that goes on top of others.
    #[serde(default)]
    pub stacks: bool,
    /// A cart that misses only the minimum lists it in `offers`.
    #[serde(default)]
    pub advertise: bool,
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

impl DiscountInput {
    fn check(&self) -> Result<(), Refusal> {
        let has_amount = self.amount_off.as_ref().is_some_and(|amounts| !amounts.is_empty());
        let effects = [self.percent_off.is_some(), has_amount, self.gift.is_some()];
        let is_counted =
            |count: Option<usize>| count.is_none_or(|count| (1..=MAX_NAMES).contains(&count));
        let is_buy_get = self.buy.is_some();
        for (makes_sense, reason) in [
            (
                effects.iter().filter(|has| **has).count() == 1,
                "give exactly one of percent_off, amount_off and gift",
            ),
            (self.percent_off != Some(Percent::default()), "percent_off: it must be more than 0"),
            (is_buy_get == self.get.is_some(), "give both buy and get, or neither"),
            (!is_buy_get || self.target == Target::Items, "buy and get need the target items"),
            (
                !is_buy_get || self.gift.is_none(),
                "a gift has no buy and get: give it a min_quantity",
            ),
            (is_buy_get || self.max_times.is_none(), "max_times: it needs buy and get"),
            (
                self.gift.is_none() || self.target != Target::Shipping,
                "a gift cannot have the target shipping",
            ),
            (
                !self.stacks || self.target == Target::Order,
                "stacks: it is for the target order only",
            ),
            (
                is_counted(self.groups.as_ref().map(BTreeSet::len)),
                "groups: name 1 to 1,000, or leave it out",
            ),
            (
                is_counted(self.countries.as_ref().map(BTreeSet::len)),
                "countries: name at least one, or leave it out",
            ),
        ] {
            Refusal::unless(makes_sense, reason)?;
        }
        let to_buy = self.buy.as_ref().and_then(|buy| buy.products.as_ref());
        for (field, selector) in [("products", self.products.as_ref()), ("buy.products", to_buy)] {
            let Some(selector) = selector else { continue };
            let named = selector.size() - selector.except_skus.len() - selector.except_tags.len();
            let selects_some = selector.is_for_all() || named > 0;
            Refusal::unless(
                selects_some,
                format!("{field}: it selects nothing, so leave skus and tags out for all products"),
            )?;
            Refusal::unless(
                selector.size() <= MAX_NAMES,
                format!("{field}: at most {MAX_NAMES} SKUs and tags"),
            )?;
        }
        Ok(())
    }

    /// With the limits and times that it leaves out taken from `stored`.
    pub fn to_discount(&self, stored: &Discount) -> Discount {
        let input = self.clone();
        let percent_off = input.percent_off.and_then(Percent::to_whole);
        Discount {
            title: input.title,
            triggered_by: input.trigger,
            target: input.target,
            percent_off,
            decimal_percent_off: input.percent_off.filter(|_| percent_off.is_none()),
            amount_off: Amounts::default().with(input.amount_off.iter().flatten()),
            gift: input.gift,
            products: input.products.unwrap_or_default(),
            buy_get: input.buy.zip(input.get).map(|(buy, get)| BuyGet {
                buy,
                get,
                max_times: input.max_times,
            }),
            min_subtotal: input.min_subtotal.unwrap_or_default(),
            min_quantity: input.min_quantity.map(Quantity::get),
            customer_groups: input.groups.unwrap_or_default(),
            countries: input.countries.unwrap_or_default(),
            stacks: input.stacks,
            advertise: input.advertise,
            max_uses: input.max_uses.apply(stored.max_uses, Limit::get),
            max_uses_per_customer: input
                .max_uses_per_customer
                .apply(stored.max_uses_per_customer, Limit::get),
            starts_at: input.starts_at.apply(stored.starts_at, |time| time),
            ends_at: input.ends_at.apply(stored.ends_at, |time| time),
            withdrawn: false,
            revision: 0,
        }
    }
}

pub fn put(ledger: &mut Ledger, typed: &Code, input: &DiscountInput) -> Ruling {
    input.check()?;
    let id = &code::resolve_to_change(ledger, typed, Access::Locked)?;
    let locked = ledger.lock::<Discount>(id)?;
    // One that was withdrawn starts afresh.
    let stored = locked.record.clone().filter(|stored| !stored.withdrawn).unwrap_or_default();
    let discount = input.to_discount(&stored);
    check_period(discount.starts_at, discount.ends_at)?;
    let is_free = ledger.get::<IssuedCode>(id, Access::Fresh)?.is_none();
    Refusal::unless(is_free, format!("{id} has been issued as a code of another discount"))?;
    if let Some(Gift { sku, .. }) = &discount.gift {
        ledger
            .get::<Product>(sku, Access::Fresh)?
            .ok_or_else(|| Refusal::UnknownSku { sku: sku.clone() })?;
    }
    if discount.triggered_by == Trigger::Automatic && stored.triggered_by != Trigger::Automatic {
        check_room(ledger, id)?;
    }
    if discount.max_uses.is_some() {
        // Carts show the limit by the count, so that must have the uses from before it.
        uses::settle(ledger, id)?;
    }
    revision::save(ledger, &locked, discount).map(drop)
}

fn check_room(ledger: &Ledger, id: &Code) -> Ruling {
    let stored = ledger.get::<AutomaticDiscounts>(&WHOLE_LIST, Access::Cached)?;
    let stored = stored.as_ref().map_or(&[][..], |list| &list.all);
    let is_listed = |other: &Discount| !other.withdrawn && other.triggered_by == Trigger::Automatic;
    if others_in_list(ledger, stored, id, is_listed).len() >= MAX_AUTOMATIC {
        let limited = "automatic discounts, with those that have ended and are not deleted,";
        return Err(Refusal::limit(limited, MAX_AUTOMATIC as i64).into());
    }
    Ok(())
}

pub fn withdraw(ledger: &mut Ledger, typed: &Code) -> Ruling {
    let id = code::resolve_to_change(ledger, typed, Access::Locked)?;
    revision::withdraw::<Discount>(ledger, &id, "discount")
}
