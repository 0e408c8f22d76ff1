//! With MySQL gone nothing is served past the lease, and nothing needs a restart.

use cartd::store::epoch::Blame;

use super::*;

#[tokio::test]
async fn a_lost_commit_reply_is_said_to_be_unknown_and_a_retry_counts_once() {
    let (rig, shops) = warm_shop().await;
    for (side, key, units_then, replayed) in
        [(Side::Reply, "arrived", 2, "true"), (Side::Request, "lost", 2, "")]
    {
        let mut commit = shops[0].mysql.trap(side, COMMIT);
        let add = shops[0].add("c", "mug", 1).key(key).start();
        commit.sprung().await;
        drop(commit);
        add.await.unwrap().unwrap().refused(503, "outcome_unknown");
        assert_eq!(rig.stored_units("c").await, units_then);
        assert_all_see(&shops, "c", units_then).await;
        assert_eq!(
            shops[1].add("c", "mug", 1).key(key).await.header("idempotent-replayed"),
            replayed
        );
    }
    assert_all_see(&shops, "c", 3).await;
}

#[tokio::test]
async fn mysql_killed_and_restarted_gives_503_and_then_recovers() {
    let (mut rig, shops) = warm_shop().await;
    let epoch = rig.epoch_id().await;
    rig.mysql.process.kill();
    let served_for =
        eventually("the lease has run out", async || shops[0].cart("c").await.status == 503).await;
    assert_promised("reads after MySQL died", served_for, std::time::Duration::from_secs(1));
    shops[0].add("c", "mug", 1).await.refused(503, "service_unavailable");
    shops[0].get("/readyz").await.refused(503, "service_unavailable");
    shops[0].get("/healthz").await.ok();

    rig.mysql.restart().await.unwrap();
    join_all(shops.iter().map(|shop| shop.until_ready())).await;
    shops[1].add("c", "mug", 1).await.ok();
    assert_ne!(rig.epoch_id().await, epoch);
    assert_all_see(&shops, "c", 2).await;
    eventually("the binlog is followed again", async || {
        shops[0].cache_status().await["binlog"]["following"] == true
    })
    .await;
}

#[tokio::test]
async fn the_cache_follows_a_mysql_that_comes_back_without_its_last_commits() {
    let (mut rig, shops) = warm_shop().await;
    shops[0].add("c", "mug", 1).await.ok();
    shops[0].set_price("mug", 7).await;
    assert_all_see(&shops, "c", 2).await;
    // This is what a crash can do when there is no binlog, or a failover to a replica that lagged.
    rig.sql("SET sql_log_bin = 0; UPDATE cart_items SET quantity = 1; UPDATE product_prices SET amount = 1250; UPDATE catalog SET revision = 2").await;
    let epoch = rig.epoch_id().await;
    rig.mysql.restart().await.unwrap();
    eventually("the epoch has moved on", async || {
        rig.number(&format!("SELECT id <> {epoch} AND state <> 'draining' FROM cache_epoch")).await
            == 1
    })
    .await;
    assert_all_see(&shops, "c", 1).await;
    assert_eq!(shops[0].cart("c").await.ok()["total"], 1250);
}

#[tokio::test]
async fn restarts_in_quick_succession_are_told_apart() {
    let mut rig = Rig::start().await;
    let mut ids = std::collections::BTreeSet::new();
    for _ in 0..4 {
        let store = cartd::store::Store::new(&rig.mysql.url(), None).unwrap();
        ids.insert(store.session().await.unwrap().mysql_id().clone());
        rig.mysql.restart().await.unwrap();
    }
    assert_eq!(ids.len(), 4, "{ids:?}");
}

#[tokio::test]
async fn a_silent_mysql_runs_into_deadlines() {
    let (_rig, [shop, _]) = warm_shop().await;
    shop.mysql.go_silent();
    let (write, read) =
        tokio::join!(shop.add("c", "mug", 1).into_future(), shop.cart("cold").into_future());
    assert_eq!((write.status, read.status), (503, 503));
    shop.get("/readyz").await.refused(503, "service_unavailable");
    shop.mysql.heal();
    shop.until_ready().await;
    shop.until_hit("c", 1).await;
}

#[tokio::test]
async fn a_mysql_that_has_become_read_only_is_not_read() {
    let (rig, [shop, _]) = warm_shop().await;
    rig.sql("SET GLOBAL read_only = ON").await;
    shop.cart("cold").await.refused(503, "service_unavailable");
    shop.add("c", "mug", 1).await.refused(503, "service_unavailable");
    rig.sql("SET GLOBAL read_only = OFF").await;
    assert_eq!(shop.add("c", "mug", 1).await.units(), 2);
}

#[tokio::test]
async fn a_server_that_chains_transactions_leaves_none_open() {
    let rig = Rig::with_mysql_options(&["--completion-type=CHAIN"]).await;
    let shops = rig.shop::<2>(&[]).await;
    warm(&shops).await;
    let store = cartd::store::Store::new(&rig.mysql.url(), None).unwrap();
    let mut session = store.session().await.unwrap();
    let epoch = session.load_for_update(&[], &[]).await.unwrap().server_state.epoch;
    session.commit().await.unwrap();
    // The others must see each step of the epoch as it is taken.
    session.drain(&epoch, Blame { instance: "the test", reason: "none" }).await.unwrap();
    assert_ne!(rig.epoch_id().await, epoch.id);
    shops[0].add("c", "mug", 1).await.ok();
    assert_all_see(&shops, "c", 2).await;
}
