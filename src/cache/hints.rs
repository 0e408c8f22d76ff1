//! A short log in Redis of which records have changed. It only tells waiting reads when to look again.

use redis::Value;

use super::{Result, Space};
use crate::shop::records::Key;

/// The transactions that the log remembers. A reader that falls further behind has missed some.
const LENGTH: usize = 256;
const TTL_MS: i64 = 3_600_000;

/// Stands for a key, and says nothing about a person.
pub type Hint = u32;

pub fn hint(key: &Key) -> Hint {
    xxhash_rust::xxh3::xxh3_64_with_seed(key.id.as_bytes(), key.kind as u64) as Hint
}

/// The epoch, and the last entry that was read.
pub type HintCursor = Option<(i64, String)>;

impl Space {
    pub async fn send_hints(&self, hints: &[Hint]) -> Result<()> {
        let ((shard, name), mut commands) = (self.own_key("hints"), redis::pipe());
        let hints: Vec<_> = hints.iter().flat_map(|hint| hint.to_le_bytes()).collect();
        commands
            .cmd("XADD")
            .arg((&name, "MAXLEN", "~", LENGTH, "*", "keys", hints))
            .pexpire(&name, TTL_MS);
        Value::Array(shard.node.send(&commands).await?).extract_error()?;
        Ok(())
    }

    /// The hints after `cursor`, or `None` if some may have been missed.
    pub async fn receive_hints(&self, cursor: &mut HintCursor) -> Result<Option<Vec<Hint>>> {
        let (shard, name) = self.own_key("hints");
        let from =
            cursor.as_ref().filter(|(epoch, _)| *epoch == self.epoch_id).map_or("-", |(_, id)| id);
        let reply = shard.node.ask(redis::cmd("XRANGE").arg((name, from, "+"))).await?;
        let entries: Vec<(String, Vec<Vec<u8>>)> =
            redis::from_redis_value(reply).map_err(redis::RedisError::from)?;
        // The entry at the cursor comes again, which shows that none after it has been trimmed.
        let [first, last] =
            [entries.first(), entries.last()].map(|entry| Some((self.epoch_id, entry?.0.clone())));
        if std::mem::replace(cursor, last) != first {
            return Ok(None);
        }
        let bytes = entries.iter().skip(1).filter_map(|(_, fields)| fields.last());
        Ok(Some(
            bytes.flat_map(|bytes| bytes.as_chunks().0).copied().map(Hint::from_le_bytes).collect(),
        ))
    }
}
