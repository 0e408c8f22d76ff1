//! The records that one batch has loaded, and what it has changed.
//!
//! A rule is a function on a `Ledger`, with no I/O. If it asks for a record that has not been loaded,
//! it stops with `Stop::Needs`, and the engine loads that record and runs the rule again.

mod copy;
mod record;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use foldhash::HashMap;

pub use copy::CatalogCopy;
pub use record::{AnyRecord, Entity, Key, KeyOf};

use crate::values::{Country, Currency, Time};

/// How firmly a rule needs a record. Each level also serves the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// Current, from wherever is quickest.
    Cached,
    /// Read from MySQL by this batch.
    Fresh,
    /// Nobody else can change it before this batch ends, so this batch may.
    Locked,
}

pub type Need<R> = (KeyOf<R>, Access);

/// Why a rule did not run to its end.
#[derive(Debug)]
pub enum Stop<R: AnyRecord> {
    Refused(R::Refusal),
    /// A bug, or stored data that makes no sense. It fails this command and no other.
    Fault(String),
    /// Load these and run the rule again.
    Needs(Vec<Need<R>>),
    /// This takes too long to load in a transaction. Load it outside, and bring it to another one.
    NeedsOutside(KeyOf<R>),
}

type Ruling<R, T = ()> = Result<T, Stop<R>>;

/// Proof that a record's row is locked, which `put` and `remove` ask for.
pub struct Locked<T: Entity> {
    key: KeyOf<T::Record>,
    /// The record as it was when the rule asked, or `None` if there is none.
    pub record: Option<Arc<T>>,
}

/// One record as MySQL has it, and as this batch leaves it.
#[derive(Debug)]
pub struct Slot<R> {
    access: Access,
    /// Its cached copy is to be replaced, even if it did not change.
    touched: bool,
    /// Its id was drawn in this batch, so nobody can have asked for it yet.
    pub has_new_id: bool,
    pub before: Option<R>,
    pub after: Option<R>,
}

impl<R: AnyRecord> Slot<R> {
    pub fn is_changed(&self) -> bool {
        self.before != self.after
    }

    /// Whether the cache must be told, if it holds this kind of record.
    pub fn must_be_claimed(&self) -> bool {
        self.touched || !self.has_new_id
    }
}

pub struct Ledger<R: AnyRecord> {
    pub now: Time,
    /// A random number of the running command's own.
    pub random: u64,
    /// The currency of a cart that has not chosen one.
    pub currency: Currency,
    /// The destination of a cart that has not chosen one.
    pub country: Option<Country>,
    /// The rows to append.
    pub entries: Vec<R::Entry>,
    /// Which copy of the catalog this began on, and its revision then. Its prices are no older.
    pub catalog_stamp: (u64, i64),
    pub catalog: Arc<CatalogCopy<R>>,
    slots: HashMap<KeyOf<R>, Slot<R>>,
    /// For each view, the records in it that were put, even if that was undone.
    put_in_view: HashMap<KeyOf<R>, Vec<KeyOf<R>>>,
    /// What the running rule has replaced, oldest first.
    undo: Vec<(KeyOf<R>, Option<R>)>,
    /// Roughly the work of this batch so far, in rows. The engine ends a batch that has too much.
    pub effort: usize,
}

impl<R: AnyRecord> Ledger<R> {
    pub fn new(now: Time, currency: Currency, catalog: Arc<CatalogCopy<R>>) -> Self {
        Self {
            now,
            random: 0,
            currency,
            country: None,
            entries: Vec::new(),
            catalog_stamp: (catalog.id, catalog.revision()),
            catalog,
            slots: HashMap::default(),
            put_in_view: HashMap::default(),
            undo: Vec::new(),
            effort: 0,
        }
    }

    /// Takes in a record as it is stored, `None` if there is no such record.
    pub fn load(&mut self, key: KeyOf<R>, access: Access, after: Option<R>) {
        let slot = Slot { access, touched: false, has_new_id: false, before: after.clone(), after };
        self.slots.insert(key, slot);
    }

    /// What has been loaded under a key.
    pub fn slot(&self, key: &KeyOf<R>) -> Option<&Slot<R>> {
        self.slots.get(key)
    }

    /// Looks at a record. `None` if it has not been loaded at `access`.
    fn look<T>(
        &self,
        key: &KeyOf<R>,
        access: Access,
        at: impl FnOnce(Option<&R>) -> T,
    ) -> Option<T> {
        match self.slots.get(key) {
            Some(slot) if slot.access >= access => Some(at(slot.after.as_ref())),
            None if access == Access::Cached && R::is_copied(key.kind) => {
                self.catalog.get(key).map(|record| at(record.as_ref()))
            }
            _ => None,
        }
    }

    /// Asks for many records at once, so that they cost one round trip and not one each.
    pub fn require(&self, needs: impl IntoIterator<Item = Need<R>>) -> Ruling<R> {
        let is_missing = |(key, access): &Need<R>| self.look(key, *access, |_| ()).is_none();
        let missing: Vec<_> = needs.into_iter().filter(is_missing).collect();
        if missing.is_empty() { Ok(()) } else { Err(Stop::Needs(missing)) }
    }

