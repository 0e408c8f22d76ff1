//! Moves the catalog's revision, which tells every instance to bring its copy up to date.

use std::sync::Arc;

use super::Catalog;
use crate::ledger::{Entity, Locked};
use crate::shop::records::{CatalogEntry, Key, Ledger, Ruling};
use crate::shop::refusal::Refusal;

pub fn key() -> Key {
    Catalog::key(&Catalog::ID)
}

/// Starts a new revision, and returns its number. With `resets`, every instance throws its copy away.
pub fn advance(ledger: &mut Ledger, resets: bool) -> Ruling<i64> {
    let locked = ledger.lock::<Catalog>(&Catalog::ID)?;
    let before = locked.record.as_deref().copied().unwrap_or_default();
    let revision = before.revision + 1;
    let reset_revision = if resets { revision } else { before.reset_revision };
    ledger.put(&locked, Catalog { revision, reset_revision });
    Ok(revision)
}

/// Stores `entry` under a new revision if it differs from what is there, and says whether it did.
pub fn save<T: CatalogEntry>(
    ledger: &mut Ledger,
    locked: &Locked<T>,
    mut entry: T,
) -> Ruling<bool> {
    if let Some(mut stored) = locked.record.clone().map(Arc::unwrap_or_clone) {
        *entry.revision() = *stored.revision();
        if entry == stored {
            return Ok(false);
        }
    }
    // A row that was copied in by hand may have the next revision already.
    let (old, next) = (*entry.revision(), advance(ledger, false)?);
    *entry.revision() = if next == old { advance(ledger, false)? } else { next };
    ledger.put(locked, entry);
    Ok(true)
}

/// Carts and orders can still name what has been withdrawn.
pub fn withdraw<T: CatalogEntry>(
    ledger: &mut Ledger,
    id: &T::Id,
    resource: &'static str,
) -> Ruling {
    let locked = ledger.lock::<T>(id)?;
    let mut entry = T::clone(locked.record.as_deref().ok_or(Refusal::not_found(resource))?);
    entry.withdraw();
    save(ledger, &locked, entry).map(drop)
}
