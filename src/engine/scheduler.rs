//! Decides which of the waiting writes form the next transaction.
//!
//! It is a state machine with no I/O and no clock: `queue.rs` tells it what has happened, and starts
//! what it asks for. It only saves MySQL work. Row locks are what keeps transactions apart.
//!
//! - A batch is all the writes of one class that are ready when a lane of that class comes free.
//! - Writes that need the same row go in the order in which they came, so none can starve.
//! - A row that someone else keeps locked is waited for beside the lanes. The writes that need it
//!   step aside, and delay no others.
//! - Instances that want the same shared rows take turns, so that each gets all of them at once.

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::ledger::Access;
use crate::shop::records::{Key, Need};

const MAX_BATCH: usize = 512;
/// Beside a running batch, a lane waits until it can take as many writes, or this many. A smaller
/// batch costs MySQL more than it gains by starting early.
const WORTHWHILE_BATCH: usize = 64;
/// A batch that has run for this long may have stalled, so other lanes no longer wait for it.
const STALLED_AFTER: Duration = Duration::from_millis(50);
/// Transactions that wait for a row, and those that run one write alone, each up to this many.
const MAX_SIDE_TRANSACTIONS: usize = 8;
/// A row is mostly locked by another instance's batch, which has ended by the next try.
const TRIES_BEFORE_WAITING: u32 = 3;
/// Instances go on taking turns for this long after the last sign that they want the same rows.
const TAKE_TURNS_FOR: Duration = Duration::from_secs(1);

/// Each class has lanes of its own, so that adds never queue behind orders.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    /// Locks only rows that belong to one shopper, such as a cart.
    Private,
    /// May lock rows that many shoppers want, such as stock.
    Shared,
    /// Was in a batch that failed and may be the cause, so it gets a transaction to itself.
    Alone,
}

const CLASSES: [Class; 3] = [Class::Private, Class::Shared, Class::Alone];

/// A write, and what the scheduler has learnt about it.
pub struct Entry<T> {
    /// What is to be done, which the scheduler does not look at.
    pub call: T,
    pub class: Class,
    /// All that it has been seen to need so far.
    pub needs: Vec<Need>,
    /// The most writes in a batch that it leads. Large writes would only be loaded to be put off again.
    pub max_batch: usize,
    /// Background work makes large batches, which are no reason for a caller's write to wait.
    is_background: bool,
    arrived: Instant,
    is_ready: bool,
    was_blocked: bool,
    times_found_locked: u32,
    /// The rows that transactions have waited for on its behalf, and got.
    awaited: Vec<Key>,
}

impl<T> Entry<T> {
    pub fn new(call: T, class: Class, needs: Vec<Need>, is_background: bool, now: Instant) -> Self {
        Self {
            call,
            class,
            needs,
            max_batch: MAX_BATCH,
            is_background,
            arrived: now,
            is_ready: false,
            was_blocked: false,
            times_found_locked: 0,
            awaited: Vec::new(),
        }
    }

    pub fn locks(&self) -> impl Iterator<Item = &Key> {
        self.needs.iter().filter(|(_, access)| *access == Access::Locked).map(|(key, _)| key)
    }

    pub fn add_needs(&mut self, needs: impl Iterator<Item = Need>) {
        self.needs.extend(needs);
        self.needs.sort_unstable();
        self.needs.dedup();
        if self.class == Class::Private && self.locks().any(|key| key.kind.is_shared()) {
            self.class = Class::Shared;
        }
    }

    pub fn arrived(&self) -> Instant {
        self.arrived
    }

    /// Whether it has had to wait for a row, and not only for a lane.
    pub fn was_blocked(&self) -> bool {
        self.was_blocked || self.times_found_locked > 0
    }

    pub fn times_found_locked(&self) -> u32 {
        self.times_found_locked
    }
}

/// A write that its batch did not carry out, with the row that it found locked in MySQL, if any.
pub type PutOff<T> = (Entry<T>, Option<Key>);

pub type BatchId = u64;

/// What a transaction waits for in MySQL before it takes its writes.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    Nothing,
    /// This instance's turn at the shared rows.
    Turn,
    /// The locks on these rows, in this order.
    Rows(Vec<Key>),
}

/// A transaction, from when it is asked for until it is finished.
struct Batch {
    id: BatchId,
    /// `None` for one that waits for rows beside the lanes.
    lane: Option<Class>,
    rows: Vec<Key>,
    /// When it took its writes, and how many of them were callers'.
    taken: Option<(Instant, usize)>,
}

#[derive(Clone, Copy)]
struct Owner {
    batch: BatchId,
    /// It does not have the row yet: someone else does, perhaps for long.
    is_waiting: bool,
}

/// The writes of one class that could start now.
#[derive(Clone, Copy, Default)]
struct Ready {
    any: bool,
    /// Leaves out those that have yet to learn which shared rows they need, as a checkout does
    /// from its cart. They would mostly find that the running batch has them.
    independent: usize,
}

