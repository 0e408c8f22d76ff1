//! The random fault run on Sentinel, Redis Cluster and a MySQL replica. All are real processes.

use std::time::Duration;

use cartd::local::{Redis, free_port};
use mysql_async::prelude::Queryable;
use rand::RngExt;
use tokio::time::sleep;

use crate::consistency::faults::until_cache_is_on;
use crate::consistency::random::Run;
use crate::harness::*;

async fn says(redis: &Redis, words: &[&str], text: &str) -> bool {
    redis_command::<String>(redis, words).await.contains(text)
}

async fn until_it_replicates(replica: &Redis) {
    eventually("it replicates", async || {
        says(replica, &["INFO", "replication"], "master_link_status:up").await
    })
    .await;
}

fn addresses(servers: &[Redis]) -> String {
    servers.iter().map(|server| format!("127.0.0.1:{}", server.port)).collect::<Vec<_>>().join(",")
}

#[tokio::test]
async fn sentinel_failovers_leave_a_linearizable_history() {
    let rig = Rig::start().await;
    let primary = rig.another_redis("first", "").await;
    let replica =
        rig.another_redis("second", &format!("replicaof 127.0.0.1 {}", primary.port)).await;
    until_it_replicates(&replica).await;
    let watch = format!(
        "sentinel monitor shop 127.0.0.1 {} 2\nsentinel down-after-milliseconds shop 700\nsentinel failover-timeout shop 1500",
        primary.port
    );
    let mut sentinels = Vec::new();
    for n in 0..3 {
        sentinels.push(
            Redis::start(&rig.path(&format!("sentinel-{n}")), &watch, &["--sentinel"])
                .await
                .unwrap(),
        );
    }
    let shops = rig
        .shop::<3>(&[(
            "CARTD_REDIS_URL",
            &format!("redis+sentinel://{}/shop", addresses(&sentinels)),
        )])
        .await;

    let (run, mut servers) = (Run::new(&shops), [primary, replica]);
    run.under_faults(10, async |random| {
        for sentinel in &sentinels {
            eventually("the sentinels are ready", async || {
                says(sentinel, &["INFO"], "slaves=1,sentinels=3").await
            })
            .await;
        }
        until_cache_is_on(&rig).await;
        sleep(Duration::from_millis(500)).await;
        let [primary, replica] = &mut servers;
        // A paused primary wakes with its connections open, and still takes itself for the primary.
        let killed = random.random_bool(0.5);
        primary.process.signal(if killed {
            rustix::process::Signal::KILL
        } else {
            rustix::process::Signal::STOP
        });
        eventually("the replica is promoted", async || {
            says(replica, &["INFO", "replication"], "role:master").await
        })
        .await;
        let promoted = format!("address=127.0.0.1:{}", replica.port);
        for sentinel in &sentinels {
            eventually("the sentinels agree", async || says(sentinel, &["INFO"], &promoted).await)
                .await;
        }
        until_hits(&rig, &shops[0], replica).await;
        if killed {
            primary.restart().await.unwrap()
        } else {
            primary.process.signal(rustix::process::Signal::CONT)
        }
        redis_command::<()>(primary, &["REPLICAOF", "127.0.0.1", &replica.port.to_string()]).await;
        until_it_replicates(primary).await;
        servers.reverse();
        if killed { "primary killed" } else { "primary paused" }
    })
    .await;
    run.assert_clean(&rig).await;

    sentinels[0].process.kill();
    until_hits(&rig, &shops[1], &servers[0]).await;
}

/// Until the cache is on, with keys of its epoch on `server`.
async fn until_hits(rig: &Rig, shop: &Api, server: &Redis) {
    eventually("the cache is on the new server", async || {
        until_cache_is_on(rig).await;
        let replies =
            join_all((0..20).map(|n| shop.cart(&format!("probe-{n}")).into_future())).await;
        let keys: Vec<String> = redis_command(
            server,
            &["KEYS", &format!("*{:016x}:cart:probe-*", rig.epoch_id().await)],
        )
        .await;
        !keys.is_empty() && replies.iter().all(Reply::is_hit)
    })
    .await;
}

/// Three primaries, and after them a replica of each.
async fn cluster(rig: &Rig) -> (Vec<Redis>, [Instance; 3]) {
    let mut nodes = Vec::new();
    let mut meet = Vec::new();
    for n in 0..6 {
        let bus = free_port().unwrap();
        let settings = format!(
            "cluster-enabled yes\ncluster-port {bus}\ncluster-node-timeout 1000\ncluster-replica-validity-factor 0"
        );
        let node = rig.another_redis(&format!("node-{n}"), &settings).await;
        redis_command::<()>(&node, &["CLUSTER", "SET-CONFIG-EPOCH", &(n + 1).to_string()]).await;
        meet.push([node.port.to_string(), bus.to_string()]);
        nodes.push(node);
    }
    for (node, [first, last]) in
        nodes.iter().zip([["0", "5460"], ["5461", "10922"], ["10923", "16383"]])
    {
        redis_command::<()>(node, &["CLUSTER", "ADDSLOTSRANGE", first, last]).await;
    }
    for (place, node) in nodes.iter().enumerate() {
        for [port, bus] in &meet[..place] {
            redis_command::<()>(node, &["CLUSTER", "MEET", "127.0.0.1", port, bus]).await;
        }
    }
    until_the_cluster_is_up(&nodes).await;
    for (primary, replica) in nodes.iter().zip(&nodes[3..]) {
        redis_command::<()>(replica, &["CLUSTER", "REPLICATE", &node_id(primary).await]).await;
        until_it_replicates(replica).await;
    }
    let shops = rig
        .shop(&[("CARTD_REDIS_URL", &format!("redis+cluster://{}", addresses(&nodes[..3])))])
        .await;
    (nodes, shops)
}

