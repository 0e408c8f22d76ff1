//! Takes callers' writes in, and starts the transactions that the scheduler asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::scheduler::{BatchId, Class, Entry, PutOff, Scheduler};
use super::{Engine, Error, Result};
use crate::retry::Backoff;
use crate::shop::records::{Key, Record};
use crate::shop::{command::Command, request::Outcome, request::Request};

const MAX_WAITING: usize = 4096;
/// Longer than MySQL takes to free the locks of an instance that has stopped.
const WRITE_TIMEOUT: Duration = Duration::from_secs(6);

/// A request, and whoever waits for its outcome.
pub struct Call {
    pub request: Request,
    reply: oneshot::Sender<Reply>,
    /// Its place among the `MAX_WAITING`. Operators and background work need none.
    place: Option<OwnedSemaphorePermit>,
}

/// With the request, if that is to be sent again.
type Reply = (Result<Outcome>, Option<Box<Request>>);

pub type Write = Entry<Call>;

impl Write {
    pub fn answer(self, result: Result<Outcome>) {
        let again = matches!(result, Err(Error::NeedsOutside(_))).then(|| self.call.request.into());
        let _ = self.call.reply.send((result, again));
    }

    pub fn is_overdue(&self, now: Instant) -> bool {
        now >= self.arrived() + WRITE_TIMEOUT
    }
}

pub struct Queue {
    state: Mutex<State>,
    places: Arc<Semaphore>,
    outside_loads: Semaphore,
}

struct State {
    scheduler: Scheduler<Call>,
    has_timer: bool,
}

impl Queue {
    pub fn new(lanes: usize) -> Self {
        Self {
            state: Mutex::new(State { scheduler: Scheduler::new(lanes), has_timer: false }),
            places: Arc::new(Semaphore::new(MAX_WAITING)),
            outside_loads: Semaphore::new(2),
        }
    }
}

/// A transaction's place in the scheduler. Dropping it frees its lane and its rows, after a panic too.
pub struct Batch {
    engine: Arc<Engine>,
    id: BatchId,
    /// The writes that go back to the queue when it ends.
    pub put_off: Vec<PutOff<Call>>,
}

impl Batch {
    pub fn take_writes(&self) -> Vec<Write> {
        self.engine.schedule(|scheduler, now| {
            give_up_on_overdue(scheduler, now);
            scheduler.take(self.id, now)
        })
    }

    /// Gives the batch more rows. Removes and returns those that another batch of this instance has.
    pub fn assign(&self, keys: &mut Vec<Key>) -> Vec<Key> {
        self.engine.writes.state.lock().scheduler.assign(self.id, keys)
    }

    pub fn note_contention(&self) {
        self.engine.schedule(Scheduler::note_contention);
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let paused = self.engine.schedule(|scheduler, now| {
            give_up_on_overdue(scheduler, now);
            scheduler.finish(self.id, std::mem::take(&mut self.put_off), now)
        });
        for write in paused {
            let engine = self.engine.clone();
            tokio::spawn(async move {
                Backoff::CONTENTION.wait(write.times_found_locked()).await;
                engine.enqueue([write]);
            });
        }
    }
}

fn give_up_on_overdue(scheduler: &mut Scheduler<Call>, now: Instant) {
    // A caller who has hung up before anything was done may well send the write again.
    let has_hung_up = |call: &Call| call.place.is_some() && call.reply.is_closed();
    for write in scheduler.remove_if(|entry| entry.is_overdue(now) || has_hung_up(&entry.call)) {
        let error = if write.was_blocked() { Error::Busy } else { Error::Overloaded };
        write.answer(Err(error));
    }
}

fn prepare(
    request: Request,
    place: Option<OwnedSemaphorePermit>,
) -> (Write, impl Future<Output = Reply>) {
    let (reply, answer) = oneshot::channel();
    let (needs, is_background) = (request.needs(), place.is_none());
    let class = if request.command.may_lock_shared_rows() { Class::Shared } else { Class::Private };
    let write =
        Entry::new(Call { request, reply, place }, class, needs, is_background, Instant::now());
    (write, async { answer.await.unwrap_or((Err(Error::OutcomeUnknown), None)) })
}

impl Engine {
    /// Tells the scheduler of a change, and starts whatever it then asks for.
    fn schedule<R>(self: &Arc<Self>, change: impl FnOnce(&mut Scheduler<Call>, Instant) -> R) -> R {
        let (mut state, now) = (self.writes.state.lock(), Instant::now());
        let result = change(&mut state.scheduler, now);
        while let Some((id, wait)) = state.scheduler.next_start(now) {
            let engine = self.clone();
            tokio::spawn(async move {
                engine.run(Batch { engine: engine.clone(), id, put_off: Vec::new() }, wait).await
            });
        }
        if !state.has_timer
            && let Some(at) = state.scheduler.wake_at(now)
        {
            state.has_timer = true;
            let engine = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep_until(at.into()).await;
                engine.writes.state.lock().has_timer = false;
                engine.enqueue([]);
            });
        }
        result
    }

    fn enqueue(self: &Arc<Self>, writes: impl IntoIterator<Item = Write>) {
        self.schedule(|scheduler, _| writes.into_iter().for_each(|write| scheduler.push(write)));
    }

    /// Brings up to date the gauges that would cost too much to keep so.
    pub fn refresh_metrics(&self) {
        self.metrics
            .writes_waiting
            .set((MAX_WAITING - self.writes.places.available_permits()) as i64);
    }

    /// Carries out a caller's request. If this future is dropped, it is done wholly or not at all.
    pub async fn write(self: &Arc<Self>, mut request: Request) -> Result<Outcome> {
        let began = Instant::now();
        loop {
            let place =
                self.writes.places.clone().try_acquire_owned().map_err(|_| Error::Overloaded)?;
            let (write, answer) = prepare(request, Some(place));
            self.enqueue([write]);
            match answer.await {
                (Err(Error::NeedsOutside(key)), Some(again)) if began.elapsed() < WRITE_TIMEOUT => {
                    let load =
                        tokio::time::timeout(WRITE_TIMEOUT, Box::pin(self.load_outside(&key)));
                    let record = load.await.map_err(|_| Error::Overloaded)??;
                    request = Request { brought: Some((key, record)), ..*again };
                }
                (result, _) => return result,
            }
        }
    }

    async fn load_outside(&self, key: &Key) -> Result<Record> {
        // These are slow, and must leave the connections to the reads.
        let _turn = self.writes.outside_loads.acquire().await;
        Ok(self.store.session().await?.purchase_history(&key.id).await?)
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
            results.push(answer.await.0);
        }
        results
    }

    pub async fn write_urgent(self: &Arc<Self>, request: impl Into<Request>) -> Result<Outcome> {
        self.write_all([request]).await.remove(0)
    }

    /// Runs every command, and returns the first failure.
    pub async fn carry_out(self: &Arc<Self>, commands: Vec<Command>) -> Result<()> {
        self.write_all(commands).await.into_iter().try_for_each(|result| result.map(drop))
    }
}
