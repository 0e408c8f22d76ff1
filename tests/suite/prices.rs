//! Carts are priced live, on every instance.

use crate::harness::*;

#[tokio::test]
async fn no_read_shows_the_old_total_once_a_price_change_is_acknowledged() {
    let (rig, [a, b]) = Rig::with_shop().await;
    a.add("c", "mug", 2).await.ok();
    b.until_hit("c", 2).await;
    let key = rig.cart_key("c").await;
    let entry: Vec<u8> = rig.redis(&["GET", &key]).await;

    for price in 1251..1300 {
        let (writer, reader) = if price % 2 == 0 { (&a, &b) } else { (&b, &a) };
        writer.set_price("mug", price).await;
        for cart in [reader.cart("c").await.ok(), writer.cart("c").await.ok()] {
            assert_eq!(cart["total"], 2 * price);
            let line_id = &cart["items"][0]["id"];
            let notice = json!({"code": "price_changed", "line_id": line_id, "sku": "mug", "previous_price": 1250, "unit_price": price});
            assert_eq!(cart["notices"], json!([notice]));
        }
    }
    assert_eq!(
        rig.redis::<Vec<u8>>(&["GET", &key]).await,
        entry,
        "a price change leaves cached carts alone"
    );
    let line = b.cart("c").await.ok()["items"][0]["id"].take();
    let accept = json!([{"action": "set_quantity", "line_id": line, "quantity": 2}]);
    assert_eq!(b.patch("c", accept).await.ok()["notices"], json!([]), "that accepts its price");
}

#[tokio::test]
async fn a_slow_load_of_a_product_does_not_undo_a_price_change() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.add("c", "mug", 1).await.ok();
    let mut load = b.mysql.trap(Side::Reply, "FROM products p");
    let slow_read = b.cart("c").start();
    load.sprung().await;
    a.set_price("mug", 999).await;
    assert_eq!(b.cart("c").await.ok()["total"], 999);
    load.release().await;
    slow_read.await.unwrap().unwrap().ok();
    assert_eq!(b.cart("c").await.ok()["total"], 999);
}

#[tokio::test]
async fn a_withdrawn_product_stays_in_the_cart_and_blocks_nothing() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.add("c", "mug", 2).await.ok();
    b.until_hit("c", 2).await;
    a.delete("/admin/products/mug").await.is(204);

    let cart = b.add("c", "tee", 1).await.ok();
    let mug = &cart["items"][0];
    assert_eq!(
        json!([mug["name"], mug["unavailable"], mug["total"], cart["total"]]),
        json!(["MUG", true, 0, 2400])
    );
    assert_eq!(
        cart["notices"],
        json!([{"code": "unavailable", "line_id": mug["id"], "sku": "mug"}])
    );
    b.add("c", "mug", 1).await.refused(409, "product_unavailable");
    b.check_out("c", json!({})).await.refused(409, "product_unavailable");
    b.get("/v1/products/mug").await.refused(404, "not_found");
    let listed = b.get("/v1/products?sku=mug&sku=tee").await.ok();
    assert_eq!(
        listed,
        json!({"products": [{"sku": "tee", "name": "TEE", "prices": {"USD": 2400}, "available": null, "backorder": false}]})
    );

    a.set_price("mug", 1250).await;
    assert_eq!(b.cart("c").await.ok()["total"], 4900);
}
