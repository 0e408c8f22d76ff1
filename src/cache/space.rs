//! The keys of one epoch: read, claim and publish.

use std::sync::Arc;

use futures_util::future::try_join_all;
use redis::{Pipeline, Value};

use super::entry::{self, Found};
use super::layout::{Layout, Shard};
use super::node::is_error;
use super::{Error, Result};
use crate::retry::Backoff;
use crate::shop::records::{Key, Kind, Record};

// No safety argument uses these. They only free memory, and keys that a dead instance had claimed.
const CLAIM_TTL_MS: u32 = 2000;
const VALUE_TTL_MS: u32 = 3_600_000;
const NO_RECORD_TTL_MS: u32 = 60_000;

/// Bounds the memory of an instance's copy of the stock, which starts afresh with each stamp.
const STAMP_TTL_MS: u32 = 1000;

const PUBLISH_TRIES: u32 = 4;
/// Redis takes time by the square of the keys in one WATCH, and one changed key aborts them all.
const KEYS_PER_WATCH: usize = 128;

#[derive(Clone)]
pub struct Space {
    pub epoch_id: i64,
    layout: Arc<Layout>,
    /// The start of this epoch's keys, for each shard.
    prefixes: Arc<[String]>,
}

/// The right to publish under the keys that were claimed. Its token was sent once, and never again.
pub struct Claim {
    pub space: Space,
    pub token: u64,
}

/// A random value on each shard, which a writer deletes as it claims a stock key. So stock that was
/// read with a stamp is still right for as long as that stamp is there.
pub type StockStamp = Vec<Vec<u8>>;

/// A walk through one epoch's keys.
pub struct Scan<'a> {
    space: &'a Space,
    /// How many of Redis's keys each step looks at.
    effort: usize,
    shard: usize,
    position: u64,
}

/// The keys that one shard holds: for each, its place in the caller's list and its name in Redis.
type Names = Vec<(usize, String)>;

fn names(names: &[(usize, String)]) -> Vec<&str> {
    names.iter().map(|(_, name)| name.as_str()).collect()
}

fn has_stock<'a>(mut keys: impl Iterator<Item = &'a Key>) -> bool {
    keys.any(|key| key.kind == Kind::Stock)
}

fn add_claims(commands: &mut Pipeline, keys: &Names, token: u64, condition: Option<&str>) {
    for (_, name) in keys {
        commands.cmd("SET").arg((
            name,
            &entry::claim(name, token)[..],
            "PX",
            CLAIM_TTL_MS,
            condition,
        ));
    }
}

fn found(name: &str, reply: Value) -> Result<Found> {
    Ok(match reply {
        Value::BulkString(bytes) => entry::decode(name, bytes),
        reply if is_error(&reply, "WRONGTYPE") => Found::Garbage,
        reply => reply.extract_error().map(|_| Found::Absent)?,
    })
}

fn elements(reply: Option<Value>) -> Result<Vec<Value>> {
    match reply.unwrap_or_default() {
        Value::Array(elements) => Ok(elements),
        other => {
            Err(Error::Failed(format!("expected a list, and got {:?}", other.extract_error()?)))
        }
    }
}

impl Shard {
    /// The replies count only if the server that gave them is still this epoch's primary.
    async fn call(&self, commands: Pipeline) -> Result<Vec<Value>> {
        let (replies, replid) = self.node.identify_after(commands).await?;
        if replid != self.replid {
            self.node.forget_connections();
            return Err(Error::Identity);
        }
        Ok(replies)
    }
}

impl Space {
    pub fn new(layout: Arc<Layout>, epoch_id: i64) -> Self {
        let prefixes =
            layout.shards.iter().map(|shard| format!("{}{epoch_id:016x}:", shard.prefix)).collect();
        Self { epoch_id, layout, prefixes }
    }

