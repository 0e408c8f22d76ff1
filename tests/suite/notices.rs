//! A cart shows what other shoppers, and its own order, mean for it.

use crate::harness::*;

/// Reads until Redis answers, and checks that every answer on the way is the same.
async fn from_cache(shop: &Api, cart: &str) -> Reply {
    let first = shop.cart(cart).await;
    eventually("the cart is a hit", async || {
        let reply = shop.cart(cart).await;
        assert_eq!((&reply.json, reply.header("etag")), (&first.json, first.header("etag")));
        reply.is_hit()
    })
    .await;
    first
}

fn shortages(cart: &Value) -> Vec<i64> {
    let notices = cart["notices"].as_array().unwrap().iter();
    let short = notices.filter(|notice| notice["code"] == "insufficient_stock");
    short.map(|notice| notice["available"].as_i64().unwrap()).collect()
}

#[tokio::test]
async fn a_line_that_others_have_bought_up_says_so_from_the_cache() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.set_stock("mug", 5).await;
    let added = a.add("c", "mug", 2).await;
    let etag = added.header("etag");
    from_cache(&b, "c").await;
    a.buy("mug", 3).await.is(201);
    assert_eq!(from_cache(&b, "c").await.header("etag"), etag, "that left enough");

    let rival = a.buy("mug", 1).await.is(201);
    let short = from_cache(&b, "c").await;
    let line_id = &short.json["items"][0]["id"];
    let notice =
        json!({"code": "insufficient_stock", "line_id": line_id, "sku": "mug", "available": 1});
    assert_eq!(short.json["notices"], json!([notice]));
    assert_ne!(short.header("etag"), etag);
    a.order(&rival, "cancel").await.ok();
    assert_eq!(b.cart("c").await.header("etag"), etag);

    // The lines of one SKU count together, and the answer to a write on another line says so too.
    a.patch("c", json!([{"action": "set_quantity", "line_id": line_id, "quantity": 1}])).await.ok();
    a.post("/v1/carts/c/items", json!({"sku": "mug", "quantity": 1, "attributes": {"a": "b"}}))
        .await
        .ok();
    a.buy("mug", 1).await.is(201);
    let written = b.add("c", "tee", 1).await;
    assert_eq!(shortages(&written.json), [1, 1]);
    assert_eq!(from_cache(&a, "c").await.header("etag"), written.header("etag"));
}

#[tokio::test]
async fn a_cart_shows_its_pending_order_whose_hold_does_not_count_against_it() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.set_stock("mug", 2).await;
    a.add("other", "mug", 1).await.ok();
    let seen = a.add("c", "mug", 2).await;
    let etag = seen.header("etag");
    let order = a.check_out("c", json!({})).header("if-match", etag).await.is(201);
    let paying = from_cache(&b, "c").await;
    let pending = json!({"id": order["id"], "total": 2500, "expires_at": order["expires_at"]});
    assert_eq!(json!([paying.json["pending_order"], paying.json["notices"]]), json!([pending, []]));
    assert_eq!(shortages(&from_cache(&b, "other").await.json), [0]);

    b.cart("c").header("if-none-match", etag).await.ok();
    assert_eq!(b.cart("c").header("if-none-match", paying.header("etag")).await.status, 304);
    for tag in [etag, paying.header("etag")] {
        assert_eq!(b.check_out("c", json!({})).header("if-match", tag).await.ok(), order);
    }

    let extended = a.order(&order, "extend").body(r#"{"hold_seconds": 9000}"#).await.ok();
    assert_eq!(b.cart("c").await.ok()["pending_order"]["expires_at"], extended["expires_at"]);
    a.order(&order, "cancel").await.ok();
    assert_eq!(from_cache(&b, "c").await.json, seen.json);

    a.check_out("c", json!({"hold_seconds": 1})).await.is(201);
    eventually("its expiry shows", async || b.cart("c").await.json == seen.json).await;
}

#[tokio::test]
async fn a_code_that_has_run_out_takes_nothing_off_except_for_the_cart_that_holds_its_use() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.put("/admin/discounts/once", json!({"percent_off": 50, "max_uses": 1})).await.ok();
    for cart in ["first", "second"] {
        a.add(cart, "mug", 1).await.ok();
        a.put(&format!("/v1/carts/{cart}/discount"), json!({"code": "once"})).await.ok();
    }
    let discounted = from_cache(&b, "second").await;
    let order = a.check_out("first", json!({})).await.is(201);
    assert_eq!(from_cache(&b, "first").await.json["total"], 625);
    let full = from_cache(&b, "second").await;
    assert_eq!(
        json!([full.json["total"], full.json["notices"][0]["code"]]),
        json!([1250, "discount_unavailable"])
    );

    let check_out = || b.check_out("second", json!({}));
    check_out().await.refused(409, "discount_used_up");
    check_out()
        .header("if-match", discounted.header("etag"))
        .await
        .refused(412, "precondition_failed");
    assert_eq!(check_out().header("if-match", full.header("etag")).await.is(201)["total"], 1250);
    a.order(&order, "cancel").await.ok();
    assert_eq!(b.cart("second").await.ok()["total"], 625);
}

#[tokio::test]
async fn whoever_asks_for_more_of_a_line_is_told_that_its_price_rose() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let line = shop.add("c", "mug", 1).await.ok()["items"][0]["id"].take();
    shop.set_price("mug", 2000).await;
    let set = |quantity: i64| {
        shop.patch("c", json!([{"action": "set_quantity", "line_id": line, "quantity": quantity}]))
    };
    for cart in [shop.add("c", "mug", 1).await, shop.cart("c").await, set(3).await] {
        assert_eq!(cart.ok()["notices"][0]["previous_price"], 1250);
    }
    assert_eq!(shop.cart("c").await.ok()["notices"], json!([]));
}

#[tokio::test]
async fn a_read_beside_the_carts_own_checkout_never_shows_its_last_unit_as_gone() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.set_stock("mug", 1).await;
    a.add("c", "mug", 1).await.ok();
    for _ in 0..100 {
        let read = async || {
            for _ in 0..4 {
                assert_eq!(b.cart("c").await.ok()["notices"], json!([]));
            }
        };
        let check_out = async { a.check_out("c", json!({})).await.is(201) };
        let (order, ..) = tokio::join!(check_out, read(), read(), read());
        a.order(&order, "cancel").await.ok();
    }
}

#[tokio::test]
async fn stock_that_an_instance_has_kept_is_not_shown_after_a_change_even_if_redis_is_full() {
    let (rig, [a, b]) = Rig::with_shop().await;
    a.set_stock("mug", 1).await;
    a.add("c", "mug", 1).await.ok();
    for is_full in [false, false, true] {
        a.set_stock("mug", 1).await;
        for _ in 0..3 {
            assert_eq!(from_cache(&b, "c").await.ok()["notices"], json!([]));
        }
        if is_full {
            let mut redis = redis::Client::open(rig.redis.url()).unwrap();
            redis::cmd("CONFIG").arg(("SET", "maxmemory", 1)).exec(&mut redis).unwrap();
        }
        a.set_stock("mug", 0).await;
        assert_eq!(b.cart("c").await.ok()["notices"][0]["code"], "insufficient_stock");
    }
}
