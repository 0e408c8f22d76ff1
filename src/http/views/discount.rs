//! Discounts as an operator sets them, and as a cart meets them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use utoipa::ToSchema;

use crate::pricing::{
    Buy, Candidate, Discount, Get, Gift, Minimum, Missing, Reason, Selector, Target, Trigger,
};
use crate::shop::discount::IssuedCode;
use crate::shop::order::OrderDiscount;
use crate::values::{Amount, Code, Country, Currency, Group, Limit, Name, OrderId, Percent, Time};

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Discount)]
pub struct DiscountView<'a> {
    id: &'a Code,
    /// The same as `id`.
    code: &'a Code,
    title: Option<&'a Name>,
    trigger: Trigger,
    target: Target,
    percent_off: Option<Percent>,
    amount_off: Option<BTreeMap<Currency, i64>>,
    gift: Option<&'a Gift>,
    products: Option<&'a Selector>,
    buy: Option<&'a Buy>,
    get: Option<&'a Get>,
    max_times: Option<Limit>,
    min_subtotal: Option<&'a BTreeMap<Currency, Amount>>,
    min_quantity: Option<i64>,
    groups: Option<&'a BTreeSet<Group>>,
    countries: Option<&'a BTreeSet<Country>>,
    stacks: bool,
    advertise: bool,
    max_uses: Option<i64>,
    max_uses_per_customer: Option<i64>,
    starts_at: Option<Time>,
    ends_at: Option<Time>,
    /// The pending and confirmed orders that used it.
    uses: i64,
}

fn unless_empty<T: Default + PartialEq>(value: &T) -> Option<&T> {
    Some(value).filter(|value| **value != T::default())
}

impl<'a> DiscountView<'a> {
    pub fn new(id: &'a Code, discount: &'a Discount, uses: i64) -> Self {
        let buy_get = discount.buy_get.as_ref();
        let has_amount = discount.percent().is_none() && discount.gift.is_none();
        Self {
            id,
            code: id,
            title: discount.title.as_ref(),
            trigger: discount.triggered_by,
            target: discount.target,
            percent_off: discount.percent(),
            amount_off: has_amount.then(|| discount.amount_off.to_map()),
            gift: discount.gift.as_ref(),
            products: unless_empty(&discount.products),
            buy: buy_get.map(|terms| &terms.buy),
            get: buy_get.map(|terms| &terms.get),
            max_times: buy_get.and_then(|terms| terms.max_times),
            min_subtotal: unless_empty(&discount.min_subtotal),
            min_quantity: discount.min_quantity,
            groups: unless_empty(&discount.customer_groups),
            countries: unless_empty(&discount.countries),
            stacks: discount.stacks,
            advertise: discount.advertise,
            max_uses: discount.max_uses,
            max_uses_per_customer: discount.max_uses_per_customer,
            starts_at: discount.starts_at,
            ends_at: discount.ends_at,
            uses,
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct IssuedCodes<'a> {
    pub codes: &'a [Code],
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = IssuedCode)]
pub struct IssuedCodeView<'a> {
    code: &'a Code,
    /// 1 while a pending or confirmed order has it, and otherwise 0.
    uses: i64,
    order_id: Option<&'a OrderId>,
}

impl<'a> IssuedCodeView<'a> {
    pub fn new(code: &'a Code, issued: &'a IssuedCode) -> Self {
        Self { code, uses: issued.order_id.is_some().into(), order_id: issued.order_id.as_ref() }
    }
}

/// A discount that applies.
#[derive(Debug, Serialize, ToSchema)]
pub struct AppliedDiscount {
    id: Code,
    /// The id, if it has no title.
    title: Name,
    amount: i64,
    /// Present, as `shipping`, if the amount comes off the shipping and so is no part of `discount`.
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<Target>,
}

impl From<OrderDiscount> for AppliedDiscount {
    fn from(OrderDiscount { id, title, target, amount, .. }: OrderDiscount) -> Self {
        let title = title.unwrap_or_else(|| Name::stored(&*id));
        Self {
            id,
            title,
            amount,
            target: Some(target).filter(|target| *target == Target::Shipping),
        }
    }
}

/// Whether a discount applies, and why not.
#[derive(Debug, Serialize, ToSchema)]
pub struct Verdict {
    applied: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    /// With `below_minimum`: an amount if `minimum` is `subtotal`, and otherwise a number of units.
    #[serde(skip_serializing_if = "Option::is_none")]
    missing: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    minimum: Option<Minimum>,
}

impl From<Option<Reason>> for Verdict {
    fn from(reason: Option<Reason>) -> Self {
        let (reason, short) = reason.map(Reason::split).unzip();
        let (missing, minimum) =
            short.flatten().map(|short| (short.missing, short.minimum)).unzip();
        Self { applied: reason.is_none(), reason, missing, minimum }
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = CartCode)]
pub struct CodeView<'a> {
    code: &'a Code,
    #[serde(flatten)]
    verdict: Verdict,
}

impl<'a> CodeView<'a> {
    pub fn new(code: &'a Code, reason: Option<Reason>) -> Self {
        Self { code, verdict: reason.into() }
    }
}

/// An advertised discount of which the cart misses only the minimum.
#[derive(Debug, Serialize, ToSchema)]
pub struct Offer<'a> {
    id: &'a Code,
    title: &'a str,
    #[serde(flatten)]
    missing: Missing,
}

impl<'a> Offer<'a> {
    pub fn new(candidate: &'a Candidate, reason: Reason, now: Time) -> Option<Self> {
        let is_worth_it = candidate.discount.advertise && candidate.has_its_gift(0, now);
        let missing = reason.split().1.filter(|_| is_worth_it)?;
        Some(Self { id: &candidate.id, title: title(&candidate.id, &candidate.discount), missing })
    }
}

fn title<'a>(id: &'a Code, discount: &'a Discount) -> &'a str {
    discount.title.as_deref().unwrap_or(id)
}

/// For an operator: what one discount does to a quote.
#[derive(Debug, Serialize, ToSchema)]
pub struct Explanation<'a> {
    id: &'a Code,
    title: &'a str,
    amount: i64,
    #[serde(flatten)]
    verdict: Verdict,
}

impl<'a> Explanation<'a> {
    pub fn new(id: &'a Code, discount: &'a Discount, verdict: Result<i64, Reason>) -> Self {
        Self {
            id,
            title: title(id, discount),
            amount: verdict.unwrap_or(0),
            verdict: verdict.err().into(),
        }
    }
}
