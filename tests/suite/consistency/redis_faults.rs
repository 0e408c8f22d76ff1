//! Losing Redis costs speed and nothing else.

use std::time::{Duration, Instant};

use cartd::local::Redis;

use super::*;

const WRITE_PAUSE: Duration = Duration::from_secs(2);

async fn timed_add(shop: &Api, what: &str) {
    let began = Instant::now();
    shop.add("c", "mug", 1).await.ok();
    assert_promised(what, began.elapsed(), WRITE_PAUSE);
}

#[tokio::test]
async fn with_redis_gone_writes_pause_once_and_hits_come_back_by_themselves() {
    let (mut rig, shops) = warm_shop().await;
    rig.redis.process.kill();
    timed_add(&shops[0], "the pause in writes with Redis killed").await;
    let retries = shops[0].metric("write_retries").await;
    for units in 3..10 {
        assert_eq!(shops[0].add("c", "mug", 1).await.units(), units);
        let reply = shops[1].cart("c").await;
        assert_eq!((reply.units(), reply.header("cache-status")), (units, "cartd; fwd=bypass"));
    }
    assert_eq!(shops[0].metric("write_retries").await, retries, "only the first write paused");
    shops[1].set_price("mug", 1).await;
    assert_eq!(shops[0].cart("c").await.ok()["total"], 9);
    assert_eq!(shops[1].cache_status().await["state"], "off");

    rig.redis.restart().await.unwrap();
    assert_promised("the wait for hits", shops[1].until_hit("c", 9).await, Duration::from_secs(10));
}

#[tokio::test]
async fn it_starts_and_is_ready_with_redis_down() {
    let mut rig = Rig::start().await;
    rig.redis.process.kill();
    let [shop] = rig.shop(&[]).await;
    shop.get("/readyz").await.ok();
    shop.add("c", "mug", 1).await.ok();
    rig.redis.restart().await.unwrap();
    shop.until_hit("c", 1).await;
}

#[tokio::test]
async fn an_instance_that_is_cut_off_from_redis_turns_the_cache_off_for_all() {
    let (rig, shops) = warm_shop().await;
    let [cut_off, other] = &shops;
    let epoch = rig.epoch_id().await;
    cut_off.redis.go_silent();
    assert_eq!(cut_off.cart("c").await.units(), 1);
    assert_eq!(rig.epoch_id().await, epoch, "a read never drains");

    timed_add(cut_off, "the pause in writes with Redis silent").await;
    assert_eq!(other.cart("c").await.units(), 2);

    // The other instance reaches Redis, and yet the cache stays off past its cool-down.
    eventually("the cache is off", async || other.cache_status().await["state"] == "off").await;
    let off = rig.epoch_id().await;
    eventually("a cool-down has passed", async || {
        rig.number("SELECT since < NOW(3) - INTERVAL 4 SECOND FROM cache_epoch").await == 1
    })
    .await;
    assert_eq!(rig.epoch_id().await, off);
    let status = other.cache_status().await;
    assert!(
        status["held_by"].as_str().unwrap().ends_with(&format!(":{}", cut_off.port())),
        "{status}"
    );
    assert_eq!(
        (cut_off.metric("cache_held_off").await, other.metric("cache_held_off").await),
        (1.0, 0.0)
    );
    let (code, said) = rig.cartd(&["cache", "status"], &[]).await;
    assert!(code == Some(0) && said.contains(status["held_by"].as_str().unwrap()), "{said}");

    cut_off.redis.heal();
    assert_all_see(&shops, "c", 2).await;
}

#[tokio::test]
async fn a_reader_that_cannot_renew_its_lease_stops_before_writers_skip_the_cache() {
    let (_rig, [reader, writer]) = warm_shop().await;
    // The reader still reaches the old epoch's keys, and never hears that the epoch has ended.
    reader.mysql.cut();
    writer.redis.cut();
    writer.add("c", "mug", 1).await.ok();
    reader.cart("c").await.refused(503, "service_unavailable");
}