async fn node_id(node: &Redis) -> String {
    redis_command(node, &["CLUSTER", "MYID"]).await
}

async fn until_the_cluster_is_up(nodes: &[Redis]) {
    for node in nodes {
        eventually("the cluster is up", async || {
            says(node, &["CLUSTER", "INFO"], "cluster_state:ok").await
        })
        .await;
    }
}

#[tokio::test]
async fn a_cluster_that_loses_a_primary_leaves_a_linearizable_history() {
    let rig = Rig::start().await;
    let (mut nodes, shops) = cluster(&rig).await;
    for primary in &nodes[..3] {
        until_hits(&rig, &shops[0], primary).await;
    }
    let run = Run::new(&shops);
    run.under_faults(10, async |random| {
        let shard = random.random_range(0..3);
        let known = format!("slave {}", node_id(&nodes[shard]).await);
        for node in &nodes {
            eventually("all know the replica", async || {
                says(node, &["CLUSTER", "NODES"], &known).await
            })
            .await;
        }
        nodes[shard].process.kill();
        nodes.swap(shard, shard + 3);
        until_hits(&rig, &shops[0], &nodes[shard]).await;
        nodes[shard + 3].restart().await.unwrap();
        until_it_replicates(&nodes[shard + 3]).await;
        "primary killed"
    })
    .await;
    run.assert_clean(&rig).await;
}

#[tokio::test]
async fn slots_that_move_under_load_leave_a_linearizable_history() {
    let rig = Rig::start().await;
    let (nodes, shops) = cluster(&rig).await;
    let run = Run::new(&shops);
    run.under_faults(10, async |random| {
        let from = random.random_range(0..3);
        let (source, target) = (&nodes[from], &nodes[(from + random.random_range(1..3)) % 3]);
        until_hits(&rig, &shops[0], source).await;
        // The slot that moves is the one that cartd is using on that shard.
        let keys: Vec<String> =
            redis_command(source, &["KEYS", &format!("*{:016x}:cart:*", rig.epoch_id().await)])
                .await;
        let Some(key) = keys.first() else { return "none, as the epoch had just changed" };
        let slot = redis_command::<u16>(source, &["CLUSTER", "KEYSLOT", key]).await.to_string();
        let (source_id, target_id, port) =
            (node_id(source).await, node_id(target).await, target.port.to_string());
        redis_command::<()>(target, &["CLUSTER", "SETSLOT", &slot, "IMPORTING", &source_id]).await;
        redis_command::<()>(source, &["CLUSTER", "SETSLOT", &slot, "MIGRATING", &target_id]).await;
        let pause = Duration::from_millis(random.random_range(0..60));
        loop {
            let keys: Vec<String> =
                redis_command(source, &["CLUSTER", "GETKEYSINSLOT", &slot, "3"]).await;
            if keys.is_empty() {
                break;
            }
            let words = ["MIGRATE", "127.0.0.1", &port, "", "0", "5000", "REPLACE", "KEYS"]
                .into_iter()
                .chain(keys.iter().map(String::as_str));
            redis_command::<()>(source, &words.collect::<Vec<_>>()).await;
            sleep(pause).await;
        }
        for node in [target, source].into_iter().chain(&nodes[..3]) {
            redis_command::<()>(node, &["CLUSTER", "SETSLOT", &slot, "NODE", &target_id]).await;
        }
        until_hits(&rig, &shops[0], target).await;
        "slot migrated"
    })
    .await;
    run.assert_clean(&rig).await;
}

#[tokio::test]
async fn mysql_switchovers_leave_a_linearizable_history() {
    let (mut rig, mut replica) = replicated_mysql(&[]).await;
    // One address for all, which moves. Connections to the old primary are left open.
    let address = Proxy::to(rig.mysql.port).await;
    let shops = rig
        .shop::<3>(&[(
            "CARTD_MYSQL_URL",
            &format!("mysql://copier:copier@127.0.0.1:{}/cartd", address.port),
        )])
        .await;
    let run = Run::new(&shops);
    run.under_faults(10, async |_| {
        rig.sql("SET GLOBAL read_only = ON").await;
        until_applied(&rig, &replica).await;
        let mut promoted = replica.connect().await.unwrap();
        promoted.query_drop("STOP REPLICA; RESET REPLICA ALL").await.unwrap();
        replicate(&rig.mysql, &replica).await;
        promoted.query_drop("SET GLOBAL read_only = OFF").await.unwrap();
        address.point_to(replica.port);
        std::mem::swap(&mut rig.mysql, &mut replica);

        let (apis, marker) = ([shops[0].api.clone()], format!("m{}", rand::random::<u32>()));
        Api::insist(&apis, 0, &marker, |api| api.add(&marker, "mug", 1)).await.ok();
        until_hits(&rig, &shops[0], &rig.redis).await;
        rig.sql(&format!("UPDATE cart_items SET quantity = 9 WHERE cart_id = '{marker}'")).await;
        eventually("the follower has moved", async || shops[0].cart(&marker).await.units() == 9)
            .await;
        "switchover"
    })
    .await;
    run.assert_clean(&rig).await;
}

#[tokio::test]
async fn a_server_that_is_one_of_several_primaries_is_refused_with_the_reason() {
    let options: &[&str] = if is_mariadb() {
        &["--wsrep-on=ON", "--wsrep-provider=none"]
    } else {
        &[
            "--plugin-load-add=group_replication.so",
            "--group-replication-start-on-boot=OFF",
            "--group-replication-single-primary-mode=OFF",
        ]
    };
    let (code, said) = Rig::with_mysql_options(options).await.cartd(&["serve"], &[]).await;
    assert!(code == Some(2) && said.contains("do not share row locks"), "{said}");
}
