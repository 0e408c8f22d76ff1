//! MySQL is up, and will not take writes for a while. cartd must not make that worse.

use std::cell::Cell;

use mysql_async::prelude::Queryable;

use super::*;

#[tokio::test]
async fn commits_that_stall_use_up_no_more_than_their_share_of_connections() {
    let (options, semi_sync): (&[&str], _) = if is_mariadb() {
        (&["--rpl-semi-sync-master-timeout=600000"], "rpl_semi_sync_master_enabled")
    } else {
        let options = &[
            "--plugin-load-add=semisync_source.so",
            "--loose-rpl-semi-sync-source-timeout=600000",
        ];
        (options, "rpl_semi_sync_source_enabled")
    };
    let rig = Rig::with_mysql_options(options).await;
    // With more lanes it takes fewer seconds to get there.
    let shops = rig.shop::<1>(&[("CARTD_WRITE_LANES", "8")]).await;
    let [shop] = &shops;
    warm(&shops).await;
    let mut operator = rig.sql(&format!("SET GLOBAL {semi_sync} = ON")).await;

    let (sent, most_stalled) = (Cell::new(0), Cell::new(0));
    let stalled = "SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'COMMIT%'";
    eventually("writes find no connection left", async || {
        shop.add(&format!("new-{}", sent.replace(sent.get() + 1)), "mug", 1).start();
        most_stalled.set(most_stalled.get().max(rig.number(stalled).await));
        assert_eq!(shop.cart("c").await.units(), 1);
        assert_eq!(shop.cart(&format!("cold-{}", sent.get())).await.units(), 0);
        shop.get("/readyz").await.ok();
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        shop.process.log().contains("yet to finish the statements")
    })
    .await;
    assert_eq!(most_stalled.get(), 20);
    shop.until_hit("c", 1).await;

    operator.query_drop(format!("SET GLOBAL {semi_sync} = OFF")).await.unwrap();
    let apis = [shop.api.clone()];
    assert_eq!(Api::insist(&apis, 0, "k", |api| api.add("c", "mug", 1)).await.units(), 2);
}

#[tokio::test]
async fn reads_go_on_under_a_backups_read_lock() {
    let (rig, shops) = warm_shop().await;
    let tables = rig.column::<String>("SHOW TABLES").await;
    let as_mysqldump = format!("LOCK TABLES {} READ", tables.join(" READ, "));
    for (round, lock) in ["FLUSH TABLES WITH READ LOCK", &as_mysqldump].into_iter().enumerate() {
        let (units, key) = (round as i64 + 1, &round.to_string());
        let mut backup = rig.sql(lock).await;
        let add = shops[0].add("c", "mug", 1).key(key).start();
        for shop in &shops {
            rig.evict("c").await;
            shop.until_hit("c", units).await;
            shop.get("/readyz").await.ok();
        }
        backup.query_drop("UNLOCK TABLES").await.unwrap();
        add.await.unwrap().unwrap();
        assert_eq!(shops[0].add("c", "mug", 1).key(key).await.units(), units + 1);
    }
}

#[tokio::test]
async fn errors_that_pass_by_themselves_ask_for_a_retry() {
    let (rig, [shop]) = Rig::with_shop().await;
    let assert_unavailable = async |cause: &str| {
        let reply = shop.add("c", "mug", 1).await;
        assert_eq!(reply.header("retry-after"), "1", "{cause}: {reply:?}");
        reply.refused(503, "service_unavailable");
    };
    for (code, cause) in [
        (1114, "the table is full"),
        (1021, "the disk is full"),
        (1030, "the storage engine failed"),
        (1041, "out of memory"),
        (1226, "over the hourly limit"),
        (3024, "over the time limit"),
        (3032, "offline_mode"),
    ] {
        rig.sql(&format!(
            "DROP TRIGGER IF EXISTS fail; CREATE TRIGGER fail BEFORE INSERT ON cart_items FOR EACH ROW \
             SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = {code}"
        ))
        .await;
        assert_unavailable(cause).await;
    }
    let mut operator =
        rig.sql("DROP TRIGGER fail; ALTER USER cartd@'127.0.0.1' ACCOUNT LOCK").await;
    shop.mysql.switch_to(rig.mysql.port);
    assert_unavailable("the account is locked").await;
    operator.query_drop("ALTER USER cartd@'127.0.0.1' ACCOUNT UNLOCK").await.unwrap();
    assert_eq!(shop.add("c", "mug", 1).await.units(), 1);
}
