//! Loads the rows of a catalog file through the write path, or shows what that would change.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde::Serialize;
use utoipa::ToSchema;

use super::read::supply;
use super::{Engine, Error, Result};
use crate::sheet::{Problem, Sheet};
use crate::shop::catalog::Imported;
use crate::shop::command::{Command, Outcome, Request};
use crate::shop::ledger::Stop;
use crate::shop::values::Sku;
use crate::shop::view::Resource;

/// One batch's worth, so that live writes are never far back in the queue.
const ROWS_AT_ONCE: usize = 512;
const MAX_LISTED: usize = 1000;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct ImportReport {
    pub dry_run: bool,
    pub created: u64,
    pub updated: u64,
    pub unchanged: u64,
    /// The first 1,000 products that were created or updated.
    pub changes: Vec<Change>,
    /// How many rows were left out.
    pub problem_count: u64,
    /// The first 1,000 of them.
    pub problems: Vec<Problem>,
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
        let (counter, change) = match result.map(|outcome| outcome.resource) {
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

impl Engine {
    /// If this fails part way, what was loaded stays, and importing again does the rest.
    pub async fn import(
        self: &Arc<Self>,
        sheet: Sheet,
        dry_run: bool,
        mut progress: impl FnMut(usize),
    ) -> Result<ImportReport> {
        let Sheet { listings, mut problems } = sheet;
        let problem_count = problems.len() as u64;
        problems.truncate(MAX_LISTED);
        let mut report =
            ImportReport { dry_run, problem_count, problems, ..ImportReport::default() };
        let mut chunks = stream::iter(listings).chunks(ROWS_AT_ONCE);
        while let Some(chunk) = chunks.next().await {
            let (rows, requests): (Vec<_>, Vec<Request>) = chunk
                .into_iter()
                .map(|(row, listing)| {
                    ((row, listing.sku.clone()), Command::Import(Box::new(listing)).into())
                })
                .unzip();
            let results = if dry_run {
                self.rehearse(&requests).await?
            } else {
                self.write_all(requests).await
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

    /// Whether the request has been carried out already, under its idempotency key.
    pub async fn is_repeat(&self, request: &Request) -> Result<bool> {
        let outcome = self.rehearse(std::slice::from_ref(request)).await?.pop().transpose()?;
        Ok(outcome.is_some_and(|outcome| outcome.replayed))
    }

    /// Decides the requests as a batch would, and writes nothing.
    async fn rehearse(&self, requests: &[Request]) -> Result<Vec<Result<Outcome>>> {
        let mut session = self.store.session().await?;
        let standing = session.standing().await?;
        let mut ledger = self.ledger(&mut session, &standing).await?;
        let mut results: Vec<_> = requests.iter().map(|_| None).collect();
        let mut wanted: Vec<_> = requests.iter().flat_map(Request::needs).collect();
        while !wanted.is_empty() {
            supply(&mut session, &mut ledger, std::mem::take(&mut wanted)).await?;
            for (request, result) in
                requests.iter().zip(&mut results).filter(|(_, result)| result.is_none())
            {
                match request.decide(&mut ledger) {
                    Ok(outcome) => *result = Some(Ok(outcome)),
                    Err(Stop::Refused(refusal)) => *result = Some(Err(refusal.into())),
                    Err(Stop::Needs(needs)) => wanted.extend(needs),
                }
            }
        }
        Ok(results.into_iter().flatten().collect())
    }
}
