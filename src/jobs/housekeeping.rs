//! Expires the orders whose reservations have run out, and clears away what is old.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::engine::{Engine, Error, Result};
use crate::shop::cart::erase::IdleRules;
use crate::shop::command::{Command, OrderChange};
use crate::shop::stock::history;
use crate::store::{Session, scans::ScanPage};
use crate::values::{CartId, OrderId, Time, Token};

const KEEP_RECEIPTS: Duration = Duration::from_secs(24 * 3600);

/// Small enough that live writes in the same batch hardly notice.
const COMMANDS_AT_ONCE: usize = 256;
const EXPIRY_TIMEOUT: Duration = Duration::from_millis(250);
const LEAST_REST: Duration = Duration::from_secs(2);

pub async fn expire_orders(engine: &Arc<Engine>) -> Result<()> {
    let mut after = (Time::default(), OrderId::stored(""));
    loop {
        let lapsed = engine.store.session().await?.lapsed_orders(&after, COMMANDS_AT_ONCE).await?;
        let expire = |(_, id): &(Time, OrderId)| Command::Order(id.clone(), OrderChange::Expire);
        let (shared, commands) = (engine.clone(), lapsed.iter().map(expire).collect());
        let expiry = engine.background.spawn(async move {
            if let Err(error) = shared.carry_out(commands).await {
                shared.background.report("expiry", &error);
            }
        });
        // Orders that wait for a lock go on in that task, and must not delay the ones after them.
        let _ = tokio::time::timeout(EXPIRY_TIMEOUT, expiry).await;
        match lapsed.into_iter().nth(COMMANDS_AT_ONCE - 1) {
            Some(last) => after = last,
            None => return Ok(()),
        }
    }
}

/// Adds the uses that orders have appended to their discounts' counts, which keeps that table small.
pub async fn count_uses(engine: &Arc<Engine>) -> Result<()> {
    let uncounted = engine.store.write_session().await?.sum_use_changes().await?;
    engine.carry_out(uncounted.into_iter().map(Command::CountUses).collect()).await
}

pub async fn keep_house(
    engine: &Arc<Engine>,
    rules: IdleRules,
    keep_events: Duration,
    has_webhook: bool,
) -> Result<()> {
    loop {
        let now = engine.store.session().await?.server_state().await?.now;
        let tidy = |id| Command::TidyCart(CartId::stored(id), rules);
        let mut searching = walk(
            engine,
            |mut session, after| async move { session.idle_carts(&after, rules, now).await },
            tidy,
        )
        .await?;
        let cutoff = now.minus(KEEP_RECEIPTS);
        searching += walk(
            engine,
            |mut session, after| async move { session.old_receipts(&after, cutoff).await },
            Command::ForgetReceipt,
        )
        .await?;

        let (began, mut session) = (Instant::now(), engine.store.session().await?);
        let mut after = Some(Token::default());
        while let Some(sku) = after {
            after = session.delete_old_movements(&sku, now.minus(history::RETENTION)).await?;
        }
        searching += began.elapsed();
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
    engine: &Arc<Engine>,
    find: impl Fn(Session, Token) -> F,
    command: impl Fn(Token) -> Command,
) -> Result<Duration>
where
    F: Future<Output = crate::store::Result<ScanPage>>,
{
    let (mut searching, mut after, mut failure) = (Duration::ZERO, Some(Token::default()), None);
    while let Some(start) = after {
        let began = Instant::now();
        let scan_page = find(engine.store.session().await?, start).await?;
        let took = began.elapsed();
        searching += took;
        for ids in scan_page.found.chunks(COMMANDS_AT_ONCE) {
            // One that is locked now is left for the next walk.
            match engine.carry_out(ids.iter().cloned().map(&command).collect()).await {
                Ok(()) | Err(Error::Busy) => {}
                Err(error) => failure = Some(error),
            }
        }
        tokio::time::sleep(took * 4).await;
        after = scan_page.next;
    }
    if let Some(error) = failure {
        engine.background.report("housekeeper", &error);
    }
    Ok(searching)
}
