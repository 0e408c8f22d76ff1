//! Brings SQL that was typed by hand into the cache.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::time::timeout;

use super::{Engine, Error, Result};
use crate::shop::command::Command;
use crate::shop::values::Token;
use crate::store::binlog::{Binlog, Damage, Position};
use crate::store::{self, Session};

/// Three heartbeats.
const SILENCE: Duration = Duration::from_secs(3);
/// A refresh that takes longer is waiting for a lock, and the edit must still show within a second.
const REFRESH_PATIENCE: Duration = Duration::from_millis(500);
const CHECKPOINT_EVERY: Duration = Duration::from_millis(500);
/// Saving a checkpoint moves the binlog too, so a small move is not worth one.
const CHECKPOINT_BYTES: i64 = 1 << 20;
const CHECK_SERVER_EVERY: Duration = Duration::from_millis(200);
const RETRY_WHEN_UNFIT: Duration = Duration::from_secs(5);

struct Following<'a>(&'a prometheus_client::metrics::gauge::Gauge);

impl Drop for Following<'_> {
    fn drop(&mut self) {
        self.0.set(0);
    }
}

impl Engine {
    /// For a shop whose cache has never been on, so that nothing before now can matter.
    pub(super) async fn start_following_from_here(
        &self,
        session: &mut Session,
    ) -> store::Result<()> {
        match session.binlog_end(self.store.database()).await {
            Ok(end) => session.save_checkpoint(&end, &self.config.instance, None).await,
            Err(store::Error::Unfit(problem)) => self.note_problem(session, &problem).await,
            Err(error) => Err(error),
        }
    }

    async fn note_problem(&self, session: &mut Session, problem: &str) -> store::Result<()> {
        if session.checkpoint().await?.and_then(|checkpoint| checkpoint.problem).as_deref()
            != Some(problem)
        {
            tracing::warn!(
                fix = problem,
                "cannot follow the binlog, so only the audit finds SQL that was typed by hand"
            );
            session
                .save_checkpoint(&Position::default(), &self.config.instance, Some(problem))
                .await?;
        }
        Ok(())
    }

    pub(super) async fn follow_binlog(self: &Arc<Self>) -> Result<()> {
        const NO_SUCH_POSITION: u16 = 1236;
        match self.follow().await {
            Err(store::Error::Unfit(problem)) => {
                self.note_problem(&mut self.store.session().await?, &problem).await?;
                tokio::time::sleep(RETRY_WHEN_UNFIT).await;
                Ok(())
            }
            Err(error @ store::Error::Refused { code: NO_SUCH_POSITION, .. }) => {
                self.forget_checkpoint().await?;
                Err(error.into())
            }
            result => result.map_err(Error::from),
        }
    }

    /// The next follower starts at the end of the binlog, and so with a new epoch.
    async fn forget_checkpoint(&self) -> store::Result<()> {
        let mut session = self.store.session().await?;
        session.save_checkpoint(&Position::default(), &self.config.instance, None).await
    }

    /// A position means something only on the server that it came from.
    async fn save_checkpoint(&self, at: &Position, mysql_id: &str) -> store::Result<()> {
        let mut session = self.store.session().await?;
        if session.mysql_id() != mysql_id {
            return Err(store::Error::Unavailable("the primary has moved".into()));
        }
        session.save_checkpoint(at, &self.config.instance, None).await
    }

    async fn follow(self: &Arc<Self>) -> store::Result<()> {
        // Asking where the binlog ends waits for a commit that is stuck, so it counts as a write.
        let mut session = self.store.write_session().await?;
        let checkpoint = session.checkpoint().await?.and_then(|checkpoint| checkpoint.position);
        let end = session.binlog_end(self.store.database()).await?;
        let mysql_id = session.mysql_id().clone();
        drop(session);
        tokio::select! {
            result = self.follow_from(checkpoint, &end, &mysql_id) => result?,
            result = self.until_binlog_is_reset(end.clone()) => result?,
        }
        tracing::warn!("the binlog has been reset, so part of it cannot be followed");
        self.forget_checkpoint().await
    }

    /// A stream does not end when its binlog is reset. It waits at a place that is no longer there.
    async fn until_binlog_is_reset(&self, mut last_end: Position) -> store::Result<()> {
        loop {
            tokio::time::sleep(CHECK_SERVER_EVERY).await;
            let end = self.store.write_session().await?.binlog_end(self.store.database()).await?;
            if end.is_before(&last_end) {
                return Ok(());
            }
            last_end = end;
        }
    }

