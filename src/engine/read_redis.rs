//! Answers reads from Redis: first their own records, and then those that the carts among them name.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt, HashSet};

use super::Engine;
use super::epoch::Lease;
use super::memo::is_in_stock;
use super::read::{Read, Source};
use crate::cache::{Found, Published, StockStamp};
use crate::ledger::{Access, Entity};
use crate::shop::cart::{Cart, access, priced::PricedCart};
use crate::shop::catalog::revision;
use crate::shop::records::{Key, Kind, Ledger, Record};
use crate::shop::stock::Stock;
use crate::shop::subject::Resource;
use crate::values::{Sku, Token};

/// Each call has to meet one deadline.
const KEYS_PER_CALL: usize = 8192;

/// The stock that Redis has given under one stamp. It saves fetching each cart's SKUs again.
#[derive(Default)]
pub struct StockCopy {
    stamp: StockStamp,
    by_sku: HashMap<Token, Option<Record>>,
}

impl StockCopy {
    fn has_enough(&self, stamp: &Option<StockStamp>, cart: &Cart) -> bool {
        let stock =
            |sku: &Sku| Some(self.by_sku.get(&**sku)?.as_ref().and_then(Stock::from_record));
        stamp.as_ref() == Some(&self.stamp) && is_in_stock(cart, stock)
    }
}

/// A read whose own record Redis had.
struct Hit {
    read: Read,
    value: Published,
    memo: Option<Arc<PricedCart>>,
}

impl Engine {
    pub(super) async fn run_redis_lane(self: Arc<Self>) {
        let mut lane = self.reads.redis.lane();
        while let Some(reads) = lane.next_batch() {
            let unanswered = match self.lease() {
                Some(lease) => self.answer_from_redis(&lease, reads).await,
                None => reads,
            };
            self.metrics.misses.inc_by(unanswered.len() as u64);
            for mut read in unanswered {
                read.source = read.source.max(Source::Miss);
                // Any other kind may be shown for a read that began after Redis gave it.
                read.record = read.record.filter(|_| read.key.kind == Kind::Cart);
                self.send(read, false);
            }
        }
    }

    /// Returns the reads that need MySQL.
    async fn answer_from_redis(self: &Arc<Self>, lease: &Lease, reads: Vec<Read>) -> Vec<Read> {
        let Some((found, stamp, mut ledger)) = self.look_up(lease, &reads).await else {
            return reads;
        };
        let (mut hits, mut unanswered) = (Vec::new(), Vec::new());
        for (mut read, found) in reads.into_iter().zip(found) {
            (read.source, read.may_fill) = (Source::Miss, found == Found::Absent);
            let Found::Value(value) = found else {
                unanswered.push(read);
                continue;
            };
            match ledger.as_ref().and_then(|ledger| self.reads.memos.get(&value, ledger)) {
                Some(memo) if self.reads.stock.read().has_enough(&stamp, &memo.cart) => {
                    read.source = Source::Hit;
                    self.finish(read, Ok(Resource::Cart(memo)));
                }
                memo => {
                    read.record = if memo.is_none() { value.record() } else { None };
                    hits.push(Hit { read, value, memo });
                }
            }
        }
        if let Some(ledger) = &mut ledger {
            self.load_related(lease, stamp, &hits, ledger).await;
        }
        for mut hit in hits {
            match ledger.as_mut().and_then(|ledger| self.show_hit(&mut hit, ledger)) {
                Some(result) => {
                    hit.read.source = Source::Hit;
                    self.finish(hit.read, result);
                }
                None => unanswered.push(hit.read),
            }
        }
        unanswered
    }

