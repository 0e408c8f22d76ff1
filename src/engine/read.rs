//! The read path: one batch to Redis, and for what that cannot answer, one batch to MySQL.

use std::convert::identity;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use tokio::sync::oneshot;

use super::catalog::{absorb, split};
use super::epoch::Lease;
use super::lanes::{Full, Lanes};
use super::memo::{Memo, Memos};
use super::{Engine, Error, Result};
use crate::cache::{Claim, Found, Published};
use crate::shop::catalog::Catalog;
use crate::shop::ledger::{Access, Ledger, Need, Ruling, Stop};
use crate::shop::record::{Key, Kind, Record};
use crate::shop::view::{Resource, Subject};
use crate::store::{self, Session};

/// Where a read was answered from.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Source {
    Hit,
    Miss,
    /// The cache is off, or does not hold this kind of record.
    Bypass,
}

type Answer = (Result<Resource>, Source);

struct Read {
    key: Key,
    /// `None` for a read that is only there to fill the cache.
    asker: Option<(Subject, oneshot::Sender<Answer>)>,
    source: Source,
    /// The record under `key`, once it is known.
    record: Option<Option<Record>>,
    /// Whether Redis had nothing at all under the key.
    may_fill: bool,
}

pub struct Queues {
    redis: Lanes<Read>,
    mysql: Lanes<Read>,
    memos: Memos,
}

impl Default for Queues {
    fn default() -> Self {
        Self { redis: Lanes::new(2), mysql: Lanes::new(2), memos: Memos::default() }
    }
}

impl Read {
    fn answer(self, result: Result<Resource>) {
        if let Some((_, reply)) = self.asker {
            let _ = reply.send((result, self.source));
        }
    }

    /// Answers, or gives the read back with what it still needs.
    fn try_answer(
        self,
        ledger: &mut Ledger,
        finish: impl FnOnce(Resource) -> Resource,
    ) -> Option<(Self, Vec<Need>)> {
        let (subject, _) = self.asker.as_ref()?;
        // Each read shows its own record: two reads of one key may have found it at different times.
        ledger.load(self.key.clone(), Access::Fresh, self.record.clone().flatten());
        match subject.show(ledger) {
            Ok(resource) => self.answer(Ok(finish(resource))),
            Err(Stop::Refused(refusal)) => self.answer(Err(refusal.into())),
            Err(Stop::Needs(needs)) => return Some((self, needs)),
        }
        None
    }
}

impl Engine {
    /// Reflects every write that was committed before this call.
    pub fn read(self: &Arc<Self>, subject: Subject) -> impl Future<Output = Answer> + use<> {
        self.begin_read(subject, true)
    }

    /// As `read`, from MySQL alone.
    pub fn read_stored(self: &Arc<Self>, subject: Subject) -> impl Future<Output = Answer> + use<> {
        self.begin_read(subject, false)
    }

    fn begin_read(
        self: &Arc<Self>,
        subject: Subject,
        use_cache: bool,
    ) -> impl Future<Output = Answer> + use<> {
        let (reply, answer) = oneshot::channel();
        let key = subject.key();
        let read = Read {
            key,
            asker: Some((subject, reply)),
            source: Source::Bypass,
            record: None,
            may_fill: false,
        };
        if use_cache && read.key.kind.is_cached() {
            match self.reads.redis.push(read) {
                Ok(true) => drop(tokio::spawn(self.clone().run_redis_lane())),
                Ok(false) => {}
                Err(Full(read)) => read.answer(Err(Error::Overloaded)),
            }
        } else {
            self.send_to_mysql(read);
        }
        async {
            answer.await.unwrap_or_else(|_| {
                (Err(Error::Internal("a read was dropped".into())), Source::Bypass)
            })
        }
    }

    fn send_to_mysql(self: &Arc<Self>, read: Read) {
        match self.reads.mysql.push(read) {
            Ok(true) => drop(tokio::spawn(self.clone().run_mysql_lane())),
            Ok(false) => {}
            Err(Full(read)) => read.answer(Err(Error::Overloaded)),
        }
    }

