//! Turns buyers of a sold-out SKU away from the cache, with no transaction.
//!
//! What is remembered here is only which SKUs are worth a look. The answer comes from a coherent
//! read, so a restock is seen at once.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::housekeeping::KEEP_RECEIPTS;
use super::{Engine, Error, Result};
use crate::shop::command::{Command, Outcome, Request};
use crate::shop::refusal::Refusal;
use crate::shop::stock::Stock;
use crate::shop::values::{Sku, Time, Token};
use crate::shop::view::{Resource, Subject};

const MAX_SKUS: usize = 256;
/// With more recent orders than this, a request that has a key takes the write path.
const MAX_BUYERS: usize = 50_000;
const PAUSE_AFTER_FAILED_SCAN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct SoldOut {
    skus: Mutex<HashMap<Sku, Arc<Buyers>>>,
    /// One scan for buyers at a time, so that a sale of many SKUs leaves MySQL to the writes.
    scan: Arc<tokio::sync::Mutex<()>>,
}

/// Who got the SKU before it ran out. A retry of theirs must be replayed, not refused.
#[derive(Default)]
struct Buyers {
    /// The epoch's id and the stock's count of reservations. While both stand, the list is whole.
    as_of: (i64, i64),
    /// The hashes of their receipts, sorted. `None` if there are too many.
    receipts: OnceLock<Option<Vec<u64>>>,
}

impl Engine {
    pub async fn buy_now(self: &Arc<Self>, request: Request) -> Result<Outcome> {
        if let Some(refusal) = self.sold_out_refusal(&request).await {
            self.metrics.sold_out_refusals.inc();
            return Err(refusal.into());
        }
        let result = self.write(request).await;
        if let Err(Error::Refused(Refusal::OutOfStock { sku, .. })) = &result {
            let mut skus = self.sold_out.skus.lock();
            if skus.len() >= MAX_SKUS {
                skus.clear();
            }
            skus.entry(sku.clone()).or_default();
        }
        result
    }

    async fn sold_out_refusal(self: &Arc<Self>, request: &Request) -> Option<Refusal> {
        let Command::BuyNow(order) = &request.command else { return None };
        let item = {
            let skus = self.sold_out.skus.lock();
            order.0.items.iter().find(|item| skus.contains_key(&item.sku))?
        };
        let sku = &item.sku;
        let refusal = match self.read(Subject::Stock(sku.clone())).await.0 {
            Ok(Resource::Stock(_, stock)) => {
                stock.check_supply(sku, item.quantity.get()).err().zip(Some(stock))
            }
            _ => None,
        };
        let Some((refusal, stock)) = refusal else {
            self.sold_out.skus.lock().remove(sku);
            return None;
        };
        match &request.idempotency {
            Some(given) => self.is_new_buyer(sku, &stock, &given.key)?.then_some(refusal),
            None => Some(refusal),
        }
    }

    /// `None` if only the write path can tell.
    fn is_new_buyer(&self, sku: &Sku, stock: &Stock, receipt: &str) -> Option<bool> {
        let lease = self.lease()?;
        let as_of = (lease.epoch.id, stock.reservations);
        let buyers = {
            let mut skus = self.sold_out.skus.lock();
            let buyers = skus.get_mut(sku)?;
            if buyers.as_of != as_of {
                *buyers = Arc::new(Buyers { as_of, receipts: OnceLock::new() });
            }
            buyers.clone()
        };
        let Some(receipts) = buyers.receipts.get() else {
            self.start_scan(sku.clone(), buyers, lease.now());
            return None;
        };
        Some(receipts.as_ref()?.binary_search(&xxh3_64(receipt.as_bytes())).is_err())
    }

    /// No buyer waits for it, so none is held up by a slow one, or ends it by hanging up.
    fn start_scan(&self, sku: Sku, buyers: Arc<Buyers>, now: Time) {
        let Ok(alone) = self.sold_out.scan.clone().try_lock_owned() else { return };
        let store = self.store.clone();
        let since = now.minus(KEEP_RECEIPTS + Duration::from_secs(3600));
        let hashed = |receipts: Vec<Token>| {
            let mut hashes: Vec<_> =
                receipts.iter().map(|receipt| xxh3_64(receipt.as_bytes())).collect();
            hashes.sort_unstable();
            hashes
        };
        tokio::spawn(async move {
            match async { store.session().await?.buyers(&sku, since, MAX_BUYERS).await }.await {
                Ok(receipts) => _ = buyers.receipts.set(receipts.map(hashed)),
                Err(error) => {
                    tracing::warn!(%error, "cannot list the buyers of a sold-out SKU");
                    tokio::time::sleep(PAUSE_AFTER_FAILED_SCAN).await;
                }
            }
            drop(alone);
        });
    }
}
