//! Products, and the revision under which instances keep a copy of them.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ledger::{Access, Ledger, Ruling};
use super::record::{Entity, Key, Record};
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
    pub fn revise(ledger: &mut Ledger) -> Ruling<i64> {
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

    /// Stores `self` if it differs from what is there, and says whether it did.
    fn save(mut self, ledger: &mut Ledger, sku: &Sku) -> Ruling<bool> {
        let stored = ledger.lock::<Self>(sku)?;
        self.revision = stored.as_ref().map_or(0, |stored| stored.revision);
        if stored.as_deref() == Some(&self) {
            return Ok(false);
        }
        self.revision = Catalog::revise(ledger)?;
        ledger.put(sku, self);
        Ok(true)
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
    let on_hand = match listing.stock {
        ListedStock::NotStated => stock_before.as_ref().map(|stock| stock.on_hand),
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

/// A bounded copy of the products and discounts, each at least as new as the copy's revision.
pub struct CatalogCopy {
    pub id: u64,
    /// Held while entries come or go, so that a slow load cannot undo a catch-up.
    revision: Mutex<i64>,
    entries:
        quick_cache::sync::Cache<Key, Option<Record>, EntryWeight, foldhash::fast::RandomState>,
}

#[derive(Clone)]
struct EntryWeight;

/// Roughly, for a product with one price and a short name.
const USUAL_BYTES: u64 = 256;

impl quick_cache::Weighter<Key, Option<Record>> for EntryWeight {
    fn weight(&self, key: &Key, record: &Option<Record>) -> u64 {
        // Anyone can ask for SKUs that do not exist, so those weigh more than they take.
        let weight = record.as_ref().map_or(40, Record::weight) as u64;
        weight * USUAL_BYTES / 2 + if key.id.is_heap_allocated() { key.id.len() as u64 } else { 0 }
    }
}

impl CatalogCopy {
    pub fn new(revision: i64, capacity_bytes: u64) -> Self {
        let items = (capacity_bytes / USUAL_BYTES) as usize;
        let (hasher, lifecycle) = Default::default();
        let entries =
            quick_cache::sync::Cache::with(items, capacity_bytes, EntryWeight, hasher, lifecycle);
        Self { id: rand::random(), revision: Mutex::new(revision), entries }
    }

    pub fn revision(&self) -> i64 {
        *self.revision.lock()
    }

    pub fn get(&self, key: &Key) -> Option<Option<Record>> {
        self.entries.get(key)
    }

    /// Keeps a record that was read after the copy was seen to be at `seen_revision`.
    pub fn keep(&self, seen_revision: i64, key: &Key, record: &Option<Record>) {
        let revision = self.revision.lock();
        if *revision == seen_revision {
            self.entries.insert(key.clone(), record.clone());
        }
    }

    /// Moves on to `target`, given all the keys that changed on the way.
    pub fn catch_up(&self, target: i64, changed: &[Key]) {
        let mut revision = self.revision.lock();
        for key in changed {
            self.entries.remove(key);
        }
        *revision = target.max(*revision);
    }
}
