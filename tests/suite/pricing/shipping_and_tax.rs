//! Shipping methods and tax zones.

use super::*;

#[tokio::test]
async fn a_cart_lists_the_methods_that_serve_it_and_says_how_far_free_shipping_is() {
    let (_rig, [shop]) = Rig::with_shop().await;
    shop.product("mug", 1250, json!({"grams": 500})).await;
    shop.product("ebook", 900, json!({"digital": true, "grams": 9999})).await;
    let bracket = |amount, grams: Option<i64>| json!({"currency": "USD", "amount": amount, "up_to_grams": grams});
    let post = json!({"name": "Post", "countries": ["DE"], "rates": [bracket(900, Some(3000)), bracket(400, Some(1000))], "free_above": {"USD": 5000}});
    shop.set("shipping-methods/post", post).await;
    shop.set(
        "shipping-methods/courier",
        json!({"name": "Courier", "countries": ["DE", "FR"], "rates": [bracket(1500, None)]}),
    )
    .await;
    let to = async |country| {
        shop.act("c", "set_destination", json!({"destination": {"country": country}})).await.ok()
    };
    let shipping = |cart: Value| fields(&cart, ["shipping_method", "shipping"]);

    assert_eq!(
        fields(&shop.add("c", "ebook", 1).await.ok(), ["shipping_options", "notices"]),
        json!([[], []])
    );
    shop.check_out_as_seen("c").await;
    assert_eq!(shop.add("c", "mug", 2).await.ok()["notices"], json!([{"code": "no_shipping"}]));
    shop.check_out("c", json!({})).await.refused(409, "no_shipping");
    assert_eq!(shop.check_out("c", json!({"shipping": 77})).await.is(201)["total"], 3477);
    assert_eq!(
        to("de").await["shipping_options"],
        json!([{"id": "post", "name": "Post", "amount": 400, "missing_for_free": 1600}, {"id": "courier", "name": "Courier", "amount": 1500}])
    );
    assert_eq!(shipping(shop.add("c", "mug", 1).await.ok()), json!(["post", 900]));
    assert_eq!(shipping(shop.add("c", "mug", 1).await.ok()), json!(["post", 0]));
    for (off, cost) in [(900, 0), (901, 900)] {
        shop.automatic("OFF", json!({"amount_off": {"USD": off}})).await;
        assert_eq!(shop.cart("c").await.ok()["shipping"], cost, "the goods count after discounts");
    }

    shop.act("c", "set_shipping_method", json!({"shipping_method": "post"})).await.ok();
    let abroad = to("FR").await;
    assert_eq!(
        abroad["notices"],
        json!([{"code": "shipping_method_unavailable", "shipping_method": "post"}])
    );
    assert_eq!(shipping(abroad), json!(["courier", 1500]));
    let by_post = json!({"destination": {"country": "FR"}, "shipping_method": "post"});
    shop.post("/v1/orders", with_items(&[("mug", 1)], by_post)).await.refused(409, "no_shipping");

    shop.set("discounts/SHIP", json!({"target": "shipping", "amount_off": {"USD": 1000}})).await;
    let cart = shop.add_code("c", "SHIP").await.ok();
    assert_eq!(fields(&cart, ["discount", "shipping", "total"]), json!([901, 500, 5499]));
    assert_eq!(
        cart["discounts"][0],
        json!({"id": "SHIP", "title": "SHIP", "amount": 1000, "target": "shipping"})
    );
    shop.check_out_as_seen("c").await;

    shop.delete("/admin/shipping-methods/courier").await.is(204);
    shop.get("/admin/shipping-methods/courier").await.refused(404, "not_found");
    assert_eq!(
        each(&shop.get("/admin/shipping-methods").await.ok()["shipping_methods"], "id"),
        json!(["post"])
    );
    assert_eq!(shop.cart("c").await.ok()["codes"][0]["reason"], "no_shipping_cost");
}

#[tokio::test]
async fn the_most_exact_zone_taxes_a_cart_and_the_backend_can_give_its_own() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let zone = |regions: Value, rates: Value, shipping: &str| json!({"countries": ["US"], "regions": regions, "included": false, "rates": rates, "shipping": shipping});
    shop.set("tax-zones/us", zone(json!(null), json!({"standard": 5, "food": 0}), "none")).await;
    let new_york =
        shop.set("tax-zones/ny", zone(json!(["NY"]), json!({"standard": 8.875}), "standard")).await;
    assert_eq!(new_york["rates"], json!({"standard": 8.875}));
    shop.set(
        "tax-zones/de",
        json!({"countries": ["DE"], "included": true, "rates": {"standard": 19}}),
    )
    .await;
    shop.set(
        "shipping-methods/post",
        json!({"name": "Post", "rates": [{"currency": "USD", "amount": 400}]}),
    )
    .await;
    shop.product("tea", 1000, json!({"tax_class": "Food"})).await;
    shop.add("c", "mug", 2).await.ok();
    let lines = each(&shop.add("c", "tea", 1).await.ok()["items"], "id");
    shop.check_out("c", json!({})).await.refused(409, "destination_required");

    let taxes_in = async |destination: Value| {
        shop.act("c", "set_destination", json!({"destination": destination})).await.ok()["taxes"]
            .take()
    };
    assert_eq!(taxes_in(json!({"country": "JP"})).await, json!([]));
    assert_eq!(
        taxes_in(json!({"country": "US", "region": "TX"})).await,
        json!([{"rate": 5, "net": 2500, "amount": 125}, {"rate": 0, "net": 1000, "amount": 0}])
    );
    assert_eq!(
        taxes_in(json!({"country": "US", "region": "ny"})).await,
        json!([{"rate": 8.875, "net": 3900, "amount": 346}])
    );
    let order = shop.check_out_as_seen("c").await;
    assert_eq!(shop.get("/admin/orders").await.ok()["orders"][0], order);

    taxes_in(json!({"country": "DE"})).await;
    let own = async |tax: Value| {
        let order = shop.check_out("c", json!({"tax": tax})).await.is(201);
        json!([each(&order["items"], "tax"), order["tax"], order["tax_included"], order["total"]])
    };
    assert_eq!(own(json!(70)).await, json!([[50, 20], 70, false, 3970]));
    let by_line = json!({"items": [{"line_id": lines[1], "amount": 9}], "shipping": 2});
    assert_eq!(own(by_line).await, json!([[0, 9], 11, false, 3911]));
    let mistyped = json!({"tax": {"items": [{"line_id": "x", "amount": 9}]}});
    shop.check_out("c", mistyped).await.refused(422, "invalid");
    shop.assert_audit_is_clean().await;
}
