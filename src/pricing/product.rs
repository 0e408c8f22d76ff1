//! A product, and what one unit of it costs.

use crate::values::{Amounts, Attributes, Currency, Group, Money, Name, Tag, TaxClass, Time};

#[derive(Clone, Debug, PartialEq)]
pub struct Product {
    pub name: Name,
    pub prices: Amounts,
    /// In the order of their currencies, each of which is one in `prices`.
    pub price_rules: Box<[PriceRule]>,
    /// Sorted.
    pub tags: Box<[Tag]>,
    pub details: Attributes,
    /// `None` is the standard class.
    pub tax_class: Option<TaxClass>,
    pub grams: i64,
    pub digital: bool,
    pub sells_from: Option<Time>,
    pub limit_per_customer: Option<i64>,
    /// A withdrawn product keeps its row, so that carts can still name it.
    pub withdrawn: bool,
    pub revision: i64,
}

/// A lower price for a time, from a quantity on, or for a group.
#[derive(Clone, Debug, PartialEq)]
pub struct PriceRule {
    pub currency: Currency,
    pub position: i64,
    pub amount: Money,
    pub starts_at: Option<Time>,
    pub ends_at: Option<Time>,
    pub min_quantity: Option<i64>,
    pub customer_group: Option<Group>,
    /// It is a catalog file's sale price, which the next file may replace.
    pub imported: bool,
}

impl PriceRule {
    pub fn is_open_to(&self, group: Option<&Group>, now: Time) -> bool {
        self.starts_at.is_none_or(|start| start <= now)
            && self.ends_at.is_none_or(|end| now < end)
            && self.customer_group.as_ref().is_none_or(|own| group == Some(own))
    }
}

impl Product {
    pub fn named(name: Name) -> Self {
        Self {
            name,
            prices: Amounts::default(),
            price_rules: Box::default(),
            tags: Box::default(),
            details: Attributes::default(),
            tax_class: None,
            grams: 0,
            digital: false,
            sells_from: None,
            limit_per_customer: None,
            withdrawn: false,
            revision: 0,
        }
    }

    pub fn is_for_sale(&self, now: Time) -> bool {
        !self.withdrawn && self.sells_from.is_none_or(|start| start <= now)
    }

    /// The lowest of the price and the rules that match, for someone who buys so many `units`.
    pub fn unit_price(
        &self,
        units: i64,
        currency: &Currency,
        group: Option<&Group>,
        now: Time,
    ) -> Option<Money> {
        let matching = self.price_rules.iter().filter(|rule| {
            rule.currency == *currency
                && rule.min_quantity.is_none_or(|least| units >= least)
                && rule.is_open_to(group, now)
        });
        Some(matching.map(|rule| rule.amount).fold(self.prices.get(currency)?, Money::min))
    }

    /// The times at which its price may change, or its sale begins.
    pub(super) fn times(&self) -> impl Iterator<Item = Time> {
        let of_rules = self.price_rules.iter().flat_map(|rule| [rule.starts_at, rule.ends_at]);
        of_rules.chain([self.sells_from]).flatten()
    }
}