pub struct Scheduler<T> {
    lanes: usize,
    /// Oldest first.
    queue: Vec<Entry<T>>,
    batches: Vec<Batch>,
    /// Those of `batches` that `next_start` has yet to hand out.
    unstarted: Vec<(BatchId, Wait)>,
    owners: HashMap<Key, Owner>,
    /// The rows that queued writes need. A later write can share one only by joining the same
    /// batch, which is possible while all who want it are ready and of this one class.
    wanted: HashMap<Key, Option<Class>>,
    ready: [Ready; CLASSES.len()],
    take_turns_until: Option<Instant>,
    last_id: BatchId,
}

impl<T> Scheduler<T> {
    pub fn new(lanes: usize) -> Self {
        Self {
            lanes,
            queue: Vec::new(),
            batches: Vec::new(),
            unstarted: Vec::new(),
            owners: HashMap::default(),
            wanted: HashMap::default(),
            ready: Default::default(),
            take_turns_until: None,
            last_id: 0,
        }
    }

    pub fn push(&mut self, mut entry: Entry<T>) {
        self.assess(&mut entry);
        self.queue.push(entry);
    }

    /// The next transaction to start. Call it after every change, until it gives `None`.
    pub fn next_start(&mut self, now: Instant) -> Option<(BatchId, Wait)> {
        self.unstarted.pop().or_else(|| {
            let is_due = |class: &Class| self.start_time(*class, now).is_some_and(|at| at <= now);
            let class = CLASSES.into_iter().find(is_due)?;
            let wait = if self.takes_turns(class, now) { Wait::Turn } else { Wait::Nothing };
            Some((self.add_batch(Some(class)), wait))
        })
    }

    /// When to call `next_start` again, if nothing else happens first.
    pub fn wake_at(&self, now: Instant) -> Option<Instant> {
        CLASSES.into_iter().filter_map(|class| self.start_time(class, now)).min()
    }

    /// Gives a transaction its writes, once it has what it waited for.
    pub fn take(&mut self, id: BatchId, now: Instant) -> Vec<Entry<T>> {
        let awaited = self.release(id);
        self.assess_all();
        let lane = self.batch(id).lane;
        let is_for_it = |entry: &Entry<T>| match lane {
            Some(class) => entry.is_ready && entry.class == class,
            None => entry.is_ready && entry.locks().any(|key| awaited.contains(key)),
        };
        let first = self.queue.iter().find(|entry| is_for_it(entry));
        let (class, max_batch) = first.map(|entry| (entry.class, entry.max_batch)).unzip();
        let mut entries: Vec<_> = (self.queue)
            .extract_if(.., |entry| is_for_it(entry) && Some(entry.class) == class)
            .take(if class == Some(Class::Alone) { 1 } else { max_batch.unwrap_or(0) })
            .collect();
        for entry in entries.iter_mut().filter(|_| lane.is_none()) {
            let got: Vec<_> = entry.locks().filter(|key| awaited.contains(key)).cloned().collect();
            entry.awaited.extend(got);
        }
        self.assign_rows(id, entries.iter().flat_map(Entry::locks), false);
        let callers = entries.iter().filter(|entry| !entry.is_background).count();
        self.batch(id).taken = Some((now, callers));
        self.assess_all();
        entries
    }

    /// Gives a batch the rows that it turned out to need. Removes and returns those that another one has.
    pub fn assign(&mut self, id: BatchId, keys: &mut Vec<Key>) -> Vec<Key> {
        let is_taken = |key: &mut Key| self.owners.get(key).is_some_and(|owner| owner.batch != id);
        let taken = keys.extract_if(.., is_taken).collect();
        self.assign_rows(id, keys.iter(), false);
        taken
    }

    /// Ends a transaction. Returns the writes that there is no room to wait for, which the caller
    /// pushes again after a pause.
    pub fn finish(&mut self, id: BatchId, put_off: Vec<PutOff<T>>, now: Instant) -> Vec<Entry<T>> {
        self.release(id);
        self.batches.retain(|batch| batch.id != id);
        let mut paused = Vec::new();
        for (mut entry, locked) in put_off {
            let has_room = locked.is_none_or(|key| self.note_locked(&mut entry, key, now));
            if has_room { &mut self.queue } else { &mut paused }.push(entry);
        }
        self.queue.sort_by_key(|entry| entry.arrived);
        self.assess_all();
        paused
    }

    /// Says that another instance wants the shared rows too.
    pub fn note_contention(&mut self, now: Instant) {
        self.take_turns_until = Some(now + TAKE_TURNS_FOR);
    }

    /// Takes writes out of the queue for good. It must be followed by `take` or `finish`.
    pub fn remove_if(&mut self, is_over: impl Fn(&Entry<T>) -> bool) -> Vec<Entry<T>> {
        self.queue.extract_if(.., |entry| is_over(entry)).collect()
    }

