//! Forms batches from the writes that are waiting.
//!
//! MySQL's locks are what keeps batches apart. The queue only saves them the trouble of finding
//! out: a write that needs a row that one of our batches holds is parked until that batch ends.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};

use super::{Engine, Error, Result};
use crate::retry::Backoff;
use crate::shop::command::{Command, Outcome, Request};
use crate::shop::ledger::{Access, Need};
use crate::shop::record::Key;

const MAX_WAITING: usize = 4096;
const MAX_BATCH: usize = 512;
/// Beside a running batch, a lane waits until it can take one as large, or one of this size.
/// Smaller ones cost MySQL more than they gain by starting early.
const THRIFTY_BATCH: usize = 64;
/// It waits no longer than this, because the running batch may have stalled.
const LANE_PATIENCE: Duration = Duration::from_millis(20);
/// When this many writes have waited for a batch's rows, those rows set the pace. Their batch then
/// starts before the first one's callers are answered, so that MySQL works while they are.
const CROWD: usize = 32;
const LONGEST_HEAD_START: Duration = Duration::from_millis(2);
/// Transactions that may wait for a lock. They run beside the lanes, so that they delay nobody.
const MAX_WAITERS: usize = 8;
/// Longer than MySQL takes to free the locks of an instance that has stopped.
const PATIENCE: Duration = Duration::from_secs(6);
/// After this many setbacks a write stops giving way.
const STARVING: u32 = 4;

pub struct Write {
    pub request: Request,
    /// All that it has been seen to need so far.
    pub needs: Vec<Need>,
    /// It was in a batch that failed, and may be the cause.
    pub suspect: bool,
    deadline: Instant,
    times_parked: u32,
    /// The rows that it found locked by others, the latest last.
    found_busy: Vec<Key>,
    reply: oneshot::Sender<Result<Outcome>>,
    place: Option<OwnedSemaphorePermit>,
}

impl Write {
    pub fn answer(self, result: Result<Outcome>) {
        let _ = self.reply.send(result);
    }

    pub fn is_overdue(&self) -> bool {
        Instant::now() >= self.deadline
    }

    pub fn note_needs(&mut self, needs: impl Iterator<Item = Need>) {
        self.needs.extend(needs);
        self.needs.sort_unstable();
        self.needs.dedup();
    }

    pub fn locks(&self) -> impl Iterator<Item = &Key> {
        self.needs.iter().filter(|(_, access)| *access == Access::Locked).map(|(key, _)| key)
    }
}

pub struct Queue {
    state: Mutex<State>,
    places: Arc<Semaphore>,
    /// Bounds the suspects that run at once, each in a transaction of its own.
    pub suspects: Semaphore,
    /// Signalled by each batch that is about to be written.
    pub decided: Notify,
}

#[derive(Default)]
struct State {
    ready: VecDeque<Write>,
    holds: HashMap<Key, Hold>,
    free_lanes: usize,
    /// Wakes the lane that has been started and has yet to take its batch.
    next_lane: Option<Arc<Notify>>,
    /// The callers' writes in the batches that lanes are running.
    in_lanes: usize,
    waiters: usize,
    last_holder: u64,
}

struct Hold {
    holder: u64,
    role: Role,
    parked: Vec<Write>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Lane,
    Waiter,
    Suspect,
}

/// A transaction's turn and the rows that it holds. Dropping it lets the next ones go.
pub struct Turn {
    engine: Arc<Engine>,
    id: u64,
    role: Role,
    pub keys: Vec<Key>,
    /// What it has added to `State::in_lanes`.
    callers: usize,
}

impl Queue {
    pub fn new(lanes: usize) -> Self {
        Self {
            state: Mutex::new(State { free_lanes: lanes, ..State::default() }),
            places: Arc::new(Semaphore::new(MAX_WAITING)),
            suspects: Semaphore::new(MAX_WAITERS),
            decided: Notify::new(),
        }
    }
}

impl State {
    fn turn(&mut self, engine: &Arc<Engine>, role: Role) -> Turn {
        self.last_holder += 1;
        Turn { engine: engine.clone(), id: self.last_holder, role, keys: Vec::new(), callers: 0 }
    }

    fn blocker(&self, write: &Write, holder: u64) -> Option<(Key, Role)> {
        write.locks().find_map(|key| {
            let hold = self.holds.get(key).filter(|hold| hold.holder != holder)?;
            Some((key.clone(), hold.role))
        })
    }

    fn park(&mut self, key: &Key, mut write: Write) {
        write.times_parked += 1;
        match self.holds.get_mut(key) {
            Some(hold) => hold.parked.push(write),
            None => self.ready.push_back(write),
        }
    }

