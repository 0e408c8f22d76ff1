//! Starts the work that nobody asks for, and shares it out among the instances.

use std::sync::Arc;
use std::time::Duration;

use super::{Chores, Engine, Result};
use crate::shop::job::JobKind;
use crate::store::binlog::FOLLOWER;

const KEEP_ROLE_EVERY: Duration = Duration::from_millis(200);
pub(super) const TRY_TO_FOLLOW_EVERY: Duration = Duration::from_millis(200);

impl Engine {
    pub fn start_chores(self: &Arc<Self>, chores: Chores) {
        let Chores { idle_carts, keep_events, webhook } = chores;
        let (quarter_second, second) = (Duration::from_millis(250), Duration::from_secs(1));
        let has_webhook = webhook.is_some();

        self.repeat("expiry", quarter_second, |engine| async move { engine.expire_holds().await });
        self.repeat(
            "read counts",
            second,
            |engine| async move { engine.share_read_counts().await },
        );
        self.repeat("catalog audit", Duration::from_secs(10), |engine| async move {
            engine.audit_catalog_copy().await
        });
        self.repeat("replication", Duration::ZERO, |engine| async move {
            engine.watch_unlogged_replication().await
        });
        self.repeat_as_leader(FOLLOWER, TRY_TO_FOLLOW_EVERY, |engine| async move {
            engine.follow_binlog().await
        });
        self.repeat_as_leader(
            "auditor",
            second,
            |engine| async move { engine.audit_gently().await },
        );
        self.repeat_as_leader("housekeeper", second, move |engine| async move {
            engine.keep_house(idle_carts, keep_events, has_webhook).await
        });
        if let Some(webhook) = webhook.map(Arc::new) {
            self.repeat_as_leader("webhook", quarter_second, move |engine| {
                let webhook = webhook.clone();
                async move { engine.deliver_events(&webhook).await }
            });
        }
        self.start_job_runners();
    }

    /// Runs each rebuild and audit that is started, or that another instance left unfinished.
    pub fn start_job_runners(self: &Arc<Self>) {
        for kind in [JobKind::Rebuild, JobKind::Audit] {
            self.repeat("jobs", Duration::ZERO, move |engine| async move {
                let _ =
                    tokio::time::timeout(Duration::from_millis(500), engine.job_started.notified())
                        .await;
                if engine.store.session().await?.is_job_running(kind).await? {
                    engine.lead(&kind.id(), engine.run_job(kind)).await?;
                }
                Ok(())
            });
        }
    }

    fn repeat<F>(
        self: &Arc<Self>,
        name: &'static str,
        pause: Duration,
        task: impl Fn(Arc<Self>) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let engine = self.clone();
        tokio::spawn(async move {
            let mut failing = false;
            loop {
                tokio::time::sleep(pause).await;
                // In a task of its own, so that a panic ends this round only.
                let failure = tokio::spawn(task(engine.clone())).await.unwrap_or(Ok(())).err();
                if let Some(error) = failure.as_ref().filter(|_| !failing) {
                    tracing::warn!(task = name, %error, "background work failed, and will be tried again");
                }
                failing = failure.is_some();
            }
        });
    }

    fn repeat_as_leader<F>(
        self: &Arc<Self>,
        role: &'static str,
        pause: Duration,
        task: impl Fn(Arc<Self>) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.repeat(role, pause, move |engine| {
            let work = task(engine.clone());
            async move { engine.lead(role, work).await }
        });
    }

    /// Does `work` unless another instance has the role, and stops it if the role is lost.
    /// Two instances can overlap for a moment, so the work must be safe to do twice.
    async fn lead(&self, role: &str, work: impl Future<Output = Result<()>>) -> Result<()> {
        let mut session = self.store.session().await?;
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
}
