//! Saves pricing and rendering a cart again when neither it nor the catalog has changed.
//!
//! This is no cache of carts: a memo is found only by the value that Redis has just given.

use std::sync::Arc;

use quick_cache::sync::Cache;

use crate::cache::Published;
use crate::shop::cart::Cart;
use crate::shop::ledger::{Access, Ledger};
use crate::shop::pricing::{PricedCart, Rendered};
use crate::shop::stock::Stock;

const CAPACITY_BYTES: u64 = 16 << 20;
const USUAL_BYTES: u64 = 2048;

/// The value in Redis, and the state of the catalog's copy.
type Inputs = (u128, (u64, i64));

pub struct Memos(Cache<Inputs, Arc<Memo>, ByBytes, foldhash::fast::RandomState>);

#[derive(Clone)]
struct ByBytes;

impl quick_cache::Weighter<Inputs, Arc<Memo>> for ByBytes {
    fn weight(&self, _: &Inputs, memo: &Arc<Memo>) -> u64 {
        // The cart takes about as much as its JSON.
        256 + 2 * memo.rendered.json.len() as u64
    }
}

impl Default for Memos {
    fn default() -> Self {
        let items = (CAPACITY_BYTES / USUAL_BYTES) as usize;
        Self(Cache::with(items, CAPACITY_BYTES, ByBytes, Default::default(), Default::default()))
    }
}

/// A cart with no code and no order, as it looks while there is stock for all its lines.
pub struct Memo {
    pub cart: Arc<Cart>,
    pub rendered: Rendered,
}

impl Memos {
    pub fn get(&self, value: &Published, ledger: &Ledger) -> Option<Arc<Memo>> {
        self.0.get(&(value.checksum_and_token(), ledger.catalog_stamp))
    }

    pub fn render(&self, value: &Published, ledger: &Ledger, priced: &PricedCart) -> Rendered {
        let (cart, rendered) = (priced.cart.clone(), priced.render());
        // A code's worth also depends on the time and on its uses.
        if cart.discount_code.is_none() && cart.last_order.is_none() {
            let memo = Arc::new(Memo { cart, rendered: rendered.clone() });
            self.0.insert((value.checksum_and_token(), ledger.catalog_stamp), memo);
        }
        rendered
    }
}

impl Memo {
    pub fn still_holds(&self, ledger: &Ledger) -> bool {
        self.cart.units_of_each_sku().all(|(sku, units)| {
            let stock = ledger.get::<Stock>(sku, Access::Cached);
            stock.is_ok_and(|stock| stock.is_none_or(|stock| stock.can_supply(units)))
        })
    }
}
