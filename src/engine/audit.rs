//! Compares what Redis and this instance hold with MySQL, and repairs what differs.

use std::sync::Arc;
use std::time::Duration;

use super::epoch::Lease;
use super::{Engine, Error, Result};
use crate::cache::Found;
use crate::shop::command::Command;
use crate::shop::record::Key;

const GENTLE_KEYS: usize = 100;
const GENTLE_PAUSE: Duration = Duration::from_millis(100);
const REST_BETWEEN_PASSES: Duration = Duration::from_secs(30);

impl Engine {
    /// Repairs those of `keys` whose entries are wrong, and returns them.
    pub(super) async fn audit(
        self: &Arc<Self>,
        lease: &Lease,
        mut keys: Vec<Key>,
    ) -> Result<Vec<Key>> {
        keys.sort_unstable();
        keys.dedup();
        let cached = lease.space.inspect(&keys).await?;
        let stored = self.store.session().await?.load(&[], &keys).await?.plain;
        self.metrics.audited.inc_by(keys.len() as u64);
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
        // is still the same publish is really wrong. That holds only while its epoch is on.
        let second_look = lease.space.inspect(&suspects).await?;
        if self.lease().is_none_or(|now| now.epoch.id != lease.epoch.id) {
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
        self.metrics.diverged.inc_by(diverged.len() as u64);
        self.carry_out(diverged.iter().cloned().map(Command::Refresh).collect()).await?;
        Ok(diverged)
    }

    /// One slow pass over the epoch's keys.
    pub(super) async fn audit_gently(self: &Arc<Self>) -> Result<()> {
        tokio::time::sleep(REST_BETWEEN_PASSES).await;
        let Some(lease) = self.lease() else { return Ok(()) };
        let mut scan = lease.space.scan(GENTLE_KEYS);
        while let Some(keys) = scan.next().await? {
            // Other programs' keys in the same Redis cost only the scan.
            let pause = GENTLE_PAUSE * keys.len().max(5) as u32 / GENTLE_KEYS as u32;
            if !keys.is_empty() {
                self.audit(&lease, keys).await?;
            }
            tokio::time::sleep(pause).await;
        }
        Ok(())
    }

    /// One slow pass over this instance's copy of the catalog, for edits that the binlog did not tell of.
    pub(super) async fn audit_catalog_copy(&self) -> Result<()> {
        let Some(copy) = self.copies.newest() else { return Ok(()) };
        let mut entries = copy.entries();
        loop {
            let mut kept: Vec<_> = entries.by_ref().take(GENTLE_KEYS).collect();
            if kept.is_empty() {
                return Ok(());
            }
            kept.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            let keys: Vec<_> = kept.iter().map(|(key, _)| key.clone()).collect();
            let mut session = self.store.session().await?;
            let loaded = session.load(&[], &keys).await?;
            // This catches the copy up, which takes out of it whatever cartd itself has changed.
            let ledger = self.ledger(&mut session, &loaded.standing).await?;
            drop(session);
            if ledger.catalog().id != copy.id {
                return Ok(());
            }
            let is_wrong = |((key, kept), (_, stored)): &(_, (_, _))| {
                kept != stored && copy.get(key).as_ref() == Some(kept)
            };
            if let Some(((key, _), _)) = kept.into_iter().zip(loaded.plain).find(is_wrong) {
                tracing::warn!(kind = ?key.kind, id = ?key.id, "reading the catalog afresh, as it differs from MySQL");
                self.copies.forget();
                return Ok(());
            }
            tokio::time::sleep(GENTLE_PAUSE).await;
        }
    }
}
