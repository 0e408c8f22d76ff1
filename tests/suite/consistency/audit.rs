//! The audit and the rebuild.

use std::cell::Cell;

use cartd::store::Store;
use cartd::store::binlog::FOLLOWER;

use super::*;

/// An edit that the follower cannot see.
async fn edit_unseen(rig: &Rig, statements: &str) {
    rig.sql(&format!("SET sql_log_bin = 0; {statements}")).await;
}

async fn add_carts_unseen(rig: &Rig, count: usize) {
    let rows = |row: fn(usize) -> String| (0..count).map(row).collect::<Vec<_>>().join(",");
    let carts = format!(
        "INSERT INTO carts (id, currency) VALUES {}",
        rows(|n| format!("('bulk-{n}', 'USD')"))
    );
    let lines = format!(
        "INSERT INTO cart_items (cart_id, sku, quantity) VALUES {}",
        rows(|n| format!("('bulk-{n}', 'mug', 2)"))
    );
    edit_unseen(rig, &format!("{carts}; {lines}")).await;
}

#[tokio::test]
async fn the_audit_finds_and_repairs_what_differs_in_content() {
    let (rig, shops) = warm_shop().await;
    shops[0].add("gone", "mug", 1).await.ok();
    shops[0].until_hit("gone", 1).await;
    edit_unseen(&rig, "UPDATE cart_items SET quantity = 7; DELETE FROM carts WHERE id = 'gone'; UPDATE product_prices SET amount = 1").await;
    assert_eq!(shops[1].cart("c").await.units(), 1);
    let both = shops[1].get("/admin/cache/carts/c").await.ok();
    assert_eq!(
        json!([both["mysql"]["items"][0]["quantity"], both["redis"]["items"][0]["quantity"]]),
        json!([7, 1])
    );

    let (code, said) = rig.cartd(&["cache", "audit"], &[]).await;
    assert!(code == Some(1) && said.contains("2 diverged") && said.contains("\"gone\""), "{said}");
    assert_eq!(shops[1].cart("c").await.ok()["total"], 7);
    assert_eq!(shops[1].cart("gone").await.units(), 0);
    assert_eq!(rig.cartd(&["cache", "audit"], &[]).await.0, Some(0));
}

#[tokio::test]
async fn the_audit_runs_by_itself() {
    let (rig, shops) = warm_shop().await;
    edit_unseen(&rig, "UPDATE cart_items SET quantity = 7").await;
    eventually("the cart is repaired", async || shops[1].cart("c").await.units() == 7).await;
}

#[tokio::test]
async fn garbage_under_a_key_is_a_miss() {
    let (rig, [shop, _]) = warm_shop().await;
    shop.add("other", "mug", 9).await.ok();
    shop.until_hit("other", 9).await;
    let (key, other) = (rig.cart_key("c").await, rig.cart_key("other").await);
    let catalog = key.replace("cart:c", "catalog:catalog");
    for plant in [
        &["SET", &key, "junk"][..],
        &["SET", &key, ""],
        &["COPY", &other, &key],
        &["LPUSH", &key, "x"],
        &["HSET", &catalog, "a", "b"],
    ] {
        rig.redis::<()>(&["DEL", if plant[0] == "HSET" { &catalog } else { &key }]).await;
        rig.redis::<()>(plant).await;
        assert_eq!(shop.cart("c").await.ok()["total"], 1250, "{plant:?}");
        shop.run_job("audit", json!({})).await;
        assert_cached_after_job(&shop, "c", 1).await;
    }
    rig.evict("c").await;
    rig.redis::<()>(&["LPUSH", &key, "x"]).await;
    shop.add("c", "mug", 1).await.ok();
    shop.until_hit("c", 2).await;
}

