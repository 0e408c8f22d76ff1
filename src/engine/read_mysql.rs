//! Answers from MySQL the reads that Redis could not, and fills the cache with what it loads.

use std::sync::Arc;

use foldhash::HashMap;

use super::catalog::{absorb, split};
use super::read::Read;
use super::{Engine, Error, Result};
use crate::cache::Claim;
use crate::ledger::Access;
use crate::shop::records::{Key, Ledger, Record, Ruling};
use crate::store::{self, Loaded, Session};

/// Each load has to meet one deadline.
const KEYS_PER_LOAD: usize = 4096;

/// Records to publish once the reads have been answered, each lot under its claim.
type Fills = Vec<(Claim, Vec<(Key, Option<Record>)>)>;

fn sorted(keys: impl Iterator<Item = Key>) -> Vec<Key> {
    split(keys.map(|key| (key, Access::Fresh)).collect()).1
}

impl Engine {
    pub(super) async fn run_mysql_lane(self: Arc<Self>) {
        let mut lane = self.reads.mysql.lane();
        while let Some(mut reads) = lane.next_batch() {
            self.metrics.mysql_read_batches.inc();
            let mut fills = Fills::new();
            let mut result = self.answer_from_mysql(&mut reads, &mut fills).await;
            if matches!(result, Err(store::Error::Unavailable(_) | store::Error::Conflict))
                && self.is_ready()
            {
                // Most likely a connection from before a restart.
                result = self.answer_from_mysql(&mut reads, &mut fills).await;
            }
            if let Err(error) = result {
                reads.into_iter().for_each(|read| read.answer(Err(error.clone().into())));
            }
            for (claim, records) in fills {
                self.publish(claim, &records).await;
            }
        }
    }

    /// Removes the reads that it answers.
    async fn answer_from_mysql(
        self: &Arc<Self>,
        reads: &mut Vec<Read>,
        fills: &mut Fills,
    ) -> store::Result<()> {
        let mut session = self.store.session().await?;
        let keys_of = |is_wanted: fn(&Read) -> bool| {
            sorted(reads.iter().filter(|read| is_wanted(read)).map(|read| read.key.clone()))
        };
        let (unknown, absent) =
            (keys_of(|read| read.record.is_none()), keys_of(|read| read.may_fill));
        let loaded = self.load_and_fill(&mut session, &unknown, &absent, fills).await?;
        let records: HashMap<_, _> =
            loaded.plain.iter().map(|(key, record)| (key, record)).collect();
        for read in reads.iter_mut().filter(|read| read.record.is_none()) {
            read.record = records.get(&read.key).copied().cloned();
        }

        let mut ledger = self.ledger(&mut session, &loaded.server_state).await?;
        while !reads.is_empty() {
            let mut wanted = Vec::new();
            for read in std::mem::take(reads) {
                match read.show(&mut ledger) {
                    Ok(result) => self.finish(read, result),
                    Err(needs) => {
                        wanted.extend(needs.into_iter().map(|(key, _)| key));
                        reads.push(read);
                    }
                }
            }
            for keys in sorted(wanted.into_iter()).chunks(KEYS_PER_LOAD) {
                let cached: Vec<_> =
                    keys.iter().filter(|key| key.kind.is_cached()).cloned().collect();
                let copy_revision = ledger.catalog.revision();
                let loaded = self.load_and_fill(&mut session, keys, &cached, fills).await?;
                absorb(&mut ledger, loaded, Some(copy_revision));
            }
        }
        Ok(())
    }

    /// Loads `keys`, which are sorted. Those of `to_fill` that are absent from Redis, and that no
    /// writer has locked, are added to `fills`.
    async fn load_and_fill(
        &self,
        session: &mut Session,
        keys: &[Key],
        to_fill: &[Key],
        fills: &mut Fills,
    ) -> store::Result<Loaded> {
        let claim = async { self.lease()?.space.claim_absent(to_fill).await.ok() };
        let (claim, claimed) = claim.await.unzip();
        let claimed = claimed.unwrap_or_default();
        let unclaimed: Vec<_> =
            keys.iter().filter(|key| claimed.binary_search(key).is_err()).cloned().collect();
        let mut loaded = session.load(&claimed, &unclaimed).await?;
        if !loaded.busy.is_empty() {
            loaded.plain.extend(session.load(&[], &sorted(loaded.busy.drain())).await?.plain);
        }
        let (unlocked, epoch) = (std::mem::take(&mut loaded.locked), &loaded.server_state.epoch);
        loaded.plain.extend_from_slice(&unlocked);
        let is_epochs =
            |claim: &Claim| claim.epoch_id() == epoch.id && epoch.mysql_id == *session.mysql_id();
        fills.extend(claim.filter(is_epochs).map(|claim| (claim, unlocked)));
        Ok(loaded)
    }

    /// Runs a rule on plain reads, loading what it asks for, and writes nothing. What was to be
    /// locked is only treated as if it were.
    pub async fn on_plain_reads<T>(
        &self,
        mut rule: impl FnMut(&mut Ledger) -> Ruling<T>,
    ) -> Result<T> {
        let mut session = self.store.session().await?;
        let server_state = session.server_state().await?;
        let mut ledger = self.ledger(&mut session, &server_state).await?;
        loop {
            let (as_if_locked, plain) = match rule(&mut ledger).map_err(Error::from_stop) {
                Ok(value) => return Ok(value),
                Err(Ok(error)) => return Err(error),
                Err(Err(needs)) => split(needs),
            };
            for keys in plain.chunks(KEYS_PER_LOAD) {
                let copy_revision = ledger.catalog.revision();
                absorb(&mut ledger, session.load(&[], keys).await?, Some(copy_revision));
            }
            for keys in as_if_locked.chunks(KEYS_PER_LOAD) {
                for (key, record) in session.load(&[], keys).await?.plain {
                    ledger.load(key, Access::Locked, record);
                }
            }
        }
    }
}
