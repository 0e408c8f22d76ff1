//! Saves pricing and rendering a cart again when neither it nor the catalog has changed.
//!
//! This is no cache of carts: a memo counts only for the value that Redis has just given, and the
//! caller still checks its supply.

use std::sync::Arc;

use quick_cache::sync::Cache;

use crate::ledger::AnyRecord;
use crate::shop::cart::priced::PricedCart;
use crate::shop::records::{Ledger, Record};
use crate::values::Token;

const CAPACITY_BYTES: u64 = 48 << 20;
const USUAL_BYTES: u64 = 4096;

/// The token under which the cart was published, and the state of the catalog's copy.
type Inputs = (u64, (u64, i64));

#[derive(Clone)]
struct Memo {
    inputs: Inputs,
    cart: Arc<PricedCart>,
    bytes: u64,
}

/// By the cart's id.
pub struct Memos(Cache<Token, Memo, ByBytes, foldhash::fast::RandomState>);

#[derive(Clone)]
struct ByBytes;

impl quick_cache::Weighter<Token, Memo> for ByBytes {
    fn weight(&self, _: &Token, memo: &Memo) -> u64 {
        memo.bytes
    }
}

fn rough_bytes(priced: &PricedCart) -> u64 {
    // Each row of the cart is there three times: stored, priced and as JSON.
    let rows = 500 * Record::Cart(priced.cart.clone()).weight();
    let texts = priced.products.iter().flatten().map(|it| it.name.len() + it.details.bytes());
    let rules = 128 * priced.candidates.len()
        + 500 * priced.scarce().count()
        + 300 * priced.shipping_method_count();
    (1024 + rows + texts.sum::<usize>() + rules) as u64
}

impl Default for Memos {
    fn default() -> Self {
        let items = (CAPACITY_BYTES / USUAL_BYTES) as usize;
        Self(Cache::with(items, CAPACITY_BYTES, ByBytes, Default::default(), Default::default()))
    }
}

impl Memos {
    /// None that the clock has overtaken, as when a sale has started or ended since.
    pub fn get(&self, cart: &Token, token: u64, ledger: &Ledger) -> Option<Arc<PricedCart>> {
        let memo =
            self.0.get(cart).filter(|memo| memo.inputs == (token, ledger.catalog_stamp))?.cart;
        let holds =
            memo.now <= ledger.now && memo.quote().holds_until.is_none_or(|end| ledger.now < end);
        holds.then_some(memo)
    }

    pub fn keep(&self, token: u64, ledger: &Ledger, priced: &Arc<PricedCart>) {
        let (inputs, bytes) = ((token, ledger.catalog_stamp), rough_bytes(priced));
        self.0.insert(Token::from(&*priced.id), Memo { inputs, cart: priced.clone(), bytes });
    }
}
