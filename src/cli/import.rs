//! `cartd import`.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures_util::future::Either;

use super::settings::{Servers, Shop};
use crate::jobs::{self, bulk::Bulk, import::ImportReport};
use crate::sheet::{self, ColumnChoice};
use crate::values::Time;

/// As many changes as are worth reading in a terminal.
const CHANGES_SHOWN: usize = 20;

#[derive(Args)]
#[command(after_help = "Examples:
  cartd import products_export.csv --dry-run
  cartd import prices.csv --currency EUR
  cartd import warehouse.csv --counted-at 2030-01-31T06:00:00Z
  cartd import carts.csv
  cartd import lista.csv --column \"Precio=price\" --column \"Stock Madrid=ignore\"")]
pub struct Import {
    /// A Shopify, WooCommerce, Magento or BigCommerce export, a plain sheet, or carts with
    /// cart_id, sku and quantity, as CSV
    file: PathBuf,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// When the file's stock was counted, such as 2030-01-31T06:00:00Z. What was sold since is taken off it
    #[arg(long, value_parser = Time::parse)]
    counted_at: Option<Time>,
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
        let cannot = || format!("cannot import {}", self.file.display());
        let (currency, mut file) =
            (&engine.config.currency, File::open(&self.file).with_context(cannot)?);
        let (size, mut bytes) = (file.metadata()?.len(), Vec::new());
        file.by_ref().take(sheet::HEAD_BYTES).read_to_end(&mut bytes).with_context(cannot)?;
        let has_carts = sheet::has_carts(&bytes, currency, &self.columns);
        // It may be a pipe, which cannot be read again.
        let file = bytes.chain(file);
        let read = || {
            if has_carts {
                return Ok(Either::Right(sheet::read_carts(file, size, currency, &self.columns)?));
            }
            let (limit, mut bytes) = (sheet::MAX_BYTES as u64, Vec::new());
            ensure!(size <= limit, "it is over the limit of {limit} bytes");
            file.take(limit + 1).read_to_end(&mut bytes)?;
            Ok(Either::Left(sheet::read(&bytes, currency, &self.columns)?))
        };
        let content = read().with_context(cannot)?;
        if !(self.dry_run && engine.epoch().await.is_ok()) {
            super::start::start_for_command(&engine).await?;
        }

        let bulk = Bulk::begin(&engine, self.dry_run, None).await?;
        let bar = super::progress_bar(match &content {
            Either::Left(products) => products.listings.len(),
            Either::Right(carts) => carts.rows as usize,
        })?;
        let progress = |rows| bar.inc(rows as u64);
        let report = match content {
            Either::Left(products) => {
                jobs::import::import(bulk, products, self.counted_at, progress)
                    .await
                    .map_err(Into::into)
            }
            Either::Right(carts) => {
                jobs::import::import_carts(bulk, carts, engine.config.cart_ttl, progress).await
            }
        };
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
        and_more(created + updated, if changes.is_empty() { usize::MAX } else { CHANGES_SHOWN });
    }
    for problem in problems {
        println!("row {}: {}", problem.row, problem.message);
    }
    and_more(*problem_count, problems.len());
    for notice in report.stock_left_alone.iter().take(CHANGES_SHOWN) {
        println!("row {}: {}", notice.row, notice.message);
    }
    and_more(report.stock_left_alone_count, CHANGES_SHOWN);
    let ending = if *dry_run { " (dry run: nothing was changed)" } else { "" };
    println!(
        "{created} created, {updated} updated, {unchanged} unchanged, {problem_count} left out{ending}"
    );
}
