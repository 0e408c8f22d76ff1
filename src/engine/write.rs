//! The one write path: lock, load, decide, write, claim, commit, publish.

use std::sync::Arc;
use std::time::Instant;

use super::decide::{Decisions, Locking, Verdict};
use super::queue::{Batch, Write};
use super::scheduler::{Class, Wait};
use super::{Engine, Error};
use crate::cache::{self, Claim, Hint};
use crate::ledger::{Access, Entity};
use crate::retry::Backoff;
use crate::shop::cart::{Cart, priced::PricedCart};
use crate::shop::records::{Key, Ledger, Record, Slot, Stop};
use crate::shop::{request::Outcome, subject::Resource};
use crate::store::{self, AfterWrite, Session, epoch::Epoch, epoch::State};

const MAX_CONNECTION_FAILURES: u32 = 3;

/// Why a transaction did not commit.
pub(super) enum Abort {
    Store(store::Error),
    /// The epoch is draining, or belongs to another MySQL.
    Unusable(Epoch),
    Unclaimed(Epoch, cache::Error),
    /// A shared row was locked from outside, or something had changed that the rehearsal went by.
    RehearsalFailed,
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
    hints: Vec<Hint>,
}

/// The failures of one batch so far.
#[derive(Default)]
struct Setbacks {
    conflicts: u32,
    connection_failures: u32,
    rehearsal_failed: bool,
    /// The epoch under which a claim has failed once.
    unclaimed_epoch: Option<i64>,
}

impl Engine {
    async fn transact(
        &self,
        session: &mut Session,
        batch: &Batch,
        writes: &mut [Write],
        locking: Locking,
    ) -> Result<Committed, Abort> {
        let (Decisions { mut ledger, epoch, mut verdicts, .. }, was_rehearsed) =
            self.lock_load_decide(session, batch, writes, locking).await?;

        let mut changes = ledger.changes();
        let is_claimed =
            |(key, slot): &(&Key, &Slot)| key.kind.is_cached() && slot.must_be_claimed();
        let cached: Vec<_> = changes.iter().copied().filter(is_claimed).collect();
        // The epoch is read, and the keys are claimed, after the last lock on a cached row. One
        // that is new is locked only by its insert. Otherwise the two servers can work at once.
        let has_new_row = cached.iter().any(|(_, slot)| slot.before.is_none() && !slot.has_new_id);
        let then =
            AfterWrite { wants_epoch: has_new_row, ..needs_of_answers(&ledger, &mut verdicts) };
        changes.retain(|(key, _)| !was_rehearsed || key.kind.is_shared());
        let write = session.write(&ledger, &changes, &then);
        let claim = self.claim(&epoch, &cached);
        let (to_show, claim) = if has_new_row {
            let (to_show, epoch_now) = write.await?;
            if epoch_now.as_ref() != Some(&epoch) {
                return Err(store::Error::Conflict.into());
            }
            (to_show, claim.await)
        } else {
            let (written, claim) = tokio::join!(write, claim);
            (written?.0, claim)
        };
        let claim = claim.map_err(|error| Abort::Unclaimed(epoch, error))?;

        let hints = cached.iter().map(|(key, _)| cache::hint(key)).collect();
        // A row that was never there was never locked, so someone may have made it since.
        let locked =
            cached.into_iter().filter(|(_, slot)| slot.before.is_some() || slot.after.is_some());
        let publish = locked.map(|(key, slot)| (key.clone(), slot.after.clone())).collect();
        to_show.into_iter().for_each(|(key, record)| ledger.load(key, Access::Cached, record));
        for cart in carts_to_show(&mut verdicts) {
            if let Err(Stop::Fault(message)) = cart.check_supply(&ledger) {
                return Err(store::Error::Refused { code: 0, message }.into());
            }
        }

        session.commit().await.map_err(|error| {
            tracing::error!(%error, "a commit was not acknowledged");
            Abort::CommitUnacknowledged
        })?;
        ledger.entries.iter().for_each(|entry| self.metrics.count(entry));
        // Only these load nothing of the catalog before their ledger has its revision.
        if let Some(claim) = claim.as_ref().filter(|_| writes[0].class == Class::Private) {
            self.remember_answers(&ledger, claim.token, &verdicts);
        }
        Ok(Committed { verdicts, claim, publish, hints })
    }

