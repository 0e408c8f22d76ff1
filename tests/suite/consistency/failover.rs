//! The address of the primary moves to a server that is not all that it seems.

use std::time::Duration;

use mysql_async::prelude::Queryable;

use super::*;

#[tokio::test]
async fn a_copy_that_only_innodb_keeps_read_only_is_not_read() {
    let (mut rig, [shop]) = Rig::with_shop().await;
    shop.add("c", "mug", 1).await.ok();
    rig.sql("SET GLOBAL innodb_fast_shutdown = 0").await;
    rig.mysql.process.stop().await;
    let copy = std::process::Command::new("cp")
        .arg("-R")
        .args([rig.path("mysql/data"), rig.path("copy")])
        .status();
    assert!(copy.unwrap().success());
    rig.mysql.restart().await.unwrap();
    let apis = [shop.api.clone()];
    Api::insist(&apis, 0, "second", |api| api.add("c", "mug", 1)).await.ok();
    shop.until_hit("c", 2).await;

    // As an Aurora reader is: `read_only` is off.
    let port = cartd::local::free_port().unwrap();
    let mut mysqld = std::process::Command::new(if is_mariadb() { "mariadbd" } else { "mysqld" });
    mysqld.current_dir(rig.path("copy")).env("TMPDIR", ".");
    mysqld.args(["--no-defaults", "--innodb-read-only", "--user=root", "--bind-address=127.0.0.1"]);
    mysqld.args(["--socket=copy.sock", "--loose-mysqlx=OFF", "--skip-log-bin"]);
    mysqld.args([format!("--port={port}"), format!("--datadir={}", rig.path("copy").display())]);
    let mut reader = cartd::local::Process::spawn(&mut mysqld, &rig.path("copy.log")).unwrap();
    let url = rig.mysql.url_at(port);
    let is_up = || async { mysql_async::Conn::from_url(&url).await.is_ok() };
    reader.wait_until(is_up).await.unwrap();

    shop.mysql.switch_to(port);
    eventually("it has seen what the server is", async || {
        let reply = shop.cart("c").await;
        assert!(reply.status == 503 || reply.units() == 2, "{reply:?}");
        reply.status == 503 && shop.process.log().contains("read-only")
    })
    .await;
    shop.get("/readyz").await.refused(503, "service_unavailable");
    shop.mysql.switch_to(rig.mysql.port);
    shop.until_ready().await;
    shop.until_hit("c", 2).await;
}

async fn a_backlog_shows_once_it_is_applied(replica_options: &[&str]) {
    let (rig, replica) = replicated_mysql(replica_options).await;
    let address = Proxy::to(rig.mysql.port).await;
    let url = format!("mysql://copier:copier@127.0.0.1:{}/cartd", address.port);
    let shops = rig.shop::<2>(&[("CARTD_MYSQL_URL", &url)]).await;
    warm(&shops).await;
    until_applied(&rig, &replica).await;
    let mut promoted = replica.connect().await.unwrap();
    promoted.query_drop("STOP REPLICA SQL_THREAD").await.unwrap();
    shops[0].add("c", "mug", 1).await.ok();

    rig.sql("SET GLOBAL read_only = ON").await;
    promoted.query_drop("SET GLOBAL read_only = OFF").await.unwrap();
    address.switch_to(replica.port);
    for shop in &shops {
        eventually("the new primary's cart is cached", async || {
            let reply = shop.cart("c").await;
            reply.is_hit() && reply.units() == 1
        })
        .await;
    }

    promoted.query_drop("START REPLICA SQL_THREAD").await.unwrap();
    let stored = "SELECT quantity FROM cart_items";
    eventually("it is applied", async || promoted.query_first(stored).await.unwrap() == Some(2))
        .await;
    for shop in &shops {
        let took = eventually("it shows", async || shop.cart("c").await.units() == 2).await;
        assert_promised("a backlog", took, Duration::from_secs(1));
    }
}

#[tokio::test]
async fn a_backlog_that_a_promoted_replica_applies_is_not_taken_for_cartds_own() {
    a_backlog_shows_once_it_is_applied(&["--log-slave-updates=ON"]).await;
}

#[tokio::test]
async fn a_backlog_that_a_promoted_replica_does_not_log_starts_the_cache_afresh() {
    a_backlog_shows_once_it_is_applied(&["--log-slave-updates=OFF"]).await;
}
