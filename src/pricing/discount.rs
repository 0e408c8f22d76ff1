//! A discount, as plain data.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};
use utoipa::ToSchema;

use super::Reason;
use crate::values::{
    AmountMap, Amounts, Country, Currency, Group, Limit, Money, Name, Percent, Quantity, Sku, Tag,
    Time,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discount {
    pub title: Option<Name>,
    pub triggered_by: Trigger,
    pub target: Target,
    /// A percentage is in this column if it is whole, and otherwise in the next. See `percent`.
    pub percent_off: Option<i64>,
    pub decimal_percent_off: Option<Percent>,
    pub amount_off: Amounts,
    pub gift: Option<Gift>,
    pub products: Selector,
    pub buy_get: Option<BuyGet>,
    pub min_subtotal: AmountMap,
    pub min_quantity: Option<i64>,
    /// Empty for everyone.
    pub customer_groups: BTreeSet<Group>,
    pub countries: BTreeSet<Country>,
    pub stacks: bool,
    pub advertise: bool,
    pub max_uses: Option<i64>,
    pub max_uses_per_customer: Option<i64>,
    pub starts_at: Option<Time>,
    pub ends_at: Option<Time>,
    pub withdrawn: bool,
    pub revision: i64,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    ToSchema,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trigger {
    /// The discount's id is the code.
    #[default]
    Code,
    Automatic,
    /// Only through codes that are each good once.
    Issued,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    ToSchema,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Target {
    #[default]
    Order,
    Items,
    Shipping,
}

/// The products that have one of `skus` or `tags`, or all if neither is given, less the exceptions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
#[schema(as = ProductSelector)]
pub struct Selector {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skus: Option<BTreeSet<Sku>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<BTreeSet<Tag>>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub except_skus: BTreeSet<Sku>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub except_tags: BTreeSet<Tag>,
    /// Leaves out the lines whose price is below their regular one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub except_on_sale: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuyGet {
    pub buy: Buy,
    pub get: Get,
    pub max_times: Option<Limit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Buy {
    pub quantity: Quantity,
    /// If left out, the discount's own products.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub products: Option<Selector>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Get {
    pub quantity: Quantity,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Gift {
    pub sku: Sku,
    pub quantity: Quantity,
}

/// What a discount takes off, in one currency.
#[derive(Clone, Copy)]
pub(super) enum Reduction {
    Percent(Percent),
    Amount(Money),
}

impl Reduction {
    pub fn of(self, amount: Money) -> Money {
        self.of_units(amount, 1)
    }

    /// An amount comes off each unit, and a percentage off all of them together.
    pub fn of_units(self, unit_price: Money, units: i64) -> Money {
        match self {
            Self::Percent(percent) => percent.of(unit_price * units),
            Self::Amount(amount) => amount.min(unit_price) * units,
        }
    }

    /// What comes off one unit before any rounding, in millionths.
    pub fn exactly(self, unit_price: Money) -> i64 {
        match self {
            Self::Percent(percent) => percent.millionths() * unit_price,
            Self::Amount(amount) => Percent::ALL.millionths() * amount.min(unit_price),
        }
    }
}

impl Selector {
    pub fn is_for_all(&self) -> bool {
        self.skus.is_none() && self.tags.is_none()
    }

    /// How many SKUs and tags it names.
    pub fn size(&self) -> usize {
        self.skus.as_ref().map_or(0, BTreeSet::len)
            + self.tags.as_ref().map_or(0, BTreeSet::len)
            + self.except_skus.len()
            + self.except_tags.len()
    }
}

impl Discount {
    pub fn percent(&self) -> Option<Percent> {
        self.percent_off.map(Percent::from_whole).or(self.decimal_percent_off)
    }

    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        let to_buy = self.buy_get.as_ref().and_then(|terms| terms.buy.products.as_ref());
        [&self.products].into_iter().chain(to_buy)
    }

    /// Whether it can be used at all now, by a cart in `currency`.
    pub fn check_valid(&self, currency: &Currency, now: Time) -> Result<(), Reason> {
        self.reduction(currency, now).map(drop)
    }

    pub(super) fn reduction(&self, currency: &Currency, now: Time) -> Result<Reduction, Reason> {
        if self.withdrawn {
            Err(Reason::Withdrawn)
        } else if self.starts_at.is_some_and(|start| now < start) {
            Err(Reason::NotStarted)
        } else if self.ends_at.is_some_and(|end| now >= end) {
            Err(Reason::Ended)
        } else if !self.min_subtotal.is_empty() && !self.min_subtotal.contains_key(currency) {
            Err(Reason::WrongCurrency)
        } else if self.gift.is_some() {
            Ok(Reduction::Percent(Percent::ALL))
        } else {
            let amount = || self.amount_off.get(currency).map(Reduction::Amount);
            self.percent().map(Reduction::Percent).or_else(amount).ok_or(Reason::WrongCurrency)
        }
    }
}
