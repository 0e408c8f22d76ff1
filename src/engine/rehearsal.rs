//! Shortens an instance's turn at the shared rows.
//!
//! Most of the time of a batch of orders goes into inserting them. So a large one first decides them
//! on shared rows that it has only read, which is the rehearsal, and writes the rows that nobody else
//! wants. The instance before it commits meanwhile. Then it locks the shared rows, passes the turn on,
//! and decides again. Only that decision counts, and the transaction is rolled back unless it calls
//! for exactly the rows that were written.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::catalog::{absorb, split};
use super::decide::{Decisions, Verdict};
use super::queue::Write;
use super::write::Abort;
use super::{Engine, Error};
use crate::shop::records::{Key, Ledger, Record, Slot};
use crate::store::{self, Session};

/// A smaller batch gains less than the extra round trip costs.
const WORTH_REHEARSING: usize = 16;

#[derive(Default)]
pub struct Rehearsals {
    /// The catalog's revision when this instance last had the latch. After a change, such as a new
    /// limit for each customer, one batch must wait to see the orders that were decided before it.
    revision: AtomicI64,
}

impl Rehearsals {
    pub fn note_revision_under_latch(&self, revision: i64) {
        self.revision.store(revision, Relaxed);
    }

    fn has_seen(&self, revision: i64) -> bool {
        self.revision.load(Relaxed) == revision
    }
}

fn unshared_changes(ledger: &Ledger) -> Vec<(&Key, &Slot)> {
    let mut changes = ledger.changes();
    changes.retain(|(key, slot)| !key.kind.is_shared() && slot.is_changed());
    changes
}

impl Engine {
    pub(super) fn should_rehearse(&self, writes: &[Write]) -> bool {
        let is_fit = |write: &Write| {
            write.call.request.command.is_about_an_order() && write.times_found_locked() == 0
        };
        writes.len() >= WORTH_REHEARSING
            && writes.iter().all(is_fit)
            && self.copies.newest().is_some_and(|copy| self.rehearsals.has_seen(copy.revision()))
    }

    /// Replaces the decisions of a rehearsal with those made on locked rows. What is then left to
    /// write is the shared rows and the ledger's entries.
    pub(super) async fn decide_again(
        &self,
        session: &mut Session,
        writes: &[Write],
        decisions: &mut Decisions,
    ) -> Result<(), Abort> {
        let Decisions { ledger, epoch, verdicts, sequence, provisional } = decisions;
        let (changes, (lock, plain)) =
            (unshared_changes(ledger), split(std::mem::take(provisional)));
        let loaded = match session.write_then_lock(&changes, &lock, &plain).await {
            Err(store::Error::Locked) => return Err(Abort::RehearsalFailed),
            result => result?,
        };
        let state = &loaded.server_state;
        if state.epoch != *epoch || !self.rehearsals.has_seen(state.catalog.revision) {
            return Err(Abort::RehearsalFailed);
        }
        let written: Vec<(Key, Option<Record>)> =
            changes.into_iter().map(|(key, slot)| (key.clone(), slot.after.clone())).collect();

        ledger.rewind();
        absorb(ledger, loaded, None);
        for place in sequence {
            let result = match writes[*place].call.request.decide(ledger) {
                Ok(outcome) => Ok(outcome),
                Err(stop) => Err(Error::from_stop(stop).map_err(|_| Abort::RehearsalFailed)?),
            };
            verdicts[*place] = Verdict::Decided(result);
        }
        let wanted = unshared_changes(ledger).into_iter().map(|(key, slot)| (key, &slot.after));
        let is_as_written = wanted.eq(written.iter().map(|(key, record)| (key, record)));
        if is_as_written { Ok(()) } else { Err(Abort::RehearsalFailed) }
    }
}
