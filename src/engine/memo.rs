//! Saves pricing and rendering a cart again when neither it nor the catalog has changed.
//!
//! This is no cache of carts: a memo is found only by the value that Redis has just given.

use std::sync::Arc;

use quick_cache::sync::Cache;

use crate::cache::Published;
use crate::ledger::AnyRecord;
use crate::shop::cart::{Cart, priced::PricedCart};
use crate::shop::records::{Ledger, Record};
use crate::shop::stock::Stock;
use crate::values::Sku;

const CAPACITY_BYTES: u64 = 16 << 20;
const USUAL_BYTES: u64 = 2048;

/// The value in Redis, and the state of the catalog's copy.
type Inputs = (u128, (u64, i64));

pub struct Memos(Cache<Inputs, Arc<PricedCart>, ByBytes, foldhash::fast::RandomState>);

#[derive(Clone)]
struct ByBytes;

impl quick_cache::Weighter<Inputs, Arc<PricedCart>> for ByBytes {
    fn weight(&self, _: &Inputs, memo: &Arc<PricedCart>) -> u64 {
        // Each row of the cart is there three times: stored, priced and as JSON.
        256 + 300 * Record::Cart(memo.cart.clone()).weight() as u64
    }
}

impl Default for Memos {
    fn default() -> Self {
        let items = (CAPACITY_BYTES / USUAL_BYTES) as usize;
        Self(Cache::with(items, CAPACITY_BYTES, ByBytes, Default::default(), Default::default()))
    }
}

impl Memos {
    pub fn get(&self, value: &Published, ledger: &Ledger) -> Option<Arc<PricedCart>> {
        self.0.get(&(value.checksum_and_token(), ledger.catalog_stamp))
    }

    /// Keeps a cart only if it has no code and no order, and there is stock for all its lines.
    pub fn keep(&self, value: &Published, ledger: &Ledger, priced: &Arc<PricedCart>) {
        let cart = &priced.cart;
        if cart.discount_code.is_none() && cart.last_order.is_none() && !priced.supply.is_short() {
            self.0.insert((value.checksum_and_token(), ledger.catalog_stamp), priced.clone());
        }
    }
}

/// Whether a memo of this cart is still right. `stock` gives `None` for a SKU that it does not know.
pub fn is_in_stock<S: AsRef<Stock>>(
    cart: &Cart,
    stock: impl Fn(&Sku) -> Option<Option<S>>,
) -> bool {
    cart.units_of_each_sku().all(|(sku, units)| {
        stock(sku).is_some_and(|stock| stock.is_none_or(|stock| stock.as_ref().can_supply(units)))
    })
}
