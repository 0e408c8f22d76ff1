//! Finds the records that background work must look at. The write path does the changing.

use super::sql::sql;
use super::{Result, Session};
use crate::shop::cart::erase::IdleRules;
use crate::shop::job::{Job, JobKind};
use crate::values::{CartId, OrderId, Time, Token};

/// Part of a walk through a whole table. Walking saves every write the cost of an index on its time.
pub struct ScanPage {
    pub found: Vec<Token>,
    /// Where to go on from, or `None` at the end of the table.
    pub next: Option<Token>,
}

const SCAN_PAGE_ROWS: usize = 2000;

impl Session {
    /// In the order of their ends, leaving out those that another instance has locked.
    pub async fn lapsed_orders(
        &mut self,
        after: &(Time, OrderId),
        limit: usize,
    ) -> Result<Vec<(Time, OrderId)>> {
        // The total is there so that the row is read, and its lock is seen.
        let select = sql(
            "SELECT expires_at, id, total FROM orders FORCE INDEX (by_status) \
             WHERE status = 'pending' AND expires_at <= NOW(3) \
             AND (expires_at > ? OR (expires_at = ? AND id > ?)) \
             ORDER BY expires_at, id LIMIT ? FOR UPDATE SKIP LOCKED",
            &[&after.0, &after.0, &after.1, &limit],
        );
        let rows = self.rows(select).await?.into_iter();
        Ok(rows.map(|mut row| (row.time(), OrderId::stored(row.text()))).collect())
    }

    /// `select` gives ids in order, and whether each is wanted.
    async fn scan_page(&mut self, select: super::sql::Script) -> Result<ScanPage> {
        let rows: Vec<_> =
            self.rows(select).await?.into_iter().map(|mut row| (row.text(), row.flag())).collect();
        let next = rows.last().filter(|_| rows.len() == SCAN_PAGE_ROWS).map(|(id, _)| id.clone());
        Ok(ScanPage {
            found: rows.into_iter().filter(|(_, wanted)| *wanted).map(|(id, _)| id).collect(),
            next,
        })
    }

    pub async fn idle_carts(
        &mut self,
        after: &str,
        rules: IdleRules,
        now: Time,
    ) -> Result<ScanPage> {
        self.scan_page(sql(
            "SELECT id, updated_at <= ? OR (updated_at <= ? AND NOT abandoned \
                 AND EXISTS (SELECT 1 FROM cart_items WHERE cart_id = carts.id)) \
             FROM carts WHERE id > ? ORDER BY id LIMIT ?",
            &[
                &now.minus(rules.expire_after),
                &now.minus(rules.abandon_after),
                &after,
                &SCAN_PAGE_ROWS,
            ],
        ))
        .await
    }

    pub async fn old_receipts(&mut self, after: &str, cutoff: Time) -> Result<ScanPage> {
        let select =
            "SELECT id, used_at < ? FROM idempotency_keys WHERE id > ? ORDER BY id LIMIT ?";
        self.scan_page(sql(select, &[&cutoff, &after, &SCAN_PAGE_ROWS])).await
    }

    pub async fn cart_ids(&mut self, after: &str, limit: usize) -> Result<Vec<CartId>> {
        let select =
            sql("SELECT id FROM carts WHERE id > ? ORDER BY id LIMIT ?", &[&after, &limit]);
        Ok(self.rows(select).await?.into_iter().map(|mut row| CartId::stored(row.text())).collect())
    }

    /// Counts in steps, so that no one statement runs into the deadline.
    pub async fn count_carts(&mut self) -> Result<i64> {
        const STEP: i64 = 100_000;
        let (mut total, mut after) = (0, Token::default());
        loop {
            let select = "SELECT COUNT(*), MAX(id) FROM (SELECT id FROM carts WHERE id > ? ORDER BY id LIMIT ?) step";
            let row = self.first(sql(select, &[&after, &STEP])).await?;
            let (count, last) = row.map(|mut row| (row.number(), row.text())).unwrap_or_default();
            total += count;
            after = last;
            if count < STEP {
                return Ok(total);
            }
        }
    }

    pub async fn is_job_running(&mut self, kind: JobKind) -> Result<bool> {
        let select =
            sql("SELECT 1 FROM cache_jobs WHERE kind = ? AND state = 'running'", &[&kind.id()]);
        Ok(self.first(select).await?.is_some())
    }

    pub async fn save_progress(&mut self, kind: JobKind, job: &Job) -> Result<()> {
        let update = sql(
            "UPDATE cache_jobs SET state = ?, done = ?, total = ?, diverged = ?, findings = ?, error = ?, resume_after = ? \
             WHERE kind = ? AND started_at = ? AND state = 'running'",
            &[
                &job.state,
                &job.done,
                &job.total,
                &job.diverged,
                &job.findings,
                &job.error,
                &job.resume_after,
                &kind.id(),
                &job.started_at,
            ],
        );
        self.execute(update).await
    }
}
