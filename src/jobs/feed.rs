//! Reads the event feed.

use crate::engine::{Engine, Error, Result};
use crate::store::events::NumberedEvent;

/// The events after `after`, or from the oldest that is kept. Returns the next cursor too.
pub async fn events(
    engine: &Engine,
    after: Option<i64>,
    limit: usize,
) -> Result<(Vec<NumberedEvent>, i64)> {
    let mut session = engine.store.session().await?;
    session.number_events().await?;
    let start = match after {
        Some(after) => after,
        None => session.event_cursors().await?.deleted,
    };
    let events = session.events_after(start, limit).await?;
    if events.first().is_none_or(|event| event.id - 1 != start) {
        let cursors = session.event_cursors().await?;
        if start < cursors.deleted {
            return Err(Error::CursorExpired { after: start, deleted: cursors.deleted });
        }
    }
    let next = events.last().map_or(start, |event| event.id);
    Ok((events, next))
}
