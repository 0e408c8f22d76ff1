//! Receipts for idempotency keys, and the jobs that operators start.

use super::Stored;
use crate::shop::command::Receipt;
use crate::shop::job::{Job, JobState};
use crate::shop::values::OrderId;
use crate::store::fields::{Fields, Reading};
use crate::store::sql::{Rows, Shape};

impl Stored for Receipt {
    const ROW: &'static Shape = &Shape {
        table: "idempotency_keys",
        key: &["id"],
        columns: &["fingerprint", "order_id", "created"],
    };

    fn read(row: &mut Fields) -> Reading<Self> {
        Ok(Self {
            fingerprint: row.text(),
            order: row.text_or_null().map(OrderId::stored),
            created: row.flag(),
        })
    }

    fn write(&self, id: &str, rows: &mut Rows<'_>) {
        rows.push(&[&id, &self.fingerprint, &self.order, &self.created]);
    }
}

impl Stored for Job {
    const ROW: &'static Shape = &Shape {
        table: "cache_jobs",
        key: &["kind"],
        columns: &[
            "state",
            "done",
            "total",
            "diverged",
            "findings",
            "error",
            "started_at",
            "resume_after",
            "carts",
        ],
    };

    fn read(row: &mut Fields) -> Reading<Self> {
        Ok(Self {
            state: row.choice(&JobState::ALL, JobState::as_str)?,
            done: row.number(),
            total: row.number(),
            diverged: row.number(),
            findings: row.json().unwrap_or_default(),
            error: row.text_or_null().map(Into::into),
            started_at: row.time(),
            resume_after: row.text().into(),
            carts: row.json(),
        })
    }

    fn write(&self, id: &str, rows: &mut Rows<'_>) {
        let Self { state, done, total, diverged, findings, error, started_at, resume_after, carts } =
            self;
        let findings = serde_json::json!(findings).to_string();
        let carts = carts.as_ref().map(|carts| serde_json::json!(carts).to_string());
        rows.push(&[
            &id,
            &state.as_str(),
            done,
            total,
            diverged,
            &findings,
            error,
            started_at,
            resume_after,
            &carts,
        ]);
    }
}
