//! Loads the rows of a file through the write path, or shows what that would change.

use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use serde::Serialize;
use utoipa::ToSchema;

use super::bulk::Bulk;
use crate::engine::{Error, Result};
use crate::sheet::{CartFile, CartPart, ColumnUse, Problem, Sheet};
use crate::shop::cart::move_in::MovedCart;
use crate::shop::catalog::listing::{Imported, Listing};
use crate::shop::command::Command;
use crate::shop::refusal::Refusal;
use crate::shop::request::Outcome;
use crate::shop::subject::Resource;
use crate::values::{Sku, Time};

const MAX_LISTED: usize = 1000;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct ImportReport {
    pub dry_run: bool,
    pub columns: ColumnUse,
    pub created: u64,
    pub updated: u64,
    pub unchanged: u64,
    /// The first 1,000 products that were created or updated.
    pub changes: Vec<Change>,
    /// How many rows were left out.
    pub problem_count: u64,
    /// The first 1,000 of them.
    pub problems: Vec<Problem>,
    /// How many stock figures were out of date. The rest of their rows was loaded.
    pub stock_left_alone_count: u64,
    /// The first 1,000 of them.
    pub stock_left_alone: Vec<Problem>,
    /// Whether some rows had been loaded under the same idempotency key.
    #[serde(skip)]
    pub replayed: bool,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = ImportChange)]
pub struct Change {
    pub row: u64,
    pub sku: Sku,
    /// `created` or `updated`.
    pub change: &'static str,
}

impl ImportReport {
    fn new(bulk: &Bulk<'_>, columns: ColumnUse) -> Self {
        Self { dry_run: bulk.dry_run, columns, ..Self::default() }
    }

    fn leave_out(&mut self, problems: impl IntoIterator<Item = Problem>) {
        for problem in problems {
            self.problem_count += 1;
            self.problems.push(problem);
            if self.problems.len() >= 2 * MAX_LISTED {
                *self = std::mem::take(self).in_order();
            }
        }
    }

    fn in_order(mut self) -> Self {
        self.problems.sort_by_key(|problem| problem.row);
        self.problems.truncate(MAX_LISTED);
        self
    }

    fn count(&mut self, row: u64, sku: Sku, result: Result<Outcome>) -> Result<()> {
        let (imported, is_stock_left_alone) = match result {
            Ok(Outcome {
                resource: Resource::Imported { imported, is_stock_left_alone }, ..
            }) => (imported, is_stock_left_alone),
            Ok(outcome) => {
                self.replayed |= outcome.replayed;
                (Imported::Unchanged, false)
            }
            Err(Error::Refused(refusal)) => {
                self.leave_out([Problem { row, message: refusal.to_string() }]);
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        if is_stock_left_alone {
            self.stock_left_alone_count += 1;
            if self.stock_left_alone.len() < MAX_LISTED {
                let message = format!(
                    "the stock of \"{sku}\" was left alone: the figure is older than the last count, or repeats the \
                     last import's although units have been sold since. If it is a new count, give its time as counted_at"
                );
                self.stock_left_alone.push(Problem { row, message });
            }
        }
        let (counter, change) = match imported {
            Imported::Created => (&mut self.created, Some("created")),
            Imported::Updated => (&mut self.updated, Some("updated")),
            Imported::Unchanged => (&mut self.unchanged, None),
            Imported::Skipped => return Ok(()),
        };
        *counter += 1;
        let change = change.filter(|_| self.changes.len() < MAX_LISTED);
        self.changes.extend(change.map(|change| Change { row, sku, change }));
        Ok(())
    }
}

/// If this fails part way, what was loaded stays, and importing again does the rest.
pub async fn import(
    bulk: Bulk<'_>,
    sheet: Sheet,
    counted_at: Option<Time>,
    mut progress: impl FnMut(usize),
) -> Result<ImportReport> {
    let Sheet { listings, problems, columns } = sheet;
    let mut report = ImportReport::new(&bulk, columns);
    report.leave_out(problems);
    let command = |(row, listing): (u64, Listing)| {
        (row, (row, listing.sku.clone()), Command::Import(listing.into(), counted_at))
    };
    let mut chunks = pin!(bulk.run(listings.into_iter().map(command)));
    while let Some(chunk) = chunks.try_next().await? {
        progress(chunk.len());
        chunk.into_iter().try_for_each(|((row, sku), result)| report.count(row, sku, result))?;
    }
    Ok(report.in_order())
}

/// Loads a file of carts one part at a time, so that its size does not decide the memory that it takes.
pub async fn import_carts(
    bulk: Bulk<'_>,
    mut file: CartFile,
    cart_ttl: Duration,
    mut progress: impl FnMut(usize),
) -> anyhow::Result<ImportReport> {
    let mut report = ImportReport::new(&bulk, std::mem::take(&mut file.columns));
    for part in file.into_parts() {
        let CartPart { carts, problems } = part?;
        progress(problems.len());
        report.leave_out(problems);
        let command = |(row, cart): (u64, MovedCart)| {
            (row, (row, cart.id.clone(), cart.items.len()), Command::MoveIn(cart.into(), cart_ttl))
        };
        let mut chunks = pin!(bulk.run(carts.into_iter().map(command)));
        while let Some(chunk) = chunks.try_next().await? {
            for ((row, id, rows), result) in chunk {
                progress(rows);
                match result {
                    Ok(_) => report.created += 1,
                    Err(Error::Refused(Refusal::CartExists)) => report.unchanged += 1,
                    Err(Error::Refused(refusal)) => report
                        .leave_out([Problem { row, message: format!("cart {id}: {refusal}") }]),
                    Err(error) => return Err(error.into()),
                }
            }
        }
    }
    Ok(report.in_order())
}