    /// Returns only if the checkpoint turns out to be from before a reset.
    async fn follow_from(
        self: &Arc<Self>,
        checkpoint: Option<Position>,
        end: &Position,
        mysql_id: &Token,
    ) -> store::Result<()> {
        let mut saved = checkpoint.clone().unwrap_or_else(|| end.clone());
        let mut binlog = self.store.binlog(saved.clone(), mysql_id).await?;
        // The first event is the server's greeting, which shows that we may read on.
        let mut unsaved = self.repair(self.next_damage(&mut binlog).await?).await?;
        if checkpoint.is_none() {
            self.retire_epoch("part of the binlog could not be followed").await?;
        }
        let _following = Following(&self.metrics.binlog_following);

        let mut saved_at = None;
        loop {
            let at = &binlog.position;
            // Saving a checkpoint is itself logged, after the place that it names and before `end`.
            let is_same_binlog = checkpoint.is_none() || binlog.has_passed_a_checkpoint;
            if !is_same_binlog && !at.is_before(end) {
                return Ok(());
            }
            let moved_far = at.file != saved.file || at.offset - saved.offset > CHECKPOINT_BYTES;
            let is_due =
                |since: Instant| (unsaved || moved_far) && since.elapsed() > CHECKPOINT_EVERY;
            // The first save puts this instance's name in the status.
            if is_same_binlog && saved_at.is_none_or(is_due) {
                self.save_checkpoint(at, mysql_id).await?;
                (saved, saved_at, unsaved) = (at.clone(), Some(Instant::now()), false);
                self.metrics.binlog_following.set(1);
            }
            unsaved |= self.repair(self.next_damage(&mut binlog).await?).await?;
        }
    }

    /// A replica that was promoted may still apply its backlog, and need not log that.
    pub(super) async fn watch_unlogged_replication(&self) -> Result<()> {
        const REASON: &str =
            "MySQL applies changes as a replica, and does not put them in its binlog";
        let mut last = None;
        loop {
            let check = async {
                let progress = self.store.session().await?.unlogged_replication().await?;
                if last.is_some() && progress.is_some() && progress != last {
                    self.retire_epoch(REASON).await?;
                }
                store::Result::Ok(progress)
            };
            // After a failure the next check still compares with the last one that worked.
            last = check.await.unwrap_or(last);
            tokio::time::sleep(CHECK_SERVER_EVERY).await;
        }
    }

    /// Says whether there was anything to repair.
    async fn repair(self: &Arc<Self>, damage: Damage) -> store::Result<bool> {
        if damage.is_empty() {
            return Ok(false);
        }
        self.metrics.hand_edits.inc();
        // A refresh takes the rows' locks, so it sees the edit even if the binlog had it first.
        let (in_catalog, cached): (Vec<_>, Vec<_>) =
            damage.keys.into_iter().partition(|key| key.kind.is_in_catalog());
        let mut commands: Vec<_> = cached.into_iter().map(Command::Refresh).collect();
        if !in_catalog.is_empty() {
            commands.push(Command::ResetCatalog(in_catalog));
        }
        if damage.everything
            || !matches!(timeout(REFRESH_PATIENCE, self.carry_out(commands)).await, Ok(Ok(())))
        {
            self.retire_epoch("SQL from outside cartd changed many rows, or locked ones").await?;
        }
        Ok(true)
    }

    /// Waits for an event, and then reads on while more have already arrived.
    async fn next_damage(&self, binlog: &mut Binlog) -> store::Result<Damage> {
        const MAX_EVENTS: usize = 2000;
        let Ok(first) = timeout(SILENCE, binlog.next()).await else {
            // Twice in one place, it is an event too large to arrive in time, and would be again.
            let last = self.binlog_silent_at.lock().replace(binlog.position.clone());
            if last.as_ref() == Some(&binlog.position) {
                self.forget_checkpoint().await?;
            }
            return Err(store::Error::Unavailable("the binlog stream went silent".into()));
        };
        let mut damage = first?;
        for _ in 0..MAX_EVENTS {
            let Some(more) = binlog.next().now_or_never() else { break };
            damage.add(more?);
        }
        Ok(damage)
    }
}
