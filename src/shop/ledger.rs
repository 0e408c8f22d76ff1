//! The records that one batch works on, and what it has changed.

use std::sync::Arc;

use foldhash::HashMap;

use super::balance::Movement;
use super::catalog_copy::CatalogCopy;
use super::event::Event;
use super::order::Order;
use super::record::{Entity, Key, Record};
use super::refusal::Refusal;
use super::values::{Currency, CustomerId, Time};

/// How firmly a rule needs to hold a record. Each level also serves the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// Current, from wherever is quickest.
    Cached,
    /// Read from MySQL by this batch.
    Fresh,
    /// Nobody else can change it before this batch ends, so this batch may.
    Locked,
}

pub type Need = (Key, Access);

/// Why a rule did not run to its end.
#[derive(Debug)]
pub enum Stop {
    Refused(Refusal),
    /// What is stored makes no sense, which is no fault of the caller.
    Fault(String),
    /// Load these and run the rule again.
    Needs(Vec<Need>),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Stop::Refused(refusal)
    }
}

pub type Ruling<T = ()> = Result<T, Stop>;

#[derive(Debug)]
pub struct Slot {
    access: Access,
    /// Its cached copy is to be replaced, even if it did not change.
    touched: bool,
    /// Its id was drawn in this batch, so nobody can have asked for it yet.
    pub has_new_id: bool,
    pub before: Option<Record>,
    pub after: Option<Record>,
}

impl Slot {
    pub fn is_changed(&self) -> bool {
        self.before != self.after
    }

    /// Whether the cache must be told, if it holds this kind of record.
    pub fn must_be_claimed(&self) -> bool {
        self.touched || !self.has_new_id
    }
}

pub struct Ledger {
    pub now: Time,
    /// The currency of a cart that has not chosen one.
    pub currency: Currency,
    pub events: Vec<Event>,
    pub movements: Vec<Movement>,
    /// Which copy of the catalog this began on, and its revision then. Its prices are no older.
    pub catalog_stamp: (u64, i64),
    catalog: Arc<CatalogCopy>,
    slots: HashMap<Key, Slot>,
    /// The orders that were put, even if that was taken back.
    orders_by_customer: HashMap<CustomerId, Vec<Key>>,
    undo: Vec<(Key, Option<Record>)>,
    /// The weight of what was written, and the like for work that writes little.
    effort: usize,
}

impl Ledger {
    pub fn new(now: Time, currency: Currency, catalog: Arc<CatalogCopy>) -> Self {
        Self {
            now,
            currency,
            events: Vec::new(),
            movements: Vec::new(),
            catalog_stamp: (catalog.id, catalog.revision()),
            catalog,
            slots: HashMap::default(),
            orders_by_customer: HashMap::default(),
            undo: Vec::new(),
            effort: 0,
        }
    }

    pub fn catalog(&self) -> &CatalogCopy {
        &self.catalog
    }

    /// Takes in a record as it is stored, `None` if there is no such record.
    pub fn load(&mut self, key: Key, access: Access, record: Option<Record>) {
        let slot = Slot {
            access,
            touched: false,
            has_new_id: false,
            before: record.clone(),
            after: record,
        };
        self.slots.insert(key, slot);
    }

    fn find(&self, key: &Key, access: Access) -> Option<Option<Record>> {
        match self.slots.get(key) {
            Some(slot) if slot.access >= access => Some(slot.after.clone()),
            None if access == Access::Cached && key.kind.is_in_catalog() => self.catalog.get(key),
            _ => None,
        }
    }

    pub fn has(&self, key: &Key) -> bool {
        self.slots.contains_key(key)
    }

    /// Whether the record was looked for, and was not stored.
    pub fn was_absent(&self, key: &Key) -> bool {
        self.slots.get(key).is_some_and(|slot| slot.before.is_none())
    }

    /// Asks for many records at once, so that they cost one round trip and not one each.
    pub fn require(&self, needs: impl IntoIterator<Item = Need>) -> Ruling {
        let missing: Vec<Need> =
            needs.into_iter().filter(|(key, access)| self.find(key, *access).is_none()).collect();
        if missing.is_empty() { Ok(()) } else { Err(Stop::Needs(missing)) }
    }

