//! A rule that makes no sense is refused, with the field at fault, and so is one past a limit.

use super::*;

#[tokio::test]
async fn a_rule_that_makes_no_sense_is_refused_with_its_cause() {
    let (rig, [shop]) = Rig::with_shop().await;
    let zone = |more: Value| {
        let mut zone = json!({"countries": ["FR"], "included": true, "rates": {"standard": 20}});
        zone.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        zone
    };
    shop.set("tax-zones/taken", zone(json!({"countries": ["DE", "AT"]}))).await;
    shop.set("tax-zones/part", zone(json!({"countries": ["DE"], "regions": ["BY", "BE"]}))).await;
    let product =
        |field: &str, value: Value| json!({"name": "P", "prices": {"USD": 1}, field: value});
    let rate = json!({"currency": "USD", "amount": 1});
    let (early, late, one) =
        ("2030-01-01T00:00:00Z", "2031-01-01T00:00:00Z", json!({"quantity": 1}));
    let revision = rig.number("SELECT revision FROM catalog").await;

    #[rustfmt::skip]
    let cases = [
        ("discounts", json!({"percent_off": 5, "gift": {"sku": "mug", "quantity": 1}}), "exactly one of"),
        ("discounts", json!({"percent_off": 0}), "percent_off"),
        ("discounts", json!({"percent_off": 100.5}), "percent_off: a percentage"),
        ("discounts", json!({"percent_off": 1.00001}), "4 decimals"),
        ("discounts", json!({"percent_off": "5"}), "percent_off"),
        ("discounts", json!({"percent_off": 5, "starts_at": late, "ends_at": early}), "ends_at"),
        ("discounts", json!({"percent_off": 5, "target": "items", "buy": one}), "buy and get"),
        ("discounts", json!({"percent_off": 5, "buy": one, "get": one}), "target items"),
        ("discounts", json!({"percent_off": 5, "max_times": 1}), "max_times"),
        ("discounts", json!({"percent_off": 5, "target": "items", "stacks": true}), "stacks"),
        ("discounts", json!({"percent_off": 5, "products": {"skus": []}}), "products: it selects nothing"),
        ("discounts", json!({"percent_off": 5, "products": {"skus": Vec::from_iter((0..1001).map(|n| n.to_string()))}}), "at most 1000"),
        ("discounts", json!({"percent_off": 5, "groups": []}), "groups"),
        ("discounts", json!({"percent_off": 5, "countries": ["UK"]}), "countries[0]"),
        ("discounts", json!({"gift": {"sku": "nothing", "quantity": 1}}), "nothing"),
        ("products", product("price_rules", json!([{"currency": "EUR", "amount": 1}])), "price_rules[0]: prices has none in EUR"),
        ("products", product("price_rules", json!([{"currency": "USD", "amount": 1, "starts_at": late, "ends_at": early}])), "price_rules[0]: ends_at"),
        ("products", product("price_rules", json!(vec![&rate; 101])), "at most 100"),
        ("products", product("tags", (0..251).map(|n| n.to_string()).collect()), "at most 250"),
        ("products", product("tax_class", json!("redcued")), "redcued"),
        ("shipping-methods", json!({"name": "P", "rates": []}), "rates"),
        ("shipping-methods", json!({"name": "P", "rates": [rate, rate]}), "rates[1]"),
        ("shipping-methods", json!({"name": "P", "rates": [rate], "countries": []}), "countries"),
        ("shipping-methods", json!({"name": "P", "rates": [rate], "free_above": {"EUR": 1}}), "free_above"),
        ("tax-zones", zone(json!({"rates": {"standard": 101}})), "rates.standard"),
        ("tax-zones", zone(json!({"rates": {"reduced": 7}})), "standard"),
        ("tax-zones", zone(json!({"shipping": "freight"})), "shipping"),
        ("tax-zones", zone(json!({"regions": ["Bavaria"]})), "regions[0]"),
        ("tax-zones", zone(json!({"countries": ["AT"]})), "taken covers AT"),
        ("tax-zones", zone(json!({"countries": ["DE"], "regions": ["BY"]})), "part covers DE-BY"),
    ];
    for (kind, rule, cause) in cases {
        let problem = shop.put(&format!("/admin/{kind}/x"), rule).await.is(422);
        assert!(problem["detail"].as_str().unwrap().contains(cause), "{cause}: {problem}");
    }
    assert_eq!(rig.number("SELECT revision FROM catalog").await, revision);
    shop.set("products/x", product("price_rules", json!(vec![&rate; 100]))).await;
}

#[tokio::test]
async fn racing_operators_get_no_tied_zones_and_no_more_than_2000_automatic_discounts() {
    let (rig, shops) = Rig::with_shop::<2>().await;
    let winners = async |path: &str, rule: Value, refusal: u16| {
        let put = |n: usize| {
            shops[n % 2].put(&format!("/admin/{path}/new-{n}"), rule.clone()).into_future()
        };
        let replies = join_all((0..8).map(put)).await;
        assert!(replies.iter().all(|reply| [200, refusal].contains(&reply.status)), "{replies:?}");
        replies.iter().filter(|reply| reply.status == 200).count()
    };
    let zone = json!({"countries": ["DE"], "included": true, "rates": {"standard": 19}});
    assert_eq!(winners("tax-zones", zone, 422).await, 1);

    let rows: Vec<_> = (0..1997).map(|n| format!("('OLD-{n}', 1, 'automatic')")).collect();
    rig.sql(&format!(
        "INSERT INTO discounts (code, percent_off, triggered_by) VALUES {}",
        rows.join(",")
    ))
    .await;
    for shop in &shops {
        eventually("they show", async || {
            shop.quote(&[("tee", 1)], json!({})).await["discount"] == 24
        })
        .await;
    }
    assert_eq!(
        winners("discounts", json!({"trigger": "automatic", "percent_off": 2}), 409).await,
        3
    );
    shops[0].automatic("OLD-7", json!({"percent_off": 50})).await;
    assert_eq!(shops[1].quote(&[("tee", 1)], json!({})).await["total"], 1200);
}
