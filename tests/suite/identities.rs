//! Who counts as one customer, and which codes are one code.

use crate::harness::*;

async fn limit_mugs_to_one(shop: &Api) {
    let product = json!({"name": "Mug", "prices": {"USD": 1250}, "limit_per_customer": 1});
    shop.put("/admin/products/mug", product).await.ok();
}

#[tokio::test]
async fn a_guest_cart_needs_a_customer_for_any_limit() {
    let (_rig, [shop]) = Rig::with_shop().await;
    limit_mugs_to_one(&shop).await;
    shop.put("/admin/discounts/each", json!({"percent_off": 5, "max_uses_per_customer": 1}))
        .await
        .ok();
    let guest_with = async |sku| {
        let guest = shop.call("POST", "/v1/guest-carts").await.is(201);
        let cart = guest["id"].as_str().unwrap().to_owned();
        shop.add(&cart, sku, 1).await.ok();
        cart
    };
    let (ann, cart) = (json!({"customer": "ann@example.com"}), guest_with("mug").await);
    shop.check_out(&cart, json!({})).await.refused(422, "customer_required");
    shop.check_out(&cart, ann.clone()).await.is(201);
    shop.check_out(&guest_with("mug").await, ann).await.refused(409, "limit_exceeded");

    let cart = guest_with("tee").await;
    shop.check_out(&cart, json!({})).await.is(201);
    shop.put(&format!("/v1/carts/{cart}/discount"), json!({"code": "each"})).await.ok();
    shop.check_out(&cart, json!({})).await.refused(422, "customer_required");
}

#[tokio::test]
async fn an_address_is_one_customer_in_any_letter_case_and_other_ids_are_exact() {
    let (_rig, shops) = Rig::with_shop::<2>().await;
    limit_mugs_to_one(&shops[0]).await;
    let buy = |n: usize, customer: &str| {
        let order = json!({"customer": customer, "items": [{"sku": "mug", "quantity": 1}]});
        shops[n % 2].post("/v1/orders", order).into_future()
    };
    let spellings = ["Ann@example.com", "ann@example.com", "ANN@EXAMPLE.COM"];
    let replies = join_all((0..12).map(|n| buy(n, spellings[n % 3]))).await;
    assert_eq!(replies.iter().filter(|reply| reply.status == 201).count(), 1);
    let listed = shops[0].get("/admin/orders?customer=aNN@example.com").await.ok();
    assert_eq!(listed["orders"].as_array().unwrap().len(), 1);

    for customer in ["ann+shop@example.com", "O'Hara@example.com", "u1", "U1", "auth0|123"] {
        assert_eq!(buy(0, customer).await.is(201)["customer"], customer);
    }
    shops[0].add("ANN@example.com", "mug", 1).await.ok();
    shops[0].check_out("ANN@example.com", json!({})).await.refused(409, "limit_exceeded");
}

#[tokio::test]
async fn a_code_is_found_with_or_without_the_dot_on_an_i_and_however_its_accents_are_typed() {
    let (rig, [shop]) = Rig::with_shop().await;
    shop.add("c", "mug", 1).await.ok();
    for (percent, stored, typed) in [
        (10, "İNDİRİM", ["indirim", "ındırım", "İndirim"]),
        (20, "KIS", ["kis", "KİS", "kıs"]),
        (30, "\u{c9}T\u{c9}", ["\u{e9}t\u{e9}", "e\u{301}te\u{301}", "E\u{301}T\u{c9}"]),
        (40, "CAFE\u{301}", ["caf\u{e9}", "cafe\u{301}", "CAF\u{c9}"]),
    ] {
        shop.put(&format!("/admin/discounts/{stored}"), json!({"percent_off": percent})).await.ok();
        for code in typed {
            let cart = shop.put("/v1/carts/c/discount", json!({"code": code})).await.ok();
            let order = json!({"discount_code": code, "items": [{"sku": "mug", "quantity": 1}]});
            let order = shop.post("/v1/orders", order).await.is(201);
            assert_eq!(
                [&cart["discount"], &order["discount"]],
                [1250 * percent / 100; 2],
                "{code}"
            );
        }
    }
    assert_eq!(
        shop.put("/admin/discounts/indirim", json!({"percent_off": 1})).await.ok()["uses"],
        3
    );
    shop.delete("/admin/discounts/indirim").await.is(204);
    shop.get("/admin/discounts/İNDİRİM").await.refused(404, "not_found");

    // Release 0.1.0 let a shop store both spellings.
    rig.sql("INSERT INTO discounts (code, percent_off, revision) VALUES ('KİS', 5, 0)").await;
    for _ in 0..2 {
        shop.delete("/admin/discounts/KIS").await.is(204);
    }
    assert_eq!(rig.number("SELECT withdrawn FROM discounts WHERE code = 'KİS'").await, 0);
}

#[tokio::test]
async fn a_limit_that_a_put_leaves_out_stays_and_null_clears_it() {
    let (_rig, [shop]) = Rig::with_shop().await;
    limit_mugs_to_one(&shop).await;
    let mut product = json!({"name": "Mug", "prices": {"USD": 900}});
    assert_eq!(
        shop.put("/admin/products/mug", product.clone()).await.ok()["limit_per_customer"],
        1
    );
    product["limit_per_customer"] = Value::Null;
    assert_eq!(shop.put("/admin/products/mug", product).await.ok().get("limit_per_customer"), None);

    let put = async |body| {
        let code = shop.put("/admin/discounts/code", body).await.ok();
        json!([code["max_uses"], code["ends_at"]])
    };
    let end = "2999-01-01T00:00:00Z";
    put(json!({"percent_off": 5, "max_uses": 1, "ends_at": end})).await;
    assert_eq!(put(json!({"percent_off": 6})).await, json!([1, end]));
    let after_its_end = json!({"percent_off": 6, "starts_at": "3000-01-01T00:00:00Z"});
    shop.put("/admin/discounts/code", after_its_end).await.refused(422, "invalid");
    assert_eq!(put(json!({"percent_off": 6, "ends_at": null})).await, json!([1, null]));
    shop.delete("/admin/discounts/code").await.is(204);
    assert_eq!(put(json!({"percent_off": 6})).await, json!([null, null]));
}
