//! Work that runs by itself or takes long, on top of the engine, and how the instances share it out.

mod audit;
pub mod bulk;
pub mod erasure;
pub mod feed;
mod follower;
mod housekeeping;
pub mod import;
pub mod runner;
pub mod status;
pub mod webhook;

use std::sync::Arc;
use std::time::Duration;

use crate::engine::{Engine, Result};
use crate::shop::cart::erase::IdleRules;
use crate::shop::job::JobKind;
use crate::store::binlog::FOLLOWER;

const KEEP_ROLE_EVERY: Duration = Duration::from_millis(200);
pub const TRY_TO_FOLLOW_EVERY: Duration = Duration::from_millis(200);

/// The settings of the work that only a serving instance does.
pub struct Chores {
    pub abandon_after: Duration,
    pub keep_events: Duration,
    pub webhook: Option<webhook::Webhook>,
}

pub fn start(engine: &Arc<Engine>, Chores { abandon_after, keep_events, webhook }: Chores) {
    let (quarter_second, second) = (Duration::from_millis(250), Duration::from_secs(1));
    let idle_carts = IdleRules { abandon_after, expire_after: engine.config.cart_ttl };
    let has_webhook = webhook.is_some();

    engine.repeat("expiry", quarter_second, async |engine| {
        housekeeping::expire_orders(&engine).await
    });
    engine.repeat("waiting reads", crate::engine::waiting::POLL_EVERY, async |engine| {
        engine.wake_waiters().await;
        Ok(())
    });
    engine.repeat("use counts", second, async |engine| housekeeping::count_uses(&engine).await);
    engine.repeat("read counts", second, async |engine| status::share_read_counts(&engine).await);
    engine.repeat("catalog audit", 10 * second, async |engine| {
        audit::audit_catalog_copy(&engine).await
    });
    engine.repeat("replication", Duration::ZERO, async |engine| {
        follower::watch_unlogged_replication(&engine).await
    });
    engine.repeat(FOLLOWER, TRY_TO_FOLLOW_EVERY, async |engine| {
        lead(&engine, FOLLOWER, follower::follow_binlog(&engine)).await
    });
    engine.repeat("auditor", second, async |engine| {
        lead(&engine, "auditor", audit::audit_gently(&engine)).await
    });
    engine.repeat("housekeeper", second, move |engine| async move {
        let work = housekeeping::keep_house(&engine, idle_carts, keep_events, has_webhook);
        lead(&engine, "housekeeper", work).await
    });
    if let Some(webhook) = webhook.map(Arc::new) {
        engine.repeat("webhook", quarter_second, move |engine| {
            let webhook = webhook.clone();
            async move { lead(&engine, "webhook", webhook::deliver_events(&engine, &webhook)).await }
        });
    }
    start_runners(engine);
}

/// Runs each rebuild and audit that is started, or that another instance left unfinished.
pub fn start_runners(engine: &Arc<Engine>) {
    for kind in [JobKind::Rebuild, JobKind::Audit] {
        engine.repeat("jobs", Duration::ZERO, move |engine| async move {
            let started = engine.background.job_started.notified();
            let _ = tokio::time::timeout(Duration::from_millis(500), started).await;
            if engine.store.session().await?.is_job_running(kind).await? {
                lead(&engine, &kind.id(), runner::run_job(&engine, kind)).await?;
            }
            Ok(())
        });
    }
}

/// Does `work` unless another instance has the role, and stops it if the role is lost.
/// Two instances can overlap for a moment, so the work must be safe to do twice.
async fn lead(engine: &Engine, role: &str, work: impl Future<Output = Result<()>>) -> Result<()> {
    let mut session = engine.store.session().await?;
    if !session.try_lead(role, 0).await? {
        return Ok(());
    }
    let keep_role = async {
        loop {
            session.keep_role().await?;
            tokio::time::sleep(KEEP_ROLE_EVERY).await;
        }
    };
    tokio::select! {
        result = work => result,
        lost = keep_role => lost,
    }
}
