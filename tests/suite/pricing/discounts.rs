//! Which discounts apply, and what the cart says about those that do not.

use super::*;

async fn clothes_shop() -> (Rig, Instance) {
    let (rig, [shop]) = Rig::with_shop().await;
    shop.product("socks", 1000, json!({"tags": ["Socks", "wool"]})).await;
    shop.product("liners", 600, json!({"tags": ["socks"]})).await;
    shop.product("jacket", 10000, json!({"tags": ["wool"]})).await;
    (rig, shop)
}

fn three_for_two() -> Value {
    json!({"target": "items", "percent_off": 100, "buy": {"quantity": 2}, "get": {"quantity": 1}})
}

#[tokio::test]
async fn a_buy_get_frees_the_cheapest_and_spreads_that_over_the_units_that_earn_it() {
    let (_rig, shop) = clothes_shop().await;
    let mut deal = three_for_two();
    deal["products"] = json!({"tags": ["SOCKS"]});
    shop.automatic("DEAL", deal.clone()).await;
    let discounts = async |lines: &[(&str, i64)]| {
        each(&shop.quote(lines, json!({})).await["items"], "discount")
    };
    assert_eq!(discounts(&[("socks", 2), ("jacket", 1)]).await, json!([0, 0]));
    assert_eq!(
        discounts(&[("socks", 2), ("liners", 1), ("jacket", 1)]).await,
        json!([462, 138, 0])
    );
    assert_eq!(discounts(&[("socks", 100_000)]).await, json!([33_333_000]));

    deal["max_times"] = 2.into();
    shop.automatic("DEAL", deal).await;
    assert_eq!(discounts(&[("socks", 9)]).await, json!([2000]));

    let with_jacket = json!({"target": "items", "percent_off": 50, "products": {"skus": ["socks"]},
        "buy": {"quantity": 1, "products": {"skus": ["jacket"]}}, "get": {"quantity": 2}});
    shop.automatic("DEAL", with_jacket).await;
    assert_eq!(discounts(&[("socks", 3), ("jacket", 1)]).await, json!([167, 833]));
    assert_eq!(shop.quote(&[("socks", 1), ("jacket", 1)], json!({})).await["discount"], 500);
}

#[tokio::test]
async fn a_unit_takes_the_best_items_discount_and_no_second_one() {
    let (_rig, shop) = clothes_shop().await;
    shop.automatic("DEAL", three_for_two()).await;
    shop.automatic("TENTH", json!({"target": "items", "percent_off": 10})).await;
    shop.automatic(
        "HALF",
        json!({"target": "items", "percent_off": 50, "products": {"skus": ["jacket"]}}),
    )
    .await;
    let quote = shop.quote(&[("socks", 4), ("jacket", 3)], json!({})).await;
    assert_eq!(
        each(&quote["items"], "discounts"),
        json!([[{"id": "DEAL", "amount": 1000}, {"id": "TENTH", "amount": 100}], [{"id": "HALF", "amount": 15000}]])
    );
}

#[tokio::test]
async fn codes_stack_or_compete_and_each_says_why_it_does_not_apply() {
    let (_rig, shop) = clothes_shop().await;
    shop.automatic("SITE", json!({"percent_off": 10, "stacks": true})).await;
    shop.automatic("WORSE", json!({"percent_off": 5, "stacks": true})).await;
    for (code, discount) in [
        ("OFF", json!({"amount_off": {"USD": 300}, "stacks": true})),
        ("BIG", json!({"percent_off": 12.5, "min_subtotal": {"USD": 5000}})),
        ("COATS", json!({"percent_off": 1, "products": {"skus": ["jacket"]}})),
        ("TRADE", json!({"percent_off": 90, "groups": ["trade"]})),
        ("SWISS", json!({"percent_off": 90, "countries": ["CH"]})),
        ("SIXTH", json!({"percent_off": 1})),
    ] {
        shop.set(&format!("discounts/{code}"), discount).await;
    }
    shop.add("c", "socks", 2).await.ok();
    for code in ["off", "BIG", "COATS", "TRADE", "SWISS", "OFF"] {
        shop.add_code("c", code).await.ok();
    }
    shop.add_code("c", "SIXTH").await.refused(409, "limit_exceeded");
    shop.add_code("c", "SITE").await.refused(422, "unknown_discount");
    let cart = shop.cart("c").await.ok();
    assert_eq!(fields(&cart, ["discount_code", "discount", "notices"]), json!(["OFF", 500, []]));
    assert_eq!(
        cart["codes"],
        json!([
            {"code": "OFF", "applied": true},
            {"code": "BIG", "applied": false, "reason": "below_minimum", "missing": 3000, "minimum": "subtotal"},
            {"code": "COATS", "applied": false, "reason": "no_eligible_items"},
            {"code": "TRADE", "applied": false, "reason": "wrong_group"},
            {"code": "SWISS", "applied": false, "reason": "wrong_country"}
        ])
    );

    let cart = shop.add("c", "jacket", 2).await.ok();
    assert_eq!(cart["discounts"], json!([{"id": "BIG", "title": "BIG", "amount": 2750}]));
    assert_eq!(
        each(&cart["codes"], "reason").as_array().unwrap()[..3],
        [json!("better_deal"), json!(null), json!("better_deal")]
    );
    let order = shop.check_out("c", json!({})).await.is(201);
    assert_eq!(fields(&order, ["discount_code", "total"]), json!(["BIG", 19250]));
    let list = shop.get("/admin/discounts?trigger=code").await.ok();
    assert_eq!(each(&list["discounts"], "uses"), json!([1, 0, 0, 0, 0, 0]), "only BIG was used");

    assert_eq!(
        shop.act("c", "remove_code", json!({"code": "off"})).await.ok()["discount_code"],
        "BIG"
    );
    let only = shop.put("/v1/carts/c/discount", json!({"code": "OFF"})).await.ok();
    assert_eq!(each(&only["codes"], "code"), json!(["OFF"]));
    assert_eq!(shop.delete("/v1/carts/c/discount").await.ok()["codes"], json!([]));
}

