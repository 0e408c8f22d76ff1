//! The protocol that keeps Redis equal to MySQL: scheduling, writes, reads and epochs.

mod catalog;
mod decide;
mod epoch;
mod lanes;
mod memo;
pub mod metrics;
mod queue;
mod read;
mod read_mysql;
mod read_redis;
mod rehearsal;
mod scheduler;
mod sold_out;
pub mod waiting;
mod write;

use std::sync::Arc;
use std::time::Duration;

pub use epoch::Lease;
pub use read::Source;

use crate::background::Background;
use crate::cache::{self, Cache};
use crate::shop::records::{Key, Need, Stop};
use crate::shop::refusal::Refusal;
use crate::store::{self, Store, epoch::Epoch};
use crate::values::{Country, Currency};

pub struct Config {
    pub currency: Currency,
    pub country: Option<Country>,
    /// How long a cart lies idle before it is erased.
    pub cart_ttl: Duration,
    /// What the status and the logs call this instance.
    pub instance: String,
    /// How many batches of cart writes run at once, and how many of orders.
    pub write_lanes: usize,
    /// The most memory for the copy of the catalog.
    pub catalog_bytes: u64,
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
    /// `Engine::write` deals with this, so no caller sees it.
    #[error("a record has to be loaded outside the transaction")]
    NeedsOutside(Key),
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
    pub fn from_stop(stop: Stop) -> std::result::Result<Self, Vec<Need>> {
        match stop {
            Stop::Refused(refusal) => Ok(refusal.into()),
            Stop::Fault(why) => Ok(Self::Internal(why)),
            Stop::NeedsOutside(key) => Ok(Self::NeedsOutside(key)),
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
    pub config: Config,
    pub store: Store,
    cache: Cache,
    epochs: epoch::Epochs,
    pub copies: catalog::Copies,
    writes: queue::Queue,
    rehearsals: rehearsal::Rehearsals,
    reads: read::Queues,
    sold_out: sold_out::SoldOut,
    waiting: waiting::Waiting,
    pub background: Background,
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
            rehearsals: Default::default(),
            reads: Default::default(),
            sold_out: Default::default(),
            waiting: Default::default(),
            background: Default::default(),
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

    pub async fn epoch(&self) -> store::Result<Epoch> {
        Ok(self.store.session().await?.server_state().await?.epoch)
    }

    /// Runs `round` again and again in the background, until the engine is stopped.
    pub fn repeat<F>(
        self: &Arc<Self>,
        name: &'static str,
        pause: Duration,
        round: impl Fn(Arc<Self>) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<()>> + Send,
    {
        let engine = self.clone();
        self.background.repeat(name, pause, move || round(engine.clone()));
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{}{}", .0, .0.advice())]
    Store(#[from] store::Error),
    #[error(transparent)]
    Cache(#[from] cache::Error),
}
