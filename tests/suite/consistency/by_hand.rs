//! SQL that is typed by hand shows in reads within a second.

use std::time::Duration;

use mysql_async::prelude::Queryable;

use super::*;

async fn assert_shows(rig: &Rig, shops: &[Instance], statements: &str, total: i64) {
    rig.sql(statements).await;
    let showing = async |shop: &Instance| {
        eventually(statements, async || shop.cart("c").await.ok()["total"] == total).await
    };
    let slowest = join_all(shops.iter().map(showing)).await.into_iter().max().unwrap();
    assert_promised(statements, slowest, Duration::from_secs(1));
    for shop in shops {
        eventually("it is a hit", async || {
            let reply = shop.cart("c").await;
            assert_eq!(reply.json["total"], total);
            reply.is_hit()
        })
        .await;
    }
}

async fn until_followed(shop: &Api) -> String {
    eventually("the binlog is followed", async || shop.metric("binlog_following").await == 1.0)
        .await;
    shop.cache_status().await["binlog"]["instance"].as_str().unwrap().into()
}

async fn until_the_checkpoint_moves(rig: &Rig) {
    let first_position = rig.number("SELECT position FROM cache_follower").await;
    eventually("the follower has saved a place of its own finding", async || {
        rig.sql("UPDATE cart_items SET position = position + 1").await;
        rig.number("SELECT position FROM cache_follower").await > first_position
    })
    .await;
}

async fn followed_shop() -> (Rig, [Instance; 2]) {
    followed_shop_on(&[]).await
}

async fn followed_shop_on(mysql_options: &[&str]) -> (Rig, [Instance; 2]) {
    let rig = Rig::with_mysql_options(mysql_options).await;
    let [follower] = rig.shop(&[]).await;
    until_followed(&follower).await;
    let shops = [follower, rig.instance(&[]).await];
    warm(&shops).await;
    (rig, shops)
}

#[tokio::test]
async fn edits_to_rows_show_without_turning_the_cache_off() {
    let (rig, shops) = followed_shop().await;
    let epoch = rig.epoch_id().await;
    for (statements, total) in [
        ("UPDATE cart_items SET quantity = 3 WHERE cart_id = 'c'", 3750),
        ("UPDATE product_prices SET amount = 100 WHERE sku = 'mug'", 300),
        ("INSERT INTO cart_items (cart_id, sku, quantity) VALUES ('c', 'tee', 1)", 2700),
        ("FLUSH LOGS; SET binlog_row_image = MINIMAL; UPDATE cart_items SET quantity = 1", 2500),
        ("UPDATE cart_items SET cart_id = 'elsewhere' WHERE sku = 'tee'", 100),
        ("UPDATE products SET withdrawn = TRUE", 0),
        (
            "UPDATE products SET withdrawn = FALSE; UPDATE cart_items SET attributes = 'not JSON'",
            100,
        ),
        ("DELETE FROM carts", 0),
    ] {
        assert_shows(&rig, &shops, statements, total).await;
    }
    assert_eq!(rig.epoch_id().await, epoch);
    assert_eq!(shops[0].add("c", "tee", 1).await.units(), 1);
    assert_eq!(rig.stored_units("c").await, 1, "the lines of the deleted cart are not adopted");

    shops[0].set_stock("mug", 5).await;
    rig.sql("UPDATE stock SET on_hand = 9").await;
    eventually("the stock shows", async || {
        shops[1].get("/v1/products/mug").await.ok()["available"] == 9
    })
    .await;
}

#[tokio::test]
async fn statements_that_name_no_rows_start_the_cache_afresh() {
    let (rig, shops) = followed_shop().await;
    assert_shows(
        &rig,
        &shops,
        "SET binlog_format = STATEMENT; UPDATE product_prices SET amount = 5",
        5,
    )
    .await;
    assert_shows(&rig, &shops, "USE mysql; TRUNCATE `cartd`.`cart_items`", 0).await;
    rig.sql("TRUNCATE cache_epoch").await;
    shops[1].add("c", "mug", 2).await.ok();
    assert_all_see(&shops, "c", 2).await;
}

#[tokio::test]
async fn a_price_that_is_changed_by_hand_shows_while_the_cache_is_off() {
    let (mut rig, shops) = followed_shop().await;
    rig.redis.process.kill();
    shops[0].add("c", "mug", 1).await.ok();
    for (format, price) in [("ROW", 5), ("STATEMENT", 6)] {
        shops[1].cart("c").await.ok();
        rig.sql(&format!(
            "SET binlog_format = {format}; UPDATE product_prices SET amount = {price}"
        ))
        .await;
        let took = eventually("the price shows", async || {
            shops[1].cart("c").await.ok()["total"] == 2 * price
        })
        .await;
        assert_promised("a price with the cache off", took, Duration::from_secs(1));
    }
}

