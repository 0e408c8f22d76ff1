use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

#[tokio::test]
async fn a_refund_gives_back_its_share_and_a_cancel_only_the_rest() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.set_stock("mug", 50).await;
    a.deposit("card", 2000).await;
    let order =
        a.sell(&[("mug", 3)], json!({"balance": "card", "tax": 100, "shipping": 495})).await;
    assert_eq!(fields(&order, ["total", "due"]), json!([4345, 2345]));
    let path = format!("/admin/orders/{}", order["id"].as_str().unwrap());
    a.set_price("mug", 9999).await;

    let amounts = |refund: &Value| fields(refund, ["amount", "tax", "to_payment", "to_balance"]);
    let one = returning(&order, 0, 1, true);
    let look = b.post(&format!("{path}/refunds?dry_run=true"), one.clone()).await.ok();
    assert_eq!((amounts(&look), a.stock("mug").await), (json!([1283, 33, 1283, 0]), (47, 0)));
    let first = b.refund(&order, one.clone()).key("k").await.is(201);
    assert_eq!(amounts(&first), amounts(&look));
    assert_eq!(a.refund(&order, one).key("k").await.is(201), first);

    let mut damaged = returning(&order, 0, 1, false);
    (damaged["shipping"], damaged["reason"]) = (495.into(), "'; broken".into());
    let second = a.post(&format!("{path}/refunds"), damaged).await.is(201);
    assert_eq!(amounts(&second), json!([1778, 33, 1062, 716]));
    assert_eq!((b.stock("mug").await, b.balance("card").await), ((48, 0), 716));
    let shown = b.get(&path).await.ok();
    assert_eq!(fields(&shown, ["refunded", "refunds"]), json!([3061, [first, second]]));
    assert_eq!(shown["items"][0]["refunded_quantity"], 2);

    assert_eq!(
        b.refund(&order, returning(&order, 0, 2, true)).await.refused(409, "refund_too_large")["left"],
        1
    );
    let unstated = json!({"items": [{"line_id": order["items"][0]["id"], "quantity": 1}]});
    let unknown =
        json!({"items": [{"line_id": "0123456789abcdef", "quantity": 1, "restock": true}]});
    for bad in [json!({}), unstated, unknown] {
        b.refund(&order, bad).await.refused(422, "invalid");
    }

    b.call("POST", &format!("{path}/cancel")).await.ok();
    assert_eq!((a.stock("mug").await, a.balance("card").await), ((49, 0), 2000));
    let events = a.events().await;
    assert_eq!(
        each(&events, "type"),
        json!([
            "order.created",
            "order.confirmed",
            "order.refunded",
            "order.refunded",
            "order.cancelled"
        ])
    );
    assert_eq!(
        fields(&events[3]["data"], ["refund_id", "to_payment"]),
        json!([second["id"], 1062])
    );
    a.assert_audit_is_clean().await;
}

#[tokio::test]
async fn ten_racing_refunds_of_the_last_unit_give_one() {
    let (_rig, shops) = Rig::with_shop::<2>().await;
    shops[0].set_stock("mug", 10).await;
    for _ in 0..5 {
        let order = shops[0].sell(&[("mug", 2)], json!({})).await;
        shops[1].refund(&order, returning(&order, 0, 1, true)).await.is(201);
        let race = (0..10)
            .map(|n| shops[n % 2].refund(&order, returning(&order, 0, 1, true)).into_future());
        let mut statuses: Vec<_> = join_all(race).await.iter().map(|reply| reply.status).collect();
        statuses.sort_unstable();
        assert_eq!((statuses[0], &statuses[1..]), (201, &[409; 9][..]));
        assert_eq!(shops[1].stock("mug").await, (10, 0));
    }
}

const SKUS: [&str; 4] = ["a", "b", "c", "gift"];
const STOCK: i64 = 10_000;

/// Returns the codes, one for each kind of discount.
async fn open_shop_with_every_rule(shop: &Api) -> Vec<String> {
    shop.set(
        "tax-zones/de",
        json!({"countries": ["DE"], "included": true, "rates": {"standard": 19, "reduced": 7}}),
    )
    .await;
    shop.set(
        "tax-zones/us",
        json!({"countries": ["US"], "included": false, "rates": {"standard": 8.875, "reduced": 0}}),
    )
    .await;
    shop.set(
        "shipping-methods/post",
        json!({"name": "Post", "rates": [{"currency": "USD", "amount": 497}]}),
    )
    .await;
    for (sku, price) in SKUS.into_iter().zip([333, 1001, 7, 250]) {
        shop.product(sku, price, json!({"tax_class": (sku == "b").then_some("reduced")})).await;
        shop.set_stock(sku, STOCK).await;
    }
    let kinds = [
        json!({"percent_off": 12.5, "stacks": true}),
        json!({"amount_off": {"USD": 101}, "stacks": true}),
        json!({"target": "items", "percent_off": 33, "products": {"skus": ["a", "c"]}}),
        json!({"target": "items", "amount_off": {"USD": 3}}),
        json!({"target": "items", "percent_off": 100, "buy": {"quantity": 2}, "get": {"quantity": 1}}),
        json!({"target": "shipping", "percent_off": 50}),
        json!({"target": "shipping", "percent_off": 100}),
        json!({"gift": {"sku": "gift", "quantity": 2}}),
    ];
    let codes: Vec<_> = (0..kinds.len()).map(|number| format!("D{number}")).collect();
    for (code, discount) in codes.iter().zip(kinds) {
        shop.set(&format!("discounts/{code}"), discount).await;
    }
    codes
}

