//! Writes that race each other, on two instances.

use futures_util::{StreamExt, stream};
use mysql_async::prelude::Queryable;

use crate::harness::*;

#[tokio::test]
async fn parallel_adds_to_one_cart_all_count() {
    let (rig, shops) = Rig::with_shop::<2>().await;
    let adds = stream::iter(0..2000)
        .map(|n| shops[n % 2].add("c", "mug", 1).into_future())
        .buffer_unordered(256);
    let mut versions: Vec<_> =
        adds.map(|reply| reply.ok()["version"].as_i64().unwrap()).collect().await;
    versions.sort_unstable();
    assert_eq!(versions, (1..=2000).collect::<Vec<_>>());
    assert_eq!(rig.column::<i64>("SELECT quantity FROM cart_items").await, [2000]);
    for shop in &shops {
        shop.until_hit("c", 2000).await;
    }
    assert!(shops[0].metric("write_batch_size_count").await < 1000.0, "writes share their commits");
}

#[tokio::test]
async fn parallel_first_adds_lose_nothing() {
    let (rig, shops) = Rig::with_shop::<2>().await;
    for round in 0..20 {
        // The instances meet the new carts in opposite orders.
        let add = |n: usize| {
            let cart = if n.is_multiple_of(2) { n / 8 } else { 4 - n / 8 };
            shops[n % 2]
                .add(&format!("c{round}-{cart}"), ["mug", "tee"][n / 2 % 2], 1)
                .into_future()
        };
        join_all((0..40).map(add)).await.into_iter().for_each(|reply| drop(reply.ok()));
    }
    assert_eq!(rig.column::<i64>("SELECT quantity FROM cart_items").await, [4; 200]);
    assert_eq!(rig.column::<i64>("SELECT version FROM carts").await, [8; 100]);
    shops[0].assert_audit_is_clean().await;
}

#[tokio::test]
async fn parallel_copies_of_one_key_count_once() {
    let (rig, shops) = Rig::with_shop::<2>().await;
    for round in 1..=10 {
        let key = format!("key-{round}");
        let replies =
            join_all((0..20).map(|n| shops[n % 2].add("c", "mug", 1).key(&key).into_future()))
                .await;
        assert!(replies.iter().all(|reply| reply.units() == round), "{replies:?}");
        assert_eq!(
            replies.iter().filter(|reply| reply.header("idempotent-replayed") != "true").count(),
            1
        );

        // An order for an untracked product locks no row but the key's own.
        let key = format!("order-{round}");
        join_all((0..20).map(|n| shops[n % 2].buy("mug", 1).key(&key).into_future()))
            .await
            .into_iter()
            .for_each(|reply| drop(reply.is(201)));
        assert_eq!(rig.number("SELECT COUNT(*) FROM orders").await, round);
    }
}

#[tokio::test]
async fn a_replay_shows_the_cart_that_its_duplicate_made_between_two_of_its_statements() {
    let (rig, [shop]) = Rig::with_shop().await;
    shop.add("c", "mug", 1).key("k").await.ok();
    // The cart is away while the retry looks for it, and back before it can read the receipt.
    let rename = |from, to| format!("UPDATE carts SET id = '{to}' WHERE id = '{from}'");
    rig.sql(&format!("SET sql_log_bin = 0; {}", rename("c", "away"))).await;
    let receipts = rig.sql("LOCK TABLES idempotency_keys WRITE").await;
    let retry = shop.add("c", "mug", 1).key("k").start();
    eventually("it waits for the receipt", async || {
        let waiting = "SELECT COUNT(*) FROM information_schema.processlist \
            WHERE state LIKE 'Waiting for table%' AND info LIKE '%idempotency_keys%IN (%'";
        rig.number(waiting).await > 0
    })
    .await;
    rig.sql(&rename("away", "c")).await;
    drop(receipts);
    assert_eq!(retry.await.unwrap().unwrap().units(), 1);
}

#[tokio::test]
async fn of_writes_with_one_if_match_exactly_one_wins() {
    let (_rig, shops) = Rig::with_shop::<2>().await;
    for round in 1..=10 {
        let etag = shops[0].cart("c").await.header("etag").to_owned();
        let replies = join_all(
            (0..10)
                .map(|n| shops[n % 2].add("c", "mug", 1).header("if-match", &etag).into_future()),
        )
        .await;
        let mut statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 412, 412, 412, 412, 412, 412, 412, 412, 412]);
        assert_eq!(shops[1].cart("c").await.units(), round);
    }
}

