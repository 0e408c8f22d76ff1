//! The row of a rebuild or an audit. It is a record so that starting one takes the write path and an
//! Idempotency-Key, as every write does. `jobs` does the work.

pub mod start;

use serde::Serialize;
use strum::{EnumString, IntoStaticStr};
use utoipa::ToSchema;

use crate::values::{CartId, Time, Token};

#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum JobKind {
    Rebuild,
    Audit,
}

impl JobKind {
    pub fn id(self) -> Token {
        Token::const_new(self.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobState {
    Running,
    Done,
    Failed,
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
