//! Loads the rows of a catalog file through the write path, or shows what that would change.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde::Serialize;
use utoipa::ToSchema;

use crate::engine::{Engine, Error, Result};
use crate::sheet::{ColumnUse, Problem, Sheet};
use crate::shop::catalog::{listing::Imported, listing::Listing, revision};
use crate::shop::command::Command;
use crate::shop::records::Ledger;
use crate::shop::request::{Idempotency, Outcome, Request};
use crate::shop::subject::Resource;
use crate::values::Sku;

/// One batch's worth, so that live writes are never far back in the queue.
const ROWS_AT_ONCE: usize = 512;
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
    fn count(&mut self, row: u64, sku: Sku, result: Result<Outcome>) -> Result<()> {
        let replayed = result.as_ref().is_ok_and(|outcome| outcome.replayed);
        self.replayed |= replayed;
        let (counter, change) = match result.map(|outcome| outcome.resource) {
            Ok(_) if replayed => (&mut self.unchanged, None),
            Ok(Resource::Imported(Imported::Created)) => (&mut self.created, Some("created")),
            Ok(Resource::Imported(Imported::Updated)) => (&mut self.updated, Some("updated")),
            Ok(Resource::Imported(Imported::Unchanged)) => (&mut self.unchanged, None),
            Ok(_) => return Ok(()),
            Err(Error::Refused(refusal)) => {
                if self.problems.len() < 2 * MAX_LISTED {
                    self.problems.push(Problem { row, message: refusal.to_string() });
                }
                (&mut self.problem_count, None)
            }
            Err(error) => return Err(error),
        };
        *counter += 1;
        self.changes.extend(
            change.filter(|_| self.changes.len() < MAX_LISTED).map(|change| Change {
                row,
                sku,
                change,
            }),
        );
        Ok(())
    }
}

/// If this fails part way, what was loaded stays, and importing again does the rest.
pub async fn import(
    engine: &Arc<Engine>,
    sheet: Sheet,
    dry_run: bool,
    idempotency: Option<Idempotency>,
    mut progress: impl FnMut(usize),
) -> Result<ImportReport> {
    let Sheet { listings, mut problems, columns } = sheet;
    let problem_count = problems.len() as u64;
    problems.truncate(MAX_LISTED);
    let mut report =
        ImportReport { dry_run, columns, problem_count, problems, ..ImportReport::default() };
    if let Some(whole) = idempotency.as_ref().filter(|_| !dry_run) {
        // Under the key itself, so that using it for another request is refused before any row.
        let command = Command::Refresh(revision::key());
        engine.write_urgent(Request { command, idempotency: Some(whole.clone()) }).await?;
    }
    let mut chunks = stream::iter(listings).chunks(ROWS_AT_ONCE);
    while let Some(chunk) = chunks.next().await {
        let request = |(row, listing): (u64, Listing)| {
            let idempotency = idempotency.as_ref().map(|whole| whole.part(row));
            (
                (row, listing.sku.clone()),
                Request { command: Command::Import(listing.into()), idempotency },
            )
        };
        let (rows, requests): (Vec<_>, Vec<_>) = chunk.into_iter().map(request).unzip();
        let results = if dry_run {
            rehearse(engine, &requests).await?
        } else {
            engine.write_all(requests).await
        };
        progress(rows.len());
        for ((row, sku), result) in rows.into_iter().zip(results) {
            report.count(row, sku, result)?;
        }
    }
    report.problems.sort_by_key(|problem| problem.row);
    report.problems.truncate(MAX_LISTED);
    Ok(report)
}

/// Decides the requests as a batch would, and writes nothing.
async fn rehearse(engine: &Engine, requests: &[Request]) -> Result<Vec<Result<Outcome>>> {
    let mut results: Vec<_> = requests.iter().map(|_| None).collect();
    let decide_all = |ledger: &mut Ledger| {
        ledger.require(requests.iter().flat_map(Request::needs))?;
        let mut wanted = Vec::new();
        for (request, result) in
            requests.iter().zip(&mut results).filter(|(_, result)| result.is_none())
        {
            match request.decide(ledger).map_err(Error::from_stop) {
                Ok(outcome) => *result = Some(Ok(outcome)),
                Err(Ok(error)) => *result = Some(Err(error)),
                Err(Err(needs)) => wanted.extend(needs),
            }
        }
        ledger.require(wanted)
    };
    engine.on_plain_reads(decide_all).await?;
    Ok(results.into_iter().flatten().collect())
}
