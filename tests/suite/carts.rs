//! The cart routes, one request at a time.

use crate::harness::*;

#[tokio::test]
async fn a_cart_is_built_changed_and_erased() {
    let (rig, [mut shop]) = Rig::with_shop().await;
    let whole = |version: i64, items: Value, total: i64| {
        json!({"id": "u42", "version": version, "currency": "USD", "attributes": {}, "items": items,
            "subtotal": total, "discount": 0, "shipping": 0, "tax": 0, "tax_included": false, "total": total,
            "discounts": [], "taxes": [], "shipping_method": null, "shipping_options": [], "codes": [],
            "offers": [], "notices": []})
    };
    let empty = whole(0, json!([]), 0);
    assert_eq!(shop.cart("u42").await.ok(), empty);

    let cart = shop.add("u42", "mug", 2).await.ok();
    let line = format!("/v1/carts/u42/items/{}", cart["items"][0]["id"].as_str().unwrap());
    let mugs = json!({"id": cart["items"][0]["id"], "sku": "mug", "name": "MUG", "attributes": {}, "quantity": 2,
        "unit_price": 1250, "discount": 0, "discounts": [], "total": 2500, "tax": 0});
    assert_eq!(cart, whole(1, json!([mugs]), 2500));
    shop.add("u42", "tee", 1).await.ok();
    let cart = shop.put(&line, json!({"quantity": 5})).await.ok();
    assert_eq!((&cart["version"], &cart["total"]), (&json!(3), &json!(5 * 1250 + 2400)));
    assert_eq!(
        shop.put(&line, json!({"quantity": 5})).await.ok(),
        cart,
        "no change, so no new version"
    );

    shop.restart().await;
    rig.redis::<()>(&["FLUSHALL"]).await;
    assert_eq!(shop.cart("u42").await.ok(), cart);

    assert_eq!(shop.put(&line, json!({"quantity": 0})).await.units(), 1);
    assert_eq!(shop.delete(&line).await.ok()["version"], 4);
    shop.put(&line, json!({"quantity": 1})).await.refused(404, "line_not_found");
    let cart = shop.delete("/v1/carts/u42/items").await.ok();
    assert_eq!((&cart["version"], &cart["items"]), (&json!(5), &json!([])));

    shop.post(
        "/v1/carts/u42/items",
        json!({"sku": "mug", "quantity": 1, "attributes": {"for": "Private"}}),
    )
    .await
    .ok();
    shop.until_hit("u42", 1).await;
    shop.delete("/v1/carts/u42").await.is(204);
    let cached: Vec<u8> = rig.redis(&["GET", &rig.cart_key("u42").await]).await;
    assert!(!String::from_utf8_lossy(&cached).contains("Private"));
    assert_eq!(shop.cart("u42").await.ok(), empty);
    assert_eq!(
        rig.number("SELECT (SELECT COUNT(*) FROM carts) + (SELECT COUNT(*) FROM cart_items)").await,
        0
    );
}