    pub fn get<T: Entity>(&self, id: &T::Id, access: Access) -> Ruling<Option<Arc<T>>> {
        let key = T::key(id);
        match self.find(&key, access) {
            Some(Some(Record::Unreadable(why))) => Err(Stop::Fault(why.to_string())),
            Some(record) => Ok(record.as_ref().and_then(T::from_record).cloned()),
            None => Err(Stop::Needs(vec![(key, access)])),
        }
    }

    pub fn get_each<'a, T: Entity>(
        &self,
        ids: impl Iterator<Item = &'a T::Id>,
        access: Access,
    ) -> Ruling<Vec<Option<Arc<T>>>> {
        let mut found = Vec::with_capacity(ids.size_hint().0);
        let mut missing = Vec::new();
        for id in ids {
            match self.get(id, access) {
                Ok(entity) => found.push(entity),
                Err(Stop::Needs(needs)) => missing.extend(needs),
                Err(stop) => return Err(stop),
            }
        }
        if missing.is_empty() { Ok(found) } else { Err(Stop::Needs(missing)) }
    }

    pub fn lock<T: Entity>(&self, id: &T::Id) -> Ruling<Option<Arc<T>>> {
        self.get(id, Access::Locked)
    }

    /// The customer's orders that the batch has changed. One may come twice.
    pub fn changed_orders(
        &self,
        customer: &CustomerId,
    ) -> impl Iterator<Item = (&str, &Arc<Order>)> {
        self.orders_by_customer.get(customer).into_iter().flatten().filter_map(|key| {
            let slot = self.slots.get(key).filter(|slot| slot.is_changed())?;
            Some((&*key.id, Order::from_record(slot.after.as_ref()?)?))
        })
    }

    pub fn put<T: Entity>(&mut self, id: &T::Id, entity: T) {
        self.set(T::key(id), Some(entity.into_record()));
    }

    /// Adds a record under an id that was just drawn at random, and so needs no look-up.
    pub fn create<T: Entity>(&mut self, id: &T::Id, entity: T) {
        self.load(T::key(id), Access::Locked, None);
        self.locked_slot(&T::key(id)).has_new_id = true;
        self.put(id, entity);
    }

    pub fn remove<T: Entity>(&mut self, id: &T::Id) -> Ruling {
        self.lock::<T>(id)?;
        self.set(T::key(id), None);
        Ok(())
    }

    fn set(&mut self, key: Key, record: Option<Record>) {
        if let Some(Record::Order(order)) = &record
            && let Some(customer) = &order.terms.customer
        {
            self.orders_by_customer.entry(customer.canonical()).or_default().push(key.clone());
        }
        let weight = record.as_ref().map_or(0, Record::weight);
        let previous = std::mem::replace(&mut self.locked_slot(&key).after, record);
        // Rows that come or go are written. Those that stay are only copied and compared.
        self.effort +=
            1 + weight.abs_diff(previous.as_ref().map_or(0, Record::weight)) + weight / 10;
        self.undo.push((key, previous));
    }

    fn locked_slot(&mut self, key: &Key) -> &mut Slot {
        self.slots
            .get_mut(key)
            .filter(|slot| slot.access == Access::Locked)
            .expect("a rule locks a record before it changes it")
    }

    /// Has the record cached afresh.
    pub fn touch(&mut self, key: &Key) -> Ruling {
        self.require([(key.clone(), Access::Locked)])?;
        self.locked_slot(key).touched = true;
        Ok(())
    }

    /// Runs one command's rule, and takes back all that it did unless it ran to its end.
    pub fn atomically<T>(&mut self, rule: impl FnOnce(&mut Self) -> Ruling<T>) -> Ruling<T> {
        let (events, movements) = (self.events.len(), self.movements.len());
        let ruling = rule(self);
        if ruling.is_err() {
            while let Some((key, previous)) = self.undo.pop() {
                self.locked_slot(&key).after = previous;
            }
            self.events.truncate(events);
            self.movements.truncate(movements);
        }
        self.undo.clear();
        ruling
    }

    pub fn add_effort(&mut self, effort: usize) {
        self.effort += effort;
    }

    pub fn effort(&self) -> usize {
        self.effort
    }

    /// The changed and the touched records, in key order.
    pub fn changes(&self) -> Vec<(&Key, &Slot)> {
        let mut changes: Vec<_> =
            self.slots.iter().filter(|(_, slot)| slot.touched || slot.is_changed()).collect();
        changes.sort_unstable_by_key(|(key, _)| *key);
        changes
    }
}
