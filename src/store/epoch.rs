//! The one row that says whether the cache is on. Every step names the id that it starts from.

use std::time::Duration;

use compact_str::format_compact;

use super::connection::{IS_WRITABLE, check_writable};
use super::fields::Fields;
use super::sql::{Script, sql};
use super::{Error, Result, Session};
use crate::cache::FORMAT;
use crate::shop::catalog::Catalog;
use crate::values::{Time, Token};

/// The first cool-down. It doubles after each epoch that lasted less than `SHORT_LIVED_MS`.
const FIRST_COOL_DOWN_MS: i64 = 2000;
const MAX_COOL_DOWN_MS: i64 = 32_000;
const SHORT_LIVED_MS: i64 = 10_000;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    serde::Serialize,
    utoipa::ToSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = CacheState)]
pub enum State {
    Draining,
    Off,
    On,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Epoch {
    pub id: i64,
    pub state: State,
    pub redis_id: Token,
    pub mysql_id: Token,
    pub lease: Duration,
}

/// What every batch must know about the server that it runs on.
#[derive(Clone, Debug)]
pub struct ServerState {
    pub epoch: Epoch,
    pub catalog: Catalog,
    pub now: Time,
}

/// Who changed the epoch last, and why.
pub struct Blame<'a> {
    pub instance: &'a str,
    pub reason: &'a str,
}

pub struct EpochStory {
    pub since: Time,
    pub not_before: Time,
    pub held_by: Option<String>,
    pub reason: Option<String>,
}

pub(super) fn add_server_state(script: &mut Script) {
    script.add("SELECT ", &[]).and(IS_WRITABLE, &[]).and(
        ", e.id, e.state, e.redis_id, e.mysql_id, e.lease_ms, c.revision, c.reset_revision, NOW(3) \
         FROM cache_epoch e LEFT JOIN catalog c ON c.id = 'catalog' WHERE e.slot = 1",
        &[],
    );
}

/// Follows the server's id while the cache is on. A release that caches other records then takes
/// the epoch for another server's, and drains it before it writes.
fn format_mark(state: State) -> Token {
    if state == State::On { format_compact!(" {FORMAT}") } else { Token::default() }
}

fn new_id() -> i64 {
    rand::random_range(1..i64::MAX)
}

impl Session {
    pub async fn server_state(&mut self) -> Result<ServerState> {
        Ok(self.load(&[], &[]).await?.server_state)
    }

    pub(super) async fn parse_server_state(
        &mut self,
        rows: Option<Vec<Fields>>,
    ) -> Result<ServerState> {
        let Some(mut row) = rows.into_iter().flatten().next() else {
            // The row was deleted by hand. Leases on it may still run, so the new one must wait them out.
            self.roll_back().await;
            let seed = "INSERT IGNORE INTO cache_epoch (slot, id, state, mysql_id) VALUES (1, ?, 'draining', ?)";
            self.execute(sql(seed, &[&new_id(), self.mysql_id()])).await?;
            return Err(Error::Conflict);
        };
        check_writable(row.flag()).inspect_err(|_| self.abandon())?;
        let id = row.number();
        let state =
            row.choice().map_err(|found| Error::Unfit(format!("cache_epoch has {found}")))?;
        Ok(ServerState {
            epoch: Epoch {
                id,
                state,
                redis_id: row.text(),
                mysql_id: row
                    .text()
                    .strip_suffix(&*format_mark(state))
                    .unwrap_or("another release")
                    .into(),
                lease: Duration::from_millis(row.number().unsigned_abs()),
            },
            catalog: Catalog { revision: row.number(), reset_revision: row.number() },
            now: row.time(),
        })
    }

    pub async fn epoch_story(&mut self) -> Result<EpochStory> {
        let select = sql("SELECT since, not_before, held_by, reason FROM cache_epoch", &[]);
        let mut row = self.first(select).await?.ok_or(Error::Conflict)?;
        Ok(EpochStory {
            since: row.time(),
            not_before: row.time(),
            held_by: row.text_or_null().map(Into::into),
            reason: row.text_or_null().map(Into::into),
        })
    }

    /// Moves from `seen` to `state` under a new id. `rest` may set more, and must end in a condition.
    async fn step(
        &mut self,
        seen: &Epoch,
        state: State,
        rest: impl FnOnce(&mut Script),
    ) -> Result<()> {
        let mut script = sql(
            "UPDATE cache_epoch SET id = ?, state = ?, mysql_id = ?, ",
            &[&new_id(), &state, &(self.mysql_id().clone() + &format_mark(state))],
        );
        rest(&mut script);
        script.and(" AND id = ?", &[&seen.id]);
        self.execute(script).await
    }

    pub async fn drain(&mut self, seen: &Epoch, blame: Blame<'_>) -> Result<()> {
        self.step(seen, State::Draining, |script| {
            if seen.state == State::On {
                script.and(
                    "hold_ms = IF(since > NOW(3) - INTERVAL ? * 1000 MICROSECOND, LEAST(GREATEST(2 * hold_ms, ?), ?), ?), ",
                    &[&SHORT_LIVED_MS, &FIRST_COOL_DOWN_MS, &MAX_COOL_DOWN_MS, &FIRST_COOL_DOWN_MS],
                );
            }
            script.and("since = NOW(3), held_by = LEFT(?, 255), reason = LEFT(?, 255) WHERE TRUE", &[&blame.instance, &blame.reason]);
        })
        .await
    }

    /// Also gives an epoch that is already off a new id.
    pub async fn turn_off(&mut self, seen: &Epoch) -> Result<()> {
        self.step(seen, State::Off, |script| {
            script.and("not_before = NOW(3) + INTERVAL hold_ms * 1000 MICROSECOND WHERE TRUE", &[]);
        })
        .await
    }

    /// Does nothing before the cool-down has passed, or if `redis_id` is not the candidate.
    pub async fn turn_on(&mut self, seen: &Epoch, redis_id: &str) -> Result<()> {
        self.step(seen, State::On, |script| {
            script.and(
                "since = NOW(3), held_by = NULL, reason = NULL WHERE not_before <= NOW(3) AND redis_id = ?",
                &[&redis_id],
            );
        })
        .await
    }

    /// Keeps the cache off for another cool-down, and names the Redis that we reach, if any.
    pub async fn keep_off(
        &mut self,
        seen: &Epoch,
        candidate: Option<&str>,
        blame: Blame<'_>,
    ) -> Result<()> {
        // A shop's very first candidate has no cool-down, unless it takes another one's place.
        let least_cool_down_ms =
            if candidate.is_some() && seen.redis_id.is_empty() { 0 } else { FIRST_COOL_DOWN_MS };
        let update = sql(
            "UPDATE cache_epoch SET redis_id = COALESCE(?, redis_id), held_by = LEFT(?, 255), reason = LEFT(?, 255), \
             not_before = GREATEST(not_before, NOW(3) + INTERVAL GREATEST(hold_ms, ?) * 1000 MICROSECOND) WHERE id = ?",
            &[&candidate, &blame.instance, &blame.reason, &least_cool_down_ms, &seen.id],
        );
        self.execute(update).await
    }
}
