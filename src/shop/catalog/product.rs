//! Putting a product, and whether one can be bought.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Product, check_period, revision, tax};
use crate::pricing::PriceRule;
use crate::shop::records::{Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::{
    Amount, AmountMap, Amounts, Attributes, Currency, Grams, Group, Limit, Name, Quantity, Sku,
    Tag, TaxClass, Time, Update,
};

pub const MAX_PRICE_RULES: usize = 100;
pub const MAX_TAGS: usize = 250;

/// Beside `name` and `prices`, a field that is left out stays as it is, and null clears it.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({
    "name": "Mug", "prices": {"USD": 1250}, "tags": ["kitchen"], "grams": 300,
    "price_rules": [{"currency": "USD", "amount": 1000, "min_quantity": 6}]
}))]
pub struct ProductInput {
    pub name: Name,
    /// The price in each currency that it is sold in, in minor units.
    #[schema(value_type = std::collections::BTreeMap<Currency, Amount>)]
    pub prices: AmountMap,
    /// The unit price is the lowest of `prices` and the rules that match.
    #[serde(default)]
    #[schema(value_type = Option<Vec<PriceRuleInput>>, max_items = 100)]
    pub price_rules: Update<Vec<PriceRuleInput>>,
    /// What discounts select by.
    #[serde(default)]
    #[schema(value_type = Option<Vec<Tag>>, max_items = 250)]
    pub tags: Update<BTreeSet<Tag>>,
    /// Text for display, such as `image` and `url`. Each line of the product shows it.
    #[serde(default)]
    #[schema(value_type = Option<Attributes>)]
    pub details: Update<Attributes>,
    /// `standard` until it is set.
    #[serde(default)]
    #[schema(value_type = Option<TaxClass>)]
    pub tax_class: Update<TaxClass>,
    #[serde(default)]
    #[schema(value_type = Option<Grams>)]
    pub grams: Update<Grams>,
    /// A digital product needs no shipping.
    #[serde(default)]
    #[schema(value_type = Option<bool>)]
    pub digital: Update<bool>,
    /// Before this time it cannot be added or bought.
    #[serde(default)]
    #[schema(value_type = Option<Time>)]
    pub sells_from: Update<Time>,
    /// How many one customer may buy, over all their orders.
    #[serde(default)]
    #[schema(value_type = Option<Limit>)]
    pub limit_per_customer: Update<Limit>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = PriceRule)]
pub struct PriceRuleInput {
    pub currency: Currency,
    pub amount: Amount,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends_at: Option<Time>,
    /// Of the SKU, over all of a cart's lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_quantity: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Group>,
}

impl PriceRuleInput {
    pub fn to_rule(&self) -> PriceRule {
        PriceRule {
            currency: self.currency.clone(),
            position: 0,
            amount: self.amount.get(),
            starts_at: self.starts_at,
            ends_at: self.ends_at,
            min_quantity: self.min_quantity.map(Quantity::get),
            customer_group: self.group.clone(),
            imported: false,
        }
    }
}

impl From<&PriceRule> for PriceRuleInput {
    fn from(rule: &PriceRule) -> Self {
        Self {
            currency: rule.currency.clone(),
            amount: Amount::stored(rule.amount),
            starts_at: rule.starts_at,
            ends_at: rule.ends_at,
            min_quantity: rule.min_quantity.map(Quantity::stored),
            group: rule.customer_group.clone(),
        }
    }
}

impl ProductInput {
    fn check(&self) -> Result<(), Refusal> {
        Refusal::unless(!self.prices.is_empty(), "prices: a product needs at least one")?;
        for (place, rule) in self.price_rules.given().into_iter().flatten().enumerate() {
            let has_price = self.prices.contains_key(&rule.currency);
            Refusal::unless(has_price, format!("prices has none in {}", rule.currency))
                .and_then(|()| check_period(rule.starts_at, rule.ends_at))
                .map_err(|why| Refusal::invalid(format!("price_rules[{place}]: {why}")))?;
        }
        Ok(())
    }
}

pub fn put(ledger: &mut Ledger, sku: &Sku, input: &ProductInput) -> Ruling {
    input.check()?;
    let locked = ledger.lock::<Product>(sku)?;
    let new = Product::named(input.name.clone());
    let stored = locked.record.as_deref().unwrap_or(&new);
    // A rule that is sent back as it was read is still the import's.
    let rule = |input: &PriceRuleInput| {
        let rule = input.to_rule();
        let is_same =
            |old: &PriceRule| PriceRule { position: 0, imported: false, ..old.clone() } == rule;
        PriceRule {
            imported: stored.price_rules.iter().any(|old| old.imported && is_same(old)),
            ..rule
        }
    };
    let mut product = Product {
        name: input.name.clone(),
        prices: Amounts::default().with(&input.prices),
        price_rules: input
            .price_rules
            .or_keep(&stored.price_rules, |all| all.iter().map(rule).collect()),
        tags: input.tags.or_keep(&stored.tags, |tags| tags.iter().cloned().collect()),
        details: input.details.or_keep(&stored.details, Clone::clone),
        tax_class: input.tax_class.or_keep(&stored.tax_class, |class| Some(class.clone())),
        grams: input.grams.or_keep(&stored.grams, |grams| grams.get()),
        digital: input.digital.or_keep(&stored.digital, |digital| *digital),
        sells_from: input.sells_from.apply(stored.sells_from, |time| time),
        limit_per_customer: input.limit_per_customer.apply(stored.limit_per_customer, Limit::get),
        withdrawn: false,
        revision: 0,
    };
    settle(ledger, &mut product, input.tax_class.given())?;
    revision::save(ledger, &locked, product).map(drop)
}

/// Checks a product's limits and the tax class that was `given`, and puts it in its stored form.
pub fn settle(ledger: &Ledger, product: &mut Product, given: Option<&TaxClass>) -> Ruling {
    let mut rules = std::mem::take(&mut product.price_rules).into_vec();
    rules.retain(|rule| product.prices.get(&rule.currency).is_some());
    rules.sort_by(|a, b| a.currency.cmp(&b.currency));
    rules.iter_mut().zip(0..).for_each(|(rule, position)| rule.position = position);
    product.price_rules = rules.into();
    for (field, count, most) in [
        ("price_rules", product.price_rules.len(), MAX_PRICE_RULES),
        ("tags", product.tags.len(), MAX_TAGS),
    ] {
        if count > most {
            return Err(Refusal::invalid(format!("{field}: a product has at most {most}")).into());
        }
    }
    product.tax_class.take_if(|class| *class == TaxClass::STANDARD);
    given.map_or(Ok(()), |class| tax::check_class(ledger, class))
}

/// Why a line of this product cannot be bought now, in `currency` unless it has a price of its own.
pub fn check_for_sale(
    product: Option<&Product>,
    sku: &Sku,
    currency: Option<&Currency>,
    now: Time,
) -> Result<(), Refusal> {
    let sku = || sku.clone();
    let product = product.ok_or_else(|| Refusal::UnknownSku { sku: sku() })?;
    if product.withdrawn {
        return Err(Refusal::ProductUnavailable { sku: sku() });
    }
    if let Some(sells_from) = product.sells_from.filter(|start| now < *start) {
        return Err(Refusal::NotYetOnSale { sku: sku(), sells_from });
    }
    match currency.filter(|currency| product.prices.get(currency).is_none()) {
        Some(currency) => Err(Refusal::NoPrice { sku: sku(), currency: currency.clone() }),
        None => Ok(()),
    }
}
