//! Merging a guest's cart at login.

use crate::harness::*;

fn merge(shop: &Api, into: &str, from: &str, strategy: &str) -> Call {
    shop.post(&format!("/v1/carts/{into}/merge"), json!({"from": from, "strategy": strategy}))
}

fn quantities(cart: &Value) -> Value {
    cart["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| json!([item["sku"], item["quantity"]]))
        .collect()
}

#[tokio::test]
async fn each_strategy_settles_shared_lines_and_keeps_the_rest() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.set_price("cap", 1).await;
    a.set_price("pin", 1).await;
    for (strategy, mugs, tees) in
        [("larger", 3, 5), ("sum", 5, 6), ("replace", 3, 1), ("keep", 2, 5)]
    {
        let guest = format!("guest-{strategy}");
        for (cart, sku, quantity) in [
            (strategy, "mug", 2),
            (strategy, "tee", 5),
            (strategy, "cap", 1),
            (&guest, "mug", 3),
            (&guest, "tee", 1),
            (&guest, "pin", 7),
        ] {
            a.add(cart, sku, quantity).await.ok();
        }
        b.until_hit(&guest, 11).await;
        let merged = merge(&a, strategy, &guest, strategy).await;
        assert_eq!(
            quantities(&merged.json),
            json!([["mug", mugs], ["tee", tees], ["cap", 1], ["pin", 7]])
        );
        assert_eq!(
            json!([merged.json["version"], merged.json["notices"][0]["code"]]),
            json!([4, "lines_combined"])
        );
        assert_eq!(b.cart(&guest).await.units(), 0);

        let again = merge(&b, strategy, &guest, strategy).await;
        assert_eq!(
            (again.header("etag"), &again.json["notices"]),
            (merged.header("etag"), &json!([]))
        );
    }
    assert_eq!(merge(&a, "keep", "keep", "sum").await.ok()["version"], 4);
    assert_eq!(merge(&a, "keep", "never-written", "sum").await.ok()["version"], 4);
}

#[tokio::test]
async fn a_merge_cuts_to_stock_and_limits_and_never_fails() {
    let (_rig, [shop]) = Rig::with_shop().await;
    shop.set_stock("mug", 1).await;
    shop.put(
        "/admin/products/tee",
        json!({"name": "Tee", "prices": {"USD": 1}, "limit_per_customer": 2}),
    )
    .await
    .ok();
    shop.put("/admin/discounts/ten", json!({"percent_off": 10})).await.ok();
    for sku in ["pin", "gone", "withdrawn"] {
        shop.set_price(sku, 1).await;
    }
    for cart in ["user", "guest"] {
        for (sku, quantity) in [("mug", 1), ("tee", 2), ("pin", 100_000)] {
            shop.add(cart, sku, quantity).await.ok();
        }
    }
    shop.add("guest", "gone", 1).await.ok();
    shop.add("guest", "withdrawn", 1).await.ok();
    shop.put("/v1/carts/guest/discount", json!({"code": "ten"})).await.ok();
    shop.set_stock("gone", 0).await;
    shop.delete("/admin/products/withdrawn").await.is(204);

    let cart = merge(&shop, "user", "guest", "sum").await.ok();
    assert_eq!(
        quantities(&cart),
        json!([["mug", 1], ["tee", 2], ["pin", 100_000], ["withdrawn", 1]])
    );
    assert_eq!(cart["discount_code"], "TEN");
    let notices: Value = cart["notices"]
        .as_array()
        .unwrap()
        .iter()
        .map(|notice| json!([notice["code"], notice["sku"], notice["requested"]]))
        .collect();
    let cut = "quantity_reduced";
    assert_eq!(
        notices,
        json!([
            ["unavailable", "withdrawn", null],
            [cut, "mug", 2],
            [cut, "tee", 4],
            [cut, "pin", 200_000],
            [cut, "gone", 1]
        ])
    );

    for cart in ["long", "longer"] {
        let line = |n: usize| json!({"action": "add", "sku": "pin", "quantity": 1, "attributes": {cart: n.to_string()}});
        shop.patch(cart, (0..300).map(line).collect()).await.ok();
    }
    let merged = merge(&shop, "long", "longer", "sum").await;
    assert_eq!((merged.units(), merged.json["notices"].as_array().unwrap().len()), (500, 100));
}

