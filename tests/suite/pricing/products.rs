//! Price rules, the backend's own prices, drops, and what a shopper's token may see and set.

use super::*;

const SECRET: &str = "a-secret-that-signs-the-shoppers-tokens";

fn token(mut claims: Value) -> String {
    (claims["iss"], claims["aud"], claims["exp"]) =
        ("shop".into(), "cartd".into(), in_seconds(600.0).as_second().into());
    let key = jsonwebtoken::EncodingKey::from_secret(SECRET.as_bytes()).unwrap();
    jsonwebtoken::encode(&Default::default(), &claims, &key).unwrap()
}

#[tokio::test]
async fn a_quantity_price_counts_all_lines_and_is_no_price_change() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let rules = json!([
        {"currency": "USD", "amount": 800, "min_quantity": 10},
        {"currency": "EUR", "amount": 1},
        {"currency": "USD", "amount": 900, "min_quantity": 3},
        {"currency": "USD", "amount": 5000}
    ]);
    shop.set("products/mug", json!({"name": "Mug", "prices": {"USD": 1000, "EUR": 2, "GBP": 3}, "price_rules": rules, "tags": ["a"]})).await;
    assert_eq!(shop.add("c", "mug", 2).await.ok()["items"][0].get("regular_price"), None);
    let engraved = json!({"sku": "mug", "quantity": 1, "attributes": {"engraving": "A"}});
    let cart = shop.post("/v1/carts/c/items", engraved).await.ok();
    assert_eq!(
        (each(&cart["items"], "unit_price"), &cart["notices"]),
        (json!([900, 900]), &json!([]))
    );

    shop.set_price("mug", 850).await;
    let product = shop.get("/admin/products/mug").await.ok();
    assert_eq!(
        each(&product["price_rules"], "amount"),
        json!([800, 900, 5000]),
        "what a PUT leaves out stays"
    );
    assert_eq!(each(&shop.cart("c").await.ok()["notices"], "previous_price"), json!([900, 900]));
    shop.product("mug", 850, json!({"price_rules": null, "tags": []})).await;
    assert_eq!(
        fields(&shop.get("/admin/products/mug").await.ok(), ["price_rules", "tags"]),
        json!([null, null])
    );
}

#[tokio::test]
async fn the_backends_own_price_is_part_of_the_line_and_stays_in_its_currency() {
    let (_rig, [shop]) = Rig::with_shop().await;
    shop.set("products/blind", json!({"name": "Blind", "prices": {"USD": 100, "JPY": 100}})).await;
    for price in [7000, 9000, 7000] {
        shop.post("/v1/carts/c/items", json!({"sku": "blind", "quantity": 1, "unit_price": price}))
            .await
            .ok();
    }
    assert_eq!(
        each(&shop.add("c", "blind", 1).await.ok()["items"], "total"),
        json!([14000, 9000, 100])
    );
    shop.act("c", "set_currency", json!({"currency": "JPY"})).await.refused(409, "no_price");
    let order = shop.check_out_as_seen("c").await;
    shop.order(&order, "cancel").await.ok();

    shop.patch("yen", json!([{"action": "set_currency", "currency": "JPY"}, {"action": "add", "sku": "blind", "quantity": 1}])).await.ok();
    let merged =
        shop.post("/v1/carts/yen/merge", json!({"from": "c", "strategy": "sum"})).await.ok();
    assert_eq!(merged["total"], 200);
    assert_eq!(
        each(&merged["notices"], "code"),
        json!(["currency_changed", "quantity_reduced", "quantity_reduced", "lines_combined"])
    );
}

#[tokio::test]
async fn a_drop_cannot_be_bought_before_its_time() {
    let (_rig, [shop]) = Rig::with_shop().await;
    shop.add("c", "mug", 1).await.ok();
    let start = in_seconds(3.0);
    shop.product("mug", 1250, json!({"sells_from": start})).await;
    let answers = join_all(
        [shop.add("d", "mug", 1), shop.buy("mug", 1), shop.check_out("c", json!({}))]
            .map(Call::into_future),
    )
    .await;
    if in_seconds(0.0) < start {
        answers.into_iter().for_each(|answer| {
            assert_eq!(answer.refused(409, "not_yet_on_sale")["sells_from"], json!(start))
        });
    }
    eventually("it is on sale", async || shop.cart("c").await.ok()["total"] == 1250).await;
    assert!(in_seconds(0.5) >= start);
    shop.buy("mug", 1).await.is(201);
}