#[tokio::test]
async fn a_discount_leaves_out_what_it_excepts_and_advertises_its_minimum() {
    let (_rig, shop) = clothes_shop().await;
    shop.product("liners", 600, json!({"price_rules": [{"currency": "USD", "amount": 500}]})).await;
    let products =
        json!({"tags": ["socks", "wool"], "except_skus": ["jacket"], "except_on_sale": true});
    let offer = json!({"title": "Ten off", "amount_off": {"USD": 1000}, "products": products, "min_subtotal": {"USD": 3000}, "advertise": true});
    shop.automatic("TEN", offer).await;
    shop.automatic("QUIET", json!({"percent_off": 1, "min_quantity": 50})).await;
    let quote = async |socks| {
        shop.quote(&[("socks", socks), ("liners", 9), ("jacket", 1)], json!({})).await
    };
    assert_eq!(
        quote(2).await["offers"],
        json!([{"id": "TEN", "title": "Ten off", "missing": 1000, "minimum": "subtotal"}])
    );
    let reached = quote(3).await;
    assert_eq!(
        (each(&reached["items"], "discount"), &reached["offers"]),
        (json!([1000, 0, 0]), &json!([]))
    );
}

#[tokio::test]
async fn a_gift_adds_itself_takes_stock_and_is_left_out_when_there_is_none() {
    let (_rig, shop) = clothes_shop().await;
    shop.set_stock("mug", 1).await;
    shop.automatic(
        "GIFT",
        json!({"gift": {"sku": "mug", "quantity": 1}, "min_subtotal": {"USD": 2000}}),
    )
    .await;
    shop.automatic("THREE", json!({"percent_off": 10, "min_quantity": 3})).await;
    assert_eq!(shop.add("a", "socks", 1).await.units(), 1);
    shop.add("b", "socks", 2).await.ok();
    let cart = shop.add("a", "socks", 1).await.ok();
    assert_eq!(fields(&cart["items"][1], ["sku", "gift", "total"]), json!(["mug", true, 0]));
    assert_eq!(fields(&cart, ["subtotal", "discount", "total"]), json!([3250, 1250, 2000]));

    shop.until_hit("b", 3).await;
    let seen = shop.cart("b").await;
    let order = shop.check_out_as_seen("a").await;
    assert_eq!(shop.stock("mug").await, (1, 1));
    assert_eq!(shop.cart("a").await.units(), 3, "its own order holds the gift");
    let without = shop.cart("b").await;
    assert_eq!(
        without.json["notices"],
        json!([{"code": "gift_unavailable", "discount": "GIFT", "sku": "mug"}])
    );
    shop.check_out("b", json!({}))
        .header("if-match", seen.header("etag"))
        .await
        .refused(412, "precondition_failed");
    assert_eq!(shop.check_out("b", json!({})).await.is(201)["subtotal"], 2000);

    shop.automatic(
        "MORE",
        json!({"gift": {"sku": "mug", "quantity": 1}, "min_quantity": 9, "advertise": true}),
    )
    .await;
    assert_eq!(
        shop.cart("b").await.ok()["offers"],
        json!([]),
        "a gift that is gone is not offered"
    );
    shop.order(&order, "cancel").await.ok();
    assert_eq!(shop.cart("b").await.ok()["offers"][0]["missing"], 7);
    assert_eq!(shop.cart("b").await.units(), 3);
    assert_eq!(shop.add("b", "mug", 1).await.units(), 3, "the last one is sold, and not given");
    shop.assert_audit_is_clean().await;
}

#[tokio::test]
async fn an_operator_sees_what_a_cart_will_cost_later_and_why() {
    let (_rig, shop) = clothes_shop().await;
    let (start, end) = ("2998-11-28T00:00:00Z", "2998-11-30T00:00:00Z");
    shop.automatic("WEEKEND", json!({"percent_off": 20, "starts_at": start, "ends_at": end})).await;
    shop.automatic("USUAL", json!({"percent_off": 5})).await;
    shop.automatic("COATS", json!({"percent_off": 50, "products": {"skus": ["jacket"]}})).await;
    shop.set("discounts/CODE", json!({"percent_off": 1})).await;
    shop.add("c", "socks", 1).await.ok();
    let preview = async |at: &str| {
        let quote = shop.post("/admin/quotes", json!({"cart": "c", "at": at})).await.ok();
        assert_eq!(
            each(&quote["explanations"], "id"),
            json!(["USUAL", "WEEKEND", "COATS", "CODE"])
        );
        json!([quote["total"], quote["holds_until"], each(&quote["explanations"], "reason")])
    };
    let others = ["no_eligible_items", "code_not_entered"];
    assert_eq!(
        preview("2998-11-27T00:00:00Z").await,
        json!([950, start, [null, "not_started", others[0], others[1]]])
    );
    assert_eq!(
        preview(start).await,
        json!([800, end, ["better_deal", null, others[0], others[1]]])
    );
    assert_eq!(preview(end).await, json!([950, null, [null, "ended", others[0], others[1]]]));
    shop.post("/v1/quotes", with_items(&[("socks", 1)], json!({"at": start})))
        .await
        .refused(422, "invalid");
}
