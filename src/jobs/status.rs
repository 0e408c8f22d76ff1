//! What an operator is told about the cache.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use crate::cache::Found;
use crate::engine::{Engine, Result};
use crate::ledger::{Access, Entity};
use crate::shop::cart::{Cart, priced::PricedCart};
use crate::shop::records::Ledger;
use crate::store::epoch::State;
use crate::values::{CartId, Time};

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = CacheStatus)]
pub struct Status {
    pub state: State,
    /// Whether it is on, and Redis has just answered this instance.
    pub answers_reads: bool,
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

/// What Redis holds for a cart.
pub enum CachedCart {
    Value(Arc<PricedCart>),
    Other(&'static str),
}

pub async fn share_read_counts(engine: &Engine) -> Result<()> {
    let now = (engine.metrics.hits.get(), engine.metrics.misses.get());
    let before = std::mem::replace(&mut *engine.metrics.reads_shared.lock(), now);
    if let Some(lease) = engine.lease().filter(|_| now != before) {
        lease
            .space
            .count_reads(now.0.saturating_sub(before.0), now.1.saturating_sub(before.1))
            .await?;
    }
    Ok(())
}

pub async fn status(engine: &Engine) -> Result<Status> {
    let mut session = engine.store.session().await?;
    let epoch = session.server_state().await?.epoch;
    let story = session.epoch_story().await?;
    let checkpoint = session.checkpoint().await?;
    let following = session.is_binlog_followed().await?;
    drop(session);

    let counts = async {
        share_read_counts(engine).await?;
        engine.probe().await?;
        Result::Ok(engine.space(&epoch)?.count_reads(0, 0).await?)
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
        (State::Draining, _) => {
            format!("Turning off. Writes wait about a second, and reads come from MySQL.{cause}")
        }
        (State::Off, _) => {
            format!("Off. Reads come from MySQL, and the cache comes back by itself.{cause}")
        }
    };
    let answers_reads = epoch.state == State::On && counts.is_ok();
    let (hits, misses) = counts.unwrap_or_default();
    let (instance, fix) =
        checkpoint.map(|checkpoint| (checkpoint.instance, checkpoint.problem)).unzip();
    Ok(Status {
        state: epoch.state,
        answers_reads,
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
pub async fn cached_cart(engine: &Arc<Engine>, id: &CartId) -> Result<CachedCart> {
    let Some(lease) = engine.lease() else { return Ok(CachedCart::Other("off")) };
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
    Ok(CachedCart::Value(Arc::new(engine.on_plain_reads(price).await?)))
}
