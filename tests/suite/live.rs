//! Reads that wait for a cart to change.

use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

use crate::harness::*;
use crate::pricing::in_seconds;

type Waiting = JoinHandle<reqwest::Result<Reply>>;

async fn waiting_read(shop: &Api, cart: &str, seconds: u32) -> Call {
    let seen = shop.cart(cart).await;
    shop.cart(cart)
        .header("if-none-match", seen.header("etag"))
        .header("prefer", &format!("respond-async, Wait={seconds}"))
}

/// Returns once the instance has looked for hints a few times, and so has a read that waits.
async fn begin_to_wait(shop: &Instance, cart: &str) -> Waiting {
    let (polls, waiting) = (shop.redis.count("XRANGE"), waiting_read(shop, cart, 30).await.start());
    eventually("it waits", async || polls() > 30 || waiting.is_finished()).await;
    assert!(!waiting.is_finished());
    waiting
}

async fn changed(waiting: Waiting) -> Value {
    waiting.await.unwrap().unwrap().ok()
}

#[tokio::test]
async fn whatever_moves_the_etag_ends_the_wait() {
    let (rig, [a, b]) = Rig::with_shop().await;
    a.set_stock("mug", 3).await;
    let waiting = begin_to_wait(&b, "c").await;
    a.add("c", "mug", 2).await.ok();
    assert_eq!(changed(waiting).await["total"], 2500);

    let waiting = begin_to_wait(&b, "c").await;
    a.set_price("tee", 1).await;
    a.buy("mug", 1).await.is(201);
    a.set_price("mug", 1000).await;
    assert_eq!(
        changed(waiting).await["total"],
        2000,
        "what does not show in the cart ends no wait"
    );

    let waiting = begin_to_wait(&b, "c").await;
    let other = a.buy("mug", 1).await.is(201);
    assert!(changed(waiting).await["notices"].to_string().contains("insufficient_stock"));
    a.order(&other, "cancel").await.ok();

    let waiting = begin_to_wait(&b, "c").await;
    rig.sql("UPDATE cart_items SET quantity = 1").await;
    assert_eq!(changed(waiting).await["total"], 1000);

    a.add("gone", "tee", 1).await.ok();
    let waiting = begin_to_wait(&b, "gone").await;
    rig.sql("DELETE FROM carts WHERE id = 'gone'").await;
    assert_eq!(changed(waiting).await["total"], 0);

    a.automatic("SOON", json!({"percent_off": 50, "starts_at": in_seconds(3.0)})).await;
    assert_eq!(changed(waiting_read(&b, "c", 30).await.start()).await["total"], 500);

    a.check_out("c", json!({"hold_seconds": 3})).await.is(201);
    assert_eq!(
        changed(waiting_read(&b, "c", 30).await.start()).await["pending_order"],
        Value::Null
    );
}

#[tokio::test]
async fn a_wait_ends_with_304_when_its_time_is_up_and_at_once_for_an_old_tag() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let (began, reply) = (Instant::now(), waiting_read(&shop, "c", 1).await.await);
    assert!(began.elapsed() >= Duration::from_secs(1));
    assert_eq!((reply.status, reply.header("preference-applied")), (304, "wait=1"));
    assert_eq!(shop.metric(r#"requests_total{area="wait""#).await, 1.0);
    let outdated = waiting_read(&shop, "c", 30).await;
    shop.add("c", "mug", 1).await.ok();
    let reply = outdated.await;
    assert_eq!((reply.units(), reply.header("preference-applied")), (1, ""));
}

#[tokio::test]
async fn a_wait_ends_when_its_hints_are_lost_or_redis_is_gone() {
    let (mut rig, [a, b]) = Rig::with_shop().await;
    a.add("c", "mug", 1).await.ok();
    for (command, total) in [("-xadd", 2500), ("-xrange", 3750)] {
        let waiting = begin_to_wait(&b, "c").await;
        rig.redis::<()>(&["ACL", "SETUSER", "default", "+@all", command]).await;
        a.add("c", "mug", 1).await.ok();
        assert_eq!(changed(waiting).await["total"], total);
    }

    let waiting = begin_to_wait(&b, "c").await;
    rig.redis.process.kill();
    a.add("c", "mug", 1).await.ok();
    assert_eq!(changed(waiting).await["total"], 5000);
}

#[tokio::test]
async fn waits_leave_room_for_other_requests_and_end_on_shutdown() {
    let rig = Rig::start().await;
    let [mut shop] = rig.shop(&[("CARTD_MAX_CONNECTIONS", "16")]).await;
    let mut waiting = Vec::new();
    for _ in 0..13 {
        waiting.push(waiting_read(&shop, "c", 30).await.start());
    }
    eventually("one is refused", async || waiting.iter().any(JoinHandle::is_finished)).await;
    shop.add("other", "mug", 1).await.ok();
    // Had they not ended, the drain would have given up on them with no answer.
    assert_eq!(shop.process.stop().await.unwrap().code(), Some(0));
    let mut statuses: Vec<_> =
        join_all(waiting).await.into_iter().map(|reply| reply.unwrap().unwrap().status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [[304; 12].as_slice(), &[503]].concat());
}
