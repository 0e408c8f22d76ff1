//! `cartd cache`. It talks to MySQL and Redis, so it works with or without a running instance.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};

use super::settings::{Servers, Shop};
use crate::engine::{Engine, Error};
use crate::jobs;
use crate::shop::job::{Job, JobKind, JobState, start::JobInput};
use crate::shop::{command::Command, refusal::Refusal, subject::Resource, subject::Subject};
use crate::values::CartId;

#[derive(Subcommand)]
pub enum Cache {
    /// Say whether the cache is on, and if not, who holds it off
    Status(Target),
    /// Load carts from MySQL into the cache. It is safe under traffic
    #[command(after_help = "Examples:\n  cartd cache rebuild\n  cartd cache rebuild u42 u43")]
    Rebuild(Run),
    /// Compare the cache with MySQL and repair it, and check the books. Exits 1 on divergence
    Audit(Run),
}

#[derive(Args)]
pub struct Target {
    #[command(flatten)]
    servers: Servers,
    #[command(flatten)]
    shop: Shop,
}

#[derive(Args)]
pub struct Run {
    /// Only these carts
    #[arg(value_parser = CartId::parse)]
    carts: Vec<CartId>,
    #[command(flatten)]
    target: Target,
}

impl Cache {
    pub async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Status(target) => status(target).await,
            Self::Rebuild(run) => run.job(JobKind::Rebuild).await,
            Self::Audit(run) => run.job(JobKind::Audit).await,
        }
    }
}

async fn status(target: Target) -> Result<ExitCode> {
    let engine = target.servers.engine(target.shop, "cache")?;
    let status = jobs::status::status(&engine).await?;
    println!("{}", status.summary);
    println!("state: {}, since {}, epoch {}", status.state, status.since.timestamp(), status.epoch);
    if let Some(rate) = status.hit_rate {
        println!("hit rate: {:.1}% of {} reads", 100.0 * rate, status.hits + status.misses);
    }
    match (status.binlog.instance, status.binlog.fix) {
        (Some(instance), _) => println!("binlog: followed by {instance}"),
        (None, Some(fix)) => println!("binlog: not followed. To fix: {fix}"),
        (None, None) => println!("binlog: no instance is following it"),
    }
    Ok(ExitCode::SUCCESS)
}

impl Run {
    async fn job(self, kind: JobKind) -> Result<ExitCode> {
        let engine = self.target.servers.engine(self.target.shop, "cache")?;
        super::start::start_for_command(&engine).await?;
        jobs::start_runners(&engine);
        let carts = Some(self.carts).filter(|carts| !carts.is_empty());
        let start = Command::StartJob(kind, JobInput { carts });
        while let Err(error) = jobs::runner::start_job(&engine, start.clone().into()).await {
            ensure!(matches!(error, Error::Refused(Refusal::JobRunning)), error);
            eprintln!("Waiting for the {} that is running to end", kind.id());
            watch(&engine, kind).await?;
        }
        let job = watch(&engine, kind).await?;
        job.findings.iter().for_each(|finding| println!("{finding}"));
        if let Some(error) = &job.error {
            bail!("the {} failed: {error}", kind.id());
        }
        let done = if kind == JobKind::Audit { "entries checked" } else { "carts rebuilt" };
        println!("{} {done}, {} diverged", job.done, job.diverged);
        Ok(ExitCode::from(u8::from(kind == JobKind::Audit && job.diverged > 0)))
    }
}

/// Shows the job's progress until it has ended.
async fn watch(engine: &Arc<Engine>, kind: JobKind) -> Result<Arc<Job>> {
    let bar = super::progress_bar(0)?;
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let Resource::Job(job) = engine.read(Subject::Job(kind)).await.0? else { continue };
        bar.set_length(job.total as u64);
        bar.set_position(job.done as u64);
        if job.state != JobState::Running {
            bar.finish_and_clear();
            return Ok(job);
        }
    }
}