    fn takes_turns(&self, class: Class, now: Instant) -> bool {
        class == Class::Shared && self.take_turns_until.is_some_and(|until| now < until)
    }

    /// When a lane of this class should start, or `None` if there is no work or no free lane.
    fn start_time(&self, class: Class, now: Instant) -> Option<Instant> {
        let ready = self.ready[class as usize];
        let running = || self.batches.iter().filter(|batch| batch.lane == Some(class));
        let lanes = match class {
            Class::Alone => MAX_SIDE_TRANSACTIONS,
            // A second lane would only split this instance's turn in two.
            _ if self.takes_turns(class, now) => 1,
            _ => self.lanes,
        };
        if !ready.any || running().count() >= lanes {
            return None;
        }
        let (mut callers, mut all_stalled_at) = (0, now);
        for batch in running() {
            // A lane that has yet to take its writes will take these too.
            let (began, its_callers) = batch.taken?;
            callers += its_callers;
            all_stalled_at = all_stalled_at.max(began + STALLED_AFTER);
        }
        let is_worthwhile =
            class == Class::Alone || ready.independent >= callers.min(WORTHWHILE_BATCH);
        Some(if is_worthwhile { now } else { all_stalled_at })
    }

    /// Decides whether a write is ready, given the batches and the writes that came before it.
    fn assess(&mut self, entry: &mut Entry<T>) {
        let owners = entry.locks().filter_map(|key| self.owners.get(key));
        let is_for_long = owners.map(|owner| owner.is_waiting).max();
        let can_join = |key| self.wanted.get(key).is_none_or(|class| *class == Some(entry.class));
        entry.is_ready = is_for_long.is_none() && entry.locks().all(can_join);
        entry.was_blocked |= !entry.is_ready;
        if is_for_long != Some(true) {
            let class = entry.is_ready.then_some(entry.class);
            self.wanted.extend(entry.locks().map(|key| (key.clone(), class)));
        }
        if entry.is_ready {
            let ready = &mut self.ready[entry.class as usize];
            let knows_its_rows =
                entry.class != Class::Shared || entry.locks().any(|key| key.kind.is_shared());
            ready.any = true;
            ready.independent += usize::from(knows_its_rows);
        }
    }

    fn assess_all(&mut self) {
        self.wanted.clear();
        self.ready = Default::default();
        let mut queue = std::mem::take(&mut self.queue);
        queue.iter_mut().for_each(|entry| self.assess(entry));
        self.queue = queue;
    }

    /// False if the write should wait for the row, and too many transactions are waiting already.
    fn note_locked(&mut self, entry: &mut Entry<T>, key: Key, now: Instant) -> bool {
        if key.kind.is_shared() {
            self.note_contention(now);
        }
        entry.times_found_locked += 1;
        let tries_again = !entry.times_found_locked.is_multiple_of(TRIES_BEFORE_WAITING);
        if tries_again || self.owners.contains_key(&key) {
            return true;
        }
        let waiting = self.batches.iter().filter(|batch| batch.lane.is_none());
        if waiting.count() >= MAX_SIDE_TRANSACTIONS {
            return false;
        }
        // A write that has got each of two busy rows only to miss the other waits for both at once.
        // A row that it has never got may stay locked for long, and the batch takes no other meanwhile.
        let mut rows = if entry.awaited.contains(&key) {
            std::mem::take(&mut entry.awaited)
        } else {
            vec![key]
        };
        rows.retain(|row| !self.owners.contains_key(row));
        rows.sort_unstable();
        rows.dedup();
        let id = self.add_batch(None);
        self.assign_rows(id, rows.iter(), true);
        self.unstarted.push((id, Wait::Rows(rows)));
        true
    }

    fn add_batch(&mut self, lane: Option<Class>) -> BatchId {
        self.last_id += 1;
        self.batches.push(Batch { id: self.last_id, lane, rows: Vec::new(), taken: None });
        self.last_id
    }

    fn batch(&mut self, id: BatchId) -> &mut Batch {
        self.batches.iter_mut().find(|batch| batch.id == id).expect("it has not been finished")
    }

    fn assign_rows<'a>(
        &mut self,
        id: BatchId,
        keys: impl Iterator<Item = &'a Key>,
        is_waiting: bool,
    ) {
        let owner = Owner { batch: id, is_waiting };
        let new = keys.filter(|key| self.owners.insert(Key::clone(key), owner).is_none());
        let new: Vec<_> = new.cloned().collect();
        self.batch(id).rows.extend(new);
    }

    fn release(&mut self, id: BatchId) -> Vec<Key> {
        let rows = std::mem::take(&mut self.batch(id).rows);
        rows.iter().for_each(|key| _ = self.owners.remove(key));
        rows
    }
}