#[tokio::test]
async fn a_write_between_the_audits_two_looks_is_no_false_alarm() {
    let (_rig, [auditor, writer]) = warm_shop().await;
    let mut snapshots = [&auditor, &writer]
        .map(|shop| shop.mysql.trap(Side::Request, "WHERE p.id IN ('c');SELECT CAST"));
    auditor.post("/admin/cache/audit", json!({"carts": ["c"]})).await.is(202);
    let [first, second] = &mut snapshots;
    let runner = tokio::select! { () = first.sprung() => 0, () = second.sprung() => 1 };
    writer.add("c", "mug", 1).await.ok();
    writer.until_hit("c", 2).await;
    snapshots.into_iter().nth(runner).unwrap().release().await;
    assert_eq!(auditor.finished_job("audit").await["diverged"], 0);
}

#[tokio::test]
async fn audits_and_rebuilds_under_traffic_raise_no_alarm_and_serve_nothing_old() {
    let (_rig, shops) = warm_shop().await;
    let done = Cell::new(false);
    let shopper = async |n: usize| {
        let cart = format!("c{n}");
        for units in (1..).take_while(|_| !done.get()) {
            shops[n % 2].add(&cart, "mug", 1).await.ok();
            assert_eq!(shops[1 - n % 2].cart(&cart).await.units(), units);
        }
    };
    let operator = async {
        for round in 0..16 {
            let job =
                shops[round % 2].run_job(["audit", "rebuild"][round / 2 % 2], json!({})).await;
            assert_eq!(job["diverged"], 0, "{job}");
        }
        done.set(true);
    };
    tokio::join!(join_all((0..16).map(shopper)), operator);
}

#[tokio::test]
async fn a_rebuild_fills_the_cache_with_named_carts_or_all() {
    let (rig, [a, b]) = warm_shop().await;
    add_carts_unseen(&rig, 3000).await;
    edit_unseen(&rig, "UPDATE cart_items SET quantity = 7 WHERE cart_id = 'c'").await;
    b.get("/admin/cache/rebuild").await.refused(404, "not_found");
    let cached = async || rig.redis::<Vec<String>>(&["KEYS", "*:cart:*"]).await.len();

    let (code, said) = rig.cartd(&["cache", "rebuild", "c", "bulk-1"], &[]).await;
    assert!(code == Some(0) && said.contains("2 carts rebuilt"), "{said}");
    eventually("both are cached", async || cached().await == 2).await;
    assert_eq!(b.cart("c").await.units(), 7);

    assert_eq!(a.call("POST", "/admin/cache/rebuild").key("k").await.is(202)["state"], "running");
    let job = b.finished_job("rebuild").await;
    assert_eq!(json!([job["done"], job["total"]]), json!([3001, 3001]));
    assert_eq!(cached().await, 3001);
    assert_eq!(b.call("POST", "/admin/cache/rebuild").key("k").await.is(202), job);
    assert_cached_after_job(&b, "bulk-5", 2).await;
}

/// A job has each instance read the catalog afresh, so the first read still asks MySQL for its products.
async fn assert_cached_after_job(shop: &Api, cart: &str, units: i64) {
    assert_eq!(shop.get(&format!("/admin/cache/carts/{cart}")).await.ok()["entry"], "value");
    shop.until_hit(cart, units).await;
}

#[tokio::test]
async fn a_rebuild_outlives_the_instance_that_ran_it() {
    let (rig, [mut first]) = Rig::with_shop().await;
    add_carts_unseen(&rig, 3000).await;
    let mut halfway = first.mysql.trap(Side::Request, "'bulk-2500'");
    first.call("POST", "/admin/cache/rebuild").await.is(202);
    halfway.sprung().await;
    first.call("POST", "/admin/cache/rebuild").await.refused(409, "job_running");
    first.kill();
    drop(halfway);

    let second = rig.instance(&[]).await;
    assert_eq!(second.finished_job("rebuild").await["done"], 3000);
    // Publishing only warms, so the batch that was committed just before the crash may be cold.
    let cached = rig.redis::<Vec<String>>(&["KEYS", "*:cart:*"]).await;
    assert!(cached.len() >= 3000 - 512, "{}", cached.len());
    assert!(cached.contains(&rig.cart_key("bulk-2500").await));
}