#[tokio::test]
async fn a_reader_that_is_paused_across_an_outage_serves_nothing_old() {
    let (_rig, mut shops) = warm_shop().await;
    let [reader, writer] = &mut shops;
    reader.pause();
    writer.redis.cut();
    writer.add("c", "mug", 1).await.ok();
    writer.redis.heal();
    let reads: Vec<_> = (0..20).map(|_| reader.cart("c").start()).collect();
    writer.until_hit("c", 2).await;
    reader.resume();
    for read in reads {
        assert_eq!(read.await.unwrap().unwrap().units(), 2);
    }
    assert_all_see(&shops, "c", 2).await;
}

#[tokio::test]
async fn a_redis_command_that_arrives_late_does_no_harm() {
    let (rig, shops) = warm_shop().await;
    let [late, other] = &shops;
    let mut units = 1;
    for step in [CLAIM, EXEC] {
        let mut command = late.redis.trap(Side::Request, step);
        // It gives up on the held command, and goes on without it.
        late.add("c", "mug", 1).await.ok();
        command.sprung().await;
        other.add("c", "mug", 1).await.ok();
        units += 2;
        other.until_hit("c", units).await;
        rig.evict("c").await;
        command.release().await;
        assert_all_see(&shops, "c", units).await;
    }
}

