//! Gives each batch a ledger, on a copy of the catalog that is at least as new as the batch.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Engine;
use crate::ledger::Access;
use crate::shop::catalog::{Catalog, list_with};
use crate::shop::records::{CatalogCopy, Key, Ledger, Need};
use crate::store::{self, Loaded, Session, epoch::Epoch, epoch::ServerState, epoch::State};
use crate::values::Time;

/// Past this many changes, starting a new copy costs less than reading their names.
const MAX_CATCH_UP: usize = 5000;

/// The copy, and the id of the epoch that it belongs to. Revisions of different epochs cannot be
/// compared: a failover or a restore may have set them back.
#[derive(Default)]
pub struct Copies(Mutex<Option<(i64, Arc<CatalogCopy>)>>);

impl Copies {
    fn of(&self, epoch: &Epoch) -> Option<Arc<CatalogCopy>> {
        self.0.lock().as_ref().filter(|(id, _)| *id == epoch.id).map(|(_, copy)| copy.clone())
    }

    pub fn newest(&self) -> Option<Arc<CatalogCopy>> {
        self.0.lock().as_ref().map(|(_, copy)| copy.clone())
    }

    pub fn forget(&self) {
        *self.0.lock() = None;
    }
}

/// The keys to lock and the keys to read, each sorted and named once.
pub fn split(mut needs: Vec<Need>) -> (Vec<Key>, Vec<Key>) {
    needs.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)));
    needs.dedup_by(|a, b| a.0 == b.0);
    let (mut lock, mut plain) = (Vec::new(), Vec::new());
    for (key, access) in needs {
        if access == Access::Locked { lock.push(key) } else { plain.push(key) }
    }
    (lock, plain)
}

/// Puts records into the ledger, and those of the catalog into its copy too.
/// `copy_revision` is the copy's revision from before they were read.
pub fn absorb(ledger: &mut Ledger, loaded: Loaded, copy_revision: Option<i64>) {
    for (key, record) in loaded.locked {
        ledger.load(key, Access::Locked, record);
    }
    for (key, record) in loaded.plain {
        if let Some(revision) = copy_revision.filter(|_| key.kind.is_copied()) {
            ledger.catalog.keep(revision, &key, &record);
        }
        ledger.load(key, Access::Fresh, record);
    }
}

impl Engine {
    fn ledger_on(&self, copy: Arc<CatalogCopy>, now: Time) -> Ledger {
        let mut ledger = Ledger::new(now, self.config.currency.clone(), copy);
        ledger.country = self.config.country.clone();
        ledger
    }

    /// A ledger that needs no query, if the copy has caught up with `catalog` already.
    pub(super) fn ledger_if_current(
        &self,
        epoch: &Epoch,
        catalog: Catalog,
        now: Time,
    ) -> Option<Ledger> {
        let copy = self.copies.of(epoch).filter(|copy| copy.revision() >= catalog.revision)?;
        Some(self.ledger_on(copy, now))
    }

    pub async fn ledger(
        &self,
        session: &mut Session,
        server_state: &ServerState,
    ) -> store::Result<Ledger> {
        let ServerState { epoch, catalog, now } = server_state;
        let new_copy = || Arc::new(CatalogCopy::new(catalog.revision, self.config.catalog_bytes));
        if epoch.state == State::Draining || epoch.mysql_id != *session.mysql_id() {
            // This epoch's id no longer moves when the catalog is changed behind our back.
            return Ok(self.ledger_on(new_copy(), *now));
        }
        if let Some(ledger) = self.ledger_if_current(epoch, *catalog, *now) {
            return Ok(ledger);
        }
        if let Some(copy) =
            self.copies.of(epoch).filter(|copy| copy.revision() >= catalog.reset_revision)
            && let Some(changed) = session.catalog_changes(copy.revision(), MAX_CATCH_UP).await?
        {
            copy.catch_up(catalog.revision, &changed, |key| list_with(&copy, key));
            return Ok(self.ledger_on(copy, *now));
        }
        let copy = new_copy();
        *self.copies.0.lock() = Some((epoch.id, copy.clone()));
        Ok(self.ledger_on(copy, *now))
    }
}