#[tokio::test]
async fn a_shopper_sets_no_price_group_or_customer_and_sees_only_their_own_prices() {
    let rig = Rig::start().await;
    let jwt = [
        ("CARTD_JWT_SECRET", SECRET),
        ("CARTD_JWT_ISSUER", "shop"),
        ("CARTD_JWT_AUDIENCE", "cartd"),
        ("CARTD_JWT_GROUP_CLAIM", "tier"),
    ];
    let [shop] = rig.shop(&jwt).await;
    let rules = json!([
        {"currency": "USD", "amount": 700, "group": "trade"},
        {"currency": "USD", "amount": 600, "group": "staff"},
        {"currency": "USD", "amount": 500, "starts_at": "2999-01-01T00:00:00Z"}
    ]);
    shop.product("mug", 1000, json!({"price_rules": rules})).await;
    let (plain, trade) =
        (token(json!({"sub": "u"})), token(json!({"sub": "u", "tier": ["Trade"]})));
    let own_price = json!({"sku": "mug", "quantity": 1, "unit_price": 1});
    for call in [
        shop.post("/v1/carts/u/items", own_price.clone()),
        shop.act("u", "add", own_price.clone()),
        shop.act("u", "set_customer", json!({"customer": "u", "group": "staff"})),
        shop.post("/v1/quotes", json!({"items": [own_price]})),
        shop.post("/v1/quotes", with_items(&[("mug", 1)], json!({"group": "staff"}))),
        shop.post("/v1/quotes", with_items(&[("mug", 1)], json!({"customer": "other"}))),
        shop.get("/v1/products/mug?group=staff"),
        shop.get("/v1/products?sku=mug&group=staff"),
    ] {
        call.token(Some(&trade)).await.refused(403, "forbidden");
    }
    shop.act("u", "set_token_group", json!({})).token(Some(&trade)).await.refused(422, "invalid");

    let seen_by = async |token: &str| {
        let product =
            shop.get("/v1/products?sku=mug").token(Some(token)).await.ok()["products"][0].take();
        let quote = shop
            .post("/v1/quotes", with_items(&[("mug", 1)], json!({})))
            .token(Some(token))
            .await
            .ok();
        json!([
            product["price_rules"].as_array().map_or(0, Vec::len),
            product["sale_prices"]["USD"],
            quote["total"]
        ])
    };
    assert_eq!(seen_by(&plain).await, json!([0, null, 1000]));
    assert_eq!(seen_by(API_KEY).await, json!([0, null, 1000]));
    assert_eq!(seen_by(&trade).await, json!([1, 700, 700]));
    assert_eq!(shop.get("/v1/products/mug?group=staff").await.ok()["sale_prices"]["USD"], 600);

    let added = shop.add("u", "mug", 1).token(Some(&trade)).await;
    let order =
        shop.check_out("u", json!({})).header("if-match", added.header("etag")).await.is(201);
    assert_eq!(fields(&order, ["total", "group"]), json!([700, "trade"]));
    let cart = shop.cart("u").token(Some(&plain)).await.ok();
    assert_eq!(
        fields(&cart, ["total", "notices"]),
        json!([1000, []]),
        "the group goes with the claim"
    );

    shop.act("u", "set_customer", json!({"customer": "u", "group": "staff"})).await.ok();
    assert_eq!(
        shop.cart("u").token(Some(&plain)).await.ok()["total"],
        600,
        "the backend's group stays"
    );
    assert_eq!(seen_by(&trade).await, json!([1, 600, 600]));
}

#[tokio::test]
async fn guesses_are_counted_in_a_patch_and_in_a_quote_too() {
    let rig = Rig::start().await;
    let [shop] = rig.shop(&[("CARTD_WRONG_CODE_RATE", "2")]).await;
    let guest = shop.post("/v1/guest-carts", json!({})).await.is(201);
    let (cart, token) = (guest["id"].as_str().unwrap(), guest["token"].as_str());
    let quote =
        || shop.post("/v1/quotes", with_items(&[("mug", 1)], json!({"codes": ["B"]}))).token(token);
    shop.add_code(cart, "A").token(token).await.refused(422, "unknown_discount");
    quote().await.refused(422, "unknown_discount");
    shop.add_code(cart, "C").token(token).await.refused(429, "rate_limited");
    quote().await.refused(429, "rate_limited");
}

#[tokio::test]
async fn an_imported_sale_runs_by_its_dates_and_leaves_other_rules_alone() {
    let (_rig, [shop]) = Rig::with_shop().await;
    shop.product(
        "mug",
        1250,
        json!({"price_rules": [{"currency": "USD", "amount": 1, "group": "staff"}]}),
    )
    .await;
    let import = async |rows: &str| {
        let file =
            format!("sku,price,sale price,sale start,sale end,tags,weight (kg),image\n{rows}\n");
        shop.call("POST", "/admin/catalog/import").body(file).await.ok()
    };
    let sale = r#"mug,12.50,9.00,2998-05-01,2998-05-03,"Kitchen, Gifts",0.35,m.png"#;
    assert_eq!(import(sale).await["updated"], 1);
    assert_eq!(import(sale).await["unchanged"], 1);
    let product = shop.get("/admin/products/mug").await.ok();
    assert_eq!(
        fields(&product, ["tags", "grams", "details"]),
        json!([["gifts", "kitchen"], 350, {"image": "m.png"}])
    );
    let total_at = async |at: &str| {
        shop.post("/admin/quotes", with_items(&[("mug", 1)], json!({"at": at}))).await.ok()["total"]
            .take()
    };
    for (at, total) in [
        ("04-30T23:59:59", 1250),
        ("05-01T00:00:00", 900),
        ("05-03T23:59:59", 900),
        ("05-04T00:00:00", 1250),
    ] {
        assert_eq!(total_at(&format!("2998-{at}Z")).await, total, "{at}");
    }
    import("mug,12.50,,,,,,").await;
    let product = shop.get("/admin/products/mug").await.ok();
    assert_eq!(
        (each(&product["price_rules"], "group"), &product["grams"]),
        (json!(["staff"]), &json!(350))
    );
}