    /// An answer that shows a cart as it is about to be published is what its next read will show.
    fn remember_answers(&self, ledger: &Ledger, token: u64, verdicts: &[Verdict]) {
        for verdict in verdicts {
            if let Verdict::Decided(Ok(Outcome { resource: Resource::Cart(priced), .. })) = verdict
                && let Some(Slot { after: Some(Record::Cart(cart)), before, .. }) =
                    ledger.slot(&Cart::key(&priced.id))
                && !matches!(before, Some(Record::Cart(same)) if Arc::ptr_eq(same, cart))
                && Arc::ptr_eq(cart, &priced.cart)
                && priced.remarks.is_empty()
            {
                self.reads.memos.keep(token, ledger, priced);
            }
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

    /// Waits for what the scheduler says, takes the batch's writes, and runs them until they
    /// commit or are given up.
    pub(super) async fn run(&self, mut batch: Batch, wait: Wait) {
        let mut opened = self.open_session(&batch, &wait).await;
        if matches!((&wait, &opened), (Wait::Rows(_), Err(store::Error::Locked))) {
            return;
        }
        let mut writes = batch.take_writes();
        let mut setbacks = Setbacks::default();
        while !writes.is_empty() {
            let locking = match wait {
                Wait::Turn if !setbacks.rehearsal_failed && self.should_rehearse(&writes) => {
                    Locking::AfterRehearsal
                }
                Wait::Turn => Locking::UnderLatch,
                _ => Locking::AtOnce,
            };
            let attempt = match &mut opened {
                Ok(session) => self.transact(session, &batch, &mut writes, locking).await,
                Err(error) => Err(error.clone().into()),
            };
            // Before anything else, so that no lock is held while we answer, wait or drain.
            close_session(opened).await;
            let abort = match attempt {
                Ok(Committed { verdicts, claim, publish, hints }) => {
                    self.metrics.batch_size.observe(writes.len() as f64);
                    answer(batch, writes, verdicts);
                    if let Some(claim) = claim {
                        let space = claim.space.clone();
                        self.publish(claim, &publish).await;
                        // A hint that is lost only makes a waiting read late.
                        let _ = space.send_hints(&hints).await;
                    }
                    return;
                }
                Err(abort) => abort,
            };
            match self.recover(abort, &mut setbacks, &writes).await {
                Recovery::TryAgain => {
                    let now = Instant::now();
                    for write in writes.extract_if(.., |write| write.is_overdue(now)) {
                        write.answer(Err(Error::Busy));
                    }
                }
                Recovery::OneByOne => {
                    writes.iter_mut().for_each(|write| write.class = Class::Alone);
                    return batch.put_off.extend(writes.into_iter().map(|write| (write, None)));
                }
                Recovery::GiveUp(error) => {
                    return writes.into_iter().for_each(|write| write.answer(Err(error.clone())));
                }
            }
            let wait = if wait == Wait::Turn { Wait::Turn } else { Wait::Nothing };
            opened = self.open_session(&batch, &wait).await;
        }
        close_session(opened).await;
    }

    async fn open_session(&self, batch: &Batch, wait: &Wait) -> store::Result<Session> {
        let mut session = self.store.write_session().await?;
        match wait {
            Wait::Nothing => {}
            Wait::Turn => {
                if session.take_turn().await? {
                    batch.note_contention();
                }
            }
            Wait::Rows(keys) => {
                if let Err(error) = session.wait_for(keys).await {
                    session.roll_back().await;
                    return Err(error);
                }
            }
        }
        Ok(session)
    }

    async fn recover(&self, abort: Abort, setbacks: &mut Setbacks, writes: &[Write]) -> Recovery {
        let is_alone = writes[0].class == Class::Alone;
        let cause = match abort {
            Abort::CommitUnacknowledged => {
                self.metrics.unknown_outcomes.inc();
                return Recovery::GiveUp(Error::OutcomeUnknown);
            }
            Abort::RehearsalFailed => {
                setbacks.rehearsal_failed = true;
                "rehearsal"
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
            Abort::Store(error) if error.is_refused_login() => {
                return Recovery::GiveUp(error.into());
            }
            // Even a batch of one leaves its lane, which it would block with every try.
            Abort::Store(store::Error::Locked | store::Error::Refused { .. }) if !is_alone => {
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
}

fn carts_to_show(verdicts: &mut [Verdict]) -> impl Iterator<Item = &mut PricedCart> {
    verdicts.iter_mut().filter_map(|verdict| match verdict {
        // Nothing else has the answer yet.
        Verdict::Decided(Ok(Outcome { resource: Resource::Cart(cart), .. })) => Arc::get_mut(cart),
        _ => None,
    })
}

/// What the answers need and the decisions did not.
fn needs_of_answers(ledger: &Ledger, verdicts: &mut [Verdict]) -> AfterWrite {
    let (mut keys, mut plenty) = (Vec::new(), 0);
    for cart in carts_to_show(verdicts) {
        keys.extend(cart.related_keys().filter(|key| ledger.slot(key).is_none()));
        plenty = cart.plenty().max(plenty);
    }
    keys.sort_unstable();
    keys.dedup();
    AfterWrite { keys, plenty, wants_epoch: false }
}

/// Rolls back whatever was not committed, and gives the connection back.
async fn close_session(opened: store::Result<Session>) {
    if let Ok(mut session) = opened {
        session.roll_back().await;
    }
}

enum Recovery {
    TryAgain,
    /// One write may be at fault, and must not take the others with it.
    OneByOne,
    GiveUp(Error),
}

/// Ends the batch, so that the next can start, and then answers the writes that were decided.
fn answer(mut batch: Batch, writes: Vec<Write>, verdicts: Vec<Verdict>) {
    let mut decided = Vec::with_capacity(writes.len());
    for (write, verdict) in writes.into_iter().zip(verdicts) {
        match verdict {
            Verdict::Decided(result) => decided.push((write, result)),
            Verdict::PutOff(locked) => batch.put_off.push((write, locked)),
        }
    }
    drop(batch);
    for (write, result) in decided {
        write.answer(result);
    }
}
