//! Products, and the revision under which instances keep a copy of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ledger::{Access, Ledger, Ruling};
use super::record::{Entity, Key};
use super::refusal::Refusal;
use super::stock::{self, Stock};
use super::values::{Amount, Amounts, Currency, Limit, Money, Name, Sku, Token, Units};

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
    /// How many one customer may buy, over all their orders.
    pub limit_per_customer: Option<Limit>,
}

pub fn put_product(ledger: &mut Ledger, sku: &Sku, input: &ProductInput) -> Ruling {
    if input.prices.is_empty() {
        return Err(Refusal::invalid("prices: a product needs at least one").into());
    }
    let product = Product {
        name: input.name.clone(),
        prices: Amounts::default().with(&input.prices),
        limit_per_customer: input.limit_per_customer.map(Limit::get),
        withdrawn: false,
        revision: 0,
    };
    product.save(ledger, sku).map(drop)
}

pub fn withdraw_product(ledger: &mut Ledger, sku: &Sku) -> Ruling {
    let product = ledger.lock::<Product>(sku)?.ok_or(Refusal::not_found("product"))?;
    Product { withdrawn: true, ..Product::clone(&product) }.save(ledger, sku).map(drop)
}

/// What a catalog file says about one SKU. What it does not say stays as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    pub sku: Sku,
    pub name: Option<Name>,
    /// At most one for each currency. Not a map, because a file may have millions of these.
    pub prices: Vec<(Currency, Amount)>,
    /// `Some(false)` for a draft or archived product.
    pub on_sale: Option<bool>,
    pub stock: ListedStock,
    pub backorder: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ListedStock {
    NotStated,
    Untracked,
    /// With the quantity left to another file.
    Tracked,
    OnHand(Units),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Imported {
    Created,
    Updated,
    Unchanged,
    /// A draft of a product that the shop does not have.
    Skipped,
}

pub fn import(ledger: &mut Ledger, listing: &Listing) -> Ruling<Imported> {
    let sku = &listing.sku;
    let stored = ledger.lock::<Product>(sku)?;
    let mut product = match (&stored, &listing.name) {
        (Some(stored), _) => Product::clone(stored),
        (None, _) if listing.on_sale == Some(false) => return Ok(Imported::Skipped),
        (None, Some(name)) if !listing.prices.is_empty() => Product {
            name: name.clone(),
            prices: Amounts::default(),
            limit_per_customer: None,
            withdrawn: false,
            revision: 0,
        },
        (None, _) => {
            let reason = format!(
                "\"{sku}\" is not in the catalog, and a new product needs a name and a price"
            );
            return Err(Refusal::invalid(reason).into());
        }
    };
    product.name = listing.name.clone().unwrap_or(product.name);
    product.prices =
        product.prices.with(listing.prices.iter().map(|(currency, amount)| (currency, amount)));
    product.withdrawn = listing.on_sale.map_or(product.withdrawn, |on_sale| !on_sale);
    let product_changed = product.save(ledger, sku)?;

    let stock_before = ledger.get::<Stock>(sku, Access::Fresh)?;
    let on_hand_before = stock_before.as_ref().map(|stock| stock.on_hand);
    let on_hand = match listing.stock {
        // Only a stock record can keep the backorders, and with them it sells on as if untracked.
        ListedStock::Tracked if listing.backorder == Some(true) => on_hand_before.or(Some(0)),
        ListedStock::Tracked | ListedStock::NotStated => on_hand_before,
        ListedStock::Untracked => None,
        ListedStock::OnHand(units) => Some(units.get()),
    };
    let backorder =
        listing.backorder.or(stock_before.as_ref().map(|stock| stock.backorder)) == Some(true);
    let level = |stock: &Stock| (stock.on_hand, stock.backorder);
    // Exports show oversold stock as negative, which without backorders means that there is none.
    let wanted =
        on_hand.map(|on_hand| (if backorder { on_hand } else { on_hand.max(0) }, backorder));
    let stock_changed = wanted != stock_before.as_deref().map(level);
    match wanted {
        _ if !stock_changed => {}
        Some((on_hand, backorder)) => stock::restock(ledger, sku, on_hand, Some(backorder))?,
        None => stock::untrack(ledger, sku)?,
    }
    Ok(match stored {
        None => Imported::Created,
        Some(_) if product_changed || stock_changed => Imported::Updated,
        Some(_) => Imported::Unchanged,
    })
}