#[tokio::test]
async fn a_line_is_a_sku_and_its_attributes_and_lines_keep_their_order() {
    let (rig, [shop]) = Rig::with_shop().await;
    shop.add("c", "tee", 1).await.ok();
    for attributes in [r#"{"a": "1", "b": "2"}"#, "{}", r#"{"b": "2", "a": "1"}"#] {
        let body = format!(r#"{{"sku": "mug", "quantity": 1, "attributes": {attributes}}}"#);
        shop.call("POST", "/v1/carts/c/items").body(body).await.ok();
    }
    rig.evict("c").await;
    let cart = shop.cart("c").await.ok();
    let lines: Vec<_> = cart["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| json!([item["sku"], item["attributes"], item["quantity"]]))
        .collect();
    assert_eq!(
        json!(lines),
        json!([["tee", {}, 1], ["mug", {"a": "1", "b": "2"}, 2], ["mug", {}, 1]])
    );
}

#[tokio::test]
async fn the_actions_of_a_patch_are_all_or_none_and_one_version() {
    let (_rig, [shop]) = Rig::with_shop().await;
    shop.put("/admin/products/mug", json!({"name": "Mug", "prices": {"USD": 1250, "EUR": 1100}}))
        .await
        .ok();
    let before = shop.add("c", "tee", 1).await.ok();
    let add_mug = json!({"action": "add", "sku": "mug", "quantity": 2});
    let to_euros = json!({"action": "set_currency", "currency": "EUR"});

    assert_eq!(
        shop.patch("c", json!([add_mug, to_euros])).await.refused(409, "no_price")["sku"],
        "tee"
    );
    assert_eq!(shop.cart("c").await.ok(), before);

    let remove_tee = json!({"action": "remove", "line_id": before["items"][0]["id"]});
    let note = json!({"action": "set_attributes", "attributes": {"gift": "yes"}});
    let cart = shop.patch("c", json!([add_mug, remove_tee, to_euros, note])).await.ok();
    assert_eq!(
        json!([
            cart["version"],
            cart["currency"],
            cart["total"],
            cart["attributes"],
            cart["notices"]
        ]),
        json!([2, "EUR", 2200, {"gift": "yes"}, []])
    );
    shop.add("c", "tee", 1).await.refused(409, "no_price");

    let one_mug =
        json!({"action": "set_quantity", "line_id": cart["items"][0]["id"], "quantity": 1});
    assert_eq!(shop.patch("c", json!([one_mug])).await.ok()["total"], 1100);
    assert_eq!(shop.patch("c", json!([{"action": "clear"}, add_mug])).await.units(), 2);
}

#[tokio::test]
async fn bad_input_names_its_cause_and_changes_nothing() {
    let (rig, [shop]) = Rig::with_shop().await;
    let before = shop.add("full", "mug", 99_999).await.ok();
    let quantity = |text: &str| format!(r#"{{"sku": "mug", "quantity": {text}}}"#);
    let long_note =
        json!({"sku": "mug", "quantity": 1, "attributes": {"note": "x".repeat(5000)}}).to_string();
    let cases = [
        (quantity("0"), 422, "invalid", "quantity"),
        (quantity("-5"), 422, "invalid", "not -5"),
        (quantity("1.5"), 422, "invalid", "not 1.5"),
        (quantity("2147483647"), 422, "invalid", "1 to 100000"),
        (quantity("\"2\""), 422, "invalid", "whole number"),
        (quantity("1, \"quantity\": 2"), 422, "invalid", "duplicate field"),
        (quantity("1, \"colour\": 2"), 422, "invalid", "colour"),
        (quantity(&"[".repeat(5000)), 400, "invalid_json", "recursion limit"),
        (r#"{"sku": "nope", "quantity": 1}"#.into(), 422, "unknown_sku", "nope"),
        (r#"{"sku": "", "quantity": 1}"#.into(), 422, "invalid", "SKU"),
        (r#"{"sku": "mug"}"#.into(), 422, "invalid", "quantity"),
        (r#"{"sku": "mug", "quantity": 1"#.into(), 400, "invalid_json", "line 1"),
        (quantity("1} x"), 400, "invalid_json", "trailing"),
        (r#"["mug", 1]"#.into(), 422, "invalid", "object"),
        (long_note, 422, "invalid", "2048 bytes"),
    ];
    for cart in ["full", "new"] {
        for (body, status, code, cause) in &cases {
            let problem = shop
                .call("POST", &format!("/v1/carts/{cart}/items"))
                .body(body.clone())
                .key("k")
                .await
                .refused(*status, code);
            assert!(problem["detail"].as_str().unwrap().contains(cause), "{problem}");
        }
    }
    assert_eq!(shop.add("full", "mug", 2).await.refused(409, "limit_exceeded")["limit"], 100_000);
    shop.add("no%20spaces", "mug", 1).await.refused(422, "invalid");
    shop.add(&"x".repeat(129), "mug", 1).await.refused(422, "invalid");
    shop.add("new", "mug", 1).key(&"k".repeat(256)).await.refused(422, "invalid");
    shop.patch("new", json!([{"action": "clear", "sku": "mug"}])).await.refused(422, "invalid");
    shop.patch("new", json!(vec![json!({"action": "clear"}); 1001])).await.refused(422, "invalid");
    shop.get("/v1/nothing").await.refused(404, "no_such_route");
    shop.call("PUT", "/v1/carts/new").await.refused(405, "method_not_allowed");
    let head = format!(
        "POST /v1/carts/new/items HTTP/1.1\r\nauthorization: Bearer {API_KEY}\r\ncontent-length: 1048577\r\n\r\n"
    );
    assert!(shop.raw(&head).await.contains("body_too_large"));

    assert_eq!(shop.cart("full").await.ok(), before);
    assert_eq!(rig.column::<String>("SELECT id FROM carts").await, ["full"]);
    assert_eq!(rig.number("SELECT COUNT(*) FROM idempotency_keys").await, 0);
}

#[tokio::test]
async fn a_cart_stops_at_500_lines_and_at_totals_that_javascript_holds() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let line = |n: usize| json!({"action": "add", "sku": "mug", "quantity": 1, "attributes": {"n": n.to_string()}});
    assert_eq!(shop.patch("long", (0..500).map(line).collect()).await.units(), 500);
    assert_eq!(
        shop.patch("long", json!([line(500)])).await.refused(409, "limit_exceeded")["limit"],
        500
    );
    let cart = shop.patch("long", json!([line(499)])).await;
    assert_eq!(cart.units(), 501);
    // The most work that one request can ask for, which is more than a batch's share.
    let raise =
        json!({"action": "set_quantity", "line_id": cart.json["items"][0]["id"], "quantity": 2});
    assert_eq!(shop.patch("long", json!(vec![raise; 1000])).await.units(), 502);

    shop.set_price("yacht", 100_000_000_000).await;
    shop.put("/admin/products/yacht", json!({"name": "Y", "prices": {"USD": 100_000_000_001_i64}}))
        .await
        .refused(422, "invalid");
    assert_eq!(shop.add("rich", "yacht", 90_071).await.ok()["total"], 9_007_100_000_000_000_i64);
    shop.add("rich", "yacht", 1).await.refused(409, "limit_exceeded");

    // A price rise is not refused for the sake of one cart, so the line that no longer fits is left out.
    shop.add("rich", "tee", 2).await.ok();
    shop.set_price("tee", 100_000_000_000).await;
    let cart = shop.cart("rich").await.ok();
    assert_eq!(
        json!([cart["total"], cart["notices"][0]["code"]]),
        json!([9_007_100_000_000_000_i64, "total_too_large"])
    );
    shop.check_out("rich", json!({})).await.refused(409, "limit_exceeded");
}

#[tokio::test]
async fn text_stays_text_and_ids_compare_byte_for_byte() {
    let rig = Rig::with_mysql_options(&[
        "--sql-mode=NO_BACKSLASH_ESCAPES,ANSI_QUOTES",
        "--character-set-server=latin1",
    ])
    .await;
    let [shop] = rig.shop(&[]).await;
    let name = "<img src=x onerror=alert(1)>";
    let nasty = r#"'); DROP TABLE carts; -- \' \\" ? 🛒"#;
    let skus = [
        ("mug%20", "mug "),
        ("MUG", "MUG"),
        ("a%2Fb'%5C%3F%F0%9F%9B%92", "a/b'\\?🛒"),
        ("007", "007"),
        ("7", "7"),
    ];
    for (escaped, sku) in skus {
        shop.put(
            &format!("/admin/products/{escaped}"),
            json!({"name": name, "prices": {"USD": 1}}),
        )
        .await
        .ok();
        shop.post(
            "/v1/carts/c/items",
            json!({"sku": sku, "quantity": 1, "attributes": {nasty: format!("{nasty}\0\n")}}),
        )
        .await
        .ok();
    }
    rig.redis::<()>(&["FLUSHALL"]).await;
    let cart = shop.cart("c").await.ok();
    for (item, (_, sku)) in cart["items"].as_array().unwrap().iter().zip(skus) {
        assert_eq!(
            json!([item["sku"], item["name"], item["attributes"]]),
            json!([sku, name, {nasty: format!("{nasty}\0\n")}])
        );
    }
    assert_eq!(cart["total"], 5);
    assert_eq!(shop.cart("C").await.units(), 0);
    assert_eq!(shop.get("/v1/products/mug").await.ok()["prices"]["USD"], 1250);
    let order = shop.check_out("c", json!({})).await.is(201);
    let paid = shop.order(&order, "confirm").await.ok();
    for field in ["sku", "name", "attributes", "total"] {
        assert_eq!(
            crate::pricing::each(&paid["items"], field),
            crate::pricing::each(&cart["items"], field)
        );
    }
}

#[tokio::test]
async fn the_etag_covers_prices() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let etag = shop.add("c", "mug", 1).await.header("etag").to_owned();
    let unchanged = shop.cart("c").header("if-none-match", &format!("\"other\", W/{etag}")).await;
    assert_eq!(
        (unchanged.status, unchanged.header("etag"), &unchanged.json),
        (304, &*etag, &json!(""))
    );

    shop.set_price("mug", 1300).await;
    let changed = shop.cart("c").header("if-none-match", &etag).await;
    assert_eq!(changed.status, 200);
    shop.add("c", "tee", 1).header("if-match", &etag).await.refused(412, "precondition_failed");
    shop.delete("/v1/carts/c").header("if-match", &etag).await.refused(412, "precondition_failed");
    assert_eq!(shop.add("c", "tee", 1).header("if-match", changed.header("etag")).await.units(), 2);
}

#[tokio::test]
async fn a_repeated_key_changes_nothing_and_shows_the_cart_as_it_is_now() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    let etag = a.cart("c").await.header("etag").to_owned();
    let first = a.add("c", "mug", 1).key("k1").header("if-match", &etag).await;
    assert_eq!(first.header("idempotent-replayed"), "");
    a.add("c", "tee", 1).await.ok();

    let respaced = r#"{ "quantity": 1, "sku": "mug" }"#;
    let repeat = b
        .call("POST", "/v1/carts/c/items")
        .body(respaced)
        .key("k1")
        .header("if-match", &etag)
        .await;
    assert_eq!((repeat.header("idempotent-replayed"), repeat.units()), ("true", 2));
    b.add("c", "mug", 2).key("k1").await.refused(422, "idempotency_key_reused");
    b.add("other", "mug", 1).key("k1").await.refused(422, "idempotency_key_reused");

    b.delete("/v1/carts/c").key("k2").await.is(204);
    b.add("c", "mug", 1).await.ok();
    b.delete("/v1/carts/c").key("k2").await.is(204);
    assert_eq!(a.cart("c").await.units(), 1);
}

#[tokio::test]
async fn no_key_of_an_object_has_json_read_out_of_a_string() {
    // serde_json's own `Value` does that for this key, and counts the depth from 0 again.
    const KEY: &str = "$serde_json::private::RawValue";
    let (rig, [shop]) = Rig::with_shop().await;
    let add = |item| shop.post("/v1/carts/c/items", item);
    let noted = |note| json!({"sku": "mug", "quantity": 1, "attributes": {KEY: note}});
    add(noted("x")).key("k").await.ok();
    add(noted("y")).key("k").await.refused(422, "idempotency_key_reused");
    add(json!({"sku": "mug", "quantity": {KEY: "2"}})).await.refused(422, "invalid");
    add(json!({"sku": "mug", "other": {KEY: "["}})).await.refused(422, "invalid");
    let stored = rig.column::<String>("SELECT attributes FROM cart_items").await;
    assert_eq!(stored, [json!({KEY: "x"}).to_string()]);
}
