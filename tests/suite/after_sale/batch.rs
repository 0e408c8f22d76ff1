use super::*;

#[tokio::test]
async fn each_item_of_a_batch_stands_or_fails_alone() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    a.set_stock("tee", 1).await;
    let batch = json!({
        "stock": [
            {"sku": "cap", "on_hand": 7}, {"sku": "tee", "delta": 2}, {"sku": "tee", "delta": -99},
            {"sku": "nothing", "on_hand": 1}, {"sku": "mug", "on_hand": "many"}, {"on_hand": 1}, 7,
            {"sku": "cap", "delta": 1},
        ],
        "products": [{"sku": "cap", "name": "Cap", "prices": {"USD": 900}}, {"sku": "hat", "nmae": "Hat"}],
    });
    let report = a.post("/admin/batch", batch.clone()).key("k").await.ok();
    assert_eq!(report["applied"], 3);
    assert_eq!(
        each(&report["problems"], "at"),
        json!([
            "products[1]",
            "stock[2]",
            "stock[3]",
            "stock[4]",
            "stock[5]",
            "stock[6]",
            "stock[7]"
        ])
    );
    assert_eq!(
        each(&report["problems"], "code"),
        json!([
            "invalid",
            "stock_below_reserved",
            "not_found",
            "invalid",
            "invalid",
            "invalid",
            "invalid"
        ])
    );
    assert_eq!(
        b.call("POST", "/admin/batch").body(format!("{batch:#}")).key("k").await.ok(),
        report
    );
    assert_eq!(b.stock("tee").await, (3, 0));
    b.post("/admin/batch", json!({})).key("k").await.refused(422, "idempotency_key_reused");
    assert_eq!(
        (b.stock("cap").await, &b.add("c", "cap", 1).await.ok()["total"]),
        ((7, 0), &json!(900))
    );

    let too_many = json!({"stock": vec![json!({"sku": "cap", "delta": 1}); 10_001]});
    a.post("/admin/batch", too_many).await.refused(413, "batch_too_large");
    a.post("/admin/batch", json!({"stocks": []})).await.refused(422, "invalid");
    assert_eq!(b.stock("cap").await, (7, 0));
}

#[tokio::test]
async fn a_batch_that_a_kill_cuts_short_counts_each_delta_once() {
    const SKUS: i64 = 1000;
    let (rig, [mut a, b]) = Rig::with_shop().await;
    let all = |item: fn(String) -> Value| (0..SKUS).map(move |n| item(format!("s{n}")));
    let products: Value =
        all(|sku| json!({"sku": sku, "name": "P", "prices": {"USD": 1}})).collect();
    let stock: Value = all(|sku| json!({"sku": sku, "on_hand": 0})).collect();
    assert_eq!(
        b.post("/admin/batch", json!({"products": products, "stock": stock})).await.ok()["applied"],
        2 * SKUS
    );

    let deltas: Value = (0..4).flat_map(|_| all(|sku| json!({"sku": sku, "delta": 1}))).collect();
    let batch = json!({"stock": deltas});
    // The batch stops at this row, with some hundreds of items done.
    let person = rig.sql("BEGIN; SELECT * FROM stock WHERE sku = 's900' FOR UPDATE").await;
    let cut_short = a.post("/admin/batch", batch.clone()).key("k").start();
    let units = async || rig.number("SELECT SUM(on_hand) FROM stock").await;
    eventually("part of it is done", async || units().await > 0).await;
    a.kill();
    assert!(
        !cut_short.await.unwrap().is_ok_and(|reply| reply.status == 200)
            && units().await < 4 * SKUS
    );
    drop(person);

    let report = Api::insist(std::slice::from_ref(&b.api), 0, "k", |api| {
        api.post("/admin/batch", batch.clone())
    })
    .await
    .ok();
    assert_eq!(report, json!({"applied": 4 * SKUS, "problems": []}));
    assert_eq!(rig.number("SELECT COUNT(*) FROM stock WHERE on_hand = 4").await, SKUS);
    b.assert_audit_is_clean().await;
}
