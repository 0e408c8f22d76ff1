//! Real servers, real instances, and a proxy on each of their connections.

mod api;
mod instance;
mod mock;
mod proxy;
mod replication;
mod rig;

use std::time::{Duration, Instant};

pub use api::{ADMIN_KEY, API_KEY, Api, Call, Reply};
pub use futures_util::future::join_all;
pub use instance::{CARTD, GUEST_SECRET, Instance};
pub use mock::mock_server;
pub use proxy::{Proxy, Side, Trap};
pub use replication::{replicate, replicated_mysql, until_applied};
pub use rig::{Rig, is_mariadb, redis_command, start_mysql};
pub use serde_json::{Value, json};

/// How long anything may take before a test fails. It is no measure of speed.
pub const TIMEOUT: Duration = Duration::from_secs(40);

/// Waits for something that no event announces, and returns how long that took.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) -> Duration {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < TIMEOUT, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    began.elapsed()
}

/// Checks a time that the manual promises, with room for a busy machine. `scripts/bench promises`
/// reports these times exactly.
#[track_caller]
pub fn assert_promised(what: &str, took: Duration, promised: Duration) {
    println!("{what}: {took:.2?}, where {promised:?} is promised");
    assert!(took < promised * 3, "{what} took {took:?}");
}
