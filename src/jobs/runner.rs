//! Runs the rebuilds and audits that operators start.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::engine::{Engine, Error, Lease, Result};
use crate::ledger::Entity;
use crate::retry::Backoff;
use crate::shop::cart::Cart;
use crate::shop::command::Command;
use crate::shop::job::{Job, JobKind, JobState};
use crate::shop::records::Key;
use crate::shop::request::{Outcome, Request};
use crate::shop::subject::{Resource, Subject};
use crate::values::CartId;

const KEYS_AT_ONCE: usize = 512;
const SAVE_EVERY: Duration = Duration::from_millis(200);
/// Long enough for a drain and the first cool-down.
const WAIT_FOR_CACHE: Duration = Duration::from_secs(8);
const TRIES: u32 = 3;

struct Runner<'a> {
    engine: &'a Arc<Engine>,
    kind: JobKind,
    job: Job,
    saved_at: Instant,
}

pub async fn start_job(engine: &Arc<Engine>, request: Request) -> Result<Outcome> {
    let outcome = engine.write_urgent(request).await?;
    engine.background.job_started.notify_waiters();
    Ok(outcome)
}

pub async fn run_job(engine: &Arc<Engine>, kind: JobKind) -> Result<()> {
    let Resource::Job(job) = engine.read(Subject::Job(kind)).await.0? else { return Ok(()) };
    if job.state != JobState::Running {
        return Ok(());
    }
    let mut runner = Runner { engine, kind, job: Job::clone(&job), saved_at: Instant::now() };
    let mut result = runner.run().await;
    for failures in 1..TRIES {
        if result.is_ok() || runner.lease().await.is_err() {
            break;
        }
        Backoff::CONTENTION.wait(failures).await;
        result = runner.run().await;
    }
    let mut job = runner.job;
    job.state = if result.is_ok() { JobState::Done } else { JobState::Failed };
    job.error = result.err().map(|error| error.to_string());
    if job.state == JobState::Done {
        // Carts come and go while a job runs.
        job.total = job.done;
    }
    Ok(engine.store.session().await?.save_progress(kind, &job).await?)
}

impl Runner<'_> {
    async fn run(&mut self) -> Result<()> {
        let named = self.job.carts.clone();
        if self.job.resume_after.is_empty() {
            self.job.done = 0;
            self.engine.carry_out(vec![Command::ResetCatalog(Vec::new())]).await?;
            // A rebuild audits too, for entries whose rows are gone and which it would not come across.
            match &named {
                Some(carts) => self.audit_carts(carts).await?,
                None => self.audit_everything().await?,
            }
        }
        match (self.kind, named) {
            (JobKind::Rebuild, named) => self.rebuild(named).await,
            (JobKind::Audit, Some(_)) => Ok(()),
            (JobKind::Audit, None) => {
                // On a copy, so that a check that is cut short and run again counts nothing twice.
                let mut job = self.job.clone();
                self.engine
                    .store
                    .session()
                    .await?
                    .check_totals(|finding| job.report(finding))
                    .await?;
                self.job = job;
                Ok(())
            }
        }
    }

    async fn lease(&self) -> Result<Arc<Lease>> {
        let began = Instant::now();
        while began.elapsed() < WAIT_FOR_CACHE {
            if let Some(lease) = self.engine.lease() {
                return Ok(lease);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Err(Error::Unavailable(
            "the cache is off, so all reads come from MySQL: see the cache's status".into(),
        ))
    }

    async fn advance(&mut self, count: usize) -> Result<()> {
        self.job.done += count as i64;
        self.job.total = self.job.total.max(self.job.done);
        if self.saved_at.elapsed() >= SAVE_EVERY {
            self.engine.store.session().await?.save_progress(self.kind, &self.job).await?;
            self.saved_at = Instant::now();
        }
        Ok(())
    }

    async fn audit(&mut self, lease: &Lease, keys: Vec<Key>) -> Result<()> {
        let count = if self.kind == JobKind::Audit { keys.len() } else { 0 };
        for Key { kind, id } in super::audit::audit(self.engine, lease, keys).await? {
            self.job.report(format!(
                "the cached {} {id:?} differed from MySQL, and was repaired",
                format!("{kind:?}").to_lowercase()
            ));
        }
        self.advance(count).await
    }

    async fn audit_carts(&mut self, carts: &[CartId]) -> Result<()> {
        for carts in carts.chunks(KEYS_AT_ONCE) {
            let lease = self.lease().await?;
            self.audit(&lease, carts.iter().map(Cart::key).collect()).await?;
        }
        Ok(())
    }

    async fn audit_everything(&mut self) -> Result<()> {
        let lease = self.lease().await?;
        self.job.total = match self.kind {
            JobKind::Rebuild => self.engine.store.session().await?.count_carts().await?,
            JobKind::Audit => count_entries(&lease).await?,
        };
        let mut scan = lease.space.scan(KEYS_AT_ONCE);
        while let Some(keys) = scan.next().await? {
            self.audit(&lease, keys).await?;
        }
        Ok(())
    }

    async fn rebuild(&mut self, named: Option<Vec<CartId>>) -> Result<()> {
        loop {
            let after = self.job.resume_after.as_str();
            let carts = match &named {
                Some(carts) => carts[carts.partition_point(|id| **id <= *after)..]
                    .iter()
                    .take(KEYS_AT_ONCE)
                    .cloned()
                    .collect(),
                None => self.engine.store.session().await?.cart_ids(after, KEYS_AT_ONCE).await?,
            };
            let Some(last) = carts.last() else { return Ok(()) };
            self.lease().await?;
            self.engine
                .carry_out(carts.iter().map(|id| Command::Refresh(Cart::key(id))).collect())
                .await?;
            // Showing them fills the cache with their stock too.
            let show = |id: &CartId| self.engine.read_stored(Subject::Cart(id.clone()));
            futures_util::future::join_all(carts.iter().map(show)).await;
            self.job.resume_after = last.to_string();
            self.advance(carts.len()).await?;
        }
    }
}

async fn count_entries(lease: &Lease) -> Result<i64> {
    let (mut count, mut scan) = (0, lease.space.scan(10 * KEYS_AT_ONCE));
    while let Some(keys) = scan.next().await? {
        count += keys.len() as i64;
    }
    Ok(count)
}
