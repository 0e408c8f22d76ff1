//! Turns buyers of a sold-out SKU away with no transaction.
//!
//! This remembers only which SKUs are worth a look. The answer comes from a read, so a restock is
//! seen at once.

use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;

use super::{Engine, Error, Result};
use crate::shop::command::Command;
use crate::shop::refusal::Refusal;
use crate::shop::request::{Outcome, Request};
use crate::shop::subject::{Resource, Subject};
use crate::values::Sku;

const MAX_SKUS: usize = 256;

#[derive(Default)]
pub struct SoldOut(Mutex<HashSet<Sku>>);

impl Engine {
    pub async fn buy_now(self: &Arc<Self>, request: Request) -> Result<Outcome> {
        if let Some(refusal) = self.sold_out_refusal(&request).await {
            self.metrics.sold_out_refusals.inc();
            return Err(refusal.into());
        }
        let result = self.write(request).await;
        if let Err(Error::Refused(Refusal::OutOfStock { sku, .. })) = &result {
            let mut skus = self.sold_out.0.lock();
            if skus.len() >= MAX_SKUS {
                skus.clear();
            }
            skus.insert(sku.clone());
        }
        result
    }

    /// `None` if only the write path can tell.
    async fn sold_out_refusal(self: &Arc<Self>, request: &Request) -> Option<Refusal> {
        let Command::BuyNow(order) = &request.command else { return None };
        let item = {
            let skus = self.sold_out.0.lock();
            order.0.items.iter().find(|item| skus.contains(&item.sku))?
        };
        let refusal = match self.read(Subject::Product(item.sku.clone())).await.0 {
            Ok(Resource::Product(sku, _, Some(stock), _)) => {
                stock.check_supply(&sku, item.quantity.get()).err()
            }
            _ => None,
        };
        if refusal.is_none() {
            self.sold_out.0.lock().remove(&item.sku);
        } else if let Some(given) = &request.idempotency {
            // A buyer who got a unit must have their order replayed. The key is looked up after
            // the stock, so that it is found even if that buyer has only just taken the last unit.
            let receipt = self.read(Subject::Receipt(given.key.clone())).await.0;
            return refusal
                .filter(|_| matches!(receipt, Err(Error::Refused(Refusal::NotFound { .. }))));
        }
        refusal
    }
}