    fn enqueue(&mut self, write: Write) {
        match self.blocker(&write, 0) {
            Some((key, _)) => self.park(&key, write),
            None => self.ready.push_back(write),
        }
    }

    /// False if another turn has the key.
    fn hold(&mut self, turn: &mut Turn, key: &Key) -> bool {
        let hold = self.holds.entry(key.clone()).or_insert_with(|| {
            turn.keys.push(key.clone());
            Hold { holder: turn.id, role: turn.role, parked: Vec::new() }
        });
        hold.holder == turn.id
    }

    /// To be put back in front of whatever else goes to the front.
    fn take_starving(&mut self) -> Option<Write> {
        self.ready.pop_front_if(|write| write.times_parked >= STARVING)
    }

    /// The writes that were parked go first. Returns how many they are.
    fn release(&mut self, turn: &mut Turn) -> usize {
        let ready_before = self.ready.len();
        let starving = self.take_starving();
        for key in turn.keys.drain(..).rev() {
            for write in self.holds.remove(&key).into_iter().flat_map(|hold| hold.parked).rev() {
                self.ready.push_front(write);
            }
        }
        starving.into_iter().for_each(|write| self.ready.push_front(write));
        self.ready.len() - ready_before
    }

    /// Starts a lane if there is work and room. It takes its batch only once it runs, so the batch
    /// is whatever has arrived by then.
    fn dispatch(&mut self, engine: &Arc<Engine>) {
        let is_stuck =
            |write: &Write| self.blocker(write, 0).is_some_and(|(_, role)| must_wait(write, role));
        let has_room = self.free_lanes > 0 && self.next_lane.is_none();
        if has_room && self.ready.front().is_some_and(|write| !is_stuck(write)) {
            self.free_lanes -= 1;
            let (engine, go) = (engine.clone(), self.next_lane.insert(Arc::default()).clone());
            tokio::spawn(async move {
                let _ = tokio::time::timeout(LANE_PATIENCE, go.notified()).await;
                let turn = engine.writes.state.lock().turn(&engine, Role::Lane);
                engine.run_lane(turn).await;
            });
        }
        if let Some(go) = &self.next_lane
            && self.ready.len() >= self.in_lanes.min(THRIFTY_BATCH)
        {
            go.notify_one();
        }
    }
}

/// A write that needs rows from two busy lanes could miss one or the other for ever. So after a
/// while it stays at the front, and no batch starts until the lanes have ended.
fn must_wait(write: &Write, blocker: Role) -> bool {
    blocker == Role::Lane && write.times_parked >= STARVING
}

impl Turn {
    /// Takes every write that is ready and needs no row of another turn.
    pub fn take_batch(&mut self) -> Vec<Write> {
        let engine = self.engine.clone();
        let mut state = engine.writes.state.lock();
        // A waiter has its lock now, and is about to run like any lane.
        state.release(self);
        let (mut batch, mut suspects) = (Vec::new(), Vec::new());
        while batch.len() < MAX_BATCH
            && let Some(write) = state.ready.pop_front()
        {
            if write.place.is_some() && write.reply.is_closed() {
                // Its caller has hung up before anything was done, and may well send it again.
            } else if write.is_overdue() {
                let contended = write.times_parked > 0 || !write.found_busy.is_empty();
                write.answer(Err(if contended { Error::Busy } else { Error::Overloaded }));
            } else if let Some((key, role)) = state.blocker(&write, self.id) {
                if must_wait(&write, role) {
                    state.ready.push_front(write);
                    break;
                }
                state.park(&key, write);
            } else if write.suspect {
                let mut turn = state.turn(&engine, Role::Suspect);
                write.locks().for_each(|key| _ = state.hold(&mut turn, key));
                suspects.push((turn, write));
            } else {
                write.locks().for_each(|key| _ = state.hold(self, key));
                batch.push(write);
            }
        }
        if self.role == Role::Lane {
            self.callers = batch.iter().filter(|write| write.place.is_some()).count();
            state.in_lanes += self.callers;
            state.next_lane = None;
        }
        state.dispatch(&engine);
        drop(state);
        for (turn, write) in suspects {
            tokio::spawn(engine.clone().run_suspect(turn, write));
        }
        batch
    }

    /// Holds rows that the batch turned out to need. Removes and returns those that another turn has.
    pub fn hold_more(&mut self, keys: &mut Vec<Key>) -> Vec<Key> {
        let engine = self.engine.clone();
        let mut state = engine.writes.state.lock();
        keys.extract_if(.., |key| !state.hold(self, key)).collect()
    }

    /// Ends the turn, and returns when it is time to answer its callers.
    pub async fn end(self, put_off: Vec<(Write, Option<Key>)>) {
        let engine = self.engine.clone();
        let next_is_decided = engine.writes.decided.notified();
        let unparked = self.release_and_put_back(put_off);
        if unparked >= CROWD {
            let _ = tokio::time::timeout(LONGEST_HEAD_START, next_is_decided).await;
        }
    }

