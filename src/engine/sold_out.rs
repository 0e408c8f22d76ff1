//! Turns buyers of a sold-out SKU away from the cache, with no transaction.
//!
//! What is remembered here is only which SKUs are worth a look. The answer comes from a coherent
//! read, so a restock is seen at once.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use xxhash_rust::xxh3::xxh3_64;

use super::housekeeping::KEEP_RECEIPTS;
use super::{Engine, Error, Result};
use crate::shop::command::{Command, Outcome, Request};
use crate::shop::refusal::Refusal;
use crate::shop::stock::Stock;
use crate::shop::values::Sku;
use crate::shop::view::{Resource, Subject};

const MAX_SKUS: usize = 256;
/// With more recent orders than this, a request that has a key takes the write path.
const MAX_BUYERS: usize = 50_000;

#[derive(Default)]
pub struct SoldOut {
    skus: Mutex<HashMap<Sku, Arc<Buyers>>>,
    /// One scan for buyers at a time, so that a sale of many SKUs leaves MySQL to the writes.
    scan: tokio::sync::Mutex<()>,
}

/// Who got the SKU before it ran out. A retry of theirs must be replayed, not refused.
#[derive(Default)]
struct Buyers {
    /// The epoch's id and the stock's count of reservations. While both stand, the list is whole.
    as_of: (i64, i64),
    /// The hashes of their receipts, sorted. `None` if there are too many, or the scan failed.
    receipts: OnceCell<Option<Vec<u64>>>,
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
            Some(given) => self.is_new_buyer(sku, &stock, &given.key).await?.then_some(refusal),
            None => Some(refusal),
        }
    }

    async fn is_new_buyer(&self, sku: &Sku, stock: &Stock, receipt: &str) -> Option<bool> {
        let lease = self.lease()?;
        let as_of = (lease.epoch.id, stock.reservations);
        let buyers = {
            let mut skus = self.sold_out.skus.lock();
            let buyers = skus.get_mut(sku)?;
            if buyers.as_of != as_of {
                *buyers = Arc::new(Buyers { as_of, receipts: OnceCell::new() });
            }
            buyers.clone()
        };
        let load = || async {
            let _alone = self.sold_out.scan.try_lock().map_err(drop)?;
            let since = lease.now().minus(KEEP_RECEIPTS + Duration::from_secs(3600));
            let scan = async { self.store.session().await?.buyers(sku, since, MAX_BUYERS).await };
            // A failure is remembered, or each buyer who waits here would repeat it in turn.
            Ok::<_, ()>(scan.await.ok().flatten().map(|receipts| {
                let mut hashes: Vec<_> =
                    receipts.iter().map(|receipt| xxh3_64(receipt.as_bytes())).collect();
                hashes.sort_unstable();
                hashes
            }))
        };
        let receipts = buyers.receipts.get_or_try_init(load).await.ok()?.as_ref()?;
        Some(receipts.binary_search(&xxh3_64(receipt.as_bytes())).is_err())
    }
}