#[tokio::test]
async fn eviction_under_memory_pressure_loses_nothing() {
    let (rig, shops) = warm_shop().await;
    let info: String = rig.redis(&["INFO", "memory"]).await;
    let used: u64 =
        info.lines().find_map(|line| line.strip_prefix("used_memory:")).unwrap().parse().unwrap();
    rig.redis::<()>(&[
        "CONFIG",
        "SET",
        "maxmemory-policy",
        "allkeys-random",
        "maxmemory",
        &(used + 200_000).to_string(),
    ])
    .await;
    let item = json!({"sku": "mug", "quantity": 1, "attributes": {"note": "x".repeat(2000)}});
    for round in 1..=3 {
        join_all((0..200).map(async |n| {
            shops[n % 2].post(&format!("/v1/carts/c{n}/items"), item.clone()).await.ok();
            assert_eq!(shops[1 - n % 2].cart(&format!("c{n}")).await.units(), round);
        }))
        .await;
    }
    assert!(!rig.redis::<String>(&["INFO", "stats"]).await.contains("evicted_keys:0\r"));
    shops[0].assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_full_redis_that_evicts_nothing_stops_no_write() {
    let (rig, shops) = warm_shop().await;
    let epoch = rig.epoch_id().await;
    rig.redis::<()>(&["CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "1"]).await;
    for units in 2..6 {
        shops[0].add("c", "mug", 1).await.ok();
        shops[0].set_price("mug", units).await;
        assert_eq!(shops[1].cart("c").await.ok()["total"], units * units);
    }
    assert_eq!(rig.epoch_id().await, epoch);
    rig.redis::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
    assert_all_see(&shops, "c", 5).await;
}

/// Keeps the instances' polls from noticing a fault, so that only the checks in a read can.
async fn blind(shops: &[Instance]) -> Vec<Trap> {
    join_all(shops.iter().map(async |shop| {
        let mut poll = shop.mysql.trap(Side::Request, "\x03SELECT CAST(@@read_only");
        poll.sprung().await;
        poll
    }))
    .await
}

#[tokio::test]
async fn a_redis_restarted_from_an_old_snapshot_is_not_believed() {
    let (mut rig, shops) = warm_shop().await;
    rig.redis::<()>(&["SAVE"]).await;
    shops[0].add("c", "mug", 1).await.ok();
    let key = rig.cart_key("c").await;
    let polls = blind(&shops).await;
    rig.redis.restart().await.unwrap();
    assert!(rig.redis::<bool>(&["EXISTS", &key]).await, "the old cart is back");
    for shop in shops.iter().chain(&shops) {
        assert_eq!(shop.cart("c").await.units(), 2);
    }
    drop(polls);
    assert_all_see(&shops, "c", 2).await;
}

/// A replica that has the cart with one mug, behind a link of its own.
async fn shop_with_replica() -> (Rig, [Instance; 2], Redis, Proxy) {
    let rig = Rig::start().await;
    let link = Proxy::to(rig.redis.port).await;
    let replica = rig.another_redis("replica", &format!("replicaof 127.0.0.1 {}", link.port)).await;
    eventually("it replicates", async || {
        redis_command::<String>(&replica, &["INFO"]).await.contains("master_link_status:up")
    })
    .await;
    let shops = rig.shop(&[]).await;
    warm(&shops).await;
    let key = rig.cart_key("c").await;
    let entry = async |redis| redis_command::<Vec<u8>>(redis, &["GET", &key]).await;
    eventually("the replica has the cart", async || {
        entry(&replica).await == entry(&rig.redis).await
    })
    .await;
    (rig, shops, replica, link)
}

#[tokio::test]
async fn a_failover_to_a_lagging_replica_brings_nothing_old_back() {
    let (mut rig, shops, replica, link) = shop_with_replica().await;
    link.cut();
    shops[0].add("c", "mug", 1).await.ok();
    let polls = blind(&shops).await;
    rig.redis.process.kill();
    redis_command::<()>(&replica, &["REPLICAOF", "NO", "ONE"]).await;
    for shop in &shops {
        shop.redis.switch_to(replica.port);
        assert_eq!(shop.cart("c").await.units(), 2);
        assert_eq!(shop.cart("c").await.units(), 2);
    }
    drop(polls);
    shops[1].add("c", "mug", 1).await.ok();
    assert_all_see(&shops, "c", 3).await;
}

#[tokio::test]
async fn a_role_swap_with_connections_left_open_brings_nothing_old_back() {
    let (rig, shops, replica, link) = shop_with_replica().await;
    link.cut();
    shops[0].add("c", "mug", 1).await.ok();
    redis_command::<()>(&replica, &["REPLICAOF", "NO", "ONE"]).await;
    let polls = blind(&shops).await;
    // The old primary takes the lagging data, and goes on answering on the connections that it has.
    rig.redis::<()>(&["REPLICAOF", "127.0.0.1", &replica.port.to_string()]).await;
    eventually("it replicates", async || {
        rig.redis::<String>(&["INFO"]).await.contains("master_link_status:up")
    })
    .await;
    for shop in &shops {
        assert_eq!(shop.cart("c").await.units(), 2);
        shop.redis.point_to(replica.port);
    }
    drop(polls);
    shops[1].add("c", "mug", 1).await.ok();
    assert_all_see(&shops, "c", 3).await;
}

/// Writes and reads on both instances until the cache has stayed off. Returns the cart's units.
async fn assert_agree_with_the_cache_off(rig: &Rig, shops: &[Instance; 2]) -> i64 {
    let mut units = 1;
    eventually("a cool-down has passed", async || {
        units = shops[units as usize % 2].add("c", "mug", 1).await.units();
        for shop in shops {
            assert_eq!(shop.cart("c").await.units(), units);
        }
        rig.number("SELECT state = 'off' AND since < NOW(3) - INTERVAL 4 SECOND FROM cache_epoch")
            .await
            == 1
    })
    .await;
    units
}

#[tokio::test]
async fn two_primaries_keep_the_cache_off_until_there_is_one() {
    let (rig, shops, replica, _link) = shop_with_replica().await;
    redis_command::<()>(&replica, &["REPLICAOF", "NO", "ONE"]).await;
    shops[1].redis.switch_to(replica.port);
    let units = assert_agree_with_the_cache_off(&rig, &shops).await;
    shops[0].redis.switch_to(replica.port);
    assert_all_see(&shops, "c", units).await;
}

#[tokio::test]
async fn two_databases_of_one_redis_keep_the_cache_off_until_there_is_one() {
    let (rig, shops) = Rig::with_shop().await;
    warm(&shops).await;
    let [first] = shops;
    let second = rig.instance(&[("CARTD_REDIS_URL", &format!("{}/1", rig.redis.url()))]).await;
    let mut shops = [first, second];
    let units = assert_agree_with_the_cache_off(&rig, &shops).await;
    shops[0].kill();
    assert_all_see(&shops[1..], "c", units).await;
}

#[tokio::test]
async fn the_hold_down_grows_while_the_cache_flaps() {
    let (mut rig, [shop]) = Rig::with_shop().await;
    for hold_ms in [2000, 4000] {
        shop.until_hit("c", 0).await;
        rig.redis.restart().await.unwrap();
        eventually("the cache is off", async || shop.cache_status().await["state"] == "off").await;
        assert_eq!(rig.number("SELECT hold_ms FROM cache_epoch").await, hold_ms);
    }
}
