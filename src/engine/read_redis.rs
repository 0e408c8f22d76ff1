//! Answers reads from Redis: first their own records, and then those that the carts among them name.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use foldhash::{HashMap, HashMapExt, HashSet};

use super::Engine;
use super::epoch::Lease;
use super::read::{Read, Source};
use crate::cache::{Found, Published, StockStamp};
use crate::ledger::{Access, Entity};
use crate::shop::cart::{access, priced::PricedCart, supply::Supply};
use crate::shop::catalog::revision;
use crate::shop::records::{Key, Kind, Ledger, Need, Record};
use crate::shop::stock::Stock;
use crate::shop::subject::Resource;
use crate::values::{Sku, Token};

/// Each call has to meet one deadline.
const KEYS_PER_CALL: usize = 8192;
/// A quote learns its discounts from its codes, and from those what else it needs.
const MAX_FETCHES: usize = 3;

/// The stock that Redis has given under one stamp. It saves fetching each cart's SKUs again.
#[derive(Default)]
pub struct StockCopy {
    /// Counts the stamps, from 1.
    id: u64,
    stamp: StockStamp,
    by_sku: HashMap<Token, Option<Record>>,
}

impl StockCopy {
    /// Whether the memo is still right, as far as can be told with no second fetch.
    fn confirms(&self, stamp: &Option<StockStamp>, memo: &PricedCart) -> bool {
        let has_enough = |(sku, units): (&Sku, i64)| {
            let stock =
                self.by_sku.get(&**sku).map(|record| record.as_ref().and_then(Stock::from_record));
            stock.is_some_and(|stock| stock.is_none_or(|stock| stock.can_supply(units)))
        };
        if stamp.as_ref() != Some(&self.stamp) {
            return false;
        }
        if memo.had_stock_in.load(Relaxed) == self.id {
            return true;
        }
        let is_right = memo.needs_only_stock() && memo.cart.units_of_each_sku().all(has_enough);
        if is_right {
            memo.had_stock_in.store(self.id, Relaxed);
        }
        is_right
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
            self.metrics
                .misses
                .inc_by(unanswered.iter().filter(|read| read.is_counted).count() as u64);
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
            let for_memo = ledger.as_ref().filter(|_| read.is_of_cart());
            match for_memo
                .and_then(|ledger| self.reads.memos.get(&read.key.id, value.token(), ledger))
            {
                Some(memo) if self.reads.stock.read().confirms(&stamp, &memo) => {
                    read.source = Source::Hit;
                    self.finish(read, Ok(Resource::Cart(memo)));
                }
                memo => {
                    read.record = if memo.is_none() { value.record() } else { None };
                    hits.push(Hit { read, value, memo });
                }
            }
        }
        let Some(ledger) = &mut ledger else {
            return unanswered.into_iter().chain(hits.into_iter().map(|hit| hit.read)).collect();
        };
        let mut wanted = HashSet::default();
        for hit in &hits {
            match (&hit.memo, &hit.read.record) {
                (Some(memo), _) => wanted.extend(memo.related_keys()),
                (_, Some(Some(Record::Cart(cart)))) => wanted.extend(access::related_keys(cart)),
                _ => {}
            }
        }
        for fetches_left in (0..MAX_FETCHES).rev() {
            let asked = std::mem::take(&mut wanted);
            self.load_related(lease, &stamp, asked.iter().cloned().collect(), ledger).await;
            let can_fetch =
                |(key, _): &Need| fetches_left > 0 && key.kind.is_cached() && !asked.contains(key);
            for mut hit in std::mem::take(&mut hits) {
                match self.show_hit(&mut hit, ledger) {
                    Ok(result) => {
                        hit.read.source = Source::Hit;
                        self.finish(hit.read, result);
                    }
                    Err(needs) if !needs.is_empty() && needs.iter().all(can_fetch) => {
                        wanted.extend(needs.into_iter().map(|(key, _)| key));
                        hits.push(hit);
                    }
                    Err(_) => unanswered.push(hit.read),
                }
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

    /// Loads the records that the reads depend on, as far as Redis has them.
    async fn load_related(
        &self,
        lease: &Lease,
        stamp: &Option<StockStamp>,
        mut keys: Vec<Key>,
        ledger: &mut Ledger,
    ) {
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
                    *copy = StockCopy { id: copy.id + 1, stamp, by_sku: HashMap::new() };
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

    /// The answer, or what it still needs. No needs means that the value in Redis cannot be read.
    fn show_hit(
        &self,
        hit: &mut Hit,
        ledger: &mut Ledger,
    ) -> Result<super::Result<Resource>, Vec<Need>> {
        if let Some(memo) = hit.memo.take() {
            match Supply::find(ledger, &memo) {
                Ok(supply) if supply == memo.supply => return Ok(Ok(Resource::Cart(memo))),
                _ => hit.read.record = hit.value.record(),
            }
        }
        hit.read.record.as_ref().ok_or_else(Vec::new)?;
        let result = hit.read.show(ledger)?;
        if let Ok(Resource::Cart(cart)) = &result {
            self.reads.memos.keep(hit.value.token(), ledger, cart);
        }
        Ok(result)
    }
}
