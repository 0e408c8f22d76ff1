//! Locks, loads and writes the records of a batch, of whatever kinds.

use foldhash::HashSet;
use strum::VariantArray;

use super::binlog::OWN_MARK;
use super::connection::sets;
use super::epoch::{Epoch, ServerState, add_server_state};
use super::fields::Fields;
use super::sql::{KEYS_PER_STATEMENT, Script};
use super::tables::table;
use super::uses::SeenLimits;
use super::{Error, Result, Session, events, movements};
use crate::shop::records::{Appended, Key, Kind, Ledger, Record, Slot};
use crate::values::Token;

const FOR_UPDATE: &str = " FOR UPDATE";
/// Enough to see a writer's lock. Unlike `FOR UPDATE`, it does not wait for a backup's read lock.
pub(super) const FOR_SHARE: &str = " /*!80000 FOR SHARE */ /*M! LOCK IN SHARE MODE */";
/// SKIP LOCKED would report a locked row as absent, and would miss an insert that is under way.
const NOWAIT: &str = " NOWAIT";

pub type Records = Vec<(Key, Option<Record>)>;

pub struct Loaded {
    pub locked: Records,
    /// The keys that were to be locked and that someone else holds.
    pub busy: HashSet<Key>,
    pub plain: Records,
    /// Read after the locks were taken.
    pub server_state: ServerState,
}

/// What a batch reads after its writes, for its answers.
pub struct AfterWrite {
    /// Sorted.
    pub keys: Vec<Key>,
    /// Stock with this many units available is not sent, and reads as untracked.
    pub plenty: i64,
    pub wants_epoch: bool,
}

/// The keys of each statement.
fn by_kind(keys: &[Key]) -> impl Iterator<Item = (Kind, &[Key])> {
    let kinds = keys.chunk_by(|a, b| a.kind == b.kind);
    kinds.flat_map(|keys| keys.chunks(KEYS_PER_STATEMENT)).map(|keys| (keys[0].kind, keys))
}

fn ids(keys: &[Key]) -> Vec<&Token> {
    keys.iter().map(|key| &key.id).collect()
}

