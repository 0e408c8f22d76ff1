//! What a released version stored opens whole, and a migration is safe beside a live shop.
//!
//! `tests/released` has a database that the release wrote, and the release's own answers about it.

#[cfg(feature = "upgrade-tests")]
mod with_release;

use std::path::{Path, PathBuf};

use mysql_async::prelude::Queryable;

use crate::harness::*;

/// So that nothing in the recorded shop is cleared away as it gets older.
const KEEP_EVERYTHING: [(&str, &str); 3] =
    [("CARTD_CART_TTL", "49y"), ("CARTD_ABANDON_AFTER", "49y"), ("CARTD_EVENT_TTL", "49y")];

fn recorded(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/0.1.0").join(name)
}

/// A MySQL with the release's tables and rows. The rows hold its migrations' checksums.
async fn released_database() -> Rig {
    let rig = Rig::start().await;
    let history = "CREATE TABLE schema_migrations \
        (version INT PRIMARY KEY, name VARCHAR(255), applied_on VARCHAR(255), checksum VARCHAR(255))";
    for statements in [
        include_str!("../../../sql/V1__shop.sql"),
        include_str!("../../../sql/V2__cache.sql"),
        history,
        &std::fs::read_to_string(recorded("rows.sql")).unwrap(),
        "UPDATE idempotency_keys SET used_at = UTC_TIMESTAMP()",
    ] {
        for statement in statements.split(";\n").filter(|statement| !statement.trim().is_empty()) {
            rig.sql(statement).await;
        }
    }
    rig
}

/// Every field of `old` is in `new` with the same value. `new` may have more.
#[track_caller]
fn assert_contains(new: &Value, old: &Value, place: &str) {
    match (new, old) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, field) in fields {
                assert_contains(&new[name], field, &format!("{place}.{name}"));
            }
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            new.iter().zip(old).for_each(|(new, old)| assert_contains(new, old, place));
        }
        _ => assert_eq!(new, old, "{place}"),
    }
}

fn recorded_answers() -> Value {
    serde_json::from_slice(&std::fs::read(recorded("answers.json")).unwrap()).unwrap()
}

#[tokio::test]
async fn a_database_that_the_release_wrote_opens_whole() {
    let rig = released_database().await;
    for table in rig.column::<String>("SHOW TABLES").await {
        assert!(rig.number(&format!("SELECT COUNT(*) FROM {table}")).await > 0, "{table} is empty");
    }
    let shop = rig.instance(&KEEP_EVERYTHING).await;
    let recorded = recorded_answers();
    for (path, answer) in recorded["reads"].as_object().unwrap() {
        let mut answer = answer.clone();
        if answer["status"] == "cancelled" {
            answer["due"] = 0.into();
        }
        assert_contains(&shop.get(path).await.ok(), &answer, path);
    }
    shop.assert_audit_is_clean().await;

    // The shop goes on from there.
    let orders = &recorded["orders"];
    let replay = shop.add("keyed", "mug", 1).key("recorded").await;
    assert_eq!((replay.header("idempotent-replayed"), replay.units()), ("true", 1));
    assert_eq!(shop.cart("paying").await.ok()["pending_order"]["id"], orders["pending"]["id"]);
    shop.order(&orders["pending"], "confirm").await.ok();
    shop.order(&orders["expired"], "confirm").await.ok();
    shop.order(&orders["replaced"], "confirm").await.refused(409, "refund_required");
    let again =
        json!({"customer": "ann@example.com", "items": [{"sku": "limited", "quantity": 1}]});
    shop.post("/v1/orders", again).await.refused(409, "limit_exceeded");
    let cancelled = shop.order(&orders["confirmed"], "cancel").await.ok();
    assert_eq!(
        cancelled["items"][1]["discounts"],
        json!([{"id": "FIVE", "amount": cancelled["items"][1]["discount"]}])
    );
    assert!(
        shop.get("/admin/orders").await.ok()["orders"].as_array().unwrap().contains(&cancelled)
    );
    assert_eq!(
        shop.put("/v1/carts/keyed/discount", json!({"code": "indirim"})).await.ok()["discount"],
        125
    );
    shop.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_start_that_lacks_a_grant_names_it_and_changes_nothing() {
    for rig in [released_database().await, Rig::start().await] {
        rig.sql(
            "CREATE USER old@'127.0.0.1' IDENTIFIED BY 'p'; \
             GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON cartd.* TO old@'127.0.0.1'",
        )
        .await;
        let columns =
            "SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = 'cartd'";
        let before = rig.number(columns).await;
        let url = format!("mysql://old:p@127.0.0.1:{}/cartd", rig.mysql.port);
        let (code, said) = rig.cartd(&["serve"], &[("CARTD_MYSQL_URL", &url)]).await;
        assert!(code == Some(2) && said.contains("GRANT ALTER"), "{said}");
        assert_eq!(rig.number(columns).await, before);

        rig.sql("GRANT ALTER ON cartd.* TO old@'127.0.0.1'").await;
        rig.instance(&[("CARTD_MYSQL_URL", &url)]).await.until_ready().await;
    }
}

#[tokio::test]
async fn a_migration_gives_way_to_an_open_transaction_and_can_be_run_again() {
    let rig = released_database().await;
    let mut backup = rig.sql("BEGIN; SELECT * FROM orders").await;
    let keep_selling = async {
        let is_waiting = "SELECT COUNT(*) FROM information_schema.processlist \
            WHERE state LIKE 'Waiting for table%' AND info LIKE '%ADD COLUMN customer_key%'";
        eventually("the migration waits", async || rig.number(is_waiting).await > 0).await;
        assert!(rig.number("SELECT COUNT(*) FROM orders").await > 0);
        backup.query_drop("COMMIT").await.unwrap();
    };
    let (mut shop, ()) = tokio::join!(rig.instance(&KEEP_EVERYTHING), keep_selling);

    // As if it had been killed before its last statement.
    rig.sql("DELETE FROM schema_migrations WHERE version >= 3; ALTER TABLE discounts DROP INDEX by_dotless_code").await;
    shop.restart().await;
    shop.put("/v1/carts/keyed/discount", json!({"code": "indirim"})).await.ok();
}

#[tokio::test]
async fn a_stored_value_that_this_build_does_not_know_fails_only_those_who_need_it() {
    let (rig, [shop]) = Rig::with_shop().await;
    shop.add("c", "mug", 1).await.ok();
    let (odd, usual) =
        (shop.check_out("c", json!({})).await.is(201), shop.buy("mug", 1).await.is(201));
    rig.sql(
        "ALTER TABLE orders MODIFY status ENUM ('pending', 'confirmed', 'cancelled', 'expired', 'shipped') NOT NULL; \
         UPDATE orders SET status = 'shipped' WHERE cart_id = 'c'",
    )
    .await;
    let read = || shop.get(&format!("/v1/orders/{}", odd["id"].as_str().unwrap()));
    eventually("the edit shows", async || read().await.status == 500).await;
    let calls =
        [shop.order(&odd, "cancel"), shop.add("c", "tee", 1), shop.order(&usual, "confirm")];
    let replies = join_all(calls.map(Call::into_future)).await;
    assert_eq!(replies.iter().map(|reply| reply.status).collect::<Vec<_>>(), [500, 500, 200]);
    assert_eq!(rig.stored_units("c").await, 1);
    assert!(shop.process.log().contains("shipped"));
}
