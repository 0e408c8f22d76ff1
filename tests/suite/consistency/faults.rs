//! The faults that a random run draws from, and how each is caused.

use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use tokio::time::sleep;

use super::*;

/// Cuts the cool-down short, or so many faults would keep the cache off and leave nothing to test.
pub async fn until_cache_is_on(rig: &Rig) {
    eventually("the cache is on", async || {
        rig.sql("UPDATE cache_epoch SET hold_ms = 0, not_before = UTC_TIMESTAMP(3)").await;
        rig.number("SELECT state = 'on' FROM cache_epoch").await == 1
    })
    .await;
}

/// Holds the next command of some kind for a while.
pub async fn delay(proxy: &Proxy, side: Side, pattern: &'static str, how_long: Duration) {
    let mut trap = proxy.trap(side, pattern);
    if tokio::time::timeout(Duration::from_millis(500), trap.sprung()).await.is_ok() {
        sleep(how_long).await;
        trap.release().await;
    }
}

pub const FAULTS: [&str; 16] = [
    "instance killed",
    "instance paused",
    "instance cut off from Redis",
    "Redis silent for an instance",
    "instance cut off from MySQL",
    "Redis command late",
    "Redis command late",
    "COMMIT reply lost",
    "Redis flushed",
    "Redis full",
    "Redis paused",
    "Redis restarted from a snapshot",
    "MySQL killed",
    "stock locked from outside",
    "backup's read lock",
    "binlog reset",
];

pub async fn cause(fault: &str, rig: &mut Rig, victim: &mut Instance, random: &mut StdRng) {
    let a_while = Duration::from_millis(random.random_range(50..1800));
    match fault {
        "instance killed" => victim.restart().await,
        "instance paused" => (victim.pause(), sleep(a_while).await, victim.resume()).2,
        "instance cut off from Redis" => {
            (victim.redis.cut(), sleep(a_while).await, victim.redis.heal()).2
        }
        "Redis silent for an instance" => {
            (victim.redis.go_silent(), sleep(a_while).await, victim.redis.heal()).2
        }
        "instance cut off from MySQL" => {
            (victim.mysql.cut(), sleep(a_while).await, victim.mysql.heal()).2
        }
        "Redis command late" => {
            let step = *[CLAIM, GET, WATCH, EXEC].choose(random).unwrap();
            delay(
                &victim.redis,
                *[Side::Request, Side::Reply].choose(random).unwrap(),
                step,
                a_while / 3,
            )
            .await;
        }
        "COMMIT reply lost" => {
            _ = tokio::time::timeout(a_while, victim.mysql.trap(Side::Reply, COMMIT).sprung()).await
        }
        "Redis flushed" => {
            for _ in 0..50 {
                rig.redis::<()>(&["FLUSHALL"]).await;
                sleep(a_while / 100).await;
            }
        }
        "Redis full" => {
            rig.redis::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
            sleep(a_while).await;
            rig.redis::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
        }
        "Redis paused" => {
            rig.redis.process.signal(rustix::process::Signal::STOP);
            sleep(a_while).await;
            rig.redis.process.signal(rustix::process::Signal::CONT);
        }
        "Redis restarted from a snapshot" => {
            rig.redis::<()>(&["SAVE"]).await;
            sleep(a_while).await;
            rig.redis.restart().await.unwrap();
        }
        "MySQL killed" => rig.mysql.restart().await.unwrap(),
        "stock locked from outside" => {
            let _person =
                rig.sql("BEGIN; SELECT * FROM stock ORDER BY sku DESC LIMIT 1 FOR UPDATE").await;
            sleep(a_while).await;
        }
        "backup's read lock" => {
            let _backup = rig.sql("FLUSH TABLES WITH READ LOCK").await;
            sleep(a_while).await;
        }
        "binlog reset" => drop(rig.sql(reset_binlog()).await),
        other => panic!("no such fault: {other}"),
    }
}
