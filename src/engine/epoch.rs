//! Keeps this instance in step with the epoch: takes leases, and moves the epoch on when it must.

use std::sync::Arc;
use std::time::Duration;

// This clock runs on while the machine is suspended, as a lease's must.
use boot_time::Instant;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::Engine;
use crate::cache::{self, Layout, Space};
use crate::store::{self, Session, epoch::Blame, epoch::Epoch, epoch::State};
use crate::values::Time;

const POLL_WHILE_DRAINING: Duration = Duration::from_millis(50);
const POLL_AFTER_FAILURE: Duration = Duration::from_millis(200);
/// A poll that has not come back for this long means that MySQL is gone.
const READY_FOR: Duration = Duration::from_secs(2);

const REDIS_REPLACED: &str = "Redis was restarted or replaced";
const MYSQL_REPLACED: &str =
    "MySQL was restarted or replaced, or another release of cartd is running";

/// The right to answer from the cache until a time.
#[derive(Clone)]
pub struct Lease {
    pub epoch: Epoch,
    pub space: Space,
    /// When the query that gave the lease was sent, and MySQL's time then.
    asked: (Instant, Time),
}

impl Lease {
    pub fn is_valid(&self) -> bool {
        self.asked.0.elapsed() < self.epoch.lease
    }

    /// Never behind MySQL's clock, so that a sale starts and ends on time. MySQL gave its time
    /// after the query was sent, and dropped up to a millisecond of it.
    pub fn now(&self) -> Time {
        self.asked.1.plus(self.asked.0.elapsed() + Duration::from_millis(1))
    }
}

#[derive(Default)]
pub struct Epochs {
    lease: Mutex<Option<Arc<Lease>>>,
    /// What the last probe that succeeded found.
    layout: Mutex<Option<Arc<Layout>>>,
    /// The draining epoch's id, and when we first received it.
    draining_since: Mutex<Option<(i64, Instant)>>,
    last_poll: Mutex<Option<Instant>>,
    poll_now: Notify,
    /// Signalled by each poll that finds that writes can go ahead.
    writable: watch::Sender<()>,
}

impl Engine {
    pub fn lease(&self) -> Option<Arc<Lease>> {
        self.epochs.lease.lock().clone().filter(|lease| lease.is_valid())
    }

    /// Sends reads to MySQL until a poll gives a new lease.
    pub(super) fn give_up_lease(&self) {
        *self.epochs.lease.lock() = None;
        self.metrics.cache_on.set(0);
    }

    pub fn is_ready(&self) -> bool {
        self.epochs.last_poll.lock().is_some_and(|at| at.elapsed() < READY_FOR)
    }

    pub async fn probe(&self) -> cache::Result<Arc<Layout>> {
        let layout = Arc::new(self.cache.probe().await?);
        *self.epochs.layout.lock() = Some(layout.clone());
        Ok(layout)
    }

    /// The epoch's keys, if the Redis that we last found is the epoch's.
    pub fn space(&self, epoch: &Epoch) -> cache::Result<Space> {
        let layout = self.epochs.layout.lock().clone().filter(|layout| layout.id == epoch.redis_id);
        Ok(Space::new(layout.ok_or(cache::Error::Identity)?, epoch.id))
    }

    /// Polls until the epoch needs nothing more from us, and then goes on polling in the background.
    pub(super) async fn join_epoch(self: &Arc<Self>) -> store::Result<()> {
        for _ in 0..8 {
            match self.poll().await {
                Ok(Duration::ZERO) | Err(store::Error::Conflict | store::Error::Locked) => {}
                Ok(_) => break,
                Err(error) => return Err(error),
            }
        }
        self.repeat("epoch", Duration::ZERO, Self::keep_polling);
        Ok(())
    }

    async fn keep_polling(self: Arc<Self>) -> super::Result<()> {
        loop {
            let pause = self.poll().await.unwrap_or_else(|error| {
                if matches!(error, store::Error::Locked) && self.is_ready() {
                    // A backup's read lock delays a step of the epoch, and reads go on.
                    return Duration::ZERO;
                }
                if self.epochs.last_poll.lock().take().is_some() {
                    tracing::error!(%error, "cannot read the cache's epoch");
                }
                self.metrics.mysql_up.set(0);
                self.metrics.cache_on.set(0);
                POLL_AFTER_FAILURE
            });
            let _ = tokio::time::timeout(pause, self.epochs.poll_now.notified()).await;
        }
    }

