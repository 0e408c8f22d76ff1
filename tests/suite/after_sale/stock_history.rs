use std::time::Duration;

use super::*;

/// The oldest first.
async fn movements(shop: &Api, sku: &str) -> Value {
    let page = shop.get(&format!("/admin/stock/{sku}/movements")).await.ok();
    let all = page["movements"].as_array().unwrap().iter().rev();
    all.map(|movement| fields(movement, ["reason", "delta", "on_hand"])).collect()
}

/// A time that is later than all that has happened, and earlier than all that will.
async fn between_steps() -> jiff::Timestamp {
    tokio::time::sleep(Duration::from_millis(30)).await;
    (in_seconds(0.0), tokio::time::sleep(Duration::from_millis(30)).await).0
}

#[tokio::test]
async fn every_change_of_stock_is_a_movement() {
    let (rig, [a, b]) = Rig::with_shop().await;
    a.set_stock("mug", 10).await;
    b.post("/admin/stock/mug/adjustments", json!({"delta": 5, "reason": "delivery"})).await.ok();
    let order = a.sell(&[("mug", 3)], json!({})).await;
    b.buy("mug", 1).await.is(201);
    b.refund(&order, returning(&order, 0, 1, true)).await.is(201);
    rig.sql("UPDATE stock SET on_hand = on_hand - 4; INSERT INTO stock (sku, on_hand) VALUES ('tee', 7)").await;
    a.order(&order, "cancel").await.ok();
    let expected = json!([
        ["count", 10, 10],
        ["delivery", 5, 15],
        ["sale", -3, 12],
        ["refund", 1, 13],
        ["sql", -4, 9],
        ["cancellation", 2, 11]
    ]);
    assert_eq!(movements(&b, "mug").await, expected);
    assert_eq!(movements(&b, "tee").await, json!([["opening", 7, 7]]));

    let page = a.get("/admin/stock/mug/movements?limit=4").await.ok();
    assert_eq!(
        each(&page["movements"], "order_id"),
        json!([order["id"], null, order["id"], order["id"]])
    );
    let rest = a
        .get(&format!("/admin/stock/mug/movements?after={}", page["next"].as_str().unwrap()))
        .await
        .ok();
    assert_eq!((each(&rest["movements"], "delta"), &rest["next"]), (json!([5, 10]), &Value::Null));
    a.get("/admin/stock/nothing/movements").await.refused(404, "not_found");

    a.delete("/admin/stock/tee").await.is(204);
    b.set_stock("tee", 2).await;
    assert_eq!(
        movements(&a, "tee").await,
        json!([["opening", 7, 7], ["untracked", -7, 0], ["count", 2, 2]])
    );
    a.assert_audit_is_clean().await;

    rig.sql("DELETE FROM stock_movements WHERE reason = 'sale' OR (sku = 'tee' AND on_hand = 2)")
        .await;
    let findings = a.run_job("audit", json!({})).await["findings"].take();
    assert!(
        findings[0].as_str().unwrap().ends_with("leaves 13, and those before it say 16"),
        "{findings}"
    );
    assert_eq!(findings[1], "the stock of \"tee\" does not follow from its movements");
}

#[tokio::test]
async fn movements_go_after_400_days_but_for_the_last() {
    let (rig, [shop]) = Rig::with_shop().await;
    for (sku, on_hand) in [("mug", 1), ("mug", 2), ("mug", 3), ("tee", 1), ("tee", 2)] {
        shop.set_stock(sku, on_hand).await;
    }
    let days = |count: i64| count * 86_400_000 * 100_000;
    let (old, not_yet) = (days(401), days(399));
    rig.sql(&format!(
        "BEGIN; UPDATE stock SET last_movement = last_movement - {old} WHERE sku = 'tee'; \
         UPDATE stock_movements SET number = number - IF(sku = 'tee' OR on_hand = 1, {old}, IF(on_hand = 2, {not_yet}, 0)); COMMIT"
    ))
    .await;
    eventually("they are gone", async || {
        rig.number("SELECT COUNT(*) FROM stock_movements").await == 3
    })
    .await;
    assert_eq!(movements(&shop, "mug").await, json!([["count", 1, 2], ["count", 1, 3]]));
    assert_eq!(movements(&shop, "tee").await, json!([["count", 1, 2]]));
    shop.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_count_that_arrives_late_puts_nothing_back() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.set_stock("mug", 5).await;
    let earlier = a.sell(&[("mug", 3)], json!({})).await;
    let (stale, counted_at) = (between_steps().await, between_steps().await);
    b.sell(&[("mug", 2)], json!({})).await;
    let count =
        |on_hand: i64, at| a.put("/admin/stock/mug", json!({"on_hand": on_hand, "counted_at": at}));
    assert_eq!(count(2, counted_at).await.ok()["on_hand"], 0);
    b.buy("mug", 1).await.refused(409, "out_of_stock");

    b.refund(&earlier, returning(&earlier, 0, 1, true)).await.is(201);
    assert_eq!(count(2, counted_at).await.ok()["on_hand"], 1, "the same count again");
    assert_eq!(count(0, counted_at).await.ok()["on_hand"], 0, "more was sold than it found");
    count(9, stale).await.refused(409, "stale_count");
    count(9, in_seconds(3600.0)).await.refused(422, "invalid");
    assert_eq!(count(9, between_steps().await).await.ok()["on_hand"], 9);
    b.assert_audit_is_clean().await;
}

#[tokio::test]
async fn an_import_does_not_put_back_what_was_sold() {
    let (rig, [a, b]) = Rig::with_shop().await;
    let import = async |query: &str, mugs: i64| {
        let call = a.call("POST", &format!("/admin/catalog/import{query}"));
        let report = call.body(format!("sku,stock\nmug,{mugs}\ntee,4\n")).await.ok();
        (b.stock("mug").await.0, number(&report["stock_left_alone_count"]))
    };
    assert_eq!(import("", 10).await, (10, 0));
    b.sell(&[("mug", 3)], json!({})).await;
    for _ in 0..2 {
        assert_eq!(import("", 10).await, (7, 1));
    }
    std::fs::write(rig.path("stock.csv"), "sku,stock\nmug,10\n").unwrap();
    let (code, printed) = rig.cartd(&["import", "stock.csv"], &[]).await;
    assert!(
        code == Some(0) && printed.contains("row 2: ") && printed.contains("left alone"),
        "{printed}"
    );

    let counted_at = between_steps().await;
    b.sell(&[("mug", 1)], json!({})).await;
    assert_eq!(import(&format!("?counted_at={counted_at}"), 10).await, (9, 0));
    assert_eq!(import("", 10).await, (9, 1));
    b.post("/admin/stock/mug/adjustments", json!({"delta": 5})).await.ok();
    assert_eq!(import("", 10).await, (14, 1));
    assert_eq!(import("", 12).await, (12, 0));
    assert_eq!(
        import(&format!("?counted_at={counted_at}"), 3).await,
        (12, 1),
        "there is a later count"
    );
}
