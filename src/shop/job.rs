//! A rebuild or an audit of the cache. It is a row, so that any instance can run it or report on it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ledger::{Ledger, Ruling};
use super::refusal::Refusal;
use super::values::{CartId, Time, Token};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobKind {
    Rebuild,
    Audit,
}

impl JobKind {
    pub fn id(self) -> Token {
        Token::const_new(match self {
            Self::Rebuild => "rebuild",
            Self::Audit => "audit",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Running,
    Done,
    Failed,
}

impl JobState {
    pub const ALL: [Self; 3] = [Self::Running, Self::Done, Self::Failed];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Done => "done",
            Self::Failed => "failed",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Job {
    pub state: JobState,
    pub done: i64,
    pub total: i64,
    /// The cached entries that differed from MySQL, and the books that did not add up.
    pub diverged: i64,
    /// The first 20 of those, in words.
    pub findings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub started_at: Time,
    /// The carts to work on, if not all.
    #[serde(skip)]
    pub carts: Option<Vec<CartId>>,
    /// The last cart that a rebuild finished, so that another instance can go on from there.
    #[serde(skip)]
    pub resume_after: String,
}

impl Job {
    const MAX_FINDINGS: usize = 20;

    pub fn report(&mut self, finding: String) {
        self.diverged += 1;
        if self.findings.len() < Self::MAX_FINDINGS {
            self.findings.push(finding);
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobInput {
    /// Only these carts. If left out, everything.
    pub carts: Option<Vec<CartId>>,
}

pub fn start(ledger: &mut Ledger, kind: JobKind, input: &JobInput) -> Ruling {
    if ledger.lock::<Job>(&kind.id())?.is_some_and(|job| job.state == JobState::Running) {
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
    ledger.put(&kind.id(), job);
    Ok(())
}