#[tokio::test]
async fn a_command_with_the_wrong_redis_leaves_the_cache_alone() {
    let (rig, shops) = warm_shop().await;
    let (other, epoch) = (rig.another_redis("other", "").await, rig.epoch_id().await);
    let unreachable = Proxy::to(rig.redis.port).await;
    unreachable.cut();
    std::fs::write(rig.path("file.csv"), "sku,price\nmug,1.00\n").unwrap();
    eventually("an instance has its roles", async || {
        shops[0].cache_status().await["binlog"]["following"] == true
    })
    .await;
    let other_database = format!("{}/1", rig.redis.url());
    for url in [other.url(), other_database, format!("redis://127.0.0.1:{}", unreachable.port)] {
        let wrong = [("CARTD_REDIS_URL", &*url)];
        for arguments in [["cache", "audit"], ["import", "file.csv"]] {
            let (code, said) = rig.cartd(&arguments, &wrong).await;
            assert!(code == Some(2) && said.contains("CARTD_REDIS_URL"), "{arguments:?}: {said}");
        }
        assert_eq!(rig.cartd(&["import", "file.csv", "--dry-run"], &wrong).await.0, Some(0));
    }
    assert_eq!(rig.epoch_id().await, epoch);
}

#[tokio::test]
async fn a_command_with_the_wrong_redis_tells_a_handover_from_a_shop_that_is_stopped() {
    let (rig, shops) = warm_shop().await;
    drop(shops);
    let store = Store::new(&rig.mysql.url(), None).unwrap();
    let is_led = async || store.session().await.unwrap().is_led(FOLLOWER).await.unwrap();
    eventually("the role is free", async || !is_led().await).await;
    std::fs::write(rig.path("file.csv"), "sku,price\nmug,1.00\n").unwrap();
    let (other, mysql) = (rig.another_redis("other", "").await, Proxy::to(rig.mysql.port).await);
    let wrong =
        [("CARTD_REDIS_URL", &*other.url()), ("CARTD_MYSQL_URL", &*rig.mysql.url_at(mysql.port))];
    let import = async || rig.cartd(&["import", "file.csv"], &wrong).await;

    let mut first_look = mysql.trap(Side::Reply, "IS_USED_LOCK");
    let take_over = async {
        first_look.sprung().await;
        let mut successor = store.session().await.unwrap();
        assert!(successor.try_lead(FOLLOWER, 0).await.unwrap());
        first_look.release().await;
        successor
    };
    let ((code, said), successor) = tokio::join!(import(), take_over);
    assert!(code == Some(2) && said.contains("CARTD_REDIS_URL"), "{said}");

    drop(successor);
    eventually("the role is free", async || !is_led().await).await;
    let (code, said) = import().await;
    assert_eq!(code, Some(0), "{said}");
}

#[tokio::test]
async fn an_import_works_while_redis_is_down_for_everyone() {
    let (mut rig, shops) = warm_shop().await;
    std::fs::write(rig.path("file.csv"), "sku,price\nmug,1.00\n").unwrap();
    rig.redis.process.kill();
    shops[0].add("c", "mug", 1).await.ok();
    let (code, said) = rig.cartd(&["import", "file.csv"], &[]).await;
    assert_eq!(code, Some(0), "{said}");
    assert_eq!(shops[1].cart("c").await.ok()["total"], 200);
}

#[tokio::test]
async fn an_audit_that_loses_the_cache_does_not_pass_for_done() {
    let (rig, [shop]) = Rig::with_shop().await;
    warm(std::slice::from_ref(&shop)).await;
    let mut snapshot = shop.mysql.trap(Side::Request, "WHERE p.id IN ('c');SELECT CAST");
    shop.post("/admin/cache/audit", json!({"carts": ["c"]})).await.is(202);
    snapshot.sprung().await;
    rig.sql("UPDATE cache_epoch SET state = 'draining', id = id + 1, hold_ms = 600000").await;
    eventually("the lease is gone", async || shop.metric("cache_on").await == 0.0).await;
    snapshot.release().await;
    eventually("it has ended", async || {
        shop.get("/admin/cache/audit").await.ok()["state"] != "running"
    })
    .await;
    assert_eq!(shop.get("/admin/cache/audit").await.ok()["state"], "failed");
}