    async fn run_redis_lane(self: Arc<Self>) {
        let mut lane = self.reads.redis.lane();
        while let Some(mut reads) = lane.next_batch() {
            let looked_up = match self.lease() {
                Some(lease) => self.look_up(&lease, &reads).await,
                None => None,
            };
            let Some((found, mut ledger)) = looked_up else {
                self.metrics.misses.inc_by(reads.len() as u64);
                reads.into_iter().for_each(|read| self.send_to_mysql(read));
                continue;
            };
            let hits = found.iter().filter(|found| matches!(found, Found::Value(_))).count();
            self.metrics.hits.inc_by(hits as u64);
            self.metrics.misses.inc_by((reads.len() - hits) as u64);
            for (mut read, found) in reads.drain(..).zip(found) {
                (read.source, read.may_fill) = (Source::Miss, found == Found::Absent);
                let unanswered = match found {
                    Found::Value(value) => self.answer_hit(read, &value, ledger.as_mut()),
                    _ => Some(read),
                };
                unanswered.into_iter().for_each(|read| self.send_to_mysql(read));
            }
        }
    }

    /// What Redis holds for each read, and a ledger if the hits can be priced with no query.
    async fn look_up(
        self: &Arc<Self>,
        lease: &Lease,
        reads: &[Read],
    ) -> Option<(Vec<Found>, Option<Ledger>)> {
        // Each key is fetched once, however many want it.
        let mut keys = vec![Catalog::only_key()];
        let mut known = HashMap::with_capacity(reads.len());
        let place_of = |read| {
            *known.entry(read).or_insert_with_key(|key: &&Key| {
                keys.push(Key::clone(key));
                keys.len() - 1
            })
        };
        let places: Vec<_> = reads.iter().map(|read| &read.key).map(place_of).collect();
        let found = match lease.space.get(&keys).await {
            Ok(found) => found,
            Err(error) => {
                tracing::warn!(%error, "reading from MySQL until Redis answers again");
                self.give_up_lease();
                return None;
            }
        };
        // Checked after the reply: once the lease is over, writers may be skipping this epoch's keys.
        if !lease.is_valid() {
            return None;
        }
        let mut ledger = None;
        if let Found::Value(value) = &found[0]
            && let Some(Some(Record::Catalog(catalog))) = value.record()
        {
            ledger = self.ledger_if_current(&lease.epoch, *catalog, lease.now());
        } else if found[0] == Found::Absent {
            let key = Catalog::only_key();
            self.send_to_mysql(Read {
                key,
                asker: None,
                source: Source::Miss,
                record: None,
                may_fill: true,
            });
        }
        Some((places.into_iter().map(|place| found[place].clone()).collect(), ledger))
    }

    /// Gives the read back if it takes a query to price it.
    fn answer_hit(
        &self,
        mut read: Read,
        value: &Published,
        ledger: Option<&mut Ledger>,
    ) -> Option<Read> {
        let memo = ledger
            .as_ref()
            .filter(|_| read.key.kind == Kind::Cart)
            .map(|ledger| self.reads.memos.of(value, ledger));
        if let Some(rendered) = memo.as_ref().and_then(Memo::get) {
            read.source = Source::Hit;
            read.answer(Ok(Resource::RenderedCart(rendered)));
            return None;
        }
        read.record = value.record();
        if read.record.is_none() {
            return Some(read);
        }
        read.source = Source::Hit;
        let Some(ledger) = ledger else { return Some(read) };
        let remember = |resource| match (resource, memo) {
            (Resource::Cart(cart), Some(memo)) => Resource::RenderedCart(memo.render(&cart)),
            (resource, _) => resource,
        };
        read.try_answer(ledger, remember).map(|(read, _)| read)
    }

    async fn run_mysql_lane(self: Arc<Self>) {
        let mut lane = self.reads.mysql.lane();
        while let Some(mut reads) = lane.next_batch() {
            self.metrics.mysql_read_batches.inc();
            let (claim, claimed) = self.claim_misses(&reads).await.unzip();
            let claimed = claimed.unwrap_or_default();
            let mut result = self.answer_from_mysql(&mut reads, &claimed).await;
            if matches!(result, Err(store::Error::Unavailable(_) | store::Error::Conflict))
                && self.is_ready()
            {
                // Most likely a connection from before a restart.
                result = self.answer_from_mysql(&mut reads, &claimed).await;
            }
            match result {
                Ok((epoch_id, fills)) => {
                    if let Some(claim) = claim.filter(|claim| Some(claim.epoch_id()) == epoch_id) {
                        self.publish(claim, &fills).await;
                    }
                }
                Err(error) => {
                    reads.into_iter().for_each(|read| read.answer(Err(error.clone().into())))
                }
            }
        }
    }

