//! What an instance remembers of the catalog.

use parking_lot::Mutex;

use super::{AnyRecord, KeyOf};

/// A bounded copy of the products and the pricing rules, each at least as new as the copy's revision.
pub struct CatalogCopy<R: AnyRecord> {
    pub id: u64,
    /// Held while entries come or go, so that a slow load cannot undo a catch-up.
    revision: Mutex<i64>,
    entries:
        quick_cache::sync::Cache<KeyOf<R>, Option<R>, EntryWeight, foldhash::fast::RandomState>,
}

#[derive(Clone)]
struct EntryWeight;

/// Roughly, for a product with one price and a short name.
const USUAL_BYTES: u64 = 384;

impl<R: AnyRecord> quick_cache::Weighter<KeyOf<R>, Option<R>> for EntryWeight {
    fn weight(&self, key: &KeyOf<R>, record: &Option<R>) -> u64 {
        // Anyone can ask for SKUs that do not exist, so those weigh more than they take.
        let weight = record.as_ref().map_or(40, R::weight) as u64;
        weight * USUAL_BYTES / 2 + if key.id.is_heap_allocated() { key.id.len() as u64 } else { 0 }
    }
}

impl<R: AnyRecord> CatalogCopy<R> {
    pub fn new(revision: i64, capacity_bytes: u64) -> Self {
        let items = (capacity_bytes / USUAL_BYTES) as usize;
        let (hasher, lifecycle) = Default::default();
        let entries =
            quick_cache::sync::Cache::with(items, capacity_bytes, EntryWeight, hasher, lifecycle);
        Self { id: rand::random(), revision: Mutex::new(revision), entries }
    }

    pub fn revision(&self) -> i64 {
        *self.revision.lock()
    }

    pub fn get(&self, key: &KeyOf<R>) -> Option<Option<R>> {
        self.entries.get(key)
    }

    pub fn entries(&self) -> impl Iterator<Item = (KeyOf<R>, Option<R>)> {
        self.entries.iter()
    }

    /// Keeps a record that was read after the copy was seen to be at `seen_revision`.
    pub fn keep(&self, seen_revision: i64, key: &KeyOf<R>, record: &Option<R>) {
        let revision = self.revision.lock();
        if *revision == seen_revision {
            self.entries.insert(key.clone(), record.clone());
        }
    }

    /// Moves on to `target`, given all the keys that changed on the way. `list_with` names a list
    /// in the copy that has the old record of a key.
    pub fn catch_up(
        &self,
        target: i64,
        changed: &[KeyOf<R>],
        list_with: impl Fn(&KeyOf<R>) -> Option<KeyOf<R>>,
    ) {
        let mut revision = self.revision.lock();
        for key in changed.iter().cloned().chain(changed.iter().filter_map(list_with)) {
            self.entries.remove(&key);
        }
        *revision = target.max(*revision);
    }
}
