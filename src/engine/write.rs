//! The one write path: lock, load, decide, write, claim, commit, publish.

use std::sync::Arc;

use foldhash::HashSet;
use futures_util::future::OptionFuture;

use super::catalog::{absorb, split};
use super::queue::{Turn, Write};
use super::{Engine, Error};
use crate::cache::{self, Claim};
use crate::retry::Backoff;
use crate::shop::command::Outcome;
use crate::shop::ledger::{Access, Ledger, Slot, Stop};
use crate::shop::record::{Key, Record};
use crate::shop::refusal::Refusal;
use crate::store::epoch::{Epoch, State};
use crate::store::{self, Session};

/// Bounds on a transaction, past which the rest of the batch waits for the next one.
const MAX_KEYS_PER_LOAD: usize = 16_384;
const MAX_EFFORT: usize = 20_000;

const MAX_CONNECTION_FAILURES: u32 = 3;

enum Verdict {
    Decided(Result<Outcome, Refusal>),
    /// Not in this transaction. With a key, because someone else has that row locked.
    PutOff(Option<Key>),
}

/// Why a transaction did not commit.
enum Abort {
    Store(store::Error),
    /// The epoch is draining, or belongs to another MySQL.
    Unusable(Epoch),
    Unclaimed(Epoch, cache::Error),
    CommitUnacknowledged,
}

impl From<store::Error> for Abort {
    fn from(error: store::Error) -> Self {
        Self::Store(error)
    }
}

struct Committed {
    verdicts: Vec<Verdict>,
    claim: Option<Claim>,
    publish: Vec<(Key, Option<Record>)>,
}

/// The failures of one batch so far.
#[derive(Default)]
struct Setbacks {
    conflicts: u32,
    connection_failures: u32,
    /// The epoch under which a claim has failed once.
    unclaimed_epoch: Option<i64>,
}

impl Engine {
    async fn transact(
        &self,
        session: &mut Session,
        turn: &mut Turn,
        batch: &mut [Write],
    ) -> Result<Committed, Abort> {
        let (ledger, epoch, verdicts) = self.lock_load_decide(session, turn, batch).await?;
        self.writes.decided.notify_waiters();

        let changes = ledger.changes();
        let cached: Vec<_> =
            changes.iter().copied().filter(|(key, _)| key.kind.is_cached()).collect();
        // The epoch is read, and the keys are claimed, after the last lock on a cached row. One
        // that is new is locked only by its insert. Otherwise the two servers can work at once.
        let has_new_row = cached.iter().any(|(_, slot)| slot.before.is_none());
        let write = session.write(&ledger, &changes, has_new_row);
        let claim = self.claim(&epoch, &cached);
        let claim = if has_new_row {
            if write.await?.is_some_and(|standing| standing.epoch != epoch) {
                return Err(store::Error::Conflict.into());
            }
            claim.await
        } else {
            let (written, claim) = tokio::join!(write, claim);
            written?;
            claim
        };
        let claim = claim.map_err(|error| Abort::Unclaimed(epoch, error))?;

        session.commit().await.map_err(|error| {
            tracing::error!(%error, "a commit was not acknowledged");
            Abort::CommitUnacknowledged
        })?;

        // A row that was never there was never locked, so someone may have made it since.
        let held =
            cached.into_iter().filter(|(_, slot)| slot.before.is_some() || slot.after.is_some());
        let publish = held.map(|(key, slot)| (key.clone(), slot.after.clone())).collect();
        Ok(Committed { verdicts, claim, publish })
    }

