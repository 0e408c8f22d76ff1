//! Stock, checkout and an order's life.

use std::time::Duration;

use crate::harness::*;

async fn stocked_shop() -> (Rig, [Instance; 2]) {
    let (rig, shops) = Rig::with_shop().await;
    shops[0].set_stock("mug", 10).await;
    shops[0].set_stock("tee", 10).await;
    (rig, shops)
}

async fn until_expired(shop: &Api, order: &Value) -> Duration {
    eventually("the order has expired", async || shop.order_status(order).await == "expired").await
}

#[tokio::test]
async fn stock_is_set_compared_adjusted_and_read_from_the_cache() {
    let (_rig, [a, b]) = stocked_shop().await;
    eventually("it is a hit", async || b.get("/v1/products/mug").await.is_hit()).await;
    a.put("/admin/stock/mug", json!({"on_hand": 3, "if_on_hand": 10})).await.ok();
    assert_eq!(b.get("/v1/products/mug").await.ok()["available"], 3);
    assert_eq!(
        a.put("/admin/stock/mug", json!({"on_hand": 9, "if_on_hand": 10}))
            .await
            .refused(409, "stock_changed")["on_hand"],
        3
    );
    a.put("/admin/stock/nope", json!({"on_hand": 1})).await.refused(404, "not_found");

    b.add("c", "mug", 2).await.ok();
    let engraved = json!({"sku": "mug", "quantity": 2, "attributes": {"a": "b"}});
    assert_eq!(
        b.post("/v1/carts/c/items", engraved).await.refused(409, "out_of_stock")["available"],
        3
    );
    b.add("other", "mug", 3).await.ok();
    assert_eq!(b.stock("mug").await, (3, 0), "adding reserves nothing");

    b.buy("mug", 2).await.is(201);
    a.post("/admin/stock/mug/adjustments", json!({"delta": -4}))
        .await
        .refused(409, "stock_below_reserved");
    a.delete("/admin/stock/mug").await.refused(409, "stock_below_reserved");
    let stock = a.post("/admin/stock/mug/adjustments", json!({"delta": -1})).await.ok();
    assert_eq!(
        stock,
        json!({"sku": "mug", "on_hand": 2, "reserved": 2, "available": 0, "backorder": false})
    );
    b.add("other", "tee", 1).await.ok();

    a.put("/admin/stock/mug", json!({"on_hand": 2, "backorder": true})).await.ok();
    let order = b.buy("mug", 5).await.is(201);
    b.order(&order, "confirm").await.ok();
    assert_eq!(b.stock("mug").await, (-3, 2));

    a.delete("/admin/stock/tee").await.is(204);
    let order = b.buy("tee", 500).await.is(201);
    a.set_stock("tee", 1).await;
    b.order(&order, "cancel").await.ok();
    assert_eq!(b.stock("tee").await, (1, 0), "it gives back only what it took");
}

