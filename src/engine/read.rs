//! The read path: one batch to Redis, and for what that cannot answer, one batch to MySQL.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::lanes::Lanes;
use super::memo::Memos;
use super::{Engine, Error, Result};
use crate::ledger::Access;
use crate::shop::cart::priced::PricedCart;
use crate::shop::records::{Key, Ledger, Need, Record};
use crate::shop::subject::{Resource, Subject};

/// Where a read was answered from.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Source {
    /// MySQL was not asked.
    Hit,
    Miss,
    /// The cache is off, or does not hold this kind of record.
    Bypass,
}

type Answer = (Result<Resource>, Source);

pub(super) struct Read {
    pub key: Key,
    /// `None` for a read that is only there to fill the cache.
    asker: Option<(Subject, oneshot::Sender<Answer>)>,
    pub source: Source,
    /// The record under `key`, once it is known.
    pub record: Option<Option<Record>>,
    /// Whether Redis had nothing at all under the key.
    pub may_fill: bool,
    /// Whether it counts in the hit rate.
    pub is_counted: bool,
    /// An answer that waits for a second look at its cart.
    unconfirmed: Option<Arc<PricedCart>>,
}

#[derive(Default)]
pub struct Queues {
    pub(super) redis: Lanes<Read>,
    pub(super) mysql: Lanes<Read>,
    pub(super) memos: Memos,
    pub(super) stock: parking_lot::RwLock<super::read_redis::StockCopy>,
}

impl Read {
    pub fn to_fill(key: Key) -> Self {
        Self {
            key,
            asker: None,
            source: Source::Miss,
            record: None,
            may_fill: true,
            is_counted: true,
            unconfirmed: None,
        }
    }

    pub fn is_of_cart(&self) -> bool {
        matches!(self.asker, Some((Subject::Cart(_), _)))
    }

    pub fn answer(self, result: Result<Resource>) {
        if let Some((_, reply)) = self.asker {
            let _ = reply.send((result, self.source));
        }
    }

    /// The answer, or what it still needs.
    pub fn show(&self, ledger: &mut Ledger) -> std::result::Result<Result<Resource>, Vec<Need>> {
        let Some((subject, _)) = &self.asker else { return Ok(Ok(Resource::Nothing)) };
        // Each read shows its own record: two reads of one key may have found it at different times.
        ledger.load(self.key.clone(), Access::Fresh, self.record.clone().flatten());
        subject.show(ledger).map(Ok).or_else(|stop| Error::from_stop(stop).map(Err))
    }
}

impl Engine {
    /// Reflects every write that was committed before this call.
    pub fn read(self: &Arc<Self>, subject: Subject) -> impl Future<Output = Answer> + use<> {
        self.begin_read(subject, true, true)
    }

    /// As `read`, for those that are no part of the shop's traffic, and so of its hit rate.
    pub fn read_uncounted(
        self: &Arc<Self>,
        subject: Subject,
    ) -> impl Future<Output = Answer> + use<> {
        self.begin_read(subject, true, false)
    }

    /// As `read`, from MySQL alone.
    pub fn read_stored(self: &Arc<Self>, subject: Subject) -> impl Future<Output = Answer> + use<> {
        self.begin_read(subject, false, false)
    }

    fn begin_read(
        self: &Arc<Self>,
        subject: Subject,
        use_cache: bool,
        is_counted: bool,
    ) -> impl Future<Output = Answer> + use<> {
        let (reply, answer) = oneshot::channel();
        let read = Read { source: Source::Bypass, may_fill: false, ..Read::to_fill(subject.key()) };
        self.send(Read { asker: Some((subject, reply)), is_counted, ..read }, use_cache);
        async {
            answer.await.unwrap_or_else(|_| {
                (Err(Error::Internal("a read was dropped".into())), Source::Bypass)
            })
        }
    }

    /// Answers a read, unless it shows a shortage that the shopper's own order may have caused: the
    /// stock is fetched after the cart, and a checkout can come between the two. Such an answer
    /// stands only if a second look finds that the cart has the same order.
    pub(super) fn finish(self: &Arc<Self>, mut read: Read, mut result: Result<Resource>) {
        if let Ok(Resource::Cart(cart)) = &mut result
            && cart.supply.is_short()
        {
            let first = read.unconfirmed.replace(cart.clone());
            let Some(first) = first.filter(|first| first.cart.last_order == cart.cart.last_order)
            else {
                let use_cache = read.source == Source::Hit;
                return self.send(Read { record: None, ..read }, use_cache);
            };
            *cart = first;
        }
        self.metrics.hits.inc_by((read.is_counted && read.source == Source::Hit).into());
        read.answer(result);
    }

    pub(super) fn send(self: &Arc<Self>, read: Read, use_cache: bool) {
        let use_cache = use_cache && read.key.kind.is_cached();
        match if use_cache { &self.reads.redis } else { &self.reads.mysql }.push(read) {
            Ok(true) if use_cache => drop(tokio::spawn(self.clone().run_redis_lane())),
            Ok(true) => drop(tokio::spawn(self.clone().run_mysql_lane())),
            Ok(false) => {}
            Err(read) => read.answer(Err(Error::Overloaded)),
        }
    }
}
