//! Discount codes and balances.

use crate::harness::*;

fn apply(shop: &Api, cart: &str, code: &str) -> Call {
    shop.put(&format!("/v1/carts/{cart}/discount"), json!({"code": code}))
}

fn adjust(shop: &Api, delta: i64) -> Call {
    shop.post("/admin/balances/gift/adjustments", json!({"delta": delta, "currency": "USD"}))
}

#[tokio::test]
async fn a_code_is_typed_in_any_case_and_spread_over_the_lines() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.put("/admin/discounts/%C3%89t%C3%A9-15", json!({"percent_off": 15})).await.ok();
    a.put("/admin/discounts/big", json!({"amount_off": {"USD": 99_999}})).await.ok();
    a.put("/admin/discounts/euro", json!({"amount_off": {"EUR": 500}})).await.ok();
    a.put(
        "/admin/discounts/later",
        json!({"percent_off": 5, "starts_at": "2999-01-01T00:00:00+02:00"}),
    )
    .await
    .ok();
    for senseless in [
        json!({}),
        json!({"percent_off": 5, "amount_off": {"USD": 1}}),
        json!({"percent_off": 101}),
        json!({"amount_off": {"usd": 1}}),
    ] {
        a.put("/admin/discounts/bad", senseless).await.refused(422, "invalid");
    }
    b.add("c", "mug", 1).await.ok();
    b.add("c", "tee", 1).await.ok();

    let cart = apply(&b, "c", " éTÉ-15 ").await.ok();
    let figures = json!([
        cart["discount_code"],
        cart["discount"],
        cart["total"],
        cart["items"][0]["discount"],
        cart["items"][1]["total"]
    ]);
    assert_eq!(figures, json!(["ÉTÉ-15", 548, 3102, 188, 2040]));
    apply(&b, "c", "nope").await.refused(422, "unknown_discount");
    assert_eq!(
        apply(&b, "c", "later").await.refused(409, "discount_unavailable")["reason"],
        "has not started"
    );
    apply(&b, "c", "euro").await.refused(409, "discount_unavailable");
    assert_eq!(apply(&b, "c", "BIG").await.ok()["total"], 0);
    assert_eq!(b.delete("/v1/carts/c/discount").await.ok()["total"], 3650);
    assert_eq!(a.get("/admin/discounts/LATER").await.ok()["starts_at"], "2998-12-31T22:00:00Z");
}

#[tokio::test]
async fn a_withdrawn_or_lapsed_code_shows_at_once_and_never_raises_a_price_unseen() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.put("/admin/discounts/ten", json!({"percent_off": 10})).await.ok();
    a.add("c", "mug", 1).await.ok();
    let etag = apply(&a, "c", "ten").await.header("etag").to_owned();
    b.until_hit("c", 1).await;

    a.delete("/admin/discounts/ten").await.is(204);
    let cart = b.cart("c").await.ok();
    let notice = json!({"code": "discount_unavailable", "discount_code": "TEN", "reason": "has been withdrawn"});
    assert_eq!(json!([cart["total"], cart["notices"]]), json!([1250, [notice]]));

    let soon = jiff::Timestamp::now() + std::time::Duration::from_secs(3);
    a.put("/admin/discounts/ten", json!({"percent_off": 10, "ends_at": soon})).await.ok();
    assert_eq!(b.cart("c").await.ok()["total"], 1125);
    eventually("it has lapsed", async || {
        b.cart("c").await.ok()["notices"][0]["reason"] == "has ended"
    })
    .await;
    eventually("MySQL's clock agrees", async || apply(&b, "other", "ten").await.status == 409)
        .await;

    b.check_out("c", json!({})).await.refused(409, "discount_unavailable");
    b.check_out("c", json!({})).header("if-match", &etag).await.refused(412, "precondition_failed");
    let seen = b.cart("c").await;
    let order = b.check_out("c", json!({})).header("if-match", seen.header("etag")).await.is(201);
    assert_eq!(json!([order["total"], order["discount_code"]]), json!([1250, null]));
}

#[tokio::test]
async fn a_single_use_code_is_redeemed_once() {
    let (_rig, shops) = Rig::with_shop::<2>().await;
    shops[0]
        .put("/admin/discounts/once", json!({"amount_off": {"USD": 500}, "max_uses": 1}))
        .await
        .ok();
    for n in 0..20 {
        shops[0].add(&format!("c{n}"), "mug", 1).await.ok();
        apply(&shops[0], &format!("c{n}"), "once").await.ok();
    }
    let replies = join_all(
        (0..20).map(|n| shops[n % 2].check_out(&format!("c{n}"), json!({})).into_future()),
    )
    .await;
    let (won, lost): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 201);
    assert_eq!((won.len(), &won[0].json["total"]), (1, &json!(750)));
    lost.into_iter().for_each(|reply| drop(reply.refused(409, "discount_used_up")));
    apply(&shops[1], "late", "once").await.refused(409, "discount_used_up");

    for _ in 0..2 {
        shops[1].order(&won[0].json, "cancel").await.ok();
        assert_eq!(shops[0].get("/admin/discounts/once").await.ok()["uses"], 0);
    }
    let order = shops[0].check_out("c7", json!({})).await.is(201);
    shops[0].order(&order, "confirm").await.ok();
    assert_eq!(shops[1].cart("c7").await.ok().get("discount_code"), None);
}