    pub fn get<T: Entity<Record = R>>(
        &self,
        id: &T::Id,
        access: Access,
    ) -> Ruling<R, Option<Arc<T>>> {
        let key = T::key(id);
        let found = self.look(&key, access, |record| match record.and_then(R::unreadable) {
            Some(why) => Err(Stop::Fault(why.into())),
            None => Ok(record.and_then(T::from_record).cloned()),
        });
        found.unwrap_or_else(|| Err(Stop::Needs(vec![(key, access)])))
    }

    pub fn get_each<'a, T: Entity<Record = R>>(
        &self,
        ids: impl Iterator<Item = &'a T::Id> + Clone,
        access: Access,
    ) -> Ruling<R, Vec<Option<Arc<T>>>> {
        let found: Result<_, _> = ids.clone().map(|id| self.get(id, access)).collect();
        if found.is_err() {
            self.require(ids.map(|id| (T::key(id), access)))?;
        }
        found
    }

    pub fn lock<T: Entity<Record = R>>(&self, id: &T::Id) -> Ruling<R, Locked<T>> {
        Ok(Locked { key: T::key(id), record: self.get(id, Access::Locked)? })
    }

    /// For an id that was just drawn at random, and so needs no look-up.
    pub fn lock_new<T: Entity<Record = R>>(&mut self, id: &T::Id) -> Locked<T> {
        let key = T::key(id);
        self.load(key.clone(), Access::Locked, None);
        self.locked_slot(&key).has_new_id = true;
        Locked { key, record: None }
    }

    pub fn put<T: Entity<Record = R>>(&mut self, locked: &Locked<T>, entity: T) {
        self.set(locked.key.clone(), Some(entity.into_record()));
    }

    pub fn remove<T: Entity<Record = R>>(&mut self, locked: &Locked<T>) {
        self.set(locked.key.clone(), None);
    }

    pub fn append(&mut self, entry: impl Into<R::Entry>) {
        self.entries.push(entry.into());
    }

    /// The records of a view that this batch has changed, which MySQL's view does not show yet:
    /// each one's id, and the record as it is stored and as it is now.
    pub fn changed_in<T: Entity<Record = R>>(
        &self,
        view: &KeyOf<R>,
    ) -> Vec<(&str, Option<&T>, &T)> {
        let keys =
            std::collections::BTreeSet::from_iter(self.put_in_view.get(view).into_iter().flatten());
        let change = |key| {
            let (key, slot) =
                self.slots.get_key_value(key).filter(|(_, slot)| slot.is_changed())?;
            let [before, after] =
                [&slot.before, &slot.after].map(|it| Some(&**T::from_record(it.as_ref()?)?));
            Some((&*key.id, before, after?))
        };
        keys.into_iter().filter_map(change).collect()
    }

    fn set(&mut self, key: KeyOf<R>, record: Option<R>) {
        if let Some(view) = record.as_ref().and_then(R::listed_in) {
            self.put_in_view.entry(view).or_default().push(key.clone());
        }
        let weight = record.as_ref().map_or(0, R::weight);
        let previous = std::mem::replace(&mut self.locked_slot(&key).after, record);
        // Rows that come or go are written. Those that stay are only copied and compared.
        self.effort += 1 + weight.abs_diff(previous.as_ref().map_or(0, R::weight)) + weight / 10;
        self.undo.push((key, previous));
    }

    fn locked_slot(&mut self, key: &KeyOf<R>) -> &mut Slot<R> {
        self.slots.get_mut(key).expect("a `Locked` comes only from a loaded slot")
    }

    /// Has the record cached afresh.
    pub fn touch(&mut self, key: &KeyOf<R>) -> Ruling<R> {
        self.require([(key.clone(), Access::Locked)])?;
        self.locked_slot(key).touched = true;
        Ok(())
    }

    /// Runs one command's rule. If it stops, panics or breaks an invariant, all that it did is undone.
    pub fn atomically<T>(&mut self, rule: impl FnOnce(&mut Self) -> Ruling<R, T>) -> Ruling<R, T> {
        let entries = self.entries.len();
        let ruling = catch_unwind(AssertUnwindSafe(|| rule(self)))
            .unwrap_or_else(|_| Err(Stop::Fault("a rule panicked".into())))
            .and_then(|value| self.check_invariants().map(|()| value));
        if ruling.is_err() {
            while let Some((key, previous)) = self.undo.pop() {
                self.locked_slot(&key).after = previous;
            }
            self.entries.truncate(entries);
        }
        self.undo.clear();
        ruling
    }

    /// Undoes every command, and keeps what was loaded.
    pub fn rewind(&mut self) {
        self.slots.retain(|_, slot| {
            (slot.after, slot.touched) = (slot.before.clone(), false);
            !slot.has_new_id
        });
        self.entries.clear();
        self.put_in_view.clear();
    }

    fn check_invariants(&self) -> Ruling<R> {
        self.undo.iter().try_for_each(|(key, previous)| {
            let Some(record) = &self.slots[key].after else { return Ok(()) };
            let checked = record.check_invariants(previous.as_ref());
            checked.map_err(|rule| Stop::Fault(format!("{key:?} would break the rule that {rule}")))
        })
    }

    /// The changed and the touched records, in key order.
    pub fn changes(&self) -> Vec<(&KeyOf<R>, &Slot<R>)> {
        let mut changes: Vec<_> =
            self.slots.iter().filter(|(_, slot)| slot.touched || slot.is_changed()).collect();
        changes.sort_unstable_by_key(|(key, _)| *key);
        changes
    }
}
