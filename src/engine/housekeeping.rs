//! Releases holds that have run out, and clears away what is old.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Engine, Result};
use crate::shop::cart::IdleRules;
use crate::shop::command::{Command, OrderChange};
use crate::shop::values::{CartId, OrderId, Time, Token};
use crate::store::Session;
use crate::store::chores::Stretch;

pub const KEEP_RECEIPTS: Duration = Duration::from_secs(24 * 3600);

/// Small enough that live writes in the same batch hardly notice.
const COMMANDS_AT_ONCE: usize = 256;
const EXPIRY_PATIENCE: Duration = Duration::from_millis(250);
const LEAST_REST: Duration = Duration::from_secs(2);

impl Engine {
    pub(super) async fn expire_holds(self: &Arc<Self>) -> Result<()> {
        let mut after = (Time::default(), OrderId::stored(""));
        loop {
            let lapsed =
                self.store.session().await?.lapsed_orders(&after, COMMANDS_AT_ONCE).await?;
            let expire =
                |(_, id): &(Time, OrderId)| Command::Order(id.clone(), OrderChange::Expire);
            // Those that wait for a lock stay queued, and must not hold up the ones after them.
            let commands: Vec<_> = lapsed.iter().map(expire).collect();
            let _ = tokio::time::timeout(EXPIRY_PATIENCE, self.write_all(commands)).await;
            match lapsed.into_iter().nth(COMMANDS_AT_ONCE - 1) {
                Some(last) => after = last,
                None => return Ok(()),
            }
        }
    }

    pub(super) async fn keep_house(
        self: &Arc<Self>,
        rules: IdleRules,
        keep_events: Duration,
        has_webhook: bool,
    ) -> Result<()> {
        loop {
            let now = self.store.session().await?.standing().await?.now;
            let tidy = |id| Command::TidyCart(CartId::stored(id), rules);
            let mut searching = self.walk(|mut session, after| async move { session.idle_carts(&after, rules, now).await }, tidy).await?;
            let cutoff = now.minus(KEEP_RECEIPTS);
            searching += self
                .walk(
                    |mut session, after| async move { session.old_receipts(&after, cutoff).await },
                    Command::ForgetReceipt,
                )
                .await?;

            let mut session = self.store.session().await?;
            while session.number_events().await? {}
            let cursors = session.event_cursors().await?;
            let deletable = if has_webhook { cursors.delivered } else { cursors.numbered };
            while session.delete_events(now.minus(keep_events), deletable).await? {}
            drop(session);

            // However large the tables are, searching them takes a fiftieth of one connection.
            tokio::time::sleep(LEAST_REST.max(searching * 50)).await;
        }
    }

    /// Sends a command for each id that `find` wants, and returns the time spent finding them.
    async fn walk<F>(
        self: &Arc<Self>,
        find: impl Fn(Session, Token) -> F,
        command: impl Fn(Token) -> Command,
    ) -> Result<Duration>
    where
        F: Future<Output = crate::store::Result<Stretch>>,
    {
        let (mut searching, mut after) = (Duration::ZERO, Some(Token::default()));
        while let Some(start) = after {
            let began = Instant::now();
            let stretch = find(self.store.session().await?, start).await?;
            let took = began.elapsed();
            searching += took;
            for ids in stretch.found.chunks(COMMANDS_AT_ONCE) {
                // One that is locked now is left for the next walk.
                self.write_all(ids.iter().cloned().map(&command).collect::<Vec<_>>()).await;
            }
            tokio::time::sleep(took * 4).await;
            after = stretch.next;
        }
        Ok(searching)
    }
}