    /// What Redis holds for each read, and a ledger if the hits can be priced with no query.
    async fn look_up(
        self: &Arc<Self>,
        lease: &Lease,
        reads: &[Read],
    ) -> Option<(Vec<Found>, Option<StockStamp>, Option<Ledger>)> {
        // Each key is fetched once, however many want it.
        let mut keys = vec![revision::key()];
        let mut known = HashMap::with_capacity(reads.len());
        let place_of = |read| {
            *known.entry(read).or_insert_with_key(|key: &&Key| {
                keys.push(Key::clone(key));
                keys.len() - 1
            })
        };
        let places: Vec<_> = reads.iter().map(|read| &read.key).map(place_of).collect();
        let (found, stamp) = self.fetch(lease, &keys).await?;
        let mut ledger = None;
        if let Found::Value(value) = &found[0]
            && let Some(Some(Record::Catalog(catalog))) = value.record()
        {
            ledger = self.ledger_if_current(&lease.epoch, *catalog, lease.now());
        } else if found[0] == Found::Absent {
            self.send(Read::to_fill(revision::key()), false);
        }
        Some((places.into_iter().map(|place| found[place].clone()).collect(), stamp, ledger))
    }

    /// Loads the stock, orders and code uses that the carts name, as far as Redis has them.
    async fn load_related(
        &self,
        lease: &Lease,
        stamp: Option<StockStamp>,
        hits: &[Hit],
        ledger: &mut Ledger,
    ) {
        let mut keys = HashSet::default();
        for hit in hits {
            match (&hit.memo, &hit.read.record) {
                (Some(memo), _) => keys.extend(access::related_keys(&memo.cart)),
                (_, Some(Some(Record::Cart(cart)))) => keys.extend(access::related_keys(cart)),
                _ => {}
            }
        }
        let mut keys = Vec::from_iter(keys);
        if let Some(copy) =
            Some(self.reads.stock.read()).filter(|copy| Some(&copy.stamp) == stamp.as_ref())
        {
            keys.retain(|key| {
                let Some(record) = copy.by_sku.get(&key.id).filter(|_| key.kind == Kind::Stock)
                else {
                    return true;
                };
                ledger.load(key.clone(), Access::Fresh, record.clone());
                false
            });
        }
        for keys in keys.chunks(KEYS_PER_CALL) {
            let (found, new_stamp) = self.fetch(lease, keys).await.unwrap_or_default();
            // While orders keep ending the stamp, a copy would never be used.
            let mut copy = new_stamp.filter(|new| Some(new) == stamp.as_ref()).map(|stamp| {
                let mut copy = self.reads.stock.write();
                if copy.stamp != stamp {
                    *copy = StockCopy { stamp, by_sku: HashMap::new() };
                }
                copy
            });
            for (key, found) in keys.iter().zip(found) {
                let Found::Value(value) = found else { continue };
                let Some(record) = value.record() else { continue };
                if let Some(copy) = copy.as_mut().filter(|_| key.kind == Kind::Stock) {
                    copy.by_sku.insert(key.id.clone(), record.clone());
                }
                ledger.load(key.clone(), Access::Fresh, record);
            }
        }
    }

    async fn fetch(&self, lease: &Lease, keys: &[Key]) -> Option<(Vec<Found>, Option<StockStamp>)> {
        let found = lease.space.get(keys).await.inspect_err(|error| {
            tracing::warn!(%error, "reading from MySQL until Redis answers again");
            self.give_up_lease();
        });
        // Checked after the reply: once the lease is over, writers may be skipping this epoch's keys.
        found.ok().filter(|_| lease.is_valid())
    }

    /// `None` if it takes a query.
    fn show_hit(&self, hit: &mut Hit, ledger: &mut Ledger) -> Option<super::Result<Resource>> {
        if let Some(memo) = &hit.memo {
            if is_in_stock(&memo.cart, |sku| ledger.get(sku, Access::Cached).ok()) {
                return Some(Ok(Resource::Cart(memo.clone())));
            }
            hit.read.record = hit.value.record();
        }
        hit.read.record.as_ref()?;
        let result = hit.read.show(ledger).ok()?;
        if let Ok(Resource::Cart(cart)) = &result {
            self.reads.memos.keep(&hit.value, ledger, cart);
        }
        Some(result)
    }
}
