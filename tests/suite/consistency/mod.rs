//! The promise: a read reflects every write that was committed before it began.

mod audit;
mod by_hand;
mod checker;
mod crashes;
mod failover;
pub mod faults;
mod mysql_faults;
mod mysql_stalls;
mod races;
pub mod random;
mod redis_faults;
mod redis_setups;

use crate::harness::*;

// What the proxy sees at each step.
const LOCK: &str = "FOR UPDATE NOWAIT";
const PROBE: &str = "SHARE MODE */ NOWAIT";
const WRITE: &str = "INSERT INTO cart_items";
/// A claim lasts 2,000 ms.
const CLAIM: &str = "PX\r\n$4\r\n2000";
const COMMIT: &str = "\x03COMMIT";
const GET: &str = "MGET";
const FILL_CLAIM: &str = "\r\nNX\r\n";
const WATCH: &str = "WATCH";
const EXEC: &str = "EXEC";

/// Two instances, and a cart "c" with one mug in it that both have read from the cache.
async fn warm_shop() -> (Rig, [Instance; 2]) {
    let (rig, shops) = Rig::with_shop().await;
    warm(&shops).await;
    (rig, shops)
}

async fn warm(shops: &[Instance]) {
    shops[0].add("c", "mug", 1).await.ok();
    assert_all_see(shops, "c", 1).await;
}

/// Every read shows `units`, from now until the cache answers.
async fn assert_all_see(shops: &[Instance], cart: &str, units: i64) {
    join_all(shops.iter().map(|shop| shop.until_hit(cart, units))).await;
}

fn reset_binlog() -> &'static str {
    if is_mariadb() { "RESET MASTER" } else { "RESET BINARY LOGS AND GTIDS" }
}