    /// Goes round until every write is decided or put off: a rule may learn what it needs only
    /// from what was loaded for it, as a checkout learns its SKUs from its cart.
    async fn lock_load_decide(
        &self,
        session: &mut Session,
        turn: &mut Turn,
        batch: &mut [Write],
    ) -> Result<(Ledger, Epoch, Vec<Verdict>), Abort> {
        let mut verdicts: Vec<Option<Verdict>> = batch.iter().map(|_| None).collect();
        let mut wanted = Vec::new();
        for (write, verdict) in batch.iter().zip(&mut verdicts) {
            // All of a write's first needs or none, so that its receipt is read after its other locks.
            if wanted.len() < MAX_KEYS_PER_LOAD {
                wanted.extend_from_slice(&write.needs);
            } else {
                *verdict = Some(Verdict::PutOff(None));
            }
        }
        let mut busy = HashSet::default();
        let mut opened: Option<(Ledger, Epoch)> = None;
        loop {
            let (mut lock, plain) = split(std::mem::take(&mut wanted));
            busy.extend(turn.hold_more(&mut lock));
            let copy_revision = opened.as_ref().map(|(ledger, _)| ledger.catalog().revision());
            let mut loaded = session.load_for_update(&lock, &plain).await?;
            let epoch = loaded.standing.epoch.clone();
            if epoch.state == State::Draining || epoch.mysql_id != *session.mysql_id() {
                return Err(Abort::Unusable(epoch));
            }
            let mut ledger = match opened {
                None => self.ledger(session, &loaded.standing).await?,
                Some((ledger, first)) if first == epoch => ledger,
                Some(_) => return Err(store::Error::Conflict.into()),
            };
            busy.extend(loaded.busy.drain());
            absorb(&mut ledger, loaded, copy_revision);

            let writes = batch.iter_mut().zip(&mut verdicts).enumerate();
            for (place, (write, verdict)) in writes.filter(|(_, (_, verdict))| verdict.is_none()) {
                // The first may take all that it needs, or one large write would be put off for ever.
                *verdict = if place > 0 && ledger.effort() > MAX_EFFORT {
                    Some(Verdict::PutOff(None))
                } else {
                    decide(write, &mut ledger, &busy, &mut wanted)
                };
            }
            if wanted.is_empty() {
                let verdicts: Vec<_> = verdicts.into_iter().flatten().collect();
                ensure_no_twin_was_missed(session, &ledger, batch, &verdicts).await?;
                return Ok((ledger, epoch, verdicts));
            }
            opened = Some((ledger, epoch));
        }
    }

    async fn claim(
        &self,
        epoch: &Epoch,
        changes: &[(&Key, &Slot)],
    ) -> cache::Result<Option<Claim>> {
        if epoch.state != State::On || changes.is_empty() {
            return Ok(None);
        }
        let keys: Vec<_> = changes.iter().map(|(key, _)| *key).collect();
        self.space(epoch)?.claim(&keys).await.map(Some)
    }

    pub(super) async fn publish(&self, claim: Claim, records: &[(Key, Option<Record>)]) {
        match claim.publish(records).await {
            Ok(conflicts) => _ = self.metrics.watch_conflicts.inc_by(conflicts.into()),
            Err(error) => {
                tracing::debug!(%error, "a publish failed, so these keys will be filled by a read")
            }
        }
    }

    /// Runs the batch until it commits or is given up. `session` may already hold a waiter's lock.
    async fn run(&self, mut turn: Turn, mut batch: Vec<Write>, mut session: Option<Session>) {
        let mut setbacks = Setbacks::default();
        while !batch.is_empty() {
            let abort = match self.attempt(&mut session, &mut turn, &mut batch).await {
                Ok(Committed { verdicts, claim, publish }) => {
                    drop(session);
                    self.metrics.batch_size.observe(batch.len() as f64);
                    let publish =
                        OptionFuture::from(claim.map(|claim| self.publish(claim, &publish)));
                    tokio::join!(biased; answer(turn, batch, verdicts), publish);
                    return;
                }
                Err(abort) => abort,
            };
            // Before anything else, so that no lock is held while we wait or drain.
            if let Some(mut session) = session.take() {
                session.roll_back().await;
            }
            match self.recover(abort, &mut setbacks, batch.len()).await {
                Recovery::TryAgain => {
                    for write in batch.extract_if(.., |write| write.is_overdue()) {
                        write.answer(Err(Error::Busy));
                    }
                }
                Recovery::OneByOne => {
                    batch.iter_mut().for_each(|write| write.suspect = true);
                    return turn.end(batch.into_iter().map(|write| (write, None)).collect()).await;
                }
                Recovery::GiveUp(error) => {
                    batch.drain(..).for_each(|write| write.answer(Err(error.clone())))
                }
            }
        }
        if let Some(session) = &mut session {
            session.roll_back().await;
        }
    }

    async fn attempt(
        &self,
        session: &mut Option<Session>,
        turn: &mut Turn,
        batch: &mut [Write],
    ) -> Result<Committed, Abort> {
        let session = match session {
            Some(session) => session,
            None => session.insert(self.store.session().await?),
        };
        self.transact(session, turn, batch).await
    }

