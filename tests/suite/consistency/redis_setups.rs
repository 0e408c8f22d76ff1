//! A Redis that answers and cannot carry the protocol. The status must say so.

use super::*;

/// The cache is not said to answer reads, for the stated cause, and reads are right all the same.
async fn assert_bypassed(shop: &Api, cause: &str) {
    eventually(cause, async || {
        let status = shop.cache_status().await;
        let summary = status["summary"].as_str().unwrap();
        assert!(!summary.contains("Redis answers reads"), "{summary}");
        summary.contains(cause)
    })
    .await;
    let units = shop.add("c", "mug", 1).await.units();
    let reply = shop.cart("c").await;
    assert_eq!((reply.units(), reply.is_hit()), (units, false));
}

#[tokio::test]
async fn a_command_that_the_acl_leaves_out_is_named() {
    let (rig, [shop]) = Rig::with_shop().await;
    for command in ["watch", "mget", "set", "del", "multi"] {
        rig.redis::<()>(&["ACL", "SETUSER", "default", "+@all", &format!("-{command}")]).await;
        assert_bypassed(&shop, &format!("'{command}'")).await;
    }
    rig.redis::<()>(&["ACL", "SETUSER", "default", "+@all"]).await;
    shop.until_hit("c", 5).await;
}

#[tokio::test]
async fn a_cluster_of_one_node_works_under_its_own_scheme_and_is_named_under_the_plain_one() {
    let rig = Rig::start().await;
    let settings = format!(
        "cluster-enabled yes\ncluster-port {}\ncluster-preferred-endpoint-type unknown-endpoint",
        cartd::local::free_port().unwrap()
    );
    let node = rig.another_redis("node", &settings).await;
    redis_command::<()>(&node, &["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]).await;
    let [plain] = rig.shop(&[("CARTD_REDIS_URL", &node.url())]).await;
    assert_bypassed(&plain, "redis+cluster").await;
    drop(plain);

    let url = format!("redis+cluster://127.0.0.1:{}", node.port);
    let shop = rig.instance(&[("CARTD_REDIS_URL", &url)]).await;
    shop.until_hit("c", 1).await;
    // Here the host is empty, where above it was null.
    redis_command::<()>(&node, &["CONFIG", "SET", "cluster-preferred-endpoint-type", "ip"]).await;
    shop.add("c", "mug", 1).await.ok();
    rig.instance(&[("CARTD_REDIS_URL", &url)]).await.until_hit("c", 2).await;
}

#[tokio::test]
async fn a_primary_that_gives_no_replication_id_is_not_called_a_replica() {
    let (_rig, [shop]) = Rig::with_shop().await;
    shop.redis.rewrite("master_replid:", "hidden_replid:");
    assert_bypassed(&shop, "no master_replid").await;
}

/// This is why `run_id` cannot stand in for `master_replid`.
#[tokio::test]
async fn a_primary_that_comes_back_with_older_data_keeps_its_run_id_and_serves_nothing_old() {
    let (rig, mut shops) = warm_shop().await;
    let run_id = async || {
        let info: String = rig.redis(&["INFO", "server"]).await;
        info.lines().find(|line| line.starts_with("run_id:")).unwrap().to_owned()
    };
    let until_linked = async |server: &cartd::local::Redis| {
        eventually("it has the other's data", async || {
            let info: String = redis_command(server, &["INFO", "replication"]).await;
            info.contains("master_link_status:up")
        })
        .await
    };
    let (first_run_id, key) = (run_id().await, rig.cart_key("c").await);
    let older =
        rig.another_redis("older", &format!("replicaof 127.0.0.1 {}", rig.redis.port)).await;
    until_linked(&older).await;
    redis_command::<()>(&older, &["REPLICAOF", "NO", "ONE"]).await;
    let old_value: Vec<u8> = redis_command(&older, &["GET", &key]).await;
    shops[0].add("c", "mug", 1).await.ok();

    shops.iter_mut().for_each(Instance::pause);
    rig.redis::<()>(&["REPLICAOF", "127.0.0.1", &older.port.to_string()]).await;
    until_linked(&rig.redis).await;
    rig.redis::<()>(&["REPLICAOF", "NO", "ONE"]).await;
    assert_eq!(run_id().await, first_run_id);
    assert_eq!(rig.redis::<Vec<u8>>(&["GET", &key]).await, old_value);
    shops.iter_mut().for_each(Instance::resume);
    assert_all_see(&shops, "c", 2).await;
}