    /// Reads the epoch and does what it calls for. Returns how long to wait before the next poll.
    async fn poll(&self) -> store::Result<Duration> {
        let mut session = self.store.session().await?;
        let asked = Instant::now();
        let server_state = session.server_state().await?;
        let epoch = server_state.epoch;
        *self.epochs.last_poll.lock() = Some(Instant::now());
        self.metrics.mysql_up.set(1);
        if epoch.state != State::On {
            self.give_up_lease();
        }

        if epoch.mysql_id.is_empty() {
            session.start_following_here(self.store.database(), &self.config.instance).await?;
            session.turn_off(&epoch).await?;
            return Ok(Duration::ZERO);
        }
        if epoch.mysql_id != *session.mysql_id() {
            self.drain(&mut session, &epoch, MYSQL_REPLACED).await?;
            // It may be our connections that are out of date.
            session.abandon();
            return Ok(Duration::ZERO);
        }
        if epoch.state == State::Draining {
            // Clocks may run at rates that differ by a tenth.
            let left = epoch.lease.mul_f64(1.1).saturating_sub(self.draining_for(&epoch));
            if left.is_zero() {
                session.turn_off(&epoch).await?;
            }
            return Ok(left.min(POLL_WHILE_DRAINING));
        }

        self.epochs.writable.send_replace(());
        let pause = epoch.lease / 4;
        let probe = self.probe().await;
        let mut veto = None;
        match (epoch.state, probe) {
            (State::On, Ok(layout)) if layout.id == epoch.redis_id => {
                let space = Space::new(layout, epoch.id);
                self.grant(Lease { epoch: epoch.clone(), space, asked: (asked, server_state.now) });
            }
            (State::On, Ok(_)) => {
                self.drain(&mut session, &epoch, REDIS_REPLACED).await?;
                return Ok(Duration::ZERO);
            }
            // Only a writer that cannot claim needs the cache to be off for everyone.
            (State::On, Err(_)) => self.give_up_lease(),
            (_, Ok(layout)) if layout.id == epoch.redis_id => {
                session.turn_on(&epoch, &layout.id).await?;
                if session.server_state().await?.epoch.id != epoch.id {
                    return Ok(Duration::ZERO);
                }
            }
            (_, Ok(layout)) => {
                veto = Some((
                    Some(layout.id.clone()),
                    "it reaches another Redis than the last one tried, or runs another release"
                        .into(),
                ))
            }
            (_, Err(error)) => veto = Some((None, error.to_string())),
        }
        let held_off = self
            .metrics
            .cache_held_off
            .get_or_create_owned(&[("instance_name", self.config.instance.clone())]);
        held_off.set(veto.is_some().into());
        if let Some((candidate, reason)) = veto {
            session.keep_off(&epoch, candidate.as_deref(), self.blame(&reason)).await?;
            if candidate.is_some() && epoch.redis_id.is_empty() {
                return Ok(Duration::ZERO);
            }
        }
        Ok(pause)
    }

    fn grant(&self, lease: Lease) {
        let id = lease.epoch.id;
        if self.epochs.lease.lock().replace(Arc::new(lease)).is_none() {
            tracing::info!(epoch = format!("{id:016x}"), "the cache is on");
        }
        self.metrics.cache_on.set(1);
    }

    /// How long ago we first received this draining epoch. Every lease on the one before began earlier.
    fn draining_for(&self, epoch: &Epoch) -> Duration {
        let mut since = self.epochs.draining_since.lock();
        match *since {
            Some((id, received)) if id == epoch.id => received.elapsed(),
            _ => {
                *since = Some((epoch.id, Instant::now()));
                Duration::ZERO
            }
        }
    }

    fn blame<'a>(&'a self, reason: &'a str) -> Blame<'a> {
        Blame { instance: &self.config.instance, reason }
    }

    /// The session must hold no locks.
    pub(super) async fn drain(
        &self,
        session: &mut Session,
        seen: &Epoch,
        reason: &str,
    ) -> store::Result<()> {
        tracing::warn!(reason, "turning the cache off");
        self.give_up_lease();
        session.drain(seen, self.blame(reason)).await?;
        self.epochs.poll_now.notify_one();
        Ok(())
    }

    /// Waits until a write that found `seen` unusable is worth trying again.
    pub(super) async fn await_drain(&self, seen: &Epoch) {
        if seen.state == State::Draining {
            self.draining_for(seen);
        }
        let mut writable = self.epochs.writable.subscribe();
        self.epochs.poll_now.notify_one();
        let _ = tokio::time::timeout(seen.lease * 2, writable.changed()).await;
    }

    /// Makes sure that nothing that is cached now, in Redis or in any instance, is served again.
    pub async fn retire_epoch(&self, reason: &str) -> store::Result<()> {
        let mut session = self.store.session().await?;
        let epoch = session.server_state().await?.epoch;
        // If a step finds the id changed, someone else has retired this epoch.
        match epoch.state {
            State::Draining => Ok(()),
            State::Off if epoch.mysql_id == *session.mysql_id() => session.turn_off(&epoch).await,
            _ => self.drain(&mut session, &epoch, reason).await,
        }
    }
}