    async fn recover(&self, abort: Abort, setbacks: &mut Setbacks, batch_size: usize) -> Recovery {
        let cause = match abort {
            Abort::CommitUnacknowledged => {
                self.metrics.unknown_outcomes.inc();
                return Recovery::GiveUp(Error::OutcomeUnknown);
            }
            Abort::Unusable(epoch) => {
                self.await_drain(&epoch).await;
                "draining"
            }
            Abort::Unclaimed(epoch, error) => {
                if setbacks.unclaimed_epoch.replace(epoch.id) == Some(epoch.id) {
                    let drained = async {
                        self.drain(&mut self.store.session().await?, &epoch, &error.to_string())
                            .await
                    };
                    if let Err(error) = drained.await {
                        return Recovery::GiveUp(error.into());
                    }
                } else if self.space(&epoch).is_err() {
                    // The epoch may have begun on a Redis that we have yet to find.
                    let _ = self.probe().await;
                }
                "redis"
            }
            Abort::Store(store::Error::Locked | store::Error::Refused { .. }) if batch_size > 1 => {
                self.metrics.count_retry("one_by_one");
                return Recovery::OneByOne;
            }
            Abort::Store(store::Error::Locked | store::Error::Conflict) => {
                setbacks.conflicts += 1;
                Backoff::CONTENTION.wait(setbacks.conflicts).await;
                "conflict"
            }
            Abort::Store(store::Error::Unavailable(_))
                if setbacks.connection_failures + 1 < MAX_CONNECTION_FAILURES =>
            {
                setbacks.connection_failures += 1;
                Backoff::CONTENTION.wait(setbacks.connection_failures).await;
                "mysql"
            }
            Abort::Store(error) => return Recovery::GiveUp(error.into()),
        };
        self.metrics.count_retry(cause);
        Recovery::TryAgain
    }

    pub(super) async fn run_lane(&self, mut turn: Turn) {
        let batch = turn.take_batch();
        self.run(turn, batch, None).await;
    }

    /// Waits for rows that someone else has locked, and only then takes a batch.
    pub(super) async fn run_waiter(self: Arc<Self>, mut turn: Turn) {
        let Ok(mut session) = self.store.session().await else { return };
        if session.wait_for(&turn.keys).await.is_err() {
            return session.roll_back().await;
        }
        let batch = turn.take_batch();
        self.run(turn, batch, Some(session)).await;
    }

    pub(super) async fn run_suspect(self: Arc<Self>, turn: Turn, write: Write) {
        let _permit = self.writes.suspects.acquire().await;
        if write.is_overdue() {
            return write.answer(Err(Error::Busy));
        }
        self.run(turn, vec![write], None).await;
    }
}

enum Recovery {
    TryAgain,
    /// One write may be at fault, and must not take the others with it.
    OneByOne,
    GiveUp(Error),
}

/// A row that is absent has no lock, so a twin of a request may make it while the others are
/// loaded. A write that succeeds finds out as it inserts its receipt. A refusal or a replay must look.
async fn ensure_no_twin_was_missed(
    session: &mut Session,
    ledger: &Ledger,
    batch: &[Write],
    verdicts: &[Verdict],
) -> store::Result<()> {
    let mut absent = Vec::new();
    for (write, verdict) in batch.iter().zip(verdicts) {
        if write.request.idempotency.is_some()
            && matches!(verdict, Verdict::Decided(Err(_) | Ok(Outcome { replayed: true, .. })))
        {
            absent.extend(write.locks().filter(|key| ledger.was_absent(key)).cloned());
        }
    }
    if absent.is_empty() {
        return Ok(());
    }
    absent.sort_unstable();
    absent.dedup();
    let found = session.load_for_update(&[], &absent).await?.plain;
    if found.iter().any(|(_, record)| record.is_some()) {
        return Err(store::Error::Conflict);
    }
    Ok(())
}

/// `None` if the write needs more to be loaded, which is then added to `wanted`.
fn decide(
    write: &mut Write,
    ledger: &mut Ledger,
    busy: &HashSet<Key>,
    wanted: &mut Vec<(Key, Access)>,
) -> Option<Verdict> {
    let needs = match write.request.decide(ledger) {
        Ok(outcome) => return Some(Verdict::Decided(Ok(outcome))),
        Err(Stop::Refused(refusal)) => return Some(Verdict::Decided(Err(refusal))),
        Err(Stop::Needs(needs)) => needs,
    };
    let locks = || needs.iter().filter(|(_, access)| *access == Access::Locked);
    write.note_needs(locks().cloned());
    if let Some((key, _)) = locks().find(|(key, _)| busy.contains(key)) {
        return Some(Verdict::PutOff(Some(key.clone())));
    }
    if wanted.len() > MAX_KEYS_PER_LOAD {
        return Some(Verdict::PutOff(None));
    }
    wanted.extend(needs);
    None
}

/// Answers the writes that were decided, and puts the others back in the queue.
async fn answer(turn: Turn, batch: Vec<Write>, verdicts: Vec<Verdict>) {
    let (mut decided, mut put_off) = (Vec::with_capacity(batch.len()), Vec::new());
    for (write, verdict) in batch.into_iter().zip(verdicts) {
        match verdict {
            Verdict::Decided(result) => decided.push((write, result)),
            Verdict::PutOff(busy) => put_off.push((write, busy)),
        }
    }
    turn.end(put_off).await;
    for (write, result) in decided {
        write.answer(result.map_err(Error::Refused));
    }
}