/// Runs `requests` as one batch, by holding both lanes until all of them are waiting.
async fn in_one_batch(
    shop: &Instance,
    requests: Vec<Call>,
) -> Vec<tokio::task::JoinHandle<reqwest::Result<Reply>>> {
    let mut lanes = Vec::new();
    for cart in ["lane-1", "lane-2"] {
        let mut trap = shop.mysql.trap(Side::Request, "\x03COMMIT");
        shop.add(cart, "mug", 1).start();
        trap.sprung().await;
        lanes.push(trap);
    }
    let count = requests.len() as f64;
    let started = requests.into_iter().map(Call::start).collect();
    eventually("all are waiting", async || shop.metric("writes_waiting").await >= count + 2.0)
        .await;
    join_all(lanes.into_iter().map(Trap::release)).await;
    started
}

#[tokio::test]
async fn a_row_that_someone_else_has_locked_delays_only_those_who_need_it() {
    let (rig, [shop]) = Rig::with_shop().await;
    for (round, (cart, lock)) in [
        ("held", "SELECT * FROM carts WHERE id = 'held' FOR UPDATE"),
        ("held", "UPDATE cart_items SET position = 7 WHERE cart_id = 'held' AND sku = 'mug' AND variant = ''"),
        ("unborn", "INSERT INTO carts (id, currency) VALUES ('unborn', 'USD')"),
    ]
    .into_iter()
    .enumerate()
    {
        shop.add("held", "mug", 1).await.ok();
        let before = rig.stored_units(cart).await;
        let mut person = rig.sql(&format!("BEGIN; {lock}")).await;
        let others = (0..20).map(|n| shop.add(&format!("free-{n}"), "mug", 1));
        let mut started = in_one_batch(&shop, others.chain([shop.add(cart, "mug", 1)]).collect()).await;
        let blocked = started.pop().unwrap();
        for other in started {
            assert_eq!(other.await.unwrap().unwrap().units(), round as i64 + 1);
        }
        assert_eq!(shop.cart(cart).await.units(), before, "reads never wait");
        assert!(!blocked.is_finished());
        person.query_drop("COMMIT").await.unwrap();
        assert_eq!(blocked.await.unwrap().unwrap().units(), before + 1);
    }
    assert_eq!(shop.metric("write_retries").await, 0.0, "no batch waited for a lock");
}

#[tokio::test]
async fn instances_that_share_skus_take_turns_and_a_lock_from_outside_delays_only_its_own_buyers() {
    let (rig, shops) = Rig::with_shop::<2>().await;
    let turns = shops.each_ref().map(|shop| shop.mysql.count("DO GET_LOCK('cartd.turn."));
    for sku in ["mug", "tee"] {
        shops[0].set_stock(sku, 1000).await;
    }
    let mut person = rig.sql("BEGIN; SELECT * FROM stock WHERE sku = 'tee' FOR UPDATE").await;
    let both = json!({"items": [{"sku": "mug", "quantity": 1}, {"sku": "tee", "quantity": 1}]});
    let blocked = shops.each_ref().map(|shop| shop.post("/v1/orders", both.clone()).start());
    let others = stream::iter(0..200).map(|n| shops[n % 2].buy("mug", 1).into_future());
    others.buffer_unordered(32).for_each(async |reply| drop(reply.is(201))).await;
    assert!(blocked.iter().all(|order| !order.is_finished()));
    assert!(turns.iter().all(|count| count() > 0));

    person.query_drop("COMMIT").await.unwrap();
    for reply in join_all(blocked).await {
        reply.unwrap().unwrap().is(201);
    }
    assert_eq!(shops[0].stock("mug").await, (1000, 202));
}

#[tokio::test]
async fn an_add_does_not_wait_for_orders_that_have_stalled() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let mut stalled = Vec::new();
    for sku in ["mug", "tee"] {
        let mut commit = shop.mysql.trap(Side::Request, "\x03COMMIT");
        let order = shop.buy(sku, 1).start();
        commit.sprung().await;
        stalled.push((commit, order));
    }
    shop.add("c", "mug", 1).await.ok();
    for (commit, order) in stalled {
        commit.release().await;
        order.await.unwrap().unwrap().is(201);
    }
}

#[tokio::test]
async fn a_lock_that_is_never_freed_gives_503_and_changes_nothing() {
    let (rig, [shop]) = Rig::with_shop().await;
    // More than may wait for a lock at once.
    let carts: Vec<_> = (0..12).map(|n| format!("held-{n}")).collect();
    join_all(carts.iter().map(|cart| shop.add(cart, "mug", 1).into_future())).await;
    let _person = rig
        .sql(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN; SELECT * FROM carts FOR UPDATE",
        )
        .await;
    let blocked: Vec<_> = carts.iter().map(|cart| shop.add(cart, "mug", 1).start()).collect();
    while !blocked[0].is_finished() {
        shop.add("free", "mug", 1).await.ok();
    }
    for reply in join_all(blocked).await {
        let reply = reply.unwrap().unwrap();
        assert_eq!(reply.header("retry-after"), "1");
        reply.refused(503, "busy");
    }
    assert_eq!(rig.stored_units("held-0").await, 1);
}

