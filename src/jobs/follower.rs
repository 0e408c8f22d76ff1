//! Brings SQL that was typed by hand into the cache.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::time::timeout;

use crate::engine::{Engine, Error, Result};
use crate::shop::command::Command;
use crate::store::{self, binlog::Binlog, binlog::Edits, binlog::Position};
use crate::values::Token;

/// Three heartbeats.
const SILENCE: Duration = Duration::from_secs(3);
/// A refresh that takes longer is waiting for a lock, and the edit must still show within a second.
const REFRESH_TIMEOUT: Duration = Duration::from_millis(500);
const CHECKPOINT_EVERY: Duration = Duration::from_millis(500);
/// Saving a checkpoint moves the binlog too, so a small move is not worth one.
const CHECKPOINT_BYTES: i64 = 1 << 20;
const CHECK_SERVER_EVERY: Duration = Duration::from_millis(200);
const RETRY_WHEN_UNFIT: Duration = Duration::from_secs(5);

/// Where the stream last went silent. It outlives the stream, which is then opened again.
static SILENT_AT: parking_lot::Mutex<Option<Position>> = parking_lot::Mutex::new(None);

struct Following<'a>(&'a prometheus_client::metrics::gauge::Gauge);

impl Drop for Following<'_> {
    fn drop(&mut self) {
        self.0.set(0);
    }
}

pub async fn follow_binlog(engine: &Arc<Engine>) -> Result<()> {
    const NO_SUCH_POSITION: u16 = 1236;
    match follow(engine).await {
        Err(store::Error::Unfit(problem)) => {
            engine
                .store
                .session()
                .await?
                .note_binlog_problem(&engine.config.instance, &problem)
                .await?;
            tokio::time::sleep(RETRY_WHEN_UNFIT).await;
            Ok(())
        }
        Err(error @ store::Error::Refused { code: NO_SUCH_POSITION, .. }) => {
            forget_checkpoint(engine).await?;
            Err(error.into())
        }
        result => result.map_err(Error::from),
    }
}

/// The next follower starts at the end of the binlog, and so with a new epoch.
async fn forget_checkpoint(engine: &Engine) -> store::Result<()> {
    let mut session = engine.store.session().await?;
    session.save_checkpoint(&Position::default(), &engine.config.instance, None).await
}

/// A position means something only on the server that it came from.
async fn save_checkpoint(engine: &Engine, at: &Position, mysql_id: &str) -> store::Result<()> {
    let mut session = engine.store.session().await?;
    if session.mysql_id() != mysql_id {
        return Err(store::Error::Unavailable("the primary has moved".into()));
    }
    session.save_checkpoint(at, &engine.config.instance, None).await
}

async fn follow(engine: &Arc<Engine>) -> store::Result<()> {
    // Asking where the binlog ends waits for a commit that is stuck, so it counts as a write.
    let mut session = engine.store.write_session().await?;
    let checkpoint = session.checkpoint().await?.and_then(|checkpoint| checkpoint.position);
    let end = session.binlog_end(engine.store.database()).await?;
    let mysql_id = session.mysql_id().clone();
    drop(session);
    tokio::select! {
        result = follow_from(engine, checkpoint, &end, &mysql_id) => result?,
        result = until_binlog_is_reset(engine, end.clone()) => result?,
    }
    tracing::warn!("the binlog has been reset, so part of it cannot be followed");
    forget_checkpoint(engine).await
}

/// A stream does not end when its binlog is reset. It waits at a place that is no longer there.
async fn until_binlog_is_reset(engine: &Engine, mut last_end: Position) -> store::Result<()> {
    loop {
        tokio::time::sleep(CHECK_SERVER_EVERY).await;
        let end = engine.store.write_session().await?.binlog_end(engine.store.database()).await?;
        if end.is_before(&last_end) {
            return Ok(());
        }
        last_end = end;
    }
}