    fn by_shard<'a>(
        &self,
        keys: impl Iterator<Item = &'a Key>,
    ) -> impl Iterator<Item = (&Shard, Names)> {
        let mut groups = vec![Names::new(); self.prefixes.len()];
        for (place, key) in keys.enumerate() {
            let shard =
                (xxhash_rust::xxh3::xxh3_64(key.id.as_bytes()) % groups.len() as u64) as usize;
            groups[shard]
                .push((place, [&*self.prefixes[shard], key.kind.into(), ":", &key.id].concat()));
        }
        self.layout.shards.iter().zip(groups)
    }

    /// A key of this epoch that holds no record, and its shard.
    pub(super) fn own_key(&self, name: &str) -> (&Shard, String) {
        (&self.layout.shards[0], format!("{}{name}", self.prefixes[0]))
    }

    fn stamp_name(&self, shard: &Shard) -> String {
        format!("{}{:016x}:stock_stamp", shard.prefix, self.epoch_id)
    }

    /// Sends each shard the commands for its keys, all shards at once.
    async fn call<'a>(
        &self,
        keys: impl Iterator<Item = &'a Key>,
        build: impl Fn(&mut Pipeline, &Shard, &Names),
    ) -> Result<Vec<(Names, Vec<Value>)>> {
        let shards = self.by_shard(keys).filter(|(_, names)| !names.is_empty());
        try_join_all(shards.map(|(shard, names)| {
            let mut commands = Pipeline::new();
            build(&mut commands, shard, &names);
            async move { Ok((names, shard.call(commands).await?)) }
        }))
        .await
    }

    /// A key of the wrong type reads as absent. A call for stock makes a stamp if there is none.
    pub async fn get(&self, keys: &[Key]) -> Result<(Vec<Found>, Option<StockStamp>)> {
        let makes_stamp = has_stock(keys.iter());
        let shards = try_join_all(self.by_shard(keys.iter()).map(|(shard, keys)| async move {
            let (mut commands, stamp) = (Pipeline::new(), self.stamp_name(shard));
            if makes_stamp {
                let new = entry::claim(&stamp, rand::random());
                commands.cmd("SET").arg((&stamp, &new[..], "NX", "PX", STAMP_TTL_MS));
            }
            commands.cmd("MGET").arg(names(&keys)).arg(&stamp);
            let mut values = elements(shard.call(commands).await?.pop())?;
            let stamp = match values.pop() {
                Some(Value::BulkString(bytes)) => Some(bytes)
                    .filter(|bytes| entry::decode(&stamp, bytes.clone()) == Found::Claimed),
                _ => None,
            };
            Result::Ok(((keys, values), stamp))
        }));
        let (values, stamps): (_, Vec<_>) = shards.await?.into_iter().unzip();
        Ok((Self::gather(keys.len(), values)?, stamps.into_iter().collect()))
    }

    /// As `get`, but slower, and a key of the wrong type reads as garbage.
    pub async fn inspect(&self, keys: &[Key]) -> Result<Vec<Found>> {
        let get_each = |commands: &mut Pipeline, _: &Shard, keys: &Names| {
            keys.iter().for_each(|(_, name)| _ = commands.cmd("GET").arg(name))
        };
        Self::gather(keys.len(), self.call(keys.iter(), get_each).await?)
    }

    fn gather(count: usize, shards: Vec<(Names, Vec<Value>)>) -> Result<Vec<Found>> {
        let mut all = vec![Found::Absent; count];
        for ((place, name), reply) in
            shards.into_iter().flat_map(|(names, replies)| names.into_iter().zip(replies))
        {
            all[place] = found(&name, reply)?;
        }
        Ok(all)
    }

    /// A writer's invalidation. `Ok` means that no key holds its old value any longer.
    pub async fn claim(&self, keys: &[&Key]) -> Result<Claim> {
        let (token, ends_stamp) = (rand::random(), has_stock(keys.iter().copied()));
        let claim = |commands: &mut Pipeline, shard: &Shard, keys: &Names| {
            add_claims(commands, keys, token, None);
            // After the claims, so that no later stamp can cover the old values.
            if ends_stamp {
                commands.cmd("DEL").arg(self.stamp_name(shard));
            }
        };
        let mut unclaimed = Vec::new();
        for (names, replies) in self.call(keys.iter().copied(), claim).await? {
            for (place, reply) in replies.into_iter().enumerate() {
                match names.get(place).filter(|_| is_error(&reply, "OOM")) {
                    Some((place, _)) => unclaimed.push(keys[*place]),
                    None => drop(reply.extract_error()?),
                }
            }
        }
        // A Redis that is full still deletes. With no token in them, these keys are not published.
        let delete = |commands: &mut Pipeline, shard: &Shard, keys: &Names| {
            commands.cmd("DEL").arg(names(keys)).arg(self.stamp_name(shard));
        };
        for (_, replies) in self.call(unclaimed.into_iter(), delete).await? {
            Value::Array(replies).extract_error()?;
        }
        Ok(Claim { space: self.clone(), token })
    }

    /// A filler's claim, which takes only keys that are absent. Returns those that it took, sorted.
    pub async fn claim_absent(&self, keys: &[Key]) -> Result<(Claim, Vec<Key>)> {
        let token = rand::random();
        let shards = self
            .call(keys.iter(), |commands, _, keys| add_claims(commands, keys, token, Some("NX")));
        let replies =
            shards.await?.into_iter().flat_map(|(names, replies)| names.into_iter().zip(replies));
        let won = replies.filter(|(_, reply)| *reply == Value::Okay);
        let mut won: Vec<_> = won.map(|((place, _), _)| keys[place].clone()).collect();
        won.sort_unstable();
        Ok((Claim { space: self.clone(), token }, won))
    }

    /// Removes keys, whose names may be personal. That is always safe, as any key may be evicted.
    pub async fn remove(&self, keys: &[Key]) -> Result<()> {
        let delete = |commands: &mut Pipeline, _: &Shard, keys: &Names| {
            _ = commands.cmd("DEL").arg(names(keys))
        };
        for (_, replies) in self.call(keys.iter(), delete).await? {
            Value::Array(replies).extract_error()?;
        }
        Ok(())
    }

    pub fn scan(&self, effort: usize) -> Scan<'_> {
        Scan { space: self, effort, shard: 0, position: 0 }
    }

    /// Adds to this epoch's count of hits and misses over all instances, and returns it.
    pub async fn count_reads(&self, hits: u64, misses: u64) -> Result<(u64, u64)> {
        let (shard, name) = self.own_key("reads");
        let mut commands = redis::pipe();
        commands
            .hincr(&name, "hits", hits)
            .hincr(&name, "misses", misses)
            .pexpire(&name, VALUE_TTL_MS.into());
        let replies = shard.call(commands).await?;
        let count = |place: usize| redis::from_redis_value_ref(&replies[place]).unwrap_or_default();
        Ok((count(0), count(1)))
    }
}

