use super::*;

const DAY: f64 = 86_400.0;

#[tokio::test]
async fn old_carts_move_in_whole_and_quietly() {
    let (rig, [a, b]) = Rig::with_shop().await;
    a.set_stock("mug", 1).await;
    a.add("there", "tee", 1).await.ok();
    b.until_hit("idle", 0).await;
    let cart = |id: &str, sku: &str, days: f64| json!({"id": id, "items": [{"sku": sku, "quantity": 3}], "updated_at": in_seconds(-days * DAY), "attributes": {"note": "hi"}});
    let carts = [
        cart("idle", "mug", 20.0),
        cart("there", "mug", 1.0),
        cart("ancient", "mug", 31.0),
        cart("odd", "nothing", 1.0),
    ];
    let report = a.post("/admin/batch", json!({"carts": carts})).await.ok();
    assert_eq!(
        each(&report["problems"], "code"),
        json!(["cart_exists", "cart_too_old", "unknown_sku"])
    );
    let idle = b.cart("idle").await.ok();
    assert_eq!(fields(&idle, ["total", "attributes"]), json!([3750, {"note": "hi"}]));
    let idle_days =
        "SELECT TIMESTAMPDIFF(DAY, updated_at, UTC_TIMESTAMP(3)) FROM carts WHERE id = 'idle'";
    assert_eq!(rig.number(idle_days).await, 20);
    assert_eq!(idle["notices"].as_array().unwrap().len(), 1, "it is short of stock");
    assert_eq!(b.cart("there").await.units(), 1);

    // Once this cart is reported, the housekeeper has been past the one that moved in.
    rig.sql("UPDATE carts SET updated_at = updated_at - INTERVAL 20 DAY WHERE id = 'there'").await;
    eventually("a cart is reported", async || a.events().await != json!([])).await;
    assert_eq!(each(&each(&a.events().await, "data"), "cart_id"), json!(["there"]));
}

#[tokio::test]
async fn a_file_of_carts_is_loaded_whatever_the_order_of_its_rows() {
    let (rig, [shop]) = Rig::with_shop().await;
    let lately = in_seconds(-DAY).strftime("%Y-%m-%d %H:%M:%S");
    // Long enough to be read in two parts.
    let padding = "x".repeat(9000);
    let rows = |sku: &str| {
        String::from_iter((0..500).map(|n| format!("c{n};{sku};{};{lately};{padding}\n", n + 1)))
    };
    let odd = "bad;mug;1;;\nbad;tee;two;;\nold;mug;1;2001-01-01 00:00:00;\n";
    let file = format!(
        "Our carts\n\nCart_ID;SKU;Quantity;Updated_At;Note\n{odd}{}{}",
        rows("mug"),
        rows("tee")
    );
    std::fs::write(rig.path("carts.csv"), &file).unwrap();

    let (_, printed) = rig.cartd(&["import", "carts.csv", "--dry-run"], &[]).await;
    assert!(
        printed.contains("500 created") && rig.number("SELECT COUNT(*) FROM carts").await == 0,
        "{printed}"
    );
    let (code, printed) = rig.cartd(&["import", "carts.csv"], &[]).await;
    assert!(
        code == Some(1) && printed.contains("500 created, 0 updated, 0 unchanged, 2 left out"),
        "{printed}"
    );
    assert!(printed.contains("row 5: ") && printed.contains("row 6: "), "{printed}");
    assert_eq!(rig.number("SELECT SUM(quantity) FROM cart_items").await, 500 * 501);
    assert_eq!((shop.cart("c499").await.units(), shop.cart("bad").await.units()), (1000, 0));
    let (_, printed) = rig.cartd(&["import", "carts.csv"], &[]).await;
    assert!(printed.contains("0 created, 0 updated, 500 unchanged"), "{printed}");

    let posted =
        shop.call("POST", "/admin/catalog/import").body("cart_id,sku,quantity\nc,mug,3\n").await;
    assert!(posted.status == 422 && posted.json.to_string().contains("carts"), "{posted:?}");
}
