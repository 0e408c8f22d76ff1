//! The `cartd` command.

mod cache;
mod demo;
mod dev;
mod import;
mod serve;
mod settings;
mod start;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};
use tracing_subscriber::EnvFilter;

use crate::local::Process;

const EXAMPLES: &str = "Examples:
  cartd dev                            Try it, on a private MySQL and Redis
  cartd serve --listen 0.0.0.0:8080    Serve, with the other settings from .env
  cartd import products.csv --dry-run  See what a catalog file would change
  cartd cache audit                    Compare the cache with MySQL

Each setting is a flag and a variable, and .env in the current directory is read.
Exit codes: 0 done, 1 done with findings (rows left out, divergence), 2 failed.";

/// A shopping cart service on MySQL and Redis whose cache never disagrees with the database
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// What to log, such as "warn", or "cartd=debug" for every request
    #[arg(long, env = "CARTD_LOG", global = true, default_value = "warn,cartd=info")]
    log: String,
}

#[derive(Subcommand)]
enum Command {
    /// Start a private MySQL and Redis from PATH, load a demo shop, and serve
    Dev(dev::Dev),
    /// Apply pending migrations, then serve
    Serve(serve::Serve),
    /// Load a file of products, stock or carts
    Import(import::Import),
    /// Look at the cache, rebuild it or audit it
    #[command(subcommand)]
    Cache(cache::Cache),
}

pub fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("cartd: {error:#}");
        ExitCode::from(2)
    })
}

fn run() -> Result<ExitCode> {
    match dotenvy::from_path(".env") {
        // Its own message would quote the line or its value, and so perhaps a secret.
        Err(dotenvy::Error::LineParse(quoted, _)) => {
            let file = std::fs::read_to_string(".env")?;
            let before = file.split(quoted.trim_end()).next().unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            bail!("cannot read line {line} of .env: write NAME='value', with the single quotes");
        }
        Err(error) if !error.not_found() => bail!("cannot read .env: {error}"),
        _ => {}
    }
    let cli = Cli::parse();
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_new(&cli.log)?)
        .with_writer(std::io::stderr);
    if std::io::stderr().is_terminal() {
        logs.with_target(false).init();
    } else {
        logs.json().flatten_event(true).init();
    }
    let runtime = tokio::runtime::Runtime::new()?;
    let mut private_servers = Vec::new();
    let result = runtime.block_on(async {
        match cli.command {
            Command::Dev(dev) => dev.run(&mut private_servers).await.map(|()| ExitCode::SUCCESS),
            Command::Serve(serve) => serve.run().await.map(|()| ExitCode::SUCCESS),
            Command::Import(import) => import.run().await,
            Command::Cache(cache) => cache.run().await,
        }
    });
    // Background work ends first, or it would complain of the servers' going.
    runtime.shutdown_timeout(Duration::from_secs(1));
    let stopping = futures_util::future::join_all(private_servers.iter_mut().map(Process::stop));
    tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(stopping);
    result
}

/// It is drawn only on a terminal.
fn progress_bar(total: usize) -> Result<ProgressBar> {
    Ok(ProgressBar::new(total as u64)
        .with_style(ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} {eta}")?))
}
