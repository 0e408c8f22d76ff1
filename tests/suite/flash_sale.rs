//! A thousand units, and twice as many orders.

use std::cell::Cell;
use std::collections::BTreeSet;

use crate::harness::*;

/// 20 clients send 100 orders each, and retry with their keys. `answered` counts the answers.
async fn rush(apis: &[Api], answered: &Cell<usize>) -> Vec<Reply> {
    let client = async |client: usize| {
        let mut replies = Vec::new();
        for order in 0..100 {
            replies.push(
                Api::insist(apis, client, &format!("{client}-{order}"), |api| api.buy("mug", 1))
                    .await,
            );
            answered.set(answered.get() + 1);
        }
        replies
    };
    join_all((0..20).map(client)).await.into_iter().flatten().collect()
}

async fn assert_sold_exactly(rig: &Rig, shop: &Api, replies: &[Reply]) {
    let sold: Vec<_> = replies
        .iter()
        .filter(|reply| reply.status == 201)
        .map(|reply| reply.json["id"].as_str().unwrap())
        .collect();
    let refused = replies.iter().filter(|reply| reply.json["code"] == "out_of_stock").count();
    assert_eq!((sold.len(), refused), (1000, 1000));
    let stored = rig.column::<String>("SELECT id FROM orders ORDER BY id").await;
    assert_eq!(stored, Vec::from_iter(BTreeSet::from_iter(sold)));
    assert_eq!(shop.get("/admin/stock/mug").await.ok()["available"], 0);
    shop.assert_audit_is_clean().await;
}

#[tokio::test]
async fn exactly_the_stock_is_sold() {
    let (rig, shops) = Rig::with_shop::<2>().await;
    shops[0].set_stock("mug", 1000).await;
    let replies = rush(&shops.each_ref().map(|shop| shop.api.clone()), &Cell::new(0)).await;
    assert_sold_exactly(&rig, &shops[0], &replies).await;
}

#[tokio::test]
async fn exactly_the_stock_is_sold_through_crashes_in_mid_sale() {
    let (mut rig, mut shops) = Rig::with_shop::<2>().await;
    shops[0].set_stock("mug", 1000).await;
    let (apis, answered) = (shops.each_ref().map(|shop| shop.api.clone()), Cell::new(0));
    let faults = async {
        let after = async |count| {
            eventually("the sale is under way", async || answered.get() >= count).await
        };
        after(100).await;
        // The instance dies with orders committed that it has not answered.
        let mut orders = shops[0].mysql.trap(Side::Reply, "INSERT INTO orders");
        orders.sprung().await;
        let mut commit = shops[0].mysql.trap(Side::Reply, "\x03COMMIT");
        orders.release().await;
        commit.sprung().await;
        shops[0].kill();
        drop(commit);
        after(300).await;
        rig.redis.restart().await.unwrap();
        after(600).await;
        assert!(answered.get() < 1000, "the stock ran out before the last fault");
        rig.mysql.restart().await.unwrap();
        shops[0].restart().await;
    };
    let (replies, ()) = tokio::join!(rush(&apis, &answered), faults);
    assert!(replies.iter().any(|reply| reply.header("idempotent-replayed") == "true"));
    assert_sold_exactly(&rig, &shops[0], &replies).await;
}

#[tokio::test]
async fn buyers_of_a_sold_out_sku_are_turned_away_without_a_transaction() {
    let (_rig, [a, b]) = Rig::with_shop().await;
    for round in 0..3 {
        a.set_stock("mug", round + 1).await;
        // A restock is seen at once, and the last unit's buyer can repeat their request anywhere.
        let key = format!("winner-{round}");
        let order = [&b, &a, &b][round as usize].buy("mug", 1).key(&key).await.is(201);
        eventually("the refusals come from the cache", async || {
            let before = b.metric("sold_out_refusals").await;
            b.buy("mug", 1).key("first").await.refused(409, "out_of_stock");
            b.metric("sold_out_refusals").await > before && b.get("/admin/stock/mug").await.is_hit()
        })
        .await;

        let queries = ["FROM stock p", "order_items"].map(|table| b.mysql.count(table));
        for buyer in 0..100 {
            let call = if buyer % 2 == 0 {
                b.buy("mug", 1)
            } else {
                b.buy("mug", 1).key(&format!("buyer-{buyer}"))
            };
            assert_eq!(call.await.refused(409, "out_of_stock")["available"], 0);
        }
        assert_eq!(queries.map(|count| count()), [0, 0]);
        assert_eq!(b.buy("mug", 1).key(&key).await.is(201)["id"], order["id"]);
        b.buy("mug", 2).key(&key).await.refused(422, "idempotency_key_reused");
    }
    a.delete("/admin/products/mug").await.is(204);
    b.buy("mug", 1).await.refused(409, "product_unavailable");
}

#[tokio::test]
async fn an_order_for_two_hot_skus_is_not_starved() {
    let (_rig, shops) = Rig::with_shop::<2>().await;
    for sku in ["mug", "tee"] {
        shops[0].set_stock(sku, 1_000_000).await;
    }
    let done = Cell::new(false);
    let crowd = join_all((0..48).map(async |n| {
        while !done.get() {
            shops[n % 2].buy(["mug", "tee"][n / 2 % 2], 1).await.is(201);
        }
    }));
    let both = async {
        let items =
            json!({"items": [{"sku": "mug", "quantity": 1}, {"sku": "tee", "quantity": 1}]});
        for _ in 0..20 {
            shops[0].post("/v1/orders", items.clone()).await.is(201);
            shops[0].add("c", "mug", 1).await.ok();
        }
        done.set(true);
    };
    tokio::join!(crowd, both);
}