#[tokio::test]
async fn two_merges_in_opposite_directions_lose_nothing() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    for round in 0..30 {
        let (x, y) = (format!("x{round}"), format!("y{round}"));
        a.add(&x, "mug", 1).await.ok();
        b.add(&y, "tee", 2).await.ok();
        let (first, second) = tokio::join!(
            merge(&a, &x, &y, "sum").into_future(),
            merge(&b, &y, &x, "sum").into_future()
        );
        assert_eq!((first.units(), second.units()), (3, 3));
        assert!([(3, 0), (0, 3)].contains(&(b.cart(&x).await.units(), a.cart(&y).await.units())));
    }
}

#[tokio::test]
async fn a_pending_order_follows_its_lines() {
    let (_rig, [shop]) = Rig::with_shop().await;
    shop.set_stock("mug", 1).await;
    shop.add("guest", "mug", 1).await.ok();
    shop.add("user", "tee", 1).await.ok();
    let order = shop.check_out("guest", json!({})).await.is(201);
    assert_eq!(
        merge(&shop, "user", "guest", "sum").await.units(),
        2,
        "the last mug is held for them"
    );
    shop.order(&order, "confirm").await.ok();
    assert_eq!(quantities(&shop.cart("user").await.ok()), json!([["tee", 1]]));
}

#[tokio::test]
async fn a_late_payment_takes_its_lines_out_of_the_cart_that_they_went_to() {
    let (_rig, [shop]) = Rig::with_shop().await;
    shop.add("guest", "mug", 1).await.ok();
    shop.add("user", "tee", 1).await.ok();
    let order = shop.check_out("guest", json!({"hold_seconds": 1})).await.is(201);
    eventually("the hold runs out", async || shop.order_status(&order).await == "expired").await;
    assert_eq!(merge(&shop, "user", "guest", "sum").await.units(), 2);
    assert_eq!(shop.order(&order, "confirm").await.ok()["cart_id"], "user");
    assert_eq!(quantities(&shop.cart("user").await.ok()), json!([["tee", 1]]));
}

#[tokio::test]
async fn of_two_pending_orders_the_newer_stays_and_its_hold_blocks_no_checkout() {
    let (_rig, [shop]) = Rig::with_shop().await;
    for (sku, carts) in [("mug", ["guest", "user"]), ("tee", ["user", "guest"])] {
        shop.set_stock(sku, 2).await;
        let mut orders = Vec::new();
        for cart in carts {
            shop.add(cart, sku, 1).await.ok();
            orders.push(shop.check_out(cart, json!({})).await.is(201));
        }
        let merged = merge(&shop, "user", "guest", "sum").await;
        assert_eq!((merged.units(), &merged.json["pending_order"]["id"]), (2, &orders[1]["id"]));
        shop.order(&orders[0], "confirm").await.refused(409, "order_cancelled");
        let both = shop.check_out("user", json!({})).await.is(201);
        shop.order(&both, "confirm").await.ok();
        assert_eq!(shop.stock(sku).await, (0, 0));
    }
}

#[tokio::test]
async fn a_merge_says_that_it_changed_the_currency_unless_the_guests_cart_wins() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let prices = json!({"name": "Mug", "prices": {"USD": 1250, "EUR": 1100}});
    shop.put("/admin/products/mug", prices).await.ok();
    let in_euros = json!([
        {"action": "set_currency", "currency": "EUR"},
        {"action": "add", "sku": "mug", "quantity": 1}
    ]);
    shop.add("user", "tee", 1).await.ok();
    shop.patch("guest", in_euros.clone()).await.ok();
    let notice = json!({"code": "currency_changed", "previous_currency": "EUR", "currency": "USD"});
    assert_eq!(merge(&shop, "user", "guest", "sum").await.ok()["notices"], json!([notice]));

    shop.patch("guest", in_euros).await.ok();
    for _ in 0..2 {
        let cart = merge(&shop, "user", "guest", "overwrite").await.ok();
        assert_eq!(
            json!([quantities(&cart), cart["currency"], cart["total"], cart["notices"]]),
            json!([[["mug", 1]], "EUR", 1100, []])
        );
    }
}
