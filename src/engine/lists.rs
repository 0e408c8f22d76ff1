//! The admin lists.

use std::sync::Arc;

use super::{Engine, Error, Filter, Result};
use crate::shop::values::{CartId, OrderId, Sku, Token};
use crate::shop::view::{Resource, Subject};

impl Engine {
    /// One page, and the cursor of the next unless it is the last.
    pub async fn list(
        self: &Arc<Self>,
        filter: &Filter,
        after: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<Resource>, Option<Token>)> {
        let page = self.store.session().await?.page(filter, after, limit).await?;
        let subject = |id| match filter {
            Filter::Products { .. } => Subject::Product(Sku::stored(id)),
            Filter::Orders { .. } => Subject::Order(OrderId::stored(id)),
            Filter::Carts { .. } => Subject::Cart(CartId::stored(id)),
        };
        let reads: Vec<_> = page.ids.into_iter().map(|id| self.read_stored(subject(id))).collect();
        let mut resources = Vec::with_capacity(reads.len());
        for read in reads {
            match read.await.0 {
                Ok(resource) => resources.push(resource),
                // It has gone since the page was found.
                Err(Error::Refused(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok((resources, page.next))
    }
}
