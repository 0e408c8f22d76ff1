use std::sync::{Arc, Mutex};

use super::*;

#[tokio::test]
async fn a_frozen_or_expired_balance_cannot_be_spent_and_still_takes_a_refund() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.deposit("card", 3000).await;
    let order = b.sell(&[("mug", 1)], json!({"balance": "card"})).await;
    let spend = || b.post("/v1/orders", with_items(&[("mug", 1)], json!({"balance": "card"})));
    a.set("balances/card", json!({"frozen": true})).await;
    spend().await.refused(409, "balance_unavailable");
    b.refund(&order, returning(&order, 0, 1, true)).await.is(201);
    a.set("balances/card", json!({"frozen": false, "expires_at": in_seconds(-1.0)})).await;
    spend().await.refused(409, "balance_unavailable");
    a.set("balances/card", json!({"expires_at": null})).await;
    spend().await.is(201);
    let movements = a.get("/admin/balances/card/movements").await.ok()["movements"].take();
    assert_eq!(
        (each(&movements, "delta"), &movements[1]["order_id"]),
        (json!([-1250, 1250, -1250, 3000]), &order["id"])
    );
    a.put("/admin/balances/nothing", json!({"frozen": true})).await.refused(404, "not_found");
}

#[tokio::test]
async fn the_attributes_of_a_checkout_join_those_of_the_cart() {
    let (_rig, [shop]) = Rig::with_shop().await;
    shop.add("c", "mug", 1).await.ok();
    shop.act("c", "set_attributes", json!({"attributes": {"note": "hi", "risk": "none"}}))
        .await
        .ok();
    let order = shop.check_out("c", json!({"attributes": {"risk": "high"}})).await.is(201);
    assert_eq!(order["attributes"], json!({"note": "hi", "risk": "high"}));
    assert_eq!(shop.cart("c").await.ok()["attributes"]["risk"], "none");
}

#[tokio::test]
async fn a_limit_holds_for_a_customer_with_a_long_history() {
    let (rig, shops) = Rig::with_shop::<2>().await;
    let products: Value = (0..450)
        .map(|n| json!({"sku": format!("s{n}"), "name": "P", "prices": {"USD": 1}}))
        .collect();
    shops[0].post("/admin/batch", json!({"products": products})).await.ok();
    let items: Value = (0..450).map(|n| json!({"sku": format!("s{n}"), "quantity": 1})).collect();
    for _ in 0..5 {
        shops[0].post("/v1/orders", json!({"items": items, "customer": "u"})).await.is(201);
    }
    shops[0].product("s0", 1, json!({"limit_per_customer": 8})).await;
    let counted_outside = shops[0].mysql.count("SELECT version FROM customers");
    let apis = shops.each_ref().map(|shop| shop.api.clone());
    let buy = async |n: usize| {
        let order = with_items(&[("s0", 1)], json!({"customer": "u"}));
        Api::insist(&apis, n % 2, &n.to_string(), |api| api.post("/v1/orders", order.clone())).await
    };
    let mut replies = join_all((0..10).map(buy)).await;
    replies.sort_by_key(|reply| reply.status);
    assert_eq!(
        Vec::from_iter(replies.iter().map(|reply| reply.status)),
        [[201; 3].as_slice(), &[409; 7]].concat()
    );
    assert!(counted_outside() > 0);

    let order = shops[1].order(&replies[0].json, "confirm").await.ok();
    shops[1].refund(&order, returning(&order, 0, 1, true)).await.is(201);
    buy(10).await.is(201);
    buy(11).await.refused(409, "limit_exceeded");
    assert_eq!(
        rig.number("SELECT SUM(quantity - refunded_quantity) FROM order_items WHERE sku = 's0'")
            .await,
        8
    );
}

#[tokio::test]
async fn the_webhook_gets_only_the_types_that_are_picked() {
    let types = Arc::new(Mutex::new(Vec::new()));
    let shared = types.clone();
    let url = mock_server(move |_, body| {
        shared.lock().unwrap().push(serde_json::from_str::<Value>(&body).unwrap()["type"].take());
        (204, String::new())
    })
    .await;
    let rig = Rig::start().await;
    let settings = |events| {
        [
            ("CARTD_WEBHOOK_URL", &*url),
            ("CARTD_WEBHOOK_SECRET", "whsec_bmV3LXNlY3JldC1mb3ItdGhlLXRlc3RzLTAx"),
            ("CARTD_WEBHOOK_EVENTS", events),
        ]
    };
    let (code, printed) = rig.cartd(&["serve"], &settings("order.paid")).await;
    assert!(
        code != Some(0) && printed.contains("order.paid") && printed.contains("order.confirmed"),
        "{printed}"
    );

    let [shop] = rig.shop(&settings("order.confirmed,stock.*")).await;
    shop.set_stock("mug", 1).await;
    let order = shop.sell(&[("mug", 1)], json!({})).await;
    shop.order(&order, "cancel").await.ok();
    eventually("nothing is left to send", async || shop.metric("webhook_backlog").await == 0.0)
        .await;
    assert_eq!(*types.lock().unwrap(), ["stock.depleted", "order.confirmed"]);
}
