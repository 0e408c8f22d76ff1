//! No read on any instance shows a total that a rule, the clock or SQL has outdated.

use std::time::Duration;

use super::*;

#[tokio::test]
async fn no_read_shows_the_old_total_once_a_rule_has_changed() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.product("mug", 10000, json!({"tags": ["t"]})).await;
    a.add("c", "mug", 1).await.ok();
    a.act("c", "set_destination", json!({"destination": {"country": "DE"}})).await.ok();
    for n in 1..12 {
        let (writer, reader) = if n % 2 == 0 { (&a, &b) } else { (&b, &a) };
        let rule = json!([{"currency": "USD", "amount": 10000 - n}]);
        for (path, body, field, expected) in [
            (
                "products/mug",
                json!({"name": "M", "prices": {"USD": 10000}, "price_rules": rule}),
                "/subtotal",
                10000 - n,
            ),
            (
                "discounts/D",
                json!({"trigger": "automatic", "amount_off": {"USD": n}, "products": {"tags": ["t"]}}),
                "/discount",
                n,
            ),
            (
                "shipping-methods/m",
                json!({"name": "M", "rates": [{"currency": "USD", "amount": n}]}),
                "/shipping",
                n,
            ),
            (
                "tax-zones/z",
                json!({"countries": ["DE"], "included": true, "rates": {"standard": n}}),
                "/taxes/0/rate",
                n,
            ),
        ] {
            reader.until_hit("c", 1).await;
            writer.set(path, body).await;
            assert_eq!(
                reader.cart("c").await.ok().pointer(field),
                Some(&json!(expected)),
                "{path}"
            );
        }
    }
}

#[tokio::test]
async fn a_discount_that_becomes_a_code_or_automatic_shows_at_once() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.automatic("OTHER", json!({"percent_off": 1, "min_quantity": 9})).await;
    a.add("c", "mug", 1).await.ok();
    for (trigger, total) in [("code", 1250), ("automatic", 1125), ("code", 1250)] {
        b.until_hit("c", 1).await;
        a.set("discounts/D", json!({"trigger": trigger, "percent_off": 10})).await;
        assert_eq!(b.cart("c").await.ok()["total"], total);
    }
}

#[tokio::test]
async fn a_remembered_cart_changes_at_the_moment_that_a_sale_starts_and_ends() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    let times = [3.0, 3.5, 4.0, 4.5].map(in_seconds);
    let rule =
        json!({"currency": "USD", "amount": 1000, "starts_at": times[0], "ends_at": times[2]});
    a.product("mug", 1250, json!({"price_rules": [rule]})).await;
    a.automatic(
        "SALE",
        json!({"amount_off": {"USD": 1}, "starts_at": times[1], "ends_at": times[3]}),
    )
    .await;
    a.add("c", "mug", 1).await.ok();
    let totals = [1250, 1000, 999, 1249, 1250];
    let phase = |at: jiff::Timestamp| times.iter().filter(|time| **time <= at).count();
    let mut hits = 0;
    loop {
        // An instance may see a moment come early by the time that its last query to MySQL took.
        let (first, reply, last) =
            (phase(jiff::Timestamp::now()), b.cart("c").await, phase(in_seconds(0.4)));
        assert!(
            totals[first..=last].contains(&reply.json["total"].as_i64().unwrap()),
            "{first}: {reply:?}"
        );
        hits += usize::from(reply.is_hit());
        if first == times.len() && hits > 0 {
            break;
        }
    }
}

#[tokio::test]
async fn sql_on_the_rules_shows_within_a_second_and_the_audit_finds_what_the_binlog_missed() {
    let (rig, [shop]) = Rig::with_shop().await;
    shop.set(
        "discounts/ONCE",
        json!({"trigger": "issued", "amount_off": {"USD": 7}, "stacks": true}),
    )
    .await;
    shop.post("/admin/discounts/ONCE/codes", json!({"codes": ["MINE"]})).await.is(201);
    shop.add("c", "mug", 1).await.ok();
    shop.add_code("c", "MINE").await.ok();
    for (statement, total) in [
        ("INSERT INTO price_rules (sku, currency, amount) VALUES ('mug', 'USD', 1007)", 1000),
        ("DELETE FROM issued_codes", 1007),
        ("UPDATE price_rules SET amount = 1000", 1000),
        (
            "INSERT INTO discounts (code, percent_off, triggered_by, products) VALUES ('A', 10, 'automatic', '{\"tags\": [\"x\"]}'); UPDATE products SET tags = '[\"x\"]'",
            900,
        ),
        ("UPDATE discounts SET products = '{\"tgas\": []}' WHERE code = 'A'", 1000),
        (
            "INSERT INTO shipping_methods (id, name) VALUES ('m', 'M'); INSERT INTO shipping_rates (method_id, currency, amount) VALUES ('m', 'USD', 100)",
            1100,
        ),
        (
            "INSERT INTO tax_zones (id, countries, included) VALUES ('z', '[\"DE\"]', 0); INSERT INTO tax_rates VALUES ('z', 'standard', 10); UPDATE carts SET destination = 'DE'",
            1210,
        ),
        ("UPDATE tax_rates SET rate = 20", 1320),
    ] {
        shop.until_hit("c", 1).await;
        rig.sql(statement).await;
        let took =
            eventually(statement, async || shop.cart("c").await.ok()["total"] == total).await;
        assert_promised("SQL shows", took, Duration::from_secs(1));
    }
    shop.assert_audit_is_clean().await;

    shop.until_hit("c", 1).await;
    rig.sql("SET sql_log_bin = 0; UPDATE shipping_rates SET amount = 0; INSERT INTO issued_codes VALUES ('MINE', 'ONCE', 'x')").await;
    let audit = shop.run_job("audit", json!({})).await;
    assert!(
        audit["findings"]
            .to_string()
            .contains(r#"the issued code \"MINE\" is 1, and the orders say 0"#),
        "{audit}"
    );
    let cart = shop.cart("c").await.ok();
    assert_eq!(json!([cart["total"], cart["codes"][0]["reason"]]), json!([1200, "used_up"]));
}

#[tokio::test]
async fn a_cart_with_every_kind_of_discount_and_a_quote_are_answered_from_the_cache() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.set_stock("tee", 9).await;
    a.automatic("GIFT", json!({"gift": {"sku": "tee", "quantity": 1}, "max_uses": 5})).await;
    a.automatic("FIRST", json!({"percent_off": 10, "stacks": true, "max_uses_per_customer": 1}))
        .await;
    a.set(
        "discounts/ONCE",
        json!({"trigger": "issued", "amount_off": {"USD": 25}, "stacks": true}),
    )
    .await;
    let code =
        a.post("/admin/discounts/ONCE/codes", json!({"count": 1})).await.is(201)["codes"][0].take();
    a.add("c", "mug", 1).await.ok();
    let written = a.add_code("c", code.as_str().unwrap()).await;
    b.until_hit("c", 2).await;
    assert_eq!(
        (&written.json["total"], written.header("etag")),
        (&json!(1100), b.cart("c").await.header("etag"))
    );
    let quote = || {
        b.post("/v1/quotes", with_items(&[("mug", 1)], json!({"codes": [code], "customer": "c"})))
    };
    eventually("the quote is a hit", async || quote().await.is_hit()).await;
    assert_eq!(quote().await.ok()["items"], written.json["items"]);
}