    /// Finds a next chance for the writes that the turn did not carry out.
    /// Each comes with the row that it found locked, if that was the reason.
    /// Returns how many other writes were parked on the turn's rows.
    fn release_and_put_back(mut self, put_off: Vec<(Write, Option<Key>)>) -> usize {
        let engine = self.engine.clone();
        let mut state = engine.writes.state.lock();
        let unparked = state.release(&mut self);
        let starving = state.take_starving();
        let mut waiters = Vec::new();
        for (mut write, busy) in put_off.into_iter().rev() {
            let Some(key) = busy.filter(|key| !state.holds.contains_key(key)) else {
                // It keeps its place ahead of those who came later.
                state.ready.push_front(write);
                continue;
            };
            write.found_busy.push(key.clone());
            let setbacks = write.found_busy.len() as u32;
            if setbacks == 1 {
                // Most likely another instance's batch, which has ended by the time we try again.
                state.ready.push_back(write);
            } else if state.waiters < MAX_WAITERS {
                state.waiters += 1;
                let mut turn = state.turn(&engine, Role::Waiter);
                let awaited = if setbacks > STARVING {
                    &write.found_busy[..]
                } else {
                    std::slice::from_ref(&key)
                };
                awaited.iter().for_each(|key| _ = state.hold(&mut turn, key));
                turn.keys.sort_unstable();
                state.park(&key, write);
                waiters.push(turn);
            } else {
                let engine = engine.clone();
                tokio::spawn(async move {
                    Backoff::CONTENTION.wait(setbacks).await;
                    engine.enqueue([write]);
                });
            }
        }
        starving.into_iter().for_each(|write| state.ready.push_front(write));
        drop(state);
        for turn in waiters {
            tokio::spawn(engine.clone().run_waiter(turn));
        }
        unparked
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let engine = self.engine.clone();
        let mut state = engine.writes.state.lock();
        state.release(self);
        state.in_lanes -= self.callers;
        match self.role {
            Role::Lane => state.free_lanes += 1,
            Role::Waiter => state.waiters -= 1,
            Role::Suspect => {}
        }
        state.dispatch(&engine);
    }
}

fn prepare(
    request: Request,
    place: Option<OwnedSemaphorePermit>,
) -> (Write, impl Future<Output = Result<Outcome>>) {
    let (reply, answer) = oneshot::channel();
    let write = Write {
        needs: request.needs(),
        request,
        suspect: false,
        deadline: Instant::now() + PATIENCE,
        times_parked: 0,
        found_busy: Vec::new(),
        reply,
        place,
    };
    (write, async { answer.await.unwrap_or(Err(Error::OutcomeUnknown)) })
}

impl Engine {
    fn enqueue(self: &Arc<Self>, writes: impl IntoIterator<Item = Write>) {
        let mut state = self.writes.state.lock();
        writes.into_iter().for_each(|write| state.enqueue(write));
        state.dispatch(self);
    }

    /// Brings up to date the gauges that would cost too much to keep so.
    pub fn refresh_metrics(&self) {
        self.metrics
            .writes_waiting
            .set((MAX_WAITING - self.writes.places.available_permits()) as i64);
    }

    /// Carries out a caller's request. If this future is dropped, it is done wholly or not at all.
    pub async fn write(self: &Arc<Self>, request: Request) -> Result<Outcome> {
        let place =
            self.writes.places.clone().try_acquire_owned().map_err(|_| Error::Overloaded)?;
        let (write, answer) = prepare(request, Some(place));
        self.enqueue([write]);
        answer.await
    }

    /// As `write`, for operators and background work, which a full queue must not shut out.
    /// The caller bounds how many it sends at once.
    pub async fn write_all(
        self: &Arc<Self>,
        requests: impl IntoIterator<Item: Into<Request>>,
    ) -> Vec<Result<Outcome>> {
        let (writes, answers): (Vec<_>, Vec<_>) =
            requests.into_iter().map(|request| prepare(request.into(), None)).unzip();
        self.enqueue(writes);
        let mut results = Vec::with_capacity(answers.len());
        for answer in answers {
            results.push(answer.await);
        }
        results
    }

    pub async fn write_urgent(self: &Arc<Self>, request: impl Into<Request>) -> Result<Outcome> {
        let (write, answer) = prepare(request.into(), None);
        self.enqueue([write]);
        answer.await
    }

    /// Runs every command, and returns the first failure.
    pub(super) async fn carry_out(self: &Arc<Self>, commands: Vec<Command>) -> Result<()> {
        self.write_all(commands).await.into_iter().try_for_each(|result| result.map(drop))
    }
}
