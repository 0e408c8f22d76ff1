//! Products, and the revision under which instances keep a copy of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ledger::{Ledger, Ruling};
use super::record::{Entity, Key};
use super::refusal::Refusal;
use super::values::{Amount, Amounts, Currency, Limit, Money, Name, Sku, Token, Update};

/// Counts the changes to products and discounts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub revision: i64,
    /// The last revision that may have changed anything without saying what.
    pub reset_revision: i64,
}

impl Catalog {
    pub const ID: Token = Token::const_new("catalog");

    pub fn only_key() -> Key {
        Self::key(&Self::ID)
    }

    /// Starts a new revision, and returns its number for the records that change in it.
    fn revise(ledger: &mut Ledger) -> Ruling<i64> {
        let mut catalog = ledger.lock::<Self>(&Self::ID)?.as_deref().copied().unwrap_or_default();
        catalog.revision += 1;
        ledger.put(&Self::ID, catalog);
        Ok(catalog.revision)
    }

    /// Makes every instance throw its copy away.
    pub fn reset(ledger: &mut Ledger) -> Ruling {
        let revision = Self::revise(ledger)?;
        ledger.put(&Self::ID, Self { revision, reset_revision: revision });
        Ok(())
    }
}

/// A record that says in which revision it last changed.
pub trait CatalogEntry: Entity + Clone {
    fn revision(&mut self) -> &mut i64;

    /// Stores `self` if it differs from what is there, and says whether it did.
    fn save(mut self, ledger: &mut Ledger, id: &Self::Id) -> Ruling<bool> {
        if let Some(mut stored) = ledger.lock::<Self>(id)?.map(Arc::unwrap_or_clone) {
            *self.revision() = *stored.revision();
            if self == stored {
                return Ok(false);
            }
        }
        *self.revision() = Catalog::revise(ledger)?;
        ledger.put(id, self);
        Ok(true)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Product {
    pub name: Name,
    pub prices: Amounts,
    pub limit_per_customer: Option<i64>,
    /// A withdrawn product keeps its row, so that carts can still name it.
    pub withdrawn: bool,
    pub revision: i64,
}

impl Product {
    /// What one unit of `sku` sells for, or why it cannot be bought.
    pub fn price(product: Option<&Self>, sku: &Sku, currency: &Currency) -> Result<Money, Refusal> {
        match product {
            None => Err(Refusal::UnknownSku { sku: sku.clone() }),
            Some(product) if product.withdrawn => {
                Err(Refusal::ProductUnavailable { sku: sku.clone() })
            }
            Some(product) => product
                .prices
                .get(currency)
                .ok_or_else(|| Refusal::NoPrice { sku: sku.clone(), currency: currency.clone() }),
        }
    }
}

impl CatalogEntry for Product {
    fn revision(&mut self) -> &mut i64 {
        &mut self.revision
    }
}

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

pub fn put_product(ledger: &mut Ledger, sku: &Sku, input: &ProductInput) -> Ruling {
    if input.prices.is_empty() {
        return Err(Refusal::invalid("prices: a product needs at least one").into());
    }
    let stored_limit = ledger.lock::<Product>(sku)?.and_then(|stored| stored.limit_per_customer);
    let product = Product {
        name: input.name.clone(),
        prices: Amounts::default().with(&input.prices),
        limit_per_customer: input.limit_per_customer.apply(stored_limit, Limit::get),
        withdrawn: false,
        revision: 0,
    };
    product.save(ledger, sku).map(drop)
}

pub fn withdraw_product(ledger: &mut Ledger, sku: &Sku) -> Ruling {
    let product = ledger.lock::<Product>(sku)?.ok_or(Refusal::not_found("product"))?;
    Product { withdrawn: true, ..Product::clone(&product) }.save(ledger, sku).map(drop)
}
