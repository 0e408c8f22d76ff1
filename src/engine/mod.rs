//! The protocol that keeps Redis equal to MySQL, and the work that runs in the background.

mod audit;
mod background;
mod catalog;
mod epoch;
mod feed;
mod follower;
mod housekeeping;
mod import;
mod jobs;
mod lanes;
mod lists;
mod memo;
pub mod metrics;
mod queue;
mod read;
mod read_mysql;
mod read_redis;
mod scheduler;
mod sold_out;
mod status;
mod webhook;
mod write;

use std::sync::Arc;
use std::time::Duration;

pub use import::ImportReport;
pub use read::Source;
pub use status::{CachedCart, Status};
pub use webhook::Webhook;

use crate::cache::{self, Cache};
use crate::shop::cart::IdleRules;
use crate::shop::ledger::{Need, Stop};
use crate::shop::refusal::Refusal;
use crate::shop::values::Currency;
use crate::store::binlog::FOLLOWER;
use crate::store::epoch::{Epoch, State};
use crate::store::{self, Store};

pub use crate::store::events::NumberedEvent;
pub use crate::store::lists::Filter;

pub struct Config {
    pub currency: Currency,
    /// What the status and the logs call this instance.
    pub instance: String,
    /// How many batches of cart writes run at once, and how many of orders.
    pub write_lanes: usize,
    /// The most memory for the copy of the catalog.
    pub catalog_bytes: u64,
}

/// The settings of the work that only a serving instance does.
pub struct Chores {
    pub idle_carts: IdleRules,
    pub keep_events: Duration,
    pub webhook: Option<Webhook>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("too many requests are waiting")]
    Overloaded,
    #[error("a row that this needs stayed locked by someone else")]
    Busy,
    /// Nothing was changed.
    #[error("{0}")]
    Unavailable(String),
    #[error(
        "the commit was not acknowledged, so the change may or may not have been made: repeat it with the same Idempotency-Key"
    )]
    OutcomeUnknown,
    #[error("events after {after} have been deleted: the feed now starts after {deleted}")]
    CursorExpired { after: i64, deleted: i64 },
    #[error("{0}")]
    Internal(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::Locked | store::Error::Conflict => Self::Busy,
            store::Error::Unavailable(_) | store::Error::Unfit(_) => {
                Self::Unavailable(error.to_string())
            }
            _ if error.is_refused_login() => Self::Unavailable(error.to_string()),
            store::Error::Refused { .. } => Self::Internal(error.to_string()),
        }
    }
}

impl Error {
    /// `Err` if the rule has only stopped for more records.
    fn from_stop(stop: Stop) -> std::result::Result<Self, Vec<Need>> {
        match stop {
            Stop::Refused(refusal) => Ok(refusal.into()),
            Stop::Fault(why) => Ok(Self::Internal(why)),
            Stop::Needs(needs) => Err(needs),
        }
    }
}

impl From<cache::Error> for Error {
    fn from(error: cache::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

pub struct Engine {
    config: Config,
    store: Store,
    cache: Cache,
    epochs: epoch::Epochs,
    copies: catalog::Copies,
    writes: queue::Queue,
    reads: read::Queues,
    sold_out: sold_out::SoldOut,
    binlog_silent_at: parking_lot::Mutex<Option<crate::store::binlog::Position>>,
    shared_counts: status::SharedCounts,
    job_started: tokio::sync::Notify,
    pub metrics: metrics::Metrics,
}

impl Engine {
    /// Enough to look at the cache's status. Reads and writes need `start`.
    pub fn new(store: Store, cache: Cache, config: Config) -> Arc<Self> {
        Arc::new(Self {
            writes: queue::Queue::new(config.write_lanes),
            config,
            store,
            cache,
            epochs: Default::default(),
            copies: Default::default(),
            reads: Default::default(),
            sold_out: Default::default(),
            binlog_silent_at: Default::default(),
            shared_counts: Default::default(),
            job_started: Default::default(),
            metrics: Default::default(),
        })
    }

    /// Migrates, and joins the epoch. Redis may be down, but it may not be set up wrongly.
    pub async fn start(self: &Arc<Self>) -> std::result::Result<(), StartError> {
        self.store.migrate().await?;
        match self.probe().await {
            Err(error @ cache::Error::Misconfigured(_)) => return Err(error.into()),
            Err(error) => tracing::warn!(%error, "starting without the cache"),
            Ok(_) => {}
        }
        self.join_epoch().await?;
        Ok(())
    }

    /// As `start`, for a command that an operator runs. An instance that reaches another Redis,
    /// or none, turns the cache off for everyone, which a slip in a command's settings must not do.
    pub async fn start_for_command(self: &Arc<Self>) -> std::result::Result<(), StartError> {
        if let Some(cause) = self.why_not_on_the_epochs_redis().await
            && self.is_any_instance_serving().await?
        {
            let reason = format!(
                "CARTD_REDIS_URL does not reach the Redis that the running instances use: {cause}"
            );
            return Err(cache::Error::Misconfigured(reason).into());
        }
        self.start().await
    }

    /// `None` also if the cache is off, or if there is no epoch yet.
    async fn why_not_on_the_epochs_redis(&self) -> Option<String> {
        let epoch = self.epoch().await.ok().filter(|epoch| epoch.state == State::On)?;
        match self.probe().await {
            Ok(layout) => (layout.id != epoch.redis_id)
                .then(|| "it leads to another one, or they run another release".into()),
            Err(error) => Some(error.to_string()),
        }
    }

    /// One of them has the follower's role, even with no binlog, except while that changes hands.
    async fn is_any_instance_serving(&self) -> store::Result<bool> {
        let mut session = self.store.session().await?;
        for _ in 0..5 {
            if session.is_led(FOLLOWER).await? {
                return Ok(true);
            }
            tokio::time::sleep(background::TRY_TO_FOLLOW_EVERY).await;
        }
        Ok(false)
    }

    async fn epoch(&self) -> store::Result<Epoch> {
        Ok(self.store.session().await?.standing().await?.epoch)
    }

    pub async fn has_schema(&self) -> bool {
        self.epoch().await.is_ok()
    }

    pub fn currency(&self) -> &Currency {
        &self.config.currency
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{}{}", .0, .0.advice())]
    Store(#[from] store::Error),
    #[error(transparent)]
    Cache(#[from] cache::Error),
}
