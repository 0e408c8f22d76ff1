//! What an operator is told about the cache.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Engine, Result};
use crate::cache::Found;
use crate::shop::cart::Cart;
use crate::shop::ledger::{Access, Ledger};
use crate::shop::pricing::PricedCart;
use crate::shop::record::Entity;
use crate::shop::values::{CartId, Time};
use crate::store::epoch::State;

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = CacheStatus)]
pub struct Status {
    pub state: State,
    /// The state in plain words.
    pub summary: String,
    /// Part of every Redis key.
    pub epoch: String,
    pub since: Time,
    /// Reads on all instances since the cache came on.
    pub hits: u64,
    pub misses: u64,
    pub hit_rate: Option<f64>,
    /// The instance that turned the cache off, or keeps it off.
    pub held_by: Option<String>,
    pub reason: Option<String>,
    /// While it is off, the earliest that it can come on.
    pub not_before: Option<Time>,
    pub binlog: BinlogStatus,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct BinlogStatus {
    /// Whether SQL that is typed by hand shows in reads within a second.
    pub following: bool,
    pub instance: Option<String>,
    /// What to grant or set, if the server does not allow it.
    pub fix: Option<String>,
}

/// The hits and misses that have been added to the count in Redis.
#[derive(Default)]
pub struct SharedCounts(Mutex<(u64, u64)>);

/// What Redis holds for a cart.
pub enum CachedCart {
    Value(Box<PricedCart>),
    Other(&'static str),
}

impl Engine {
    pub(super) async fn share_read_counts(&self) -> Result<()> {
        let now = (self.metrics.hits.get(), self.metrics.misses.get());
        let before = std::mem::replace(&mut *self.shared_counts.0.lock(), now);
        if let Some(lease) = self.lease().filter(|_| now != before) {
            lease
                .space
                .count_reads(now.0.saturating_sub(before.0), now.1.saturating_sub(before.1))
                .await?;
        }
        Ok(())
    }

    pub async fn status(&self) -> Result<Status> {
        let mut session = self.store.session().await?;
        let epoch = session.standing().await?.epoch;
        let story = session.epoch_story().await?;
        let checkpoint = session.checkpoint().await?;
        let following = session.is_binlog_followed().await?;
        drop(session);

        let counts = async {
            self.share_read_counts().await?;
            self.probe().await?;
            Result::Ok(self.space(&epoch)?.count_reads(0, 0).await?)
        };
        let counts = if epoch.state == State::On { counts.await } else { Ok((0, 0)) };
        let cause = match (&story.held_by, &story.reason) {
            (Some(instance), Some(reason)) => format!(" The cause, from {instance}: {reason}."),
            _ => String::new(),
        };
        let summary = match (epoch.state, &counts) {
            (State::On, Ok(_)) => "On. Redis answers reads, and agrees with MySQL.".to_owned(),
            (State::On, Err(error)) => {
                format!("On, but reads here come from MySQL, because {error}.")
            }
            (State::Draining, _) => format!(
                "Turning off. Writes wait about a second, and reads come from MySQL.{cause}"
            ),
            (State::Off, _) => {
                format!("Off. Reads come from MySQL, and the cache comes back by itself.{cause}")
            }
        };
        let (hits, misses) = counts.unwrap_or_default();
        let (instance, fix) =
            checkpoint.map(|checkpoint| (checkpoint.instance, checkpoint.problem)).unzip();
        Ok(Status {
            state: epoch.state,
            summary,
            epoch: format!("{:016x}", epoch.id),
            since: story.since,
            hits,
            misses,
            hit_rate: (hits + misses > 0).then(|| hits as f64 / (hits + misses) as f64),
            held_by: story.held_by,
            reason: story.reason,
            not_before: (epoch.state == State::Off).then_some(story.not_before),
            binlog: BinlogStatus {
                following,
                instance: instance.filter(|_| following),
                fix: fix.flatten(),
            },
        })
    }

    /// Looks at a cart's entry without filling it.
    pub async fn cached_cart(self: &Arc<Self>, id: &CartId) -> Result<CachedCart> {
        let Some(lease) = self.lease() else { return Ok(CachedCart::Other("off")) };
        let key = Cart::key(id);
        let record = match lease.space.inspect(std::slice::from_ref(&key)).await?.pop() {
            Some(Found::Value(value)) => value.record().flatten(),
            Some(Found::Claimed) => return Ok(CachedCart::Other("claimed")),
            Some(Found::Garbage) => return Ok(CachedCart::Other("garbage")),
            Some(Found::Absent) | None => return Ok(CachedCart::Other("absent")),
        };
        let price = |ledger: &mut Ledger| {
            ledger.load(key.clone(), Access::Fresh, record.clone());
            PricedCart::get_whole(ledger, id, Access::Cached)
        };
        Ok(CachedCart::Value(Box::new(self.on_plain_reads(price).await?)))
    }
}