    async fn claim_misses(&self, reads: &[Read]) -> Option<(Claim, Vec<Key>)> {
        let mut keys: Vec<_> =
            reads.iter().filter(|read| read.may_fill).map(|read| read.key.clone()).collect();
        keys.sort_unstable();
        keys.dedup();
        self.lease()?.space.claim_absent(&keys).await.ok()
    }

    /// Removes the reads that it answers. Returns the records of the claimed keys that no writer
    /// had locked, and the epoch under which they may be published.
    async fn answer_from_mysql(
        &self,
        reads: &mut Vec<Read>,
        claimed: &[Key],
    ) -> store::Result<(Option<i64>, Vec<(Key, Option<Record>)>)> {
        let mut session = self.store.session().await?;
        let unknown = reads
            .iter()
            .filter(|read| read.record.is_none() && claimed.binary_search(&read.key).is_err());
        let (_, unclaimed) = split(unknown.map(|read| (read.key.clone(), Access::Fresh)).collect());
        let mut loaded = session.load(claimed, &unclaimed).await?;
        if !loaded.busy.is_empty() {
            let (_, busy) = split(loaded.busy.drain().map(|key| (key, Access::Fresh)).collect());
            loaded.plain.extend(session.load(&[], &busy).await?.plain);
        }
        let records: HashMap<_, _> =
            loaded.locked.iter().chain(&loaded.plain).map(|(key, record)| (key, record)).collect();
        for read in reads.iter_mut().filter(|read| read.record.is_none()) {
            read.record = records.get(&read.key).copied().cloned();
        }

        let mut ledger = self.ledger(&mut session, &loaded.standing).await?;
        loop {
            let (unanswered, needs): (Vec<_>, Vec<_>) =
                reads.drain(..).filter_map(|read| read.try_answer(&mut ledger, identity)).unzip();
            *reads = unanswered;
            if reads.is_empty() {
                let epoch = loaded.standing.epoch;
                return Ok((
                    (epoch.mysql_id == *session.mysql_id()).then_some(epoch.id),
                    loaded.locked,
                ));
            }
            supply(&mut session, &mut ledger, needs.concat()).await?;
        }
    }
}

impl Engine {
    /// Runs a rule on plain reads, loading what it asks for, and writes nothing.
    pub(super) async fn on_plain_reads<T>(
        &self,
        mut rule: impl FnMut(&mut Ledger) -> Ruling<T>,
    ) -> Result<T> {
        let mut session = self.store.session().await?;
        let standing = session.standing().await?;
        let mut ledger = self.ledger(&mut session, &standing).await?;
        loop {
            match rule(&mut ledger) {
                Ok(value) => return Ok(value),
                Err(Stop::Refused(refusal)) => return Err(refusal.into()),
                Err(Stop::Needs(needs)) => supply(&mut session, &mut ledger, needs).await?,
            }
        }
    }
}

/// Loads what is needed with plain reads. What was to be locked is only treated as if it were.
async fn supply(session: &mut Session, ledger: &mut Ledger, needs: Vec<Need>) -> store::Result<()> {
    // Each load has to meet one deadline.
    const KEYS_PER_LOAD: usize = 4096;
    let (as_if_locked, plain) = split(needs);
    for keys in plain.chunks(KEYS_PER_LOAD) {
        let copy_revision = ledger.catalog().revision();
        absorb(ledger, session.load(&[], keys).await?, Some(copy_revision));
    }
    for keys in as_if_locked.chunks(KEYS_PER_LOAD) {
        for (key, record) in session.load(&[], keys).await?.plain {
            ledger.load(key, Access::Locked, record);
        }
    }
    Ok(())
}