#[tokio::test]
async fn a_code_is_limited_for_each_customer() {
    let (_rig, shops) = Rig::with_shop::<2>().await;
    shops[0]
        .put("/admin/discounts/each", json!({"percent_off": 50, "max_uses_per_customer": 1}))
        .await
        .ok();
    let items = json!([{"sku": "mug", "quantity": 1}, {"sku": "tee", "quantity": 1}]);
    let buy = |n: usize| {
        shops[n % 2].post(
            "/v1/orders",
            json!({"customer": format!("u{}", n / 6), "items": items, "discount_code": "each"}),
        )
    };
    let replies = join_all((0..18).map(|n| buy(n).into_future())).await;
    let winners: Vec<_> = replies
        .iter()
        .filter(|reply| reply.status == 201)
        .map(|reply| &reply.json["customer"])
        .collect();
    assert_eq!(json!(winners), json!(["u0", "u1", "u2"]));
}

#[tokio::test]
async fn withdrawals_of_40_and_30_from_50_do_not_both_succeed() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    adjust(&a, -1).await.refused(409, "insufficient_balance");
    a.get("/admin/balances/gift").await.refused(404, "not_found");
    let mut amount = 0;
    for _ in 0..20 {
        adjust(&a, 50 - amount).await.ok();
        let (forty, thirty) =
            tokio::join!(adjust(&a, -40).into_future(), adjust(&b, -30).into_future());
        amount = b.get("/admin/balances/gift").await.ok()["amount"].as_i64().unwrap();
        assert!([(200, 409, 10), (409, 200, 20)].contains(&(forty.status, thirty.status, amount)));
    }
    a.post("/admin/balances/gift/adjustments", json!({"delta": 5, "currency": "EUR"}))
        .await
        .refused(409, "currency_mismatch");
}

#[tokio::test]
async fn a_balance_is_spent_as_far_as_it_reaches_and_returned_once() {
    let (rig, [a, b]) = Rig::with_shop().await;
    assert_eq!(adjust(&a, 2000).await.ok(), json!({"amount": 2000, "currency": "USD"}));
    let buy = || {
        b.post("/v1/orders", json!({"items": [{"sku": "mug", "quantity": 1}], "balance": "gift"}))
    };
    let orders = [buy().await.is(201), buy().await.is(201), buy().await.is(201)];
    assert_eq!(
        json!(orders.each_ref().map(|order| [&order["balance_used"], &order["due"]])),
        json!([[1250, 0], [750, 500], [0, 1250]])
    );

    a.order(&orders[0], "confirm").await.ok();
    join_all([&a, &b, &a, &b].map(|shop| shop.order(&orders[0], "cancel").into_future())).await;
    assert_eq!(b.get("/admin/balances/gift").await.ok()["amount"], 1250);
    assert_eq!(
        rig.column::<i64>("SELECT delta FROM balance_movements ORDER BY id").await,
        [2000, -1250, -750, 1250]
    );
    a.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_retry_is_not_refused_for_the_last_use_that_its_own_duplicate_took() {
    let (_rig, [first, second]) = Rig::with_shop().await;
    first.put("/admin/discounts/ONCE", json!({"percent_off": 10, "max_uses": 1})).await.ok();
    // The product is untracked, so the duplicates share no lock until they come to the code.
    let order = json!({"items": [{"sku": "mug", "quantity": 1}], "discount_code": "ONCE"});
    let mut uses = second.mysql.trap(Side::Request, "FROM discount_uses");
    let retry = second.post("/v1/orders", order.clone()).key("k").start();
    uses.sprung().await;
    let placed = first.post("/v1/orders", order).key("k").await.is(201);
    uses.release().await;
    assert_eq!(retry.await.unwrap().unwrap().is(201), placed);
}

#[test]
fn the_javascript_client_knows_the_decimals_of_each_currency() {
    use iso_currency::IntoEnumIterator;
    let table = include_str!("../../clients/js/money.js")
        .lines()
        .filter_map(|line| line.trim().split_once(": \""));
    for code in iso_currency::Currency::iter().map(|currency| currency.code()) {
        let listed = table
            .clone()
            .find(|(_, codes)| codes.contains(code))
            .map_or("2", |(decimals, _)| decimals);
        assert_eq!(listed, cartd::values::Currency::stored(code).exponent().to_string(), "{code}");
    }
}
