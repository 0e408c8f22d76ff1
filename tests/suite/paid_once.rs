//! What a cart held is bought at most once, whatever order the payments arrive in.

use crate::harness::*;

/// Checks a cart out, and waits for the hold to run out.
async fn expired_order(shop: &Api, cart: &str) -> Value {
    let order = shop.check_out(cart, json!({"hold_seconds": 1})).await.is(201);
    eventually("the hold runs out", async || shop.order_status(&order).await == "expired").await;
    order
}

fn cancel_if_pending(shop: &Api, order: &Value) -> Call {
    shop.order(order, "cancel").body(r#"{"if_status": "pending"}"#)
}

#[tokio::test]
async fn a_late_payment_for_a_cart_that_was_checked_out_again_is_refunded() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.set_stock("mug", 10).await;
    a.add("c", "mug", 1).await.ok();
    let first = expired_order(&a, "c").await;
    let second = b.check_out("c", json!({})).await.is(201);
    a.order(&first, "confirm").await.refused(409, "refund_required");
    b.order(&second, "confirm").await.ok();
    a.add("c", "mug", 1).await.ok();
    a.order(&first, "confirm").await.refused(409, "refund_required");
    assert_eq!((b.cart("c").await.units(), b.stock("mug").await), (1, (9, 0)));

    b.delete("/v1/carts/c").await.is(204);
    a.order(&first, "confirm").await.refused(409, "refund_required");
}

#[tokio::test]
async fn an_erased_cart_keeps_its_order_and_nothing_else() {
    let (rig, [shop]) = Rig::with_shop().await;
    shop.set_stock("mug", 1).await;
    shop.add("c", "mug", 1).await.ok();
    shop.patch("c", json!([{"action": "set_attributes", "attributes": {"to": "Ann"}}])).await.ok();
    let first = shop.check_out("c", json!({})).await.is(201);
    shop.delete("/v1/carts/c").await.is(204);
    let cart = shop.cart("c").await.ok();
    assert_eq!(
        json!([cart["version"], cart["items"], cart["attributes"], cart["pending_order"]["id"]]),
        json!([0, [], {}, first["id"]])
    );

    shop.add("c", "mug", 1).await.ok();
    let second = shop.check_out("c", json!({})).await.is(201);
    shop.order(&first, "confirm").await.refused(409, "order_cancelled");
    shop.delete("/v1/carts/c").await.is(204);
    shop.order(&second, "confirm").await.ok();
    assert_eq!(rig.number("SELECT COUNT(*) FROM carts").await, 0);
}

#[tokio::test]
async fn a_merge_does_not_bring_an_erased_cart_back() {
    let (rig, [shop]) = Rig::with_shop().await;
    for cart in ["guest", "c"] {
        shop.add(cart, "mug", 1).await.ok();
        shop.check_out(cart, json!({})).await.is(201);
    }
    shop.delete("/v1/carts/guest").await.is(204);
    shop.post("/v1/carts/c/merge", json!({"from": "guest"})).await.ok();
    assert_eq!(rig.number("SELECT COUNT(*) FROM carts WHERE id = 'guest'").await, 0);
}

#[tokio::test]
async fn a_repeated_checkout_follows_the_balance_and_the_hold() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let deposit = |delta: i64| {
        shop.post("/admin/balances/gift/adjustments", json!({"delta": delta, "currency": "USD"}))
    };
    deposit(250).await.ok();
    shop.add("c", "mug", 1).await.ok();
    let check_out =
        |hold: i64| shop.check_out("c", json!({"balance": "gift", "hold_seconds": hold}));
    let first = check_out(60).await.is(201);
    let longer = check_out(3600).await.ok();
    let time =
        |order: &Value| order["expires_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!((&longer["id"], &longer["due"]), (&first["id"], &json!(1000)));
    assert!(time(&longer).duration_since(time(&first)).as_secs() >= 3540);
    assert_eq!(check_out(60).await.ok(), longer, "a hold is never shortened");

    deposit(5000).await.ok();
    let topped_up = check_out(60).await.is(201);
    assert_eq!(json!([topped_up["balance_used"], topped_up["due"]]), json!([1250, 0]));
    deposit(1).await.ok();
    assert_eq!(check_out(60).await.ok()["id"], topped_up["id"], "it is paid in full already");
}

#[tokio::test]
async fn a_cancel_with_if_status_leaves_a_paid_order_alone() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let paid = shop.buy("mug", 1).await.is(201);
    assert_eq!(shop.order(&paid, "confirm").await.ok()["due"], 1250);
    let refusal = cancel_if_pending(&shop, &paid).await.refused(409, "order_not_pending");
    assert_eq!(refusal["order_status"], "confirmed");
    assert_eq!(shop.order_status(&paid).await, "confirmed");
    shop.order(&paid, "cancel").body(r#"{"if_status": "paid"}"#).await.refused(422, "invalid");

    shop.add("c", "mug", 1).await.ok();
    for unpaid in [shop.buy("mug", 1).await.is(201), expired_order(&shop, "c").await] {
        let cancelled = cancel_if_pending(&shop, &unpaid).await.ok();
        assert_eq!(json!([cancelled["status"], cancelled["due"]]), json!(["cancelled", 0]));
    }
}