impl Scan<'_> {
    /// The keys of the next step, of which there may be none, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<Key>>> {
        let Some(prefix) = self.space.prefixes.get(self.shard) else { return Ok(None) };
        let mut scan = redis::cmd("SCAN");
        scan.arg(self.position)
            .arg("MATCH")
            .arg(format!("{prefix}*"))
            .arg("COUNT")
            .arg(self.effort);
        let reply = self.space.layout.shards[self.shard].node.ask(&scan).await?;
        let names: Vec<Vec<u8>>;
        (self.position, names) = redis::from_redis_value(reply).map_err(redis::RedisError::from)?;
        self.shard += usize::from(self.position == 0);
        let key = |name: &Vec<u8>| {
            let (kind, id) = str::from_utf8(name).ok()?.strip_prefix(prefix)?.split_once(':')?;
            Some(Key {
                kind: kind.parse().ok().filter(|kind: &Kind| kind.is_cached())?,
                id: id.into(),
            })
        };
        Ok(Some(names.iter().filter_map(key).collect()))
    }
}

impl Claim {
    pub fn epoch_id(&self) -> i64 {
        self.space.epoch_id
    }

    /// Sets each key that still holds this claim, and returns how often EXEC was aborted.
    /// This only warms the cache, so it is always safe for it to fail.
    pub async fn publish(self, records: &[(Key, Option<Record>)]) -> Result<u32> {
        let shards = self.space.by_shard(records.iter().map(|(key, _)| key));
        let token = self.token;
        let conflicts = try_join_all(shards.map(|(shard, names)| async move {
            let mut conflicts = 0;
            for names in names.chunks(KEYS_PER_WATCH) {
                for failures in 1..=PUBLISH_TRIES {
                    if publish_once(shard, token, names, records).await? {
                        break;
                    }
                    conflicts += 1;
                    Backoff::CONTENTION.wait(failures).await;
                }
            }
            Result::Ok(conflicts)
        }));
        Ok(conflicts.await?.into_iter().sum())
    }
}

/// False if another client changed one of the keys between WATCH and EXEC.
async fn publish_once(
    shard: &Shard,
    token: u64,
    keys: &[(usize, String)],
    records: &[(Key, Option<Record>)],
) -> Result<bool> {
    let mut link = shard.node.link().await?;
    let names = names(keys);
    let mut replies =
        link.send(redis::pipe().cmd("WATCH").arg(&names).cmd("MGET").arg(&names)).await?;
    let held = elements(replies.pop())?;
    // Without the WATCH, the EXEC would overwrite whatever came in between.
    Value::Array(replies).extract_error()?;

    let mut commands = Pipeline::with_capacity(keys.len() + 2);
    commands.cmd("MULTI");
    for ((place, name), held) in keys.iter().zip(held) {
        let record = &records[*place].1;
        if matches!(held, Value::BulkString(bytes) if bytes == entry::claim(name, token))
            && !matches!(record, Some(Record::Unreadable(_)))
        {
            let ttl_ms = if record.is_some() { VALUE_TTL_MS } else { NO_RECORD_TTL_MS };
            commands
                .cmd("SET")
                .arg(name)
                .arg(entry::value(name, token, record))
                .arg("PX")
                .arg(ttl_ms);
        }
    }
    let executed = link.send(commands.cmd("EXEC")).await?.pop();
    link.release();
    Ok(executed != Some(Value::Nil))
}