#[tokio::test]
async fn a_checkout_holds_its_stock_and_prices_until_it_is_confirmed() {
    let (_rig, [a, b]) = stocked_shop().await;
    a.check_out("c", json!({})).await.refused(409, "cart_empty");
    a.add("c", "mug", 2).await.ok();
    let cart = a.add("c", "tee", 1).await;
    let order = b
        .check_out("c", json!({"tax": 300, "shipping": 500}))
        .header("if-match", cart.header("etag"))
        .await
        .is(201);
    let summary = json!([
        order["status"],
        order["customer"],
        order["total"],
        order["balance_used"],
        order["due"],
        order["cart_version"]
    ]);
    assert_eq!(summary, json!(["pending", "c", 5700, 0, 5700, 2]));
    let time = |field: &str| order[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(time("expires_at").duration_since(time("created_at")).as_secs(), 900);
    assert_eq!(a.stock("mug").await, (10, 2));
    let mut held = a.cart("c").await.ok();
    held.as_object_mut().unwrap().remove("pending_order").unwrap();
    assert_eq!(held, cart.json, "the cart stays as it was");

    // The shopper may still have what their own order holds.
    a.add("c", "mug", 8).await.ok();
    a.set_price("mug", 9999).await;
    for _ in 0..2 {
        let confirmed = a.order(&order, "confirm").await.ok();
        assert_eq!(json!([confirmed["status"], confirmed["total"]]), json!(["confirmed", 5700]));
        assert_eq!((b.stock("mug").await, b.cart("c").await.units()), ((8, 0), 8));
    }
    a.order(&order, "extend").await.refused(409, "order_not_pending");
    for _ in 0..2 {
        assert_eq!(b.order(&order, "cancel").await.ok()["status"], "cancelled");
        assert_eq!(a.stock("mug").await, (10, 0));
    }
    a.order(&order, "confirm").await.refused(409, "order_cancelled");
    a.order(&json!({"id": "nope"}), "confirm").await.refused(404, "not_found");
}

#[tokio::test]
async fn a_checkout_takes_all_lines_or_none_and_never_trusts_the_cache() {
    let (rig, [a, b]) = stocked_shop().await;
    a.add("c", "mug", 2).await.ok();
    let etag = a.add("c", "tee", 5).await.header("etag").to_owned();
    b.buy("tee", 6).await.is(201);
    let refusal = a.check_out("c", json!({})).await.refused(409, "out_of_stock");
    assert_eq!(json!([refusal["sku"], refusal["available"]]), json!(["tee", 4]));
    assert_eq!(a.stock("mug").await, (10, 0));

    a.set_stock("tee", 20).await;
    a.until_hit("c", 7).await;
    rig.sql("SET sql_log_bin = 0; UPDATE product_prices SET amount = 1 WHERE sku = 'mug'").await;
    a.check_out("c", json!({})).header("if-match", &etag).await.refused(412, "precondition_failed");
    assert_eq!(a.check_out("c", json!({})).await.is(201)["total"], 2 + 5 * 2400);
}

#[tokio::test]
async fn a_cart_has_one_pending_order() {
    let (_rig, shops) = stocked_shop().await;
    let [a, b] = &shops;
    a.add("c", "mug", 10).await.ok();
    let tabs =
        join_all((0..10).map(|tab| shops[tab % 2].check_out("c", json!({})).into_future())).await;
    assert_eq!(tabs.iter().filter(|reply| reply.status == 201).count(), 1);
    assert!(tabs.iter().all(|reply| reply.status < 300 && reply.json == tabs[0].json));
    a.put("/admin/products/mug", json!({"name": "Beaker", "prices": {"USD": 1250}})).await.ok();
    assert_eq!(b.check_out("c", json!({})).await.ok(), tabs[0].json, "a name is no change");

    // All the stock is in the first order, which the second replaces.
    let second = b.check_out("c", json!({"shipping": 100})).await.is(201);
    assert_eq!(a.order_status(&tabs[0].json).await, "cancelled");
    assert_eq!(a.stock("mug").await, (10, 10));

    b.check_out("c", json!({"balance": "nope"})).await.refused(422, "unknown_balance");
    assert_eq!(a.order_status(&second).await, "pending", "a refused checkout replaces nothing");
}

#[tokio::test]
async fn an_abandoned_hold_frees_its_stock_whichever_instance_is_alive() {
    let (_rig, [mut a, b]) = stocked_shop().await;
    let brief = |sku| json!({"items": [{"sku": sku, "quantity": 10}], "hold_seconds": 1});
    let extended = a
        .post("/v1/orders", json!({"items": [{"sku": "tee", "quantity": 10}], "hold_seconds": 5}))
        .await
        .is(201);
    let until = a.order(&extended, "extend").await.ok()["expires_at"].take();
    assert_eq!(
        a.order(&extended, "extend").body(r#"{"hold_seconds": 1}"#).await.ok()["expires_at"],
        until
    );
    let order = a.post("/v1/orders", brief("mug")).await.is(201);
    a.kill();
    let late = until_expired(&b, &order).await.saturating_sub(Duration::from_secs(1));
    assert_promised("the release of a hold", late, Duration::from_secs(2));
    assert_eq!((b.stock("mug").await, b.stock("tee").await), ((10, 0), (10, 10)));

    // The payment comes late, while someone else holds the stock.
    let other = b.buy("mug", 1).await.is(201);
    b.order(&order, "confirm").await.refused(409, "refund_required");
    assert_eq!(b.order_status(&order).await, "expired");
    b.order(&other, "cancel").await.ok();
    assert_eq!(b.order(&order, "confirm").await.ok()["status"], "confirmed");
    assert_eq!(b.stock("mug").await, (0, 0));
}

#[tokio::test]
async fn a_hold_that_cannot_be_released_keeps_no_other_waiting() {
    let (rig, [shop, _]) = stocked_shop().await;
    let brief = |sku| json!({"items": [{"sku": sku, "quantity": 1}], "hold_seconds": 1});
    shop.post("/v1/orders", brief("mug")).await.is(201);
    let _person = rig.sql("BEGIN; SELECT * FROM stock WHERE sku = 'mug' FOR UPDATE").await;
    for _ in 0..2 {
        let order = shop.post("/v1/orders", brief("tee")).await.is(201);
        let late = until_expired(&shop, &order).await.saturating_sub(Duration::from_secs(1));
        assert_promised(
            "the release of a hold beside a locked one",
            late,
            Duration::from_millis(1500),
        );
    }
}

#[tokio::test]
async fn carts_with_the_same_skus_in_opposite_orders_check_out_together() {
    let (_rig, shops) = Rig::with_shop::<2>().await;
    let skus = ["a", "b", "c", "d", "e"];
    for sku in skus {
        shops[0].set_price(sku, 100).await;
        shops[0].set_stock(sku, 200).await;
    }
    join_all((0..200).map(async |n| {
        let mut adds = skus.map(|sku| json!({"action": "add", "sku": sku, "quantity": 1}));
        if n % 2 == 1 {
            adds.reverse();
        }
        let (shop, cart) = (&shops[n / 2 % 2], format!("c{n}"));
        shop.patch(&cart, json!(adds)).await.ok();
        let order = shop.check_out(&cart, json!({})).await.is(201);
        shop.order(&order, "confirm").await.ok();
    }))
    .await;
    for sku in skus {
        assert_eq!(shops[1].stock(sku).await, (0, 0));
    }
}

#[tokio::test]
async fn an_add_racing_a_checkout_gives_an_order_for_one_version() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    for n in 0..40 {
        let cart = format!("c{n}");
        a.add(&cart, "mug", 1).await.ok();
        let both = json!([{"action": "add", "sku": "mug", "quantity": 1}, {"action": "add", "sku": "tee", "quantity": 1}]);
        let (added, order) = tokio::join!(
            a.patch(&cart, both).into_future(),
            b.check_out(&cart, json!({})).into_future()
        );
        added.ok();
        let (units, order) = (order.units(), order.is(201));
        assert!(
            [json!([1, 1, 1250]), json!([2, 3, 4900])].contains(&json!([
                order["cart_version"],
                units,
                order["total"]
            ])),
            "{order}"
        );
        b.order(&order, "confirm").await.ok();
        assert_eq!(a.cart(&cart).await.units(), 3 - units);
    }
}

#[tokio::test]
async fn a_purchase_limit_spans_orders() {
    let (_rig, shops) = Rig::with_shop::<2>().await;
    let buy = |n: usize, customer: &str| {
        shops[n % 2].post(
            "/v1/orders",
            json!({"customer": customer, "items": [{"sku": "mug", "quantity": 1}]}),
        )
    };
    let earlier = buy(0, "ann").await.is(201);
    shops[0]
        .put(
            "/admin/products/mug",
            json!({"name": "Mug", "prices": {"USD": 1}, "limit_per_customer": 3}),
        )
        .await
        .ok();
    shops[0].buy("mug", 1).await.refused(422, "customer_required");
    assert_eq!(shops[0].add("ann", "mug", 4).await.refused(409, "limit_exceeded")["limit"], 3);

    for (customer, allowed) in [("ann", 2), ("bob", 3)] {
        let replies = join_all((0..20).map(|n| buy(n, customer).into_future())).await;
        assert_eq!(replies.iter().filter(|reply| reply.status == 201).count(), allowed);
        assert!(
            replies
                .iter()
                .all(|reply| reply.status == 201 || reply.json["code"] == "limit_exceeded")
        );
    }
    shops[1].add("ann", "mug", 1).await.ok();
    shops[1].check_out("ann", json!({})).await.refused(409, "limit_exceeded");
    shops[0].order(&earlier, "cancel").await.ok();
    shops[1].check_out("ann", json!({})).await.is(201);
    shops[1].check_out("ann", json!({"tax": 1})).await.is(201);
}

#[tokio::test]
async fn the_audit_checks_the_books() {
    let (rig, [shop, _]) = stocked_shop().await;
    shop.put("/admin/discounts/TEN", json!({"percent_off": 10})).await.ok();
    shop.post("/admin/balances/gift/adjustments", json!({"delta": 500, "currency": "USD"}))
        .await
        .ok();
    shop.post("/v1/orders", json!({"items": [{"sku": "mug", "quantity": 2}], "discount_code": "ten", "balance": "gift"})).await.is(201);
    // More movements than the audit sums in one step, so that each must count once.
    let movements = vec!["('long', 1)"; 25_000].join(",");
    rig.sql(&format!(
        "INSERT INTO balances (id, currency, amount) VALUES ('long', 'USD', 25000); \
         INSERT INTO balance_movements (balance_id, delta) VALUES {movements}"
    ))
    .await;
    shop.assert_audit_is_clean().await;
    eventually("the use is counted", async || {
        rig.number("SELECT uses FROM discount_uses").await == 1
    })
    .await;

    rig.sql("UPDATE stock SET reserved = 1; UPDATE discount_uses SET uses = 5; UPDATE balances SET amount = 7 WHERE id = 'gift'; UPDATE orders SET balance_used = 1; DELETE FROM balances WHERE id = 'long'").await;
    eventually("the stock shows", async || {
        shop.stock("mug").await == (10, 1) && shop.stock("tee").await == (10, 1)
    })
    .await;
    let findings = json!([
        "the reserved stock of \"mug\" is 1, and the orders say 2",
        "the reserved stock of \"tee\" is 1, and the orders say 0",
        "the use count of the code \"TEN\" is 5, and the orders say 1",
        "the spending recorded for the balance \"gift\" is 500, and the orders say 1",
        "the balance \"gift\" differs from the sum of its movements by 7",
        "the balance \"long\" differs from the sum of its movements by -25000",
    ]);
    assert_eq!(shop.run_job("audit", json!({})).await["findings"], findings);
}
