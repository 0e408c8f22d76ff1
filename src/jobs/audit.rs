//! Compares what Redis and this instance have with MySQL, and repairs what differs.

use std::sync::Arc;
use std::time::Duration;

use crate::cache::Found;
use crate::engine::{Engine, Error, Lease, Result};
use crate::shop::command::Command;
use crate::shop::records::Key;

const GENTLE_KEYS: usize = 100;
const GENTLE_PAUSE: Duration = Duration::from_millis(100);
const REST_BETWEEN_PASSES: Duration = Duration::from_secs(30);

/// Repairs those of `keys` whose entries are wrong, and returns them.
pub async fn audit(engine: &Arc<Engine>, lease: &Lease, mut keys: Vec<Key>) -> Result<Vec<Key>> {
    keys.sort_unstable();
    keys.dedup();
    let cached = lease.space.inspect(&keys).await?;
    let stored = engine.store.session().await?.load(&[], &keys).await?.plain;
    engine.metrics.audited.inc_by(keys.len() as u64);
    let (suspects, first_look): (Vec<_>, Vec<_>) = stored
        .into_iter()
        .zip(cached)
        .filter(|((_, stored), cached)| match cached {
            Found::Value(value) => value.record().as_ref() != Some(stored),
            Found::Garbage => true,
            Found::Absent | Found::Claimed => false,
        })
        .map(|((key, _), cached)| (key, cached))
        .unzip();

    // A write in between would have replaced the entry before it committed, so an entry that
    // is still the same publish is really wrong. That is true only while its epoch is on.
    let second_look = lease.space.inspect(&suspects).await?;
    if engine.lease().is_none_or(|now| now.epoch.id != lease.epoch.id) {
        return Err(Error::Unavailable("the cache went off during the audit".into()));
    }
    let looks = first_look.into_iter().zip(second_look);
    let diverged: Vec<_> = suspects
        .into_iter()
        .zip(looks)
        .filter(|(_, (first, second))| first == second)
        .map(|(key, _)| key)
        .collect();
    for key in &diverged {
        tracing::warn!(kind = ?key.kind, id = ?key.id, "repairing a cached entry that differs from MySQL");
    }
    engine.metrics.diverged.inc_by(diverged.len() as u64);
    engine.carry_out(diverged.iter().cloned().map(Command::Refresh).collect()).await?;
    Ok(diverged)
}

/// One slow pass over the epoch's keys.
pub async fn audit_gently(engine: &Arc<Engine>) -> Result<()> {
    tokio::time::sleep(REST_BETWEEN_PASSES).await;
    let Some(lease) = engine.lease() else { return Ok(()) };
    let mut scan = lease.space.scan(GENTLE_KEYS);
    while let Some(keys) = scan.next().await? {
        // Other programs' keys in the same Redis cost only the scan.
        let pause = GENTLE_PAUSE * keys.len().max(5) as u32 / GENTLE_KEYS as u32;
        if !keys.is_empty() {
            audit(engine, &lease, keys).await?;
        }
        tokio::time::sleep(pause).await;
    }
    Ok(())
}

/// One slow pass over this instance's copy of the catalog, for edits that the binlog did not tell of.
pub async fn audit_catalog_copy(engine: &Engine) -> Result<()> {
    let Some(copy) = engine.copies.newest() else { return Ok(()) };
    let mut entries = copy.entries();
    loop {
        let mut kept: Vec<_> = entries.by_ref().take(GENTLE_KEYS).collect();
        if kept.is_empty() {
            return Ok(());
        }
        kept.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let keys: Vec<_> = kept.iter().map(|(key, _)| key.clone()).collect();
        let mut session = engine.store.session().await?;
        let loaded = session.load(&[], &keys).await?;
        // This catches the copy up, which takes out of it whatever cartd itself has changed.
        let ledger = engine.ledger(&mut session, &loaded.server_state).await?;
        drop(session);
        if ledger.catalog.id != copy.id {
            return Ok(());
        }
        let is_wrong = |((key, kept), (_, stored)): &(_, (_, _))| {
            kept != stored && copy.get(key).as_ref() == Some(kept)
        };
        if let Some(((key, _), _)) = kept.into_iter().zip(loaded.plain).find(is_wrong) {
            tracing::warn!(kind = ?key.kind, id = ?key.id, "reading the catalog afresh, as it differs from MySQL");
            engine.copies.forget();
            return Ok(());
        }
        tokio::time::sleep(GENTLE_PAUSE).await;
    }
}