#[tokio::test]
async fn own_writes_and_other_databases_invalidate_nothing() {
    let (rig, shops) = followed_shop().await;
    for shop in &shops {
        shop.add("c", "mug", 1).await.ok();
        shop.set_price("tee", 1).await;
        shop.set_stock("tee", 9).await;
        shop.buy("tee", 1).await.is(201);
    }
    let mut person = rig.sql("CREATE DATABASE blog; USE blog; CREATE TABLE carts (id INT PRIMARY KEY); INSERT INTO carts VALUES (1)").await;
    person.query_drop("TRUNCATE carts").await.unwrap();
    // Once this shows, the follower has read all that came before.
    assert_shows(&rig, &shops, "UPDATE cart_items SET quantity = 2", 2500).await;
    assert_eq!(shops[0].metric("hand_edits_total").await, 1.0);
    assert_eq!(shops[1].metric("binlog_following").await, 0.0, "one instance at a time");
}

#[tokio::test]
async fn savepoints_and_long_transactions_hide_no_edit() {
    let (rig, shops) = followed_shop().await;
    shops[0].add("wide", "mug", 1).await.ok();
    let saved = "BEGIN; UPDATE cart_items SET quantity = 2; SAVEPOINT cartd; COMMIT";
    assert_shows(&rig, &shops, saved, 2500).await;
    let widen = "UPDATE carts SET attributes = REPEAT('x', 2000000) WHERE id = 'wide'";
    let long = format!("BEGIN; UPDATE cart_items SET quantity = 3; {widen}; COMMIT");
    assert_shows(&rig, &shops, &long, 3750).await;
}

#[tokio::test]
async fn a_compressed_binlog_hides_no_edit() {
    let options = ["--loose-log-bin-compress=ON", "--loose-binlog-transaction-compression=ON"];
    let (rig, shops) = followed_shop_on(&options).await;
    // MariaDB compresses only long events: here the first edit's, and not the second's.
    let edits = "BEGIN; UPDATE cart_items SET quantity = 2, attributes = REPEAT(' ', 1000); \
        INSERT INTO stock (sku, on_hand) VALUES ('tee', 1); COMMIT";
    assert_shows(&rig, &shops, edits, 2500).await;
    // The first move may be past the statements of a start, which are not compressed.
    for _ in 0..2 {
        until_the_checkpoint_moves(&rig).await;
    }
}

#[tokio::test]
async fn an_event_that_is_larger_than_a_packet_does_not_stop_the_follower() {
    let (rig, shops) = followed_shop_on(&["--max-allowed-packet=4M"]).await;
    // The update's event has the row twice.
    rig.sql(
        "CREATE DATABASE blog; USE blog; CREATE TABLE photos (id INT PRIMARY KEY, data LONGBLOB); \
         INSERT INTO photos VALUES (1, REPEAT('x', 3000000)); UPDATE photos SET id = 2",
    )
    .await;
    assert_shows(&rig, &shops, "UPDATE cart_items SET quantity = 2", 2500).await;
}

#[tokio::test]
async fn an_event_that_never_arrives_in_time_is_passed_over_with_a_new_epoch() {
    let (rig, shops) = followed_shop().await;
    let epoch = rig.epoch_id().await;
    shops.iter().for_each(|shop| shop.mysql.choke_on("a large photo"));
    rig.sql(
        "CREATE DATABASE blog; USE blog; CREATE TABLE photos (data TEXT); \
         INSERT INTO photos VALUES (REPEAT('a large photo', 100))",
    )
    .await;
    eventually("the follower moves on", async || {
        let following = join_all(shops.iter().map(|shop| shop.metric("binlog_following")));
        rig.epoch_id().await != epoch && following.await.contains(&1.0)
    })
    .await;
    assert_shows(&rig, &shops, "UPDATE cart_items SET quantity = 2", 2500).await;
}

#[tokio::test]
async fn a_price_edit_that_the_binlog_leaves_out_is_found_by_the_audit() {
    let (rig, shops) = followed_shop().await;
    rig.sql("SET sql_log_bin = 0; UPDATE product_prices SET amount = 5").await;
    for shop in &shops {
        eventually("the price shows", async || shop.cart("c").await.ok()["total"] == 5).await;
    }
}

#[tokio::test]
async fn a_handover_misses_nothing() {
    let (rig, mut shops) = followed_shop().await;
    let epoch = rig.epoch_id().await;
    until_the_checkpoint_moves(&rig).await;
    shops[0].kill();
    assert_shows(&rig, &shops[1..], "UPDATE cart_items SET quantity = 2", 2500).await;
    assert!(until_followed(&shops[1]).await.ends_with(&shops[1].port().to_string()));

    shops[0].restart().await;
    shops[1].pause();
    assert_shows(&rig, &shops[..1], "UPDATE cart_items SET quantity = 3", 3750).await;

    shops.iter_mut().for_each(Instance::kill);
    rig.sql("UPDATE cart_items SET quantity = 4").await;
    shops[0].restart().await;
    assert_shows(&rig, &shops[..1], "DO 'the edit from while no instance ran'", 5000).await;
    assert_eq!(rig.epoch_id().await, epoch, "it went on from the checkpoint");
}

