//! Putting and withdrawing products.

use std::collections::BTreeMap;

use serde::Deserialize;
use utoipa::ToSchema;

use super::Product;
use super::revision;
use crate::shop::records::{Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::{Amount, Amounts, Currency, Limit, Name, Sku, Update};

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"name": "Mug", "prices": {"USD": 1250}}))]
pub struct ProductInput {
    pub name: Name,
    /// The price in each currency that it is sold in, in minor units.
    pub prices: BTreeMap<Currency, Amount>,
    /// How many one customer may buy, over all their orders. If left out it stays, and null clears it.
    #[serde(default)]
    #[schema(value_type = Option<Limit>)]
    pub limit_per_customer: Update<Limit>,
}

pub fn put(ledger: &mut Ledger, sku: &Sku, input: &ProductInput) -> Ruling {
    if input.prices.is_empty() {
        return Err(Refusal::invalid("prices: a product needs at least one").into());
    }
    let locked = ledger.lock::<Product>(sku)?;
    let stored_limit = locked.record.as_ref().and_then(|stored| stored.limit_per_customer);
    let product = Product {
        name: input.name.clone(),
        prices: Amounts::default().with(&input.prices),
        limit_per_customer: input.limit_per_customer.apply(stored_limit, Limit::get),
        withdrawn: false,
        revision: 0,
    };
    revision::save(ledger, &locked, product).map(drop)
}

pub fn withdraw(ledger: &mut Ledger, sku: &Sku) -> Ruling {
    let locked = ledger.lock::<Product>(sku)?;
    let product = locked.record.as_deref().ok_or(Refusal::not_found("product"))?;
    revision::save(ledger, &locked, Product { withdrawn: true, ..product.clone() }).map(drop)
}