#[tokio::test]
async fn a_command_that_is_refused_or_breaks_a_statement_fails_alone() {
    let (rig, [shop]) = Rig::with_shop().await;
    rig.sql("ALTER TABLE cart_items ADD CONSTRAINT unlucky CHECK (quantity <> 13)").await;
    let requests = vec![
        shop.add("a", "mug", 1),
        shop.add("a", "nope", 1),
        shop.add("b", "mug", 13),
        shop.add("c", "mug", 2),
    ];
    let replies = join_all(in_one_batch(&shop, requests).await).await;
    let statuses: Vec<_> =
        replies.into_iter().map(|reply| reply.unwrap().unwrap().status).collect();
    assert_eq!(statuses, [200, 422, 500, 200]);
    assert_eq!(rig.column::<String>("SELECT id FROM carts WHERE id < 'l'").await, ["a", "c"]);
}

#[tokio::test]
async fn a_batch_that_stalls_holds_up_no_lone_write() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let mut stall = shop.mysql.trap(Side::Request, "'stalled-0'");
    let adds = (0..10).map(|n| shop.add(&format!("stalled-{n}"), "mug", 1)).collect();
    let stalled = in_one_batch(&shop, adds).await;
    stall.sprung().await;
    shop.add("lone", "mug", 1).await.ok();
    assert!(stalled.iter().all(|add| !add.is_finished()));
    stall.release().await;
    for reply in join_all(stalled).await {
        reply.unwrap().unwrap().ok();
    }
}

#[tokio::test]
async fn a_deadlock_is_retried_and_counts_once() {
    let (rig, [shop]) = Rig::with_shop().await;
    shop.add("c", "mug", 1).await.ok();
    let mut write = shop.mysql.trap(Side::Request, "INSERT INTO cart_items");
    let add = shop.add("c", "tee", 1).start();
    write.sprung().await;
    // The person takes the row that cartd is about to write, and then wants the one that cartd has.
    // Their transaction is the larger, so MySQL picks cartd's as the victim.
    let rows: Vec<_> = (0..50).map(|n| format!("('other', 's{n}', 1)")).collect();
    let mut person = rig
        .sql(&format!(
            "BEGIN; INSERT INTO cart_items (cart_id, sku, quantity) VALUES ('c', 'tee', 5), {}",
            rows.join(",")
        ))
        .await;
    tokio::join!(write.release(), async {
        person.query_drop("SELECT * FROM carts WHERE id = 'c' FOR UPDATE; ROLLBACK").await.unwrap()
    });

    assert_eq!(add.await.unwrap().unwrap().units(), 2);
    assert_eq!(rig.stored_units("c").await, 2);
    assert!(shop.metric("write_retries_total{cause=\"conflict\"}").await >= 1.0);
}

#[tokio::test]
async fn a_client_that_hangs_up_tears_nothing() {
    let (rig, [shop]) = Rig::with_shop().await;
    shop.add("c", "mug", 1).await.ok();
    let mut write = shop.mysql.trap(Side::Reply, "INSERT INTO cart_items");
    let client = Api::new(shop.port());
    let add = client.add("c", "tee", 1).key("k").start();
    write.sprung().await;
    let connections = shop.metric("connections").await;
    add.abort();
    eventually("cartd has seen the hang-up", async || {
        shop.metric("connections").await < connections
    })
    .await;
    write.release().await;

    let retry = shop.add("c", "tee", 1).key("k").await;
    assert_eq!((retry.header("idempotent-replayed"), retry.units()), ("true", 2));
    assert_eq!(rig.stored_units("c").await, 2);
    shop.until_hit("c", 2).await;
}

