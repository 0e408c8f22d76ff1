//! The MySQL and Redis that every design runs on, and the designs' processes.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cartd::local::{Mysql, Process, Redis, free_port};
use mysql_async::prelude::{FromRow, Queryable};
use serde_json::Value;
use tempfile::TempDir;

use crate::rival::Design;

pub const API_KEY: &str = "api-key-for-the-benchmarks-0123";
pub const ADMIN_KEY: &str = "admin-key-for-the-benchmarks-0123";

/// `None` is cartd.
pub type Contender = Option<Design>;

pub fn name(contender: Contender) -> &'static str {
    contender.map_or("cartd", Design::title)
}

pub struct Stage {
    pub mysql: Mysql,
    pub redis: Redis,
    /// Settings for every server that is started from now on.
    pub settings: Vec<(&'static str, String)>,
    cartd: PathBuf,
    directory: TempDir,
}

pub struct Server {
    pub port: u16,
    pub process: Process,
    command: Command,
    log: PathBuf,
    client: reqwest::Client,
}

impl Stage {
    /// Durability is MySQL's default: the redo log and the binlog are both synced at each commit.
    pub async fn start(mysql_options: &[&str]) -> Result<Self> {
        Self::start_with(Self::this_build()?, mysql_options).await
    }

    pub fn this_build() -> Result<PathBuf> {
        Ok(std::env::current_exe()?.with_file_name("cartd"))
    }

    pub async fn start_with(cartd: PathBuf, mysql_options: &[&str]) -> Result<Self> {
        let directory = TempDir::new()?;
        let options = ["--max-connections=400"]
            .iter()
            .chain(mysql_options)
            .map(ToString::to_string)
            .collect();
        let mysql = Mysql::start(&directory.path().join("mysql"), options).await?;
        let redis = Redis::start(&directory.path().join("redis"), "", &[]).await?;
        let stage = Self { mysql, redis, settings: Vec::new(), cartd, directory };
        // Each makes its tables.
        stage.serve(None).await?;
        stage.serve(Some(Design::Conventional)).await?;
        Ok(stage)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn command(&self, contender: Contender) -> Result<Command> {
        let bench = std::env::current_exe()?;
        let mut command =
            Command::new(if contender.is_some() { bench } else { self.cartd.clone() });
        command.current_dir(self.directory.path());
        command.env("CARTD_MYSQL_URL", self.mysql.url()).env("CARTD_REDIS_URL", self.redis.url());
        command
            .env("CARTD_API_KEY", API_KEY)
            .env("CARTD_ADMIN_KEY", ADMIN_KEY)
            .envs(self.settings.clone());
        Ok(command)
    }

    /// A design runs only while it is measured, so that it takes nothing from the others.
    pub async fn serve(&self, contender: Contender) -> Result<Server> {
        let (mut command, port) = (self.command(contender)?, free_port()?);
        match contender {
            Some(design) => command.args(["rival", &design.argument()]),
            None => command.arg("serve"),
        };
        command.env("CARTD_LISTEN", format!("127.0.0.1:{port}"));
        let (log, client) =
            (self.path(&format!("{port}.log")), reqwest::Client::builder().no_proxy().build()?);
        let mut server =
            Server { port, process: Process::spawn(&mut command, &log)?, command, log, client };
        server.wait_until_up().await?;
        Ok(server)
    }

    /// Outside the binlog, so that cartd's follower has nothing to catch up with.
    pub async fn seed(&self, statements: &str) -> Result<()> {
        Ok(self
            .mysql
            .connect()
            .await?
            .query_drop(format!("SET sql_log_bin = 0; {statements}"))
            .await?)
    }

    pub async fn rows<T: FromRow + Send + 'static>(&self, query: &str) -> Result<Vec<T>> {
        Ok(self.mysql.connect().await?.query(query).await?)
    }

    pub async fn number(&self, query: &str) -> Result<i64> {
        Ok(self.rows::<Option<i64>>(query).await?.pop().flatten().unwrap_or(0))
    }

    pub async fn flush_redis(&self) -> Result<()> {
        Ok(redis::cmd("FLUSHALL").exec(&mut redis::Client::open(self.redis.url())?)?)
    }

    /// Lets MySQL clear away the last run's old row versions, which would slow the next design down.
    pub async fn settle(&self) {
        for _ in 0..50 {
            let before = cpu_seconds(self.mysql.process.id());
            tokio::time::sleep(Duration::from_millis(100)).await;
            if cpu_seconds(self.mysql.process.id()) - before < 0.015 {
                break;
            }
        }
    }
}

impl Server {
    async fn wait_until_up(&mut self) -> Result<()> {
        let health = self.client.get(format!("http://127.0.0.1:{}/healthz", self.port));
        self.process
            .wait_until(|| async {
                health.try_clone().expect("it has no body").send().await.is_ok()
            })
            .await
    }

    /// `kill -9`, and a new start on the same port.
    pub async fn crash(&mut self) -> Result<()> {
        self.process.kill();
        self.process = Process::spawn(&mut self.command, &self.log)?;
        self.wait_until_up().await
    }

    pub async fn call(&self, method: &str, path: &str, body: impl ToString) -> Result<Value> {
        let request =
            self.client.request(method.parse()?, format!("http://127.0.0.1:{}{path}", self.port));
        let response = request
            .bearer_auth(if path.starts_with("/v1") { API_KEY } else { ADMIN_KEY })
            .body(body.to_string())
            .send()
            .await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{method} {path}: {status} {text}");
        Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    /// Waits until a field of an admin resource has a value, and returns the resource.
    pub async fn until(&self, path: &str, field: &str, value: &str) -> Result<Value> {
        let began = Instant::now();
        loop {
            let resource = self.call("GET", path, "").await?;
            if resource[field] == value {
                return Ok(resource);
            }
            ensure!(
                resource[field] != "failed" && began.elapsed() < Duration::from_secs(600),
                "{path} is {resource}"
            );
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// The most that it has had resident, where the system says.
    pub fn peak_megabytes(&self) -> f64 {
        peak_megabytes(self.process.id()).unwrap_or(f64::NAN)
    }
}

pub fn peak_megabytes(process: u32) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    Ok(kilobytes.context("no VmHWM")?.parse::<f64>()? / 1024.0)
}

/// The user and system time of a process so far, where the system says.
pub fn cpu_seconds(process: u32) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let Ok(stat) = std::fs::read_to_string(format!("/proc/{process}/stat")) else {
        return f64::NAN;
    };
    stat.split(' ').skip(13).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>()
        / TICKS_PER_SECOND
}
