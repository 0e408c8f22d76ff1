//! One case for each reason for which the shop says no.

use std::collections::BTreeSet;

use mysql_async::prelude::Queryable;

use crate::harness::*;

#[tokio::test]
async fn every_refusal_has_a_case_and_changes_nothing() {
    let (rig, [shop]) = Rig::with_shop().await;
    for sku in ["gone", "scarce", "counted", "limited"] {
        shop.set_price(sku, 100).await;
    }
    let limited = json!({"name": "L", "prices": {"USD": 100}, "limit_per_customer": 1});
    shop.put("/admin/products/limited", limited).await.ok();
    shop.delete("/admin/products/gone").await.is(204);
    shop.set_stock("scarce", 1).await;
    shop.buy("scarce", 1).await.is(201);
    shop.set_stock("counted", 1).await;
    let not_on_shelf = shop.buy("counted", 1).await.is(201);
    shop.set_stock("counted", 0).await;
    let cancelled = shop.buy("mug", 1).await.is(201);
    shop.order(&cancelled, "cancel").await.ok();
    shop.add("c", "mug", 1).key("used").await.ok();
    shop.put("/admin/discounts/OLD", json!({"percent_off": 5, "ends_at": "2020-01-01T00:00:00Z"}))
        .await
        .ok();
    shop.put("/admin/discounts/ONCE", json!({"percent_off": 5, "max_uses": 1})).await.ok();
    let buy = |sku: &str, quantity: i64, mut more: Value| {
        more["items"] = json!([{"sku": sku, "quantity": quantity}]);
        shop.post("/v1/orders", more)
    };
    buy("mug", 1, json!({"discount_code": "ONCE"})).await.is(201);
    let adjust = |delta: i64, currency: &str| {
        shop.post("/admin/balances/gift/adjustments", json!({"delta": delta, "currency": currency}))
    };
    adjust(100, "USD").await.ok();
    let enter = |code: &str| shop.put("/v1/carts/c/discount", json!({"code": code}));
    let drop = json!({"name": "D", "prices": {"USD": 100}, "sells_from": "2999-01-01T00:00:00Z"});
    shop.put("/admin/products/drop", drop).await.ok();
    // With the runner's role taken, the job stays as it was started.
    let mut runner =
        cartd::store::Store::new(&rig.mysql.url(), None).unwrap().session().await.unwrap();
    assert!(runner.try_lead("audit", 1).await.unwrap());
    shop.post("/admin/cache/audit", json!({})).await.is(202);

    let paid = shop.buy("mug", 1).await.is(201);
    shop.order(&paid, "confirm").await.ok();
    shop.post("/admin/balances/cold/adjustments", json!({"delta": 5, "currency": "USD"}))
        .await
        .ok();
    shop.set("balances/cold", json!({"frozen": true})).await;
    let late_count = json!({"on_hand": 1, "counted_at": crate::pricing::in_seconds(-600.0)});

    let post =
        json!({"name": "Post", "countries": ["US"], "rates": [{"currency": "USD", "amount": 5}]});
    shop.put("/admin/shipping-methods/post", post).await.ok();
    let zone = json!({"countries": ["DE"], "included": true, "rates": {"standard": 19}});
    shop.put("/admin/tax-zones/de", zone).await.ok();
    let to_us = json!({"country": "US"});

    #[rustfmt::skip]
    let cases = [
        (422, "invalid", shop.put("/admin/discounts/X", json!({}))),
        (404, "not_found", shop.get("/admin/products/nothing")),
        (404, "line_not_found", shop.patch("c", json!([{"action": "set_quantity", "line_id": "tee", "quantity": 1}]))),
        (422, "unknown_sku", shop.add("c", "nothing", 1)),
        (409, "product_unavailable", shop.add("c", "gone", 1)),
        (409, "no_price", buy("mug", 1, json!({"currency": "EUR"}))),
        (409, "not_yet_on_sale", shop.add("c", "drop", 1)),
        (422, "unknown_shipping_method", buy("mug", 1, json!({"shipping_method": "owl"}))),
        (409, "no_shipping", buy("mug", 1, json!({"destination": {"country": "DE"}}))),
        (409, "destination_required", buy("mug", 1, json!({}))),
        (409, "out_of_stock", shop.add("c", "scarce", 1)),
        (409, "limit_exceeded", buy("limited", 2, json!({"customer": "u", "destination": to_us}))),
        (412, "precondition_failed", shop.add("c", "mug", 1).header("if-match", "\"old\"")),
        (422, "idempotency_key_reused", shop.add("c", "tee", 1).key("used")),
        (409, "cart_empty", shop.check_out("empty", json!({}))),
        (422, "customer_required", buy("limited", 1, json!({"destination": to_us}))),
        (422, "unknown_discount", enter("NOTHING")),
        (409, "discount_unavailable", enter("OLD")),
        (409, "discount_used_up", enter("ONCE")),
        (422, "unknown_balance", shop.check_out("c", json!({"balance": "nothing", "tax": 0, "shipping": 0}))),
        (409, "currency_mismatch", adjust(1, "EUR")),
        (409, "insufficient_balance", adjust(-101, "USD")),
        (409, "stock_changed", shop.put("/admin/stock/scarce", json!({"on_hand": 5, "if_on_hand": 4}))),
        (409, "stock_below_reserved", shop.delete("/admin/stock/scarce")),
        (409, "order_not_pending", shop.order(&cancelled, "extend")),
        (409, "order_cancelled", shop.order(&cancelled, "confirm")),
        (409, "refund_required", shop.order(&not_on_shelf, "confirm")),
        (409, "order_not_confirmed", shop.refund(&cancelled, json!({"shipping": 1}))),
        (409, "refund_too_large", shop.refund(&paid, json!({"shipping": 1}))),
        (409, "stale_count", shop.put("/admin/stock/scarce", late_count)),
        (409, "balance_unavailable", shop.check_out("c", json!({"balance": "cold", "tax": 0, "shipping": 0}))),
        (409, "job_running", shop.post("/admin/cache/audit", json!({}))),
    ];

    let spec = shop.get("/openapi.json").await.ok();
    let variants = spec["components"]["schemas"]["Refusal"]["oneOf"].as_array().unwrap();
    let code =
        |variant: &Value| variant["properties"]["code"]["enum"][0].as_str().unwrap().to_owned();
    let listed: BTreeSet<_> = variants.iter().map(code).collect();
    let moved = |id: &str, at: Value| json!({"id": id, "items": [{"sku": "mug", "quantity": 1}], "updated_at": at});
    let of_a_batch = [
        ("cart_exists", moved("c", Value::Null)),
        ("cart_too_old", moved("old", "2001-01-01T00:00:00Z".into())),
    ];
    let codes =
        cases.iter().map(|(_, code, _)| code).chain(of_a_batch.iter().map(|(code, _)| code));
    assert_eq!(listed, codes.map(ToString::to_string).collect());

    let checksums = async || {
        let query = "CHECKSUM TABLE carts, cart_items, stock, orders, order_items, discounts, \
            discount_uses, balances, balance_movements, idempotency_keys, customers, refunds, stock_movements";
        rig.mysql.connect().await.unwrap().query::<(String, u64), _>(query).await.unwrap()
    };
    let before = checksums().await;
    for (status, code, call) in cases {
        runner.keep_role().await.unwrap();
        call.await.refused(status, code);
    }
    for (code, cart) in of_a_batch {
        assert_eq!(
            shop.post("/admin/batch", json!({"carts": [cart]})).await.ok()["problems"][0]["code"],
            code
        );
    }
    assert_eq!(checksums().await, before);
}
