//! Saves pricing and rendering a cart again when neither it nor the catalog has changed.
//!
//! This is no cache of carts: a memo is found only by the value that Redis has just given, and the
//! caller still checks its supply.

use std::sync::Arc;

use quick_cache::sync::Cache;

use crate::cache::Published;
use crate::ledger::AnyRecord;
use crate::shop::cart::priced::PricedCart;
use crate::shop::records::{Ledger, Record};

const CAPACITY_BYTES: u64 = 48 << 20;
const USUAL_BYTES: u64 = 4096;

/// The value in Redis, and the state of the catalog's copy.
type Inputs = (u128, (u64, i64));

pub struct Memos(Cache<Inputs, Arc<PricedCart>, ByBytes, foldhash::fast::RandomState>);

#[derive(Clone)]
struct ByBytes;

impl quick_cache::Weighter<Inputs, Arc<PricedCart>> for ByBytes {
    fn weight(&self, _: &Inputs, memo: &Arc<PricedCart>) -> u64 {
        // Each row of the cart is there three times: stored, priced and as JSON.
        let rows = 500 * Record::Cart(memo.cart.clone()).weight();
        let texts = memo.products.iter().flatten().map(|it| it.name.len() + it.details.bytes());
        let rules = 128 * memo.candidates.len()
            + 500 * memo.scarce().count()
            + 300 * memo.shipping_method_count();
        (1024 + rows + texts.sum::<usize>() + rules) as u64
    }
}

impl Default for Memos {
    fn default() -> Self {
        let items = (CAPACITY_BYTES / USUAL_BYTES) as usize;
        Self(Cache::with(items, CAPACITY_BYTES, ByBytes, Default::default(), Default::default()))
    }
}

impl Memos {
    /// None that the clock has overtaken, as when a sale has started or ended since.
    pub fn get(&self, value: &Published, ledger: &Ledger) -> Option<Arc<PricedCart>> {
        let memo = self.0.get(&(value.checksum_and_token(), ledger.catalog_stamp))?;
        let holds =
            memo.now <= ledger.now && memo.quote().holds_until.is_none_or(|end| ledger.now < end);
        holds.then_some(memo)
    }

    pub fn keep(&self, value: &Published, ledger: &Ledger, priced: &Arc<PricedCart>) {
        self.0.insert((value.checksum_and_token(), ledger.catalog_stamp), priced.clone());
    }
}
