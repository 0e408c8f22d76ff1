//! Totals that other carts and tax services have published for these inputs.

use super::*;

#[tokio::test]
async fn published_examples_give_their_published_figures() {
    let (_rig, [shop]) = Rig::with_shop().await;
    for (country, included, standard, reduced) in [
        ("DE", false, 19, 7),
        ("AU", true, 10, 10),
        ("CA", false, 5, 5),
        ("GB", false, 20, 5),
        ("AT", true, 20, 10),
    ] {
        let zone = json!({"countries": [country], "included": included, "rates": {"standard": standard, "reduced": reduced}});
        shop.set(&format!("tax-zones/{country}"), zone).await;
    }
    for price in [108, 500, 1000, 1230, 1400, 2000, 4000, 5000, 6000, 10000, 20000, 100000] {
        shop.product(&price.to_string(), price, json!({"digital": true})).await;
    }
    shop.product("650r", 650, json!({"tax_class": "reduced", "digital": true})).await;
    shop.product("1000r", 1000, json!({"tax_class": "reduced"})).await;
    shop.product("10000p", 10000, json!({})).await;
    for (id, country, amount) in [("dhl", "DE", 600), ("ups", "US", 2000)] {
        let method = json!({"name": id, "countries": [country], "rates": [{"currency": "USD", "amount": amount}]});
        shop.set(&format!("shipping-methods/{id}"), method).await;
    }
    for (code, discount) in [
        ("TEN", json!({"percent_off": 10, "stacks": true})),
        ("FIVE", json!({"amount_off": {"USD": 500}, "stacks": true})),
        ("HALF", json!({"percent_off": 50, "target": "items"})),
        ("FIFTH", json!({"percent_off": 20, "target": "items"})),
        (
            "FIRST",
            json!({"amount_off": {"USD": 2000}, "target": "items", "products": {"skus": ["10000p"]}}),
        ),
    ] {
        shop.set(&format!("discounts/{code}"), discount).await;
    }
    let quote = async |lines: &[(&str, i64)], country: &str, codes: &[&str]| {
        shop.quote(lines, json!({"destination": {"country": country}, "codes": codes})).await
    };

    assert_eq!(quote(&[("108", 3)], "DE", &[]).await["total"], 386, "commercetools");
    assert_eq!(quote(&[("100000", 1), ("5000", 1)], "AU", &[]).await["tax"], 9545, "Stripe");
    let stripe = quote(&[("500", 1), ("1000", 1)], "CA", &["TEN"]).await;
    assert_eq!(fields(&stripe, ["tax", "total"]), json!([68, 1418]));
    assert_eq!(quote(&[("1230", 1)], "GB", &["FIVE"]).await["total"], 876, "Vendure");
    let vendure = quote(&[("1400", 1), ("650r", 2)], "AT", &["HALF"]).await;
    assert_eq!(
        (&vendure["total"], each(&vendure["taxes"], "net")),
        (&json!(1350), json!([583, 1174 - 583]))
    );
    let taxdoo = quote(&[("1000r", 1), ("2000", 1)], "DE", &[]).await;
    assert_eq!(fields(&taxdoo, ["shipping", "tax", "total"]), json!([600, 540, 4140]));
    let shopify = quote(&[("10000p", 1), ("5000", 1), ("20000", 1)], "US", &["TEN", "FIRST"]).await;
    assert_eq!(shopify["total"], 31700);
    let ucp = quote(&[("6000", 1), ("4000", 1)], "US", &["FIFTH", "FIVE"]).await;
    assert_eq!(each(&ucp["items"], "discount"), json!([1500, 1000]));
}

#[tokio::test]
async fn three_for_two_with_a_sale_price_shipping_and_vat_is_the_same_in_a_cart_and_its_order() {
    let rig = Rig::start().await;
    let [shop] = rig.shop(&[("CARTD_COUNTRY", "de")]).await;
    let socks =
        json!({"price_rules": [{"currency": "USD", "amount": 900}], "details": {"image": "s.png"}});
    shop.product("socks", 1000, socks).await;
    let deal = json!({"title": "Three for two", "target": "items", "percent_off": 100, "buy": {"quantity": 2}, "get": {"quantity": 1}});
    shop.automatic("3FOR2", deal).await;
    let post =
        json!({"name": "Post", "countries": ["DE"], "rates": [{"currency": "USD", "amount": 495}]});
    shop.set("shipping-methods/post", post).await;
    shop.set(
        "tax-zones/de",
        json!({"countries": ["DE"], "included": true, "rates": {"standard": 19}}),
    )
    .await;

    let cart = shop.add("c", "socks", 3).await.ok();
    assert_eq!(
        fields(
            &cart["items"][0],
            ["unit_price", "regular_price", "details", "discount", "discounts", "total", "tax"]
        ),
        json!([900, 1000, {"image": "s.png"}, 900, [{"id": "3FOR2", "amount": 900}], 1800, 287])
    );
    assert_eq!(
        fields(
            &cart,
            ["subtotal", "discount", "shipping", "tax", "tax_included", "total", "shipping_method"]
        ),
        json!([2700, 900, 495, 366, true, 2295, "post"])
    );
    assert_eq!(
        cart["discounts"],
        json!([{"id": "3FOR2", "title": "Three for two", "amount": 900}])
    );
    assert_eq!(cart["taxes"], json!([{"rate": 19, "net": 1929, "amount": 366}]));

    let order = shop.check_out_as_seen("c").await;
    shop.delete("/admin/discounts/3FOR2").await.is(204);
    shop.delete("/admin/tax-zones/de").await.is(204);
    assert_eq!(
        shop.get("/admin/orders").await.ok()["orders"][0],
        order,
        "it is never priced again"
    );
    assert_eq!(rig.number("SELECT total FROM orders").await, 2295);
    shop.assert_audit_is_clean().await;
}
