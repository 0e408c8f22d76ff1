//! The event feed. Events get their numbers after they commit, so a cursor never skips one.

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::connection::sets;
use super::sql::{Script, Shape, sql};
use super::{Result, Session};
use crate::shop::event::Event;
use crate::values::Time;

/// Bounds a row, and so how much a page of the feed reads beyond what it shows.
const EVENTS_PER_ROW: usize = 256;
const ROWS_PER_STEP: usize = 1000;

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Event)]
pub struct NumberedEvent {
    /// Counts up from 1, with no gaps.
    pub id: i64,
    /// `order.created`, `order.confirmed`, `order.cancelled`, `order.expired`, `order.refunded`,
    /// `stock.depleted`, `stock.short` or `cart.abandoned`.
    pub r#type: String,
    pub timestamp: Time,
    #[schema(value_type = Object)]
    pub data: Box<RawValue>,
}

pub struct Cursors {
    pub numbered: i64,
    pub delivered: i64,
    pub deleted: i64,
}

const BATCHES: &Shape = &Shape {
    table: "event_batches",
    key: &[],
    columns: &["size", "created_at", "events"],
    zeros: &[],
};

pub(super) fn add_events(script: &mut Script, events: &[&Event], now: Time) {
    script.insert(BATCHES).each(events.chunks(EVENTS_PER_ROW), |rows, events| {
        let json = serde_json::to_string(events).expect("an event has only text keys");
        rows.push(&[&events.len(), &now, &json]);
    });
}

impl Session {
    /// Numbers the events that have committed, and says whether more are waiting.
    pub async fn number_events(&mut self) -> Result<bool> {
        const WAITING: &str = "SELECT id, size FROM event_batches FORCE INDEX (by_last_event) WHERE last_event IS NULL ORDER BY id LIMIT ?";
        if self.first(sql(WAITING, &[&1_i64])).await?.is_none() {
            return Ok(false);
        }
        let mut script = self.begin();
        script.add("SELECT last_event FROM event_cursors WHERE name = 'numbered' FOR UPDATE", &[]);
        script.add(WAITING, &[&ROWS_PER_STEP]);
        let [_, mut cursor, waiting] = sets(self.run(&script).await?);
        let mut last_event = cursor.pop().map_or(0, |mut row| row.number());
        let more = waiting.len() == ROWS_PER_STEP;
        let mut script = Script::default();
        for mut row in waiting {
            let id = row.number();
            last_event += row.number();
            script.add("UPDATE event_batches SET last_event = ? WHERE id = ?", &[&last_event, &id]);
        }
        script
            .add("UPDATE event_cursors SET last_event = ? WHERE name = 'numbered'", &[&last_event]);
        self.execute(script).await?;
        self.commit().await?;
        Ok(more)
    }

    pub async fn event_cursors(&mut self) -> Result<Cursors> {
        let mut rows = self
            .rows(sql("SELECT last_event FROM event_cursors ORDER BY name", &[]))
            .await?
            .into_iter();
        let mut next = || rows.next().map_or(0, |mut row| row.number());
        Ok(Cursors { deleted: next(), delivered: next(), numbered: next() })
    }

    pub async fn events_after(&mut self, after: i64, limit: usize) -> Result<Vec<NumberedEvent>> {
        #[derive(serde::Deserialize)]
        struct Stored {
            r#type: String,
            data: Box<RawValue>,
        }
        let last = after.saturating_add((limit + EVENTS_PER_ROW) as i64);
        let select = sql(
            "SELECT last_event - size, created_at, events FROM event_batches FORCE INDEX (by_last_event) \
             WHERE last_event > ? AND last_event < ? ORDER BY last_event",
            &[&after, &last],
        );
        let events = self.rows(select).await?.into_iter().flat_map(|mut row| {
            let (before, timestamp) = (row.number(), row.time());
            let stored = row.json::<Vec<Stored>>().unwrap_or_default();
            (before + 1..).zip(stored).map(move |(id, Stored { r#type, data })| NumberedEvent {
                id,
                r#type,
                timestamp,
                data,
            })
        });
        Ok(events.filter(|event| event.id > after).take(limit).collect())
    }

    pub async fn mark_delivered(&mut self, id: i64) -> Result<()> {
        self.execute(sql("UPDATE event_cursors SET last_event = GREATEST(last_event, ?) WHERE name = 'delivered'", &[&id])).await
    }

    /// Deletes the oldest events if they are from before `cutoff`, up to the number `at_most`.
    /// Says whether there were any.
    pub async fn delete_events(&mut self, cutoff: Time, at_most: i64) -> Result<bool> {
        let select = sql(
            "SELECT id, last_event, created_at FROM event_batches FORCE INDEX (by_last_event) \
             WHERE last_event <= ? ORDER BY last_event LIMIT 200",
            &[&at_most],
        );
        let oldest = self
            .rows(select)
            .await?
            .into_iter()
            .map(|mut row| (row.number(), row.number(), row.time()));
        let (ids, numbers): (Vec<_>, Vec<_>) = oldest
            .take_while(|(.., created_at)| *created_at < cutoff)
            .map(|(id, last_event, _)| (id, last_event))
            .unzip();
        let Some(last_event) = numbers.last() else { return Ok(false) };
        // The cursor moves first, so that a reader is never shown a gap without being told.
        let mut script = sql(
            "UPDATE event_cursors SET last_event = GREATEST(last_event, ?) WHERE name = 'deleted'",
            &[last_event],
        );
        const BY_ID: &Shape = &Shape { key: &["id"], ..*BATCHES };
        script.delete(BY_ID).each(&ids, |rows, id| rows.push(&[id]));
        self.execute(script).await?;
        Ok(true)
    }
}
