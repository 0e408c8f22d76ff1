//! The ways in which a cart can be shipped, and what each costs.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::conditions::Eligible;
use super::lines::Lines;
use super::{Context, Quote, Reason, Target};
use crate::values::{AmountMap, Country, Currency, Money, Name, RuleId};

#[derive(Clone, Debug, PartialEq)]
pub struct ShippingMethod {
    pub name: Name,
    /// Empty for everywhere.
    pub countries: BTreeSet<Country>,
    pub rates: Vec<ShippingRate>,
    pub free_above: AmountMap,
    pub withdrawn: bool,
    pub revision: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ShippingRate {
    pub position: i64,
    pub currency: Currency,
    pub amount: Money,
    /// `None` for any weight.
    pub up_to_grams: Option<i64>,
}

/// All of the shop's, by id.
#[derive(Debug, PartialEq)]
pub struct ShippingMethods(pub Vec<(RuleId, Arc<ShippingMethod>)>);

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct ShippingOption {
    pub id: RuleId,
    pub name: Name,
    /// What the cart would pay, after any discount on shipping.
    pub amount: i64,
    /// How much more the goods must cost for this method to be free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_for_free: Option<i64>,
}

impl ShippingMethod {
    /// The lightest bracket that fits, if the method serves the cart.
    fn rate(&self, grams: i64, context: &Context<'_>) -> Option<Money> {
        let goes_there = self.countries.is_empty()
            || context.destination.is_some_and(|to| self.countries.contains(&to.country));
        let limit = |rate: &&ShippingRate| rate.up_to_grams.unwrap_or(i64::MAX);
        let in_currency = self.rates.iter().filter(|rate| rate.currency == *context.currency);
        let fitting = in_currency.filter(|rate| goes_there && grams <= limit(rate));
        fitting.min_by_key(limit).map(|rate| rate.amount)
    }
}

pub(super) fn apply(
    quote: &mut Quote,
    lines: &Lines<'_>,
    eligible: &[Eligible<'_>],
    context: &Context<'_>,
    methods: Option<&ShippingMethods>,
) {
    let parcel = || lines.iter().filter(|line| !line.product.digital);
    let methods = methods.filter(|_| parcel().next().is_some()).map_or(&[][..], |all| &all.0);
    let grams = parcel().map(|line| line.product.grams.saturating_mul(line.quantity));
    let (grams, goods) = (grams.fold(0, i64::saturating_add), quote.subtotal - quote.discount);
    let mut options = Vec::new();
    for (id, method) in methods {
        let Some(rate) = method.rate(grams, context) else { continue };
        let missing = method.free_above.get(context.currency).map(|least| least.get() - goods);
        let amount = if missing.is_some_and(|missing| missing <= 0) { 0 } else { rate };
        let (id, name) = (id.clone(), method.name.clone());
        options.push(ShippingOption { id, name, amount, missing_for_free: missing });
    }
    options.sort_by_key(|option| option.amount);
    let is_wanted = |option: &ShippingOption| Some(&option.id) == context.shipping_method;
    let chosen = options.iter().position(is_wanted).unwrap_or(0);

    let discounts: Vec<_> =
        eligible.iter().filter(|one| one.candidate.discount.target == Target::Shipping).collect();
    if options.get(chosen).is_none_or(|option| option.amount == 0) || context.own_shipping.is_some()
    {
        discounts.iter().for_each(|one| quote.verdicts[one.place] = Err(Reason::NoShippingCost));
    }
    for (place, option) in options.iter_mut().enumerate() {
        let savings = discounts.iter().map(|one| (one.place, one.reduction.of(option.amount)));
        if let Some((candidate, saving @ 1..)) = savings.min_by_key(|(_, saving)| Reverse(*saving))
        {
            option.amount -= saving;
            if place == chosen && context.own_shipping.is_none() {
                quote.verdicts[candidate] = Ok(saving);
            }
        }
        option.missing_for_free = option.missing_for_free.filter(|_| option.amount > 0);
    }
    let chosen = options.get(chosen);
    quote.lacks_shipping =
        chosen.is_none() && !methods.is_empty() && context.own_shipping.is_none();
    quote.shipping = context.own_shipping.or(chosen.map(|option| option.amount)).unwrap_or(0);
    quote.shipping_method = chosen.map(|option| option.id.clone());
    quote.shipping_options = options;
}
