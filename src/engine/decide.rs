//! The first half of the write path: lock, load and decide.

use foldhash::HashMap;

use super::catalog::{absorb, split};
use super::queue::{Batch, Write};
use super::write::Abort;
use super::{Engine, Error};
use crate::ledger::Access;
use crate::shop::records::{Key, Ledger, Need, Slot};
use crate::shop::request::Outcome;
use crate::store::{self, Session, epoch::Epoch, epoch::State};

/// Bounds on a transaction, past which the rest of the batch waits for the next one.
const MAX_KEYS_PER_LOAD: usize = 16_384;
const MAX_EFFORT: usize = 20_000;

pub(super) enum Verdict {
    Decided(Result<Outcome, Error>),
    /// Not in this transaction. With a key, because MySQL said that this row is locked.
    PutOff(Option<Key>),
}

pub(super) struct Decisions {
    pub ledger: Ledger,
    pub epoch: Epoch,
    /// One for each write.
    pub verdicts: Vec<Verdict>,
    /// The places of the writes that were decided, in the order in which they were.
    pub sequence: Vec<usize>,
    /// For a rehearsal, what it has to lock and to read again before its decisions count.
    pub provisional: Vec<Need>,
}

/// When a transaction locks its shared rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Locking {
    AtOnce,
    /// In its instance's turn, once the instance before has committed.
    UnderLatch,
    /// The same, but only after a rehearsal.
    AfterRehearsal,
}

/// Who has a row that a batch could not lock.
#[derive(PartialEq)]
enum LockedBy {
    ThisInstance,
    SomeoneElse,
}

impl Engine {
    /// Also says whether the rows that are not shared have been written already.
    pub(super) async fn lock_load_decide(
        &self,
        session: &mut Session,
        batch: &Batch,
        writes: &mut [Write],
        locking: Locking,
    ) -> Result<(Decisions, bool), Abort> {
        let mut decisions = self.load_until_decided(session, batch, writes, locking).await?;
        let was_rehearsed = !decisions.provisional.is_empty();
        if was_rehearsed {
            self.decide_again(session, writes, &mut decisions).await?;
        }
        ensure_no_duplicate_was_missed(session, &decisions.ledger, writes, &decisions.verdicts)
            .await?;
        Ok((decisions, was_rehearsed))
    }

