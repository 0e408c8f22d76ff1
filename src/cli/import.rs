//! `cartd import`.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::settings::{Servers, Shop};
use crate::jobs::{self, import::ImportReport};
use crate::sheet::{self, ColumnChoice};

/// As many changes as are worth reading in a terminal.
const CHANGES_SHOWN: usize = 20;

#[derive(Args)]
#[command(after_help = "Examples:
  cartd import products_export.csv --dry-run
  cartd import prices.csv --currency EUR
  cartd import lista.csv --column \"Precio=price\" --column \"Stock Madrid=ignore\"")]
pub struct Import {
    /// A Shopify, WooCommerce, Magento or BigCommerce export, or a plain sheet, as CSV
    file: PathBuf,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Say what a column is (sku, name, price, stock, status and so on), or ignore it. Repeatable
    #[arg(long = "column", value_name = "NAME=MEANING")]
    columns: Vec<ColumnChoice>,
    #[command(flatten)]
    servers: Servers,
    #[command(flatten)]
    shop: Shop,
}

impl Import {
    pub async fn run(self) -> Result<ExitCode> {
        let engine = self.servers.engine(self.shop, "import")?;
        let read = || {
            let (file, limit) = (File::open(&self.file)?, sheet::MAX_BYTES as u64);
            ensure!(file.metadata()?.len() <= limit, "it is over the limit of {limit} bytes");
            let mut bytes = Vec::new();
            file.take(limit + 1).read_to_end(&mut bytes)?;
            Ok(sheet::read(&bytes, &engine.config.currency, &self.columns)?)
        };
        let sheet = read().with_context(|| format!("cannot import {}", self.file.display()))?;
        if !(self.dry_run && engine.epoch().await.is_ok()) {
            super::start::start_for_command(&engine).await?;
        }

        let bar = super::progress_bar(sheet.listings.len())?;
        let report =
            jobs::import::import(&engine, sheet, self.dry_run, None, |rows| bar.inc(rows as u64))
                .await;
        bar.finish_and_clear();
        let report = report.context(
            "the import was cut short. What was loaded stays, and running it again does the rest",
        )?;
        print(&report);
        Ok(ExitCode::from(u8::from(report.problem_count > 0)))
    }
}

fn print(report: &ImportReport) {
    let ImportReport {
        dry_run, created, updated, unchanged, changes, problem_count, problems, ..
    } = report;
    let and_more = |total: u64, shown: usize| {
        if total > shown as u64 {
            println!("and {} more", total - shown as u64);
        }
    };
    for (label, names) in [("used", &report.columns.used), ("not used", &report.columns.unused)] {
        let quoted: Vec<_> = names.iter().map(|name| format!("\"{name}\"")).collect();
        let list = if names.is_empty() { "none".into() } else { quoted.join(", ") };
        println!("columns {label}: {list}");
    }
    if *dry_run {
        for change in changes.iter().take(CHANGES_SHOWN) {
            println!("row {}: {} would be {}", change.row, change.sku, change.change);
        }
        and_more(created + updated, CHANGES_SHOWN);
    }
    for problem in problems {
        println!("row {}: {}", problem.row, problem.message);
    }
    and_more(*problem_count, problems.len());
    let ending = if *dry_run { " (dry run: nothing was changed)" } else { "" };
    println!(
        "{created} created, {updated} updated, {unchanged} unchanged, {problem_count} left out{ending}"
    );
}
