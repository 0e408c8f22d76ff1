//! Saves pricing and rendering a cart again when neither it nor the catalog has changed.
//!
//! This is no cache of carts: a memo is found only by the value that Redis has just given.

use quick_cache::sync::Cache;

use crate::cache::Published;
use crate::shop::ledger::Ledger;
use crate::shop::pricing::{PricedCart, Rendered};

const CAPACITY_BYTES: u64 = 8 << 20;
const USUAL_BYTES: u64 = 1024;

/// The value in Redis, and the state of the catalog's copy.
type Inputs = (u128, (u64, i64));

pub struct Memos(Cache<Inputs, Rendered, ByBytes, foldhash::fast::RandomState>);

#[derive(Clone)]
struct ByBytes;

impl quick_cache::Weighter<Inputs, Rendered> for ByBytes {
    fn weight(&self, _: &Inputs, rendered: &Rendered) -> u64 {
        256 + rendered.json.len() as u64
    }
}

impl Default for Memos {
    fn default() -> Self {
        let items = (CAPACITY_BYTES / USUAL_BYTES) as usize;
        Self(Cache::with(items, CAPACITY_BYTES, ByBytes, Default::default(), Default::default()))
    }
}

pub struct Memo<'a> {
    memos: &'a Memos,
    inputs: Inputs,
}

impl Memos {
    pub fn of(&self, value: &Published, ledger: &Ledger) -> Memo<'_> {
        Memo { memos: self, inputs: (value.checksum_and_token(), ledger.catalog_stamp) }
    }
}

impl Memo<'_> {
    pub fn get(&self) -> Option<Rendered> {
        self.memos.0.get(&self.inputs)
    }

    pub fn render(self, cart: &PricedCart) -> Rendered {
        let rendered = cart.render();
        // A code's worth also depends on the time.
        if cart.cart.discount_code.is_none() {
            self.memos.0.insert(self.inputs, rendered.clone());
        }
        rendered
    }
}
