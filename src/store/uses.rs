//! The uses of discounts that orders append.

use std::collections::BTreeMap;

use super::connection::sets;
use super::fields::Fields;
use super::records::FOR_SHARE;
use super::sql::{KEYS_PER_STATEMENT, Script, Shape};
use super::{Error, Result, Session};
use crate::shop::discount::UseChange;
use crate::values::Code;

const CHANGES: &Shape =
    &Shape { table: "discount_use_changes", key: &[], columns: &["code", "delta"], zeros: &[] };

/// One row for each discount, however many orders there are.
fn add_sums<'a>(script: &mut Script, changes: impl Iterator<Item = (&'a Code, i64)>) -> Vec<Code> {
    let mut sums = BTreeMap::<_, i64>::new();
    changes.for_each(|(code, delta)| *sums.entry(code).or_default() += delta);
    sums.retain(|_, sum| *sum != 0);
    script.insert(CHANGES).each(&sums, |rows, (code, sum)| rows.push(&[code, sum]));
    sums.into_keys().cloned().collect()
}

/// Keeps the limits of the discounts that orders have used from changing before those orders commit.
/// The lock is a shared one, so it holds up an operator's change and no other order.
pub(super) struct SeenLimits<'a>(BTreeMap<&'a str, i64>);

impl<'a> SeenLimits<'a> {
    /// It must start the script, so that it does not see what the batch itself does to a discount.
    pub fn lock(script: &mut Script, changes: &[&'a UseChange]) -> Self {
        let mut revisions = BTreeMap::new();
        for UseChange { discount, if_revision, .. } in changes {
            if let Some(revision) = *if_revision {
                revisions
                    .entry(&**discount)
                    .and_modify(|seen| *seen = revision.min(*seen))
                    .or_insert(revision);
            }
        }
        if !revisions.is_empty() {
            let select =
                "SELECT code, revision FROM discounts FORCE INDEX (PRIMARY) WHERE code IN (?)";
            script.add(select, &[&Vec::from_iter(revisions.keys()).as_slice()]).and(FOR_SHARE, &[]);
        }
        add_sums(script, changes.iter().map(|change| (&change.discount, change.delta)));
        Self(revisions)
    }

    /// Given the results of the script, fails if one of the discounts has changed since it was read.
    pub fn check(self, sets: &mut [Vec<Fields>]) -> Result<()> {
        let mut rows = sets.iter_mut().take(usize::from(!self.0.is_empty())).flatten();
        let is_newer =
            |row: &mut Fields| self.0.get(&*row.text()).is_some_and(|seen| row.number() > *seen);
        if rows.any(is_newer) { Err(Error::Conflict) } else { Ok(()) }
    }
}

impl Session {
    /// Replaces the appended rows with their sums, and returns the discounts that have a sum left.
    pub async fn sum_use_changes(&mut self) -> Result<Vec<Code>> {
        const OLDEST: &str = "SELECT id, code, delta FROM discount_use_changes FORCE INDEX (PRIMARY) ORDER BY id LIMIT ?";
        if self.first(super::sql::sql(OLDEST, &[&1_i64])).await?.is_none() {
            return Ok(Vec::new());
        }
        let mut script = self.begin();
        script.add(OLDEST, &[&KEYS_PER_STATEMENT]).and(" FOR UPDATE SKIP LOCKED", &[]);
        let [_, rows] = sets(self.run(&script).await?);
        let (ids, changes): (Vec<_>, Vec<_>) = rows
            .into_iter()
            .map(|mut row| (row.number(), (Code::stored(row.text()), row.number())))
            .unzip();
        let mut script = Script::default();
        const BY_ID: &Shape = &Shape { key: &["id"], ..*CHANGES };
        script.delete(BY_ID).each(&ids, |rows, id| rows.push(&[id]));
        let left = add_sums(&mut script, changes.iter().map(|(code, delta)| (code, *delta)));
        self.execute(script).await?;
        self.commit().await.map(|()| left)
    }
}
