use mysql_async::Row;
use mysql_async::prelude::Queryable;

use super::*;

/// Every value of every table, and every name and value in Redis, in lower case.
async fn all_that_is_stored(rig: &Rig) -> String {
    let (mut connection, mut bytes) = (rig.mysql.connect().await.unwrap(), Vec::new());
    for table in rig.column::<String>("SHOW TABLES").await {
        for row in connection.query::<Row, _>(format!("SELECT * FROM {table}")).await.unwrap() {
            for value in row.unwrap() {
                if let mysql_async::Value::Bytes(value) = value {
                    bytes.extend([format!("\n{table}: ").into_bytes(), value].concat());
                }
            }
        }
    }
    for key in rig.redis::<Vec<String>>(&["KEYS", "*"]).await {
        bytes.extend(format!("\n{key}: ").into_bytes());
        if rig.redis::<String>(&["TYPE", &key]).await == "string" {
            bytes.extend(rig.redis::<Option<Vec<u8>>>(&["GET", &key]).await.unwrap_or_default());
        }
    }
    String::from_utf8_lossy(&bytes).to_lowercase()
}

/// Leaves `name` wherever a shopper can. Returns their orders.
async fn be_a_customer([a, b]: &[Instance; 2], name: &str) -> Vec<Value> {
    let (address, guest_cart) = (format!("{name}@example.com"), format!("guest-of-{name}"));
    let note = json!({"note": format!("for {name}")});
    let mut orders = Vec::new();
    for cart in [&address, &guest_cart] {
        b.post(
            &format!("/v1/carts/{cart}/items"),
            json!({"sku": "limited", "quantity": 1, "attributes": note}),
        )
        .key(cart)
        .await
        .ok();
        a.act(cart, "set_attributes", json!({"attributes": note})).await.ok();
        orders.push(
            a.check_out(cart, json!({"customer": address, "attributes": {"ip": name}}))
                .await
                .is(201),
        );
        b.until_hit(cart, 1).await;
    }
    orders.push(
        b.sell(&[("limited", 2)], json!({"customer": address.to_uppercase(), "balance": "card"}))
            .await,
    );
    let mut refund = returning(&orders[2], 0, 1, true);
    refund["reason"] = format!("{name} rang").into();
    a.refund(&orders[2], refund).await.is(201);
    b.get(&format!("/v1/orders/{}", orders[2]["id"].as_str().unwrap())).await.ok();
    orders
}

#[tokio::test]
async fn an_erasure_leaves_nothing_of_that_customer_and_all_of_the_others() {
    let (rig, shops) = Rig::with_shop::<2>().await;
    let [a, b] = &shops;
    a.product("limited", 100, json!({"limit_per_customer": 9})).await;
    a.set_stock("limited", 20).await;
    a.automatic("FIRST", json!({"percent_off": 10, "max_uses_per_customer": 5})).await;
    a.deposit("card", 5000).await;
    let (orders, _) =
        (be_a_customer(&shops, "leaver").await, be_a_customer(&shops, "stayer").await);
    let stayers = |stored: &str| {
        stored
            .lines()
            .filter(|line| !line.starts_with("cartd:"))
            .map(|line| line.matches("stayer").count())
            .sum::<usize>()
    };
    let (before, events, balance) =
        (all_that_is_stored(&rig).await, a.events().await, a.balance("card").await);
    assert!(before.lines().any(|line| line.starts_with("cartd:") && line.contains("leaver")));

    for _ in 0..2 {
        a.delete("/admin/customers/Leaver@example.com").await.is(204);
    }
    let after = all_that_is_stored(&rig).await;
    assert_eq!(Vec::from_iter(after.lines().filter(|line| line.contains("leaver"))), [""; 0]);
    assert_eq!(stayers(&after), stayers(&before));
    assert_eq!(each(&b.events().await, "type"), each(&events, "type"));
    assert_eq!((b.cart("leaver@example.com").await.units(), b.balance("card").await), (0, balance));

    // What was under way can still be paid and refunded.
    let paid = b.order(&orders[0], "confirm").await.ok();
    assert_eq!(fields(&paid, ["customer", "total"]), json!([null, orders[0]["total"]]));
    b.refund(&paid, returning(&paid, 0, 1, true)).await.is(201);
    b.order(&orders[1], "cancel").await.ok();
    a.assert_audit_is_clean().await;
}

#[tokio::test]
async fn an_erasure_spares_a_cart_that_others_use() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let mut orders = Vec::new();
    for (cart, customer) in
        [("bob", None), ("bob", Some("u1")), ("kiosk", Some("u1")), ("kiosk", Some("u2"))]
    {
        shop.add(cart, "mug", 1).await.ok();
        let order = shop.check_out(cart, json!({"customer": customer})).await.is(201);
        orders.push(shop.order(&order, "confirm").await.ok());
    }
    for cart in ["bob", "kiosk"] {
        shop.add(cart, "tee", 1).await.ok();
    }
    shop.delete("/admin/customers/u1").await.is(204);
    assert_eq!((shop.cart("bob").await.units(), shop.cart("kiosk").await.units()), (1, 1));
    for (order, customer) in orders.iter().zip([Some("bob"), None, None, Some("u2")]) {
        assert_eq!(shop.order(order, "confirm").await.ok()["customer"], json!(customer));
    }
}
