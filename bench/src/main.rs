//! Measures cartd beside other designs, on one MySQL and one Redis, over loopback.

mod load;
mod relay;
mod report;
mod rival;
mod rules;
mod runs;
mod shop;
mod stage;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures cartd beside other designs, and prints Markdown tables
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    run: Option<Run>,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
struct Options {
    /// The length of each timed run
    #[arg(long, global = true, default_value_t = 2.0)]
    seconds: f64,
    /// How many interleaved runs each median is of
    #[arg(long, global = true, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Only the rows whose names contain this, as in "reads$|orders"
    #[arg(long, global = true, default_value = "")]
    only: String,
    /// Include the rivals that lock through etcd and ZooKeeper
    #[arg(long, global = true)]
    coordinators: bool,
}

impl Options {
    fn length(&self) -> Duration {
        Duration::from_secs_f64(self.seconds)
    }

    fn wants(&self, row: &str) -> bool {
        let row = format!("{row}$").to_lowercase();
        self.only.to_lowercase().split('|').any(|part| row.contains(part))
    }
}

#[derive(Subcommand)]
enum Run {
    /// cartd beside the conventional design. This is the default
    Headline,
    /// A shop with promotions, shipping and VAT, beside the rival and beside a shop with none
    Pricing,
    /// Every cart design and every one-SKU design, timed and checked
    Race {
        /// Where to write the chart
        #[arg(long, default_value = "target/benchmarks.svg")]
        chart: PathBuf,
    },
    /// Orders that share SKUs, on 1, 2 and 4 instances, over loopback and at 1 ms
    Fleet,
    /// This build beside other builds of cartd
    Builds {
        /// The other binaries
        #[arg(required = true)]
        others: Vec<PathBuf>,
    },
    /// The times that the manual promises after a fault
    Promises,
    /// Reads that wait for a change
    Live {
        #[arg(long, default_value_t = 10_000)]
        readers: usize,
    },
    /// Every route of cartd
    Routes,
    /// Imports, the rebuild, the audit and mass expiry, beside live traffic
    Jobs,
    /// Three times the load that cartd can serve, beside 5,000 idle connections
    Overload,
    /// What each request costs in each tier, and Redis Cluster
    Topologies,
    /// A large shop beside one a tenth of its size
    Growth {
        #[arg(long, default_value_t = 2_000_000)]
        carts: usize,
    },
    /// Serve one of the other designs
    #[command(hide = true)]
    Rival(rival::Settings),
}

fn main() -> Result<()> {
    let Cli { run, options } = Cli::parse();
    let run = run.unwrap_or(Run::Headline);
    // The load generator has one thread, and a rival has as many as cartd.
    let mut runtime = match run {
        Run::Rival(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let _ = rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: files.maximum, ..files },
    );
    runtime.enable_all().build()?.block_on(async {
        match run {
            Run::Headline => runs::headline::run(&options).await,
            Run::Pricing => runs::pricing::run(&options).await,
            Run::Race { chart } => runs::race::run(&options, &chart).await,
            Run::Fleet => runs::fleet::run(&options).await,
            Run::Builds { others } => runs::builds::run(&options, others).await,
            Run::Promises => runs::promises::run(&options).await,
            Run::Live { readers } => runs::live::run(readers).await,
            Run::Routes => runs::routes::run(&options).await,
            Run::Jobs => runs::jobs::run(&options).await,
            Run::Overload => runs::overload::run(&options).await,
            Run::Topologies => runs::topologies::run(&options).await,
            Run::Growth { carts } => runs::growth::run(&options, carts).await,
            Run::Rival(settings) => rival::serve(settings).await,
        }
    })
}