#[tokio::test]
async fn instances_that_start_at_once_migrate_once() {
    let rig = Rig::start().await;
    let shops = join_all((0..4).map(|_| rig.instance(&[]))).await;
    shops[0].set_price("mug", 1).await;
    for (n, shop) in (1..).zip(&shops) {
        assert_eq!(shop.add("c", "mug", 1).await.units(), n);
    }
    assert_eq!(rig.column::<i64>("SELECT version FROM schema_migrations").await, [1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn shops_that_share_a_redis_do_not_touch_each_other() {
    let (rig, [first]) = Rig::with_shop().await;
    first.add("c", "mug", 1).await.ok();
    first.until_hit("c", 1).await;
    // The second shop begins as a copy of the first, with the same epoch.
    let mut copy = rig.sql("CREATE DATABASE staging").await;
    for table in rig.column::<String>("SHOW TABLES").await {
        let statements = format!(
            "CREATE TABLE staging.{table} LIKE {table}; INSERT INTO staging.{table} SELECT * FROM {table}"
        );
        copy.query_drop(format!("SET sql_log_bin = 0; {statements}")).await.unwrap();
    }
    let url = format!("{}/staging", rig.mysql.url().strip_suffix("/cartd").unwrap());
    let second = rig.instance(&[("CARTD_MYSQL_URL", &url)]).await;
    second.add("c", "mug", 5).await.ok();
    second.until_hit("c", 6).await;
    second.run_job("rebuild", json!({})).await;
    let reply = first.cart("c").await;
    assert_eq!((reply.units(), reply.is_hit()), (1, true));
}

#[tokio::test]
async fn one_batch_removes_the_lines_of_many_full_carts() {
    let (rig, [shop]) = Rig::with_shop().await;
    let carts: Vec<_> = (0..30).map(|cart| format!("full-{cart}")).collect();
    for cart in &carts {
        let lines: Vec<_> = (0..500).map(|line| format!("('{cart}', 'sku-{line}', 1)")).collect();
        rig.sql(&format!(
            "SET sql_log_bin = 0; INSERT INTO carts (id, currency) VALUES ('{cart}', 'USD');
             INSERT INTO cart_items (cart_id, sku, quantity) VALUES {}",
            lines.join(",")
        ))
        .await;
    }
    let actions = json!([{"action": "clear"}, {"action": "add", "sku": "mug", "quantity": 1}]);
    let patches = carts.iter().map(|cart| shop.patch(cart, actions.clone())).collect();
    for reply in join_all(in_one_batch(&shop, patches).await).await {
        reply.unwrap().unwrap().ok();
    }
    assert_eq!(rig.number("SELECT COUNT(*) FROM cart_items WHERE cart_id LIKE 'full%'").await, 30);
    assert_eq!(shop.metric("write_retries").await, 0.0, "no statement ran into its deadline");
}

#[tokio::test]
async fn deleting_from_a_small_table_waits_for_no_other_row() {
    let (rig, [shop]) = Rig::with_shop().await;
    shop.add("held", "mug", 1).await.ok();
    let _person = rig.sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN; SELECT * FROM carts JOIN cart_items ON id = cart_id WHERE id = 'held' FOR UPDATE").await;
    let carts: Vec<_> = (0..20).map(|n| format!("free-{n}")).collect();
    let steps: [&dyn Fn(&String) -> Call; 4] = [
        &|cart| shop.add(cart, "mug", 1),
        &|cart| {
            shop.patch(
                cart,
                json!([{"action": "clear"}, {"action": "add", "sku": "tee", "quantity": 1}]),
            )
        },
        &|cart| shop.delete(&format!("/v1/carts/{cart}/items")),
        &|cart| shop.delete(&format!("/v1/carts/{cart}")),
    ];
    for step in steps {
        for reply in join_all(in_one_batch(&shop, carts.iter().map(step).collect()).await).await {
            assert!(reply.unwrap().unwrap().status < 300);
        }
    }
    assert_eq!(shop.metric("write_retries").await, 0.0, "no batch waited for a lock");
}

#[tokio::test]
async fn rows_that_change_alike_share_an_update_and_each_gets_its_own_values() {
    let (rig, [shop]) = Rig::with_shop().await;
    let updates = shop.mysql.count("UPDATE carts");
    let add = |n: usize| shop.add(&format!("c{n:02}"), "mug", 1);
    // Carts at three versions, of which the last batch moves some once and some twice.
    for carts in [Vec::from_iter(0..40), Vec::from_iter(0..25), (0..40).chain(20..30).collect()] {
        for reply in join_all(in_one_batch(&shop, carts.into_iter().map(add).collect()).await).await
        {
            reply.unwrap().unwrap().ok();
        }
    }
    let expected = [[3; 20].as_slice(), &[4; 5], &[3; 5], &[2; 10]].concat();
    assert_eq!(
        rig.column::<i64>("SELECT version FROM carts WHERE id < 'd' ORDER BY id").await,
        expected
    );
    assert_eq!(
        rig.column::<i64>("SELECT quantity FROM cart_items WHERE cart_id < 'd' ORDER BY cart_id")
            .await,
        expected
    );
    assert_eq!(updates(), 2);
    shop.assert_audit_is_clean().await;
}