#[tokio::test]
async fn any_sequence_of_refunds_and_a_cancel_gives_back_exactly_what_was_taken() {
    let (_rig, shops) = Rig::with_shop::<2>().await;
    let codes = open_shop_with_every_rule(&shops[0]).await;
    let one_order = async |seed: u64| {
        let (mut random, card) = (StdRng::seed_from_u64(seed), format!("card-{seed}"));
        let deposit = random.random_range(1..4000);
        shops[0].deposit(&card, deposit).await;
        let lines: Vec<_> = SKUS[..random.random_range(1..=3)]
            .iter()
            .map(|sku| (*sku, random.random_range(3..8)))
            .collect();
        let chosen: std::collections::BTreeSet<_> =
            (0..3).map(|_| &codes[random.random_range(0..codes.len())]).collect();
        let mut context = json!({
            "destination": {"country": if random.random() { "DE" } else { "US" }},
            "balance": random.random_bool(0.7).then_some(&card),
            "tax": random.random_bool(0.3).then(|| random.random_range(0..300)),
            "codes": chosen,
        });
        let mut priced = with_items(&lines, fields_named(&context, &["destination", "codes"]));
        priced = shops[1].post("/v1/quotes", priced).await.ok();
        let applied =
            priced["codes"].as_array().unwrap().iter().filter(|code| code["applied"] == true);
        context["codes"] = applied.map(|code| code["code"].clone()).collect();
        let order = shops[0].sell(&lines, context).await;

        let items = order["items"].as_array().unwrap();
        let mut left: Vec<_> = items.iter().map(|item| number(&item["quantity"])).collect();
        let (mut shipping_left, mut sums) = (number(&order["shipping"]), [0; 4]);
        let mut written_off = std::collections::BTreeMap::new();
        let is_cancelled = seed.is_multiple_of(3);
        while shipping_left + left.iter().sum::<i64>() > 0
            && !(is_cancelled && random.random_bool(0.3))
        {
            let (line, restock) = (random.random_range(0..left.len()), random.random());
            let (units, shipping) = (
                random.random_range(0..=left[line]),
                random.random_range(0..=2 * shipping_left).min(shipping_left),
            );
            if units + shipping == 0 {
                continue;
            }
            let mut refund =
                if units > 0 { returning(&order, line, units, restock) } else { json!({}) };
            refund["shipping"] = shipping.into();
            let refund = shops[random.random_range(0..2)].refund(&order, refund).await.is(201);
            for (sum, field) in sums.iter_mut().zip(["amount", "tax", "to_payment", "to_balance"]) {
                assert!(number(&refund[field]) >= 0, "{refund}");
                *sum += number(&refund[field]);
            }
            assert!(
                sums[2] <= number(&order["due"]) && (sums[3] == 0 || sums[2] == order["due"]),
                "the payment goes first: {order}"
            );
            (left[line], shipping_left) = (left[line] - units, shipping_left - shipping);
            *written_off.entry(items[line]["sku"].as_str().unwrap().to_owned()).or_insert(0) +=
                units * i64::from(!restock);
        }
        if is_cancelled {
            shops[1].order(&order, "cancel").await.ok();
        } else {
            assert_eq!(
                json!(sums),
                fields(&order, ["total", "tax", "due", "balance_used"]),
                "{order}"
            );
        }
        assert_eq!(shops[1].balance(&card).await, deposit, "{order}");
        (written_off, each(&order["discounts"], "id"))
    };
    let orders = join_all((0..90).map(one_order)).await;
    for sku in SKUS {
        let written_off: i64 = orders.iter().filter_map(|(units, _)| units.get(sku)).sum();
        assert_eq!(shops[0].stock(sku).await, (STOCK - written_off, 0));
    }
    for code in codes {
        assert!(
            orders.iter().any(|(_, ids)| ids.as_array().unwrap().contains(&json!(code))),
            "no order had {code}"
        );
    }
    shops[0].assert_audit_is_clean().await;
}

fn fields_named(object: &Value, names: &[&str]) -> Value {
    names.iter().map(|name| (*name, object[name].clone())).collect()
}

#[tokio::test]
async fn the_audit_finds_refunds_that_do_not_add_up() {
    let (rig, [shop]) = Rig::with_shop().await;
    let mut expected = Vec::new();
    for damage in [
        "UPDATE refunds SET amount = 1 WHERE order_id",
        "UPDATE order_items SET refunded_quantity = 0 WHERE order_id",
    ] {
        let order = shop.sell(&[("mug", 2)], json!({})).await;
        shop.refund(&order, returning(&order, 0, 1, true)).await.is(201);
        rig.sql(&format!("{damage} = {}", order["id"])).await;
        expected.push(format!(
            "the refunds of the order {} do not add up to what it says",
            order["id"]
        ));
    }
    expected.sort();
    let findings = shop.run_job("audit", json!({})).await["findings"].take();
    let of_refunds = findings
        .as_array()
        .unwrap()
        .iter()
        .filter_map(Value::as_str)
        .filter(|it| it.contains("refunds"));
    assert_eq!(of_refunds.collect::<Vec<_>>(), expected);
}