fn add_selects(script: &mut Script, keys: &[Key], [locking, waiting]: [&'static str; 2]) {
    for (kind, keys) in by_kind(keys) {
        table(kind).add_select(script, &ids(keys));
        script.and(locking, &[]).and(waiting, &[]);
    }
}

/// Reads the results of `add_selects`.
fn take_records(keys: &[Key], sets: &mut impl Iterator<Item = Vec<Fields>>) -> Records {
    let mut records = Vec::with_capacity(keys.len());
    for ((kind, keys), rows) in by_kind(keys).zip(sets) {
        let mut found = (table(kind).read)(rows);
        records.extend(keys.iter().map(|key| (key.clone(), found.remove(&key.id))));
    }
    records
}

fn add_writes(script: &mut Script, changes: &[(&Key, &Slot)]) {
    let changes: Vec<_> = changes.iter().copied().filter(|(_, slot)| slot.is_changed()).collect();
    for changes in changes.chunk_by(|a, b| a.0.kind == b.0.kind) {
        (table(changes[0].0.kind).write)(script, changes);
    }
    if !changes.is_empty() {
        script.add(OWN_MARK, &[]);
    }
}

impl Session {
    /// Locks `lock` for the rest of the transaction, as far as it is free. Keys come sorted.
    pub async fn load_for_update(&mut self, lock: &[Key], plain: &[Key]) -> Result<Loaded> {
        let script = self.begin();
        self.load_after(script, lock, FOR_UPDATE, plain).await
    }

    /// Outside a transaction a lock ends with its statement: all it shows is that no writer had one.
    pub async fn load(&mut self, probe: &[Key], plain: &[Key]) -> Result<Loaded> {
        self.load_after(Script::default(), probe, FOR_SHARE, plain).await
    }

    async fn load_after(
        &mut self,
        script: Script,
        lock: &[Key],
        locking: &'static str,
        plain: &[Key],
    ) -> Result<Loaded> {
        match self.load_all(script, lock, locking, plain).await {
            Err(Error::Locked) if !lock.is_empty() => {
                let (locked, busy) = self.lock_what_is_free(lock, locking).await?;
                let rest = self.load_all(Script::default(), &[], locking, plain).await?;
                Ok(Loaded { locked, busy, ..rest })
            }
            loaded => loaded,
        }
    }

    /// Writes, exchanges the turn for the latch, and then loads. It fails unless all of `lock` is free.
    pub async fn write_then_lock(
        &mut self,
        changes: &[(&Key, &Slot)],
        lock: &[Key],
        plain: &[Key],
    ) -> Result<Loaded> {
        let mut script = Script::default();
        add_writes(&mut script, changes);
        self.add_latch(&mut script);
        self.add_end_of_turn(&mut script);
        self.load_all(script, lock, FOR_UPDATE, plain).await
    }

    async fn load_all(
        &mut self,
        mut script: Script,
        lock: &[Key],
        locking: &'static str,
        plain: &[Key],
    ) -> Result<Loaded> {
        let preamble = script.len();
        add_selects(&mut script, lock, [locking, NOWAIT]);
        add_selects(&mut script, plain, [""; 2]);
        add_server_state(&mut script);
        let mut sets = self.run(&script).await?.into_iter().skip(preamble);
        let locked = take_records(lock, &mut sets);
        let plain = take_records(plain, &mut sets);
        let server_state = self.parse_server_state(sets.next()).await?;
        Ok(Loaded { locked, busy: HashSet::default(), plain, server_state })
    }

    async fn lock_what_is_free(
        &mut self,
        keys: &[Key],
        locking: &'static str,
    ) -> Result<(Records, HashSet<Key>)> {
        let (mut locked, mut busy) = (Records::new(), HashSet::default());
        let mut groups = Vec::new();
        for (kind, keys) in by_kind(keys) {
            busy.extend(self.held_by_others(kind, keys, locking).await?);
            groups.push(keys.iter().filter(|key| !busy.contains(key)).cloned().collect::<Vec<_>>());
        }
        // What is left is rare: a locked line, or an insert that is under way. Halving finds it.
        while let Some(mut group) = groups.pop() {
            let mut script = Script::default();
            add_selects(&mut script, &group, [locking, NOWAIT]);
            match self.run(&script).await {
                Ok(sets) => locked.extend(take_records(&group, &mut sets.into_iter())),
                Err(Error::Locked) if group.len() == 1 => busy.extend(group),
                Err(Error::Locked) => groups.extend([group.split_off(group.len() / 2), group]),
                Err(error) => return Err(error),
            }
        }
        Ok((locked, busy))
    }

    async fn held_by_others(
        &mut self,
        kind: Kind,
        keys: &[Key],
        locking: &'static str,
    ) -> Result<Vec<Key>> {
        let (mut script, table, ids) = (Script::default(), table(kind), ids(keys));
        for (locking, waiting) in [("", ""), (locking, " SKIP LOCKED")] {
            script.add(&table.select_ids, &[]).and(" FORCE INDEX (PRIMARY) WHERE ", &[]);
            script.and(table.shapes[0].key[0], &[]).and(" IN (?)", &[&ids.as_slice()]);
            script.and(locking, &[]).and(waiting, &[]);
        }
        let [existing, free] = sets(self.run(&script).await?);
        let free: HashSet<_> = free.iter().map(Fields::peek).collect();
        let held = existing.into_iter().filter(|row| !free.contains(&row.peek()));
        Ok(held.map(|mut row| Key { kind, id: row.text() }).collect())
    }

    /// Begins a transaction by waiting, for at most a second, until it has these locks.
    pub async fn wait_for(&mut self, keys: &[Key]) -> Result<()> {
        let mut script = self.begin();
        add_selects(&mut script, keys, [FOR_UPDATE, ""]);
        self.execute(script).await
    }

    /// Writes the ledger's changes, and then reads.
    pub async fn write(
        &mut self,
        ledger: &Ledger,
        changes: &[(&Key, &Slot)],
        then: &AfterWrite,
    ) -> Result<(Records, Option<Epoch>)> {
        let (mut events, mut of_balances, mut of_stock, mut uses) =
            (vec![], vec![], vec![], vec![]);
        for entry in &ledger.entries {
            match entry {
                Appended::Event(event) => events.push(event),
                Appended::Movement(movement) => of_balances.push(movement),
                Appended::StockMovement(movement) => of_stock.push(movement),
                Appended::UseChange(change) => uses.push(change),
            }
        }
        let mut script = Script::default();
        let limits = SeenLimits::lock(&mut script, &uses);
        add_writes(&mut script, changes);
        movements::add(&mut script, &of_balances, of_stock);
        events::add_events(&mut script, &events, ledger.now);
        let writes = script.len();
        for (kind, keys) in by_kind(&then.keys) {
            table(kind).add_select(&mut script, &ids(keys));
            if kind == Kind::Stock {
                script.and(" AND on_hand - reserved < ?", &[&then.plenty]);
            }
        }
        if then.wants_epoch {
            add_server_state(&mut script);
        }
        let mut sets = self.run(&script).await?;
        limits.check(&mut sets)?;
        let mut sets = sets.into_iter().skip(writes);
        let records = take_records(&then.keys, &mut sets);
        let state =
            if then.wants_epoch { Some(self.parse_server_state(sets.next()).await?) } else { None };
        Ok((records, state.map(|state| state.epoch)))
    }

    /// The records of the catalog that changed after `revision`, unless there are over `limit`. The list
    /// of automatic discounts is among them if one of those discounts is automatic now.
    pub async fn catalog_changes(
        &mut self,
        revision: i64,
        limit: usize,
    ) -> Result<Option<Vec<Key>>> {
        let kinds = || Kind::VARIANTS.iter().copied().filter(|kind| kind.is_in_catalog());
        let mut script = Script::default();
        for kind in kinds() {
            let newer = " FORCE INDEX (by_revision) WHERE revision > ? LIMIT ?";
            script.add(&table(kind).select_ids, &[]).and(newer, &[&revision, &(limit + 1)]);
        }
        let automatic = "SELECT 1 FROM discounts FORCE INDEX (by_revision) WHERE revision > ? AND triggered_by = 'automatic' LIMIT 1";
        let mut sets = self.run(script.add(automatic, &[&revision])).await?;
        let has_automatic = sets.pop().is_some_and(|rows| !rows.is_empty());
        let changed: Vec<Key> = kinds()
            .zip(sets)
            .flat_map(|(kind, rows)| {
                rows.into_iter().map(move |mut row| Key { kind, id: row.text() })
            })
            .collect();
        let list = Kind::Discount.list().filter(|_| has_automatic);
        Ok((changed.len() <= limit).then(|| changed.into_iter().chain(list).collect()))
    }
}