/// Returns only if the checkpoint turns out to be from before a reset.
async fn follow_from(
    engine: &Arc<Engine>,
    checkpoint: Option<Position>,
    end: &Position,
    mysql_id: &Token,
) -> store::Result<()> {
    let mut saved = checkpoint.clone().unwrap_or_else(|| end.clone());
    let mut binlog = engine.store.binlog(saved.clone(), mysql_id).await?;
    // The first event is the server's greeting, which shows that we may read on.
    let mut unsaved = repair(engine, next_edits(engine, &mut binlog).await?).await?;
    if checkpoint.is_none() {
        engine.retire_epoch("part of the binlog could not be followed").await?;
    }
    let _following = Following(&engine.metrics.binlog_following);

    let mut saved_at = None;
    loop {
        let at = &binlog.position;
        // Saving a checkpoint is itself logged, after the place that it names and before `end`.
        let is_same_binlog = checkpoint.is_none() || binlog.has_passed_a_checkpoint;
        if !is_same_binlog && !at.is_before(end) {
            return Ok(());
        }
        let moved_far = at.file != saved.file || at.offset - saved.offset > CHECKPOINT_BYTES;
        let is_due = |since: Instant| (unsaved || moved_far) && since.elapsed() > CHECKPOINT_EVERY;
        // The first save puts this instance's name in the status.
        if is_same_binlog && saved_at.is_none_or(is_due) {
            save_checkpoint(engine, at, mysql_id).await?;
            (saved, saved_at, unsaved) = (at.clone(), Some(Instant::now()), false);
            engine.metrics.binlog_following.set(1);
        }
        unsaved |= repair(engine, next_edits(engine, &mut binlog).await?).await?;
    }
}

/// A replica that was promoted may still apply its backlog, and need not log that.
pub async fn watch_unlogged_replication(engine: &Engine) -> Result<()> {
    const REASON: &str = "MySQL applies changes as a replica, and does not put them in its binlog";
    let mut last = None;
    loop {
        let check = async {
            let progress = engine.store.session().await?.unlogged_replication().await?;
            if last.is_some() && progress.is_some() && progress != last {
                engine.retire_epoch(REASON).await?;
            }
            store::Result::Ok(progress)
        };
        // After a failure the next check still compares with the last one that worked.
        last = check.await.unwrap_or(last);
        tokio::time::sleep(CHECK_SERVER_EVERY).await;
    }
}

/// Says whether there was anything to repair.
async fn repair(engine: &Arc<Engine>, edits: Edits) -> store::Result<bool> {
    if edits.is_empty() {
        return Ok(false);
    }
    engine.metrics.hand_edits.inc();
    // A refresh takes the rows' locks, so it sees the edit even if the binlog had it first.
    let (in_catalog, cached): (Vec<_>, Vec<_>) =
        edits.keys.into_iter().partition(|key| key.kind.is_in_catalog());
    let mut commands: Vec<_> = cached.into_iter().map(Command::Refresh).collect();
    if !in_catalog.is_empty() {
        commands.push(Command::ResetCatalog(in_catalog));
    }
    if edits.everything
        || !matches!(timeout(REFRESH_TIMEOUT, engine.carry_out(commands)).await, Ok(Ok(())))
    {
        engine.retire_epoch("SQL from outside cartd changed many rows, or locked ones").await?;
    }
    Ok(true)
}

/// Waits for an event, and then reads on while more have already arrived.
async fn next_edits(engine: &Engine, binlog: &mut Binlog) -> store::Result<Edits> {
    const MAX_EVENTS: usize = 2000;
    let Ok(first) = timeout(SILENCE, binlog.next()).await else {
        // Twice in one place, it is an event too large to arrive in time, and would be again.
        let last = SILENT_AT.lock().replace(binlog.position.clone());
        if last.as_ref() == Some(&binlog.position) {
            forget_checkpoint(engine).await?;
        }
        return Err(store::Error::Unavailable("the binlog stream went silent".into()));
    };
    let mut edits = first?;
    for _ in 0..MAX_EVENTS {
        let Some(more) = binlog.next().now_or_never() else { break };
        edits.add(more?);
    }
    Ok(edits)
}