#[tokio::test]
async fn a_late_payment_does_not_buy_a_withdrawn_product() {
    let (_rig, [shop]) = Rig::with_shop().await;
    shop.add("c", "mug", 1).await.ok();
    let order = expired_order(&shop, "c").await;
    shop.delete("/admin/products/mug").await.is(204);
    let refusal = shop.order(&order, "confirm").await.refused(409, "refund_required");
    assert_eq!(refusal["cause"], "\"mug\" has been withdrawn");
    shop.set_price("mug", 1).await;
    assert_eq!(shop.order(&order, "confirm").await.ok()["total"], 1250);
}

#[tokio::test]
async fn a_confirmation_that_empties_the_cart_leaves_nothing_for_the_next_order() {
    let (_rig, [shop]) = Rig::with_shop().await;
    shop.put("/admin/discounts/ten", json!({"percent_off": 10})).await.ok();
    shop.add("c", "mug", 1).await.ok();
    shop.patch("c", json!([{"action": "set_attributes", "attributes": {"gift": "Hi"}}])).await.ok();
    shop.put("/v1/carts/c/discount", json!({"code": "ten"})).await.ok();
    shop.delete("/admin/discounts/ten").await.is(204);
    let seen = shop.cart("c").await;
    let order =
        shop.check_out("c", json!({})).header("if-match", seen.header("etag")).await.is(201);
    assert_eq!(shop.order(&order, "confirm").await.ok()["attributes"]["gift"], "Hi");
    let cart = shop.cart("c").await.ok();
    assert_eq!(
        json!([cart["attributes"], cart["discount_code"], cart["notices"]]),
        json!([{}, null, []])
    );
}

#[tokio::test]
async fn a_cart_that_is_being_paid_for_is_neither_abandoned_nor_erased() {
    let (rig, [shop]) = Rig::with_shop().await;
    for cart in ["paying", "unpaid"] {
        shop.add(cart, "mug", 1).await.ok();
    }
    let order = shop.check_out("paying", json!({})).await.is(201);
    rig.sql("UPDATE carts SET updated_at = updated_at - INTERVAL 31 DAY").await;
    let is_erased = async |cart| shop.cart(cart).await.units() == 0;
    eventually("both have been looked at", async || is_erased("unpaid").await).await;
    let events = shop.get("/admin/events").await.ok()["events"].take();
    let abandoned =
        events.as_array().unwrap().iter().filter(|event| event["type"] == "cart.abandoned");
    assert_eq!(abandoned.map(|event| &event["data"]["cart_id"]).collect::<Vec<_>>(), ["unpaid"]);
    assert!(!is_erased("paying").await);
    shop.order(&order, "cancel").await.ok();
    eventually("it is idle now", async || is_erased("paying").await).await;
}

#[tokio::test]
async fn a_count_below_what_is_reserved_stops_the_selling_and_the_first_to_pay_gets_the_unit() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.set_stock("mug", 5).await;
    let orders = [a.buy("mug", 1).await.is(201), b.buy("mug", 1).await.is(201)];
    assert_eq!(a.put("/admin/stock/mug", json!({"on_hand": 1})).await.ok()["available"], -1);
    b.buy("mug", 1).await.refused(409, "out_of_stock");
    assert_eq!(b.get("/v1/products/mug").await.ok()["available"], 0);
    let events = b.get("/admin/events").await.ok()["events"].take();
    assert_eq!(
        json!([events[2]["type"], events[3]["type"], events[3]["data"]]),
        json!(["stock.depleted", "stock.short", {"sku": "mug", "on_hand": 1, "reserved": 2}])
    );

    b.order(&orders[1], "confirm").await.ok();
    a.order(&orders[0], "confirm").await.refused(409, "refund_required");
    a.order(&orders[0], "cancel").await.ok();
    assert_eq!(b.stock("mug").await, (0, 0));
    a.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_repeated_checkout_does_not_offer_an_order_whose_units_are_gone() {
    let (_rig, [shop]) = Rig::with_shop().await;
    shop.set_stock("mug", 1).await;
    shop.add("c", "mug", 1).await.ok();
    shop.check_out("c", json!({})).await.is(201);
    shop.set_stock("mug", 0).await;
    shop.check_out("c", json!({})).await.refused(409, "out_of_stock");
}

#[tokio::test]
async fn of_two_pending_orders_that_an_old_merge_left_on_a_cart_one_is_refunded() {
    let (rig, [shop]) = Rig::with_shop().await;
    let mut orders = Vec::new();
    for cart in ["c", "guest"] {
        shop.add(cart, "mug", 1).await.ok();
        orders.push(shop.check_out(cart, json!({})).await.is(201));
    }
    rig.sql("UPDATE orders SET cart_id = 'c'").await;
    shop.order(&orders[0], "confirm").await.ok();
    shop.order(&orders[1], "confirm").await.refused(409, "refund_required");
}