    /// Goes round until every write is decided or put off: a rule may learn what it needs only
    /// from what was loaded for it, as a checkout learns its SKUs from its cart.
    async fn load_until_decided(
        &self,
        session: &mut Session,
        batch: &Batch,
        writes: &mut [Write],
        locking: Locking,
    ) -> Result<Decisions, Abort> {
        let mut verdicts: Vec<Option<Verdict>> = writes.iter().map(|_| None).collect();
        let mut wanted = Vec::new();
        for (write, verdict) in writes.iter().zip(&mut verdicts) {
            // All of a write's first needs or none, so that its receipt is read after its other locks.
            if wanted.len() < MAX_KEYS_PER_LOAD {
                wanted.extend_from_slice(&write.needs);
            } else {
                *verdict = Some(Verdict::PutOff(None));
            }
        }
        if locking == Locking::UnderLatch {
            session.begin_with_latch();
        }
        let is_rehearsal = locking == Locking::AfterRehearsal;
        let (mut busy, mut sequence, mut provisional) = (HashMap::default(), vec![], vec![]);
        let mut opened: Option<(Ledger, Epoch)> = None;
        loop {
            let (mut lock, mut plain) = split(std::mem::take(&mut wanted));
            busy.extend(
                batch.assign(&mut lock).into_iter().map(|key| (key, LockedBy::ThisInstance)),
            );
            let as_if_locked = plain.len()..;
            if is_rehearsal {
                let reread = plain.iter().filter(|key| key.kind.is_read_under_shared_lock());
                provisional.extend(reread.map(|key| (key.clone(), Access::Fresh)));
                plain.extend(lock.extract_if(.., |key| key.kind.is_shared()));
                let shared = plain[as_if_locked.clone()].iter();
                provisional.extend(shared.map(|key| (key.clone(), Access::Locked)));
            }
            let copy_revision = opened.as_ref().map(|(ledger, _)| ledger.catalog.revision());
            let mut loaded = session.load_for_update(&lock, &plain).await?;
            loaded.locked.extend(loaded.plain.drain(as_if_locked));
            let epoch = loaded.server_state.epoch.clone();
            if epoch.state == State::Draining || epoch.mysql_id != *session.mysql_id() {
                return Err(Abort::Unusable(epoch));
            }
            if locking == Locking::UnderLatch {
                self.rehearsals.note_revision_under_latch(loaded.server_state.catalog.revision);
            }
            let mut ledger = match opened {
                None => self.ledger(session, &loaded.server_state).await?,
                Some((ledger, first)) if first == epoch => ledger,
                Some(_) => return Err(store::Error::Conflict.into()),
            };
            busy.extend(loaded.busy.drain().map(|key| (key, LockedBy::SomeoneElse)));
            absorb(&mut ledger, loaded, copy_revision);

            let all = writes.iter_mut().zip(&mut verdicts).enumerate();
            for (place, (write, verdict)) in all.filter(|(_, (_, verdict))| verdict.is_none()) {
                // The first may take all that it needs, or one large write would be put off for ever.
                *verdict = if place > 0 && ledger.effort > MAX_EFFORT {
                    write.max_batch = sequence.len().max(1);
                    Some(Verdict::PutOff(None))
                } else {
                    decide(write, &mut ledger, &busy, &mut wanted)
                };
                sequence.extend(matches!(verdict, Some(Verdict::Decided(_))).then_some(place));
            }
            if wanted.is_empty() {
                let verdicts = verdicts.into_iter().flatten().collect();
                return Ok(Decisions { ledger, epoch, verdicts, sequence, provisional });
            }
            opened = Some((ledger, epoch));
        }
    }
}

/// A row that is absent has no lock, so a duplicate of a request may make it while the other rows are
/// loaded. A write that succeeds finds that out when it inserts its receipt. A refusal or a replay
/// inserts nothing, so it must look again.
async fn ensure_no_duplicate_was_missed(
    session: &mut Session,
    ledger: &Ledger,
    batch: &[Write],
    verdicts: &[Verdict],
) -> store::Result<()> {
    let mut absent = Vec::new();
    for (write, verdict) in batch.iter().zip(verdicts) {
        if write.call.request.idempotency.is_some()
            && matches!(verdict, Verdict::Decided(Err(_) | Ok(Outcome { replayed: true, .. })))
        {
            let stays_absent = |slot: &Slot| slot.before.is_none() && slot.after.is_none();
            absent.extend(
                write.locks().filter(|key| ledger.slot(key).is_some_and(stays_absent)).cloned(),
            );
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
    busy: &HashMap<Key, LockedBy>,
    wanted: &mut Vec<(Key, Access)>,
) -> Option<Verdict> {
    let needs = match write.call.request.decide(ledger).map_err(Error::from_stop) {
        Ok(outcome) => return Some(Verdict::Decided(Ok(outcome))),
        Err(Ok(error)) => return Some(Verdict::Decided(Err(error))),
        Err(Err(needs)) => needs,
    };
    let locks = || needs.iter().filter(|(_, access)| *access == Access::Locked);
    write.add_needs(locks().cloned());
    if let Some((key, holder)) = locks().find_map(|(key, _)| busy.get_key_value(key)) {
        return Some(Verdict::PutOff((*holder == LockedBy::SomeoneElse).then(|| key.clone())));
    }
    if wanted.len() > MAX_KEYS_PER_LOAD {
        return Some(Verdict::PutOff(None));
    }
    wanted.extend(needs);
    None
}