#[tokio::test]
async fn a_binlog_that_was_purged_unread_starts_the_cache_afresh() {
    let (rig, mut shops) = followed_shop().await;
    shops.iter_mut().for_each(Instance::kill);
    rig.sql("UPDATE cart_items SET quantity = 4").await;
    // The server keeps a file until it notices that its reader has gone.
    eventually("the file is purged", async || {
        let mut person = rig.sql("FLUSH LOGS").await;
        let files = person
            .query_map("SHOW BINARY LOGS", |row: mysql_async::Row| row.get::<String, _>(0).unwrap())
            .await
            .unwrap();
        person
            .query_drop(format!("PURGE BINARY LOGS TO '{}'", files.last().unwrap()))
            .await
            .unwrap();
        !rig.path("mysql/data/binlog.000001").exists()
    })
    .await;
    shops[0].restart().await;
    assert_shows(&rig, &shops[..1], "DO 'the edit in the purged file'", 5000).await;
}

#[tokio::test]
async fn a_binlog_that_is_reset_hides_no_edit() {
    let (rig, shops) = followed_shop().await;
    for quantity in [2, 3] {
        until_the_checkpoint_moves(&rig).await;
        let edit = format!("{}; UPDATE cart_items SET quantity = {quantity}", reset_binlog());
        assert_shows(&rig, &shops, &edit, 1250 * quantity).await;
    }
}

#[tokio::test]
async fn a_checkpoint_from_before_a_reset_is_not_trusted_even_if_it_fits_the_new_binlog() {
    let (rig, mut shops) = followed_shop().await;
    shops.iter_mut().for_each(Instance::kill);
    let mut person =
        rig.sql(&format!("{}; UPDATE cart_items SET quantity = 4", reset_binlog())).await;
    let status = if is_mariadb() { "SHOW MASTER STATUS" } else { "SHOW BINARY LOG STATUS" };
    let end: mysql_async::Row = person.query_first(status).await.unwrap().unwrap();
    let (file, position): (String, u64) = (end.get(0).unwrap(), end.get(1).unwrap());
    rig.sql(&format!(
        "UPDATE products SET name = 'Tee' WHERE sku = 'tee'; \
         SET sql_log_bin = 0; UPDATE cache_follower SET file = '{file}', position = {position}"
    ))
    .await;
    shops[0].restart().await;
    assert_shows(&rig, &shops[..1], "DO 'the edit before the checkpoint'", 5000).await;
}

#[tokio::test]
async fn statements_that_change_none_of_our_tables_leave_the_cache_on() {
    let (rig, shops) = followed_shop_on(&["--binlog-format=MIXED"]).await;
    let epoch = rig.epoch_id().await;
    rig.sql(
        "ANALYZE TABLE products; CREATE DATABASE blog; USE blog; CREATE TABLE links (url TEXT); \
         INSERT INTO links VALUES ('https://cartd.example/products/mug'); \
         INSERT INTO links SELECT name FROM cartd.products",
    )
    .await;
    // Once this shows, the follower has read all that came before.
    assert_shows(&rig, &shops, "SET binlog_format = ROW; UPDATE cart_items SET quantity = 2", 2500)
        .await;
    assert_eq!(rig.epoch_id().await, epoch);
}

#[tokio::test]
async fn without_a_binlog_the_status_says_what_to_set() {
    let rig = Rig::with_mysql_options(&["--skip-log-bin"]).await;
    let [shop] = rig.shop(&[]).await;
    assert_eq!(
        shop.cache_status().await["binlog"],
        json!({"following": false, "instance": null, "fix": "start MySQL with --log-bin"})
    );
    shop.add("c", "mug", 1).await.ok();
    shop.until_hit("c", 1).await;
}

#[tokio::test]
async fn odd_values_that_were_typed_by_hand_keep_their_meaning() {
    let (rig, [shop]) = Rig::with_shop().await;
    let order = shop.buy("mug", 1).await.is(201);
    rig.sql(
        "SET sql_mode = ''; UPDATE orders SET shipping = 100; \
         INSERT INTO discounts (code, percent_off, starts_at, ends_at) VALUES \
           ('FOREVER', 10, NULL, '9999-12-31 23:59:59'), ('ZERO', 10, NULL, '0000-00-00'), \
           ('NEVER', 10, '9999-12-31 23:59:59', NULL)",
    )
    .await;
    let enter = |code: &str| shop.put("/v1/carts/c/discount", json!({"code": code}));
    enter("FOREVER").await.ok();
    enter("ZERO").await.ok();
    enter("NEVER").await.refused(409, "discount_unavailable");
    let put = shop.put("/admin/discounts/FOREVER", json!({"percent_off": 5})).await.ok();
    assert!(put["ends_at"].as_str().unwrap().starts_with("9999-12-30"), "{put}");
    assert_eq!(shop.order(&order, "confirm").await.ok()["due"], 1350);

    rig.sql(
        "SET sql_log_bin = 0; UPDATE products SET revision = 1 + (SELECT revision FROM catalog)",
    )
    .await;
    shop.set_price("mug", 900).await;
}
