//! Asks for a rebuild or an audit.

use serde::Deserialize;
use utoipa::ToSchema;

use super::{Job, JobKind, JobState};
use crate::shop::records::{Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::CartId;

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobInput {
    /// Only these carts. If left out, everything.
    pub carts: Option<Vec<CartId>>,
}

pub fn start(ledger: &mut Ledger, kind: JobKind, input: &JobInput) -> Ruling {
    let locked = ledger.lock::<Job>(&kind.id())?;
    if locked.record.as_ref().is_some_and(|job| job.state == JobState::Running) {
        return Err(Refusal::JobRunning.into());
    }
    let mut carts = input.carts.clone();
    if let Some(carts) = &mut carts {
        carts.sort_unstable();
        carts.dedup();
    }
    let job = Job {
        state: JobState::Running,
        done: 0,
        total: carts.as_ref().map_or(0, Vec::len) as i64,
        diverged: 0,
        findings: Vec::new(),
        error: None,
        started_at: ledger.now,
        carts,
        resume_after: String::new(),
    };
    ledger.put(&locked, job);
    Ok(())
}
