//! Batches of orders that are written before their shared rows are locked, as on a fleet.

use futures_util::{StreamExt, stream};
use mysql_async::prelude::Queryable;
use tokio::task::JoinHandle;

use crate::harness::*;

const BUYERS: usize = 20;
const FAILED_REHEARSALS: &str = r#"write_retries_total{cause="rehearsal"}"#;
const END_OF_REHEARSAL: &str = "DO RELEASE_LOCK('cartd.turn.";

/// A batch that has been decided once, and has yet to write anything or to lock a shared row.
struct Rehearsed {
    trap: Trap,
    answers: Vec<JoinHandle<reqwest::Result<Reply>>>,
}

impl Rehearsed {
    async fn new(rig: &Rig, shop: &Instance, order: impl Fn(usize) -> Call) -> Self {
        // An order for a locked row makes the instance take turns. Its caller gives up during the second.
        let mut person = rig.sql("BEGIN; SELECT * FROM stock WHERE sku = 'tee' FOR UPDATE").await;
        let [mut first_turn, mut second_turn] =
            [(); 2].map(|()| shop.mysql.trap(Side::Request, "DO GET_LOCK('cartd.turn."));
        let blocked = Api::new(shop.port()).buy("tee", 1).start();
        first_turn.sprung().await;
        first_turn.release().await;
        second_turn.sprung().await;
        let connections = shop.metric("connections").await;
        blocked.abort();
        eventually("it has hung up", async || shop.metric("connections").await < connections).await;
        person.query_drop("ROLLBACK").await.unwrap();

        let answers = (0..BUYERS).map(order).map(Call::start).collect();
        eventually("all wait", async || shop.metric("writes_waiting").await > BUYERS as f64).await;
        let mut trap = shop.mysql.trap(Side::Request, END_OF_REHEARSAL);
        second_turn.release().await;
        trap.sprung().await;
        Self { trap, answers }
    }

    /// Lets the batch go on, and returns how many orders were placed. The others must get `refusal`.
    async fn finish(self, refusal: &str) -> usize {
        self.trap.release().await;
        let replies = join_all(self.answers).await.into_iter().map(|reply| reply.unwrap().unwrap());
        let (placed, refused): (Vec<_>, Vec<_>) = replies.partition(|reply| reply.status == 201);
        refused.iter().for_each(|reply| assert_eq!(reply.json["code"], refusal));
        placed.len()
    }
}

async fn shop_with_stock(mugs: i64) -> (Rig, [Instance; 2]) {
    let (rig, shops) = Rig::with_shop().await;
    let [a, _] = &shops;
    a.set_stock("mug", mugs).await;
    a.set_stock("tee", 100).await;
    (rig, shops)
}

fn buy_a_mug(shop: &Api, mut terms: Value) -> Call {
    terms["items"] = json!([{"sku": "mug", "quantity": 1}]);
    shop.post("/v1/orders", terms)
}

#[tokio::test]
async fn what_another_instance_sells_during_a_rehearsal_counts() {
    let (rig, [a, b]) = shop_with_stock(60).await;
    let batch = Rehearsed::new(&rig, &a, |_| a.buy("mug", 1)).await;
    b.buy("mug", 7).await.is(201);
    assert_eq!(batch.finish("").await, BUYERS);
    assert_eq!((b.stock("mug").await, a.metric(FAILED_REHEARSALS).await), ((60, 27), 0.0));

    let batch = Rehearsed::new(&rig, &a, |_| a.buy("mug", 1)).await;
    b.buy("mug", 30).await.is(201);
    assert_eq!(batch.finish("out_of_stock").await, 3);
    assert_eq!((b.stock("mug").await, a.metric(FAILED_REHEARSALS).await), ((60, 60), 1.0));
    assert_eq!(rig.number("SELECT SUM(quantity) FROM order_items").await, 60);
    a.assert_audit_is_clean().await;
}

#[tokio::test]
async fn uses_keys_and_limits_that_come_during_a_rehearsal_count() {
    let (rig, [a, b]) = shop_with_stock(1000).await;
    a.put("/admin/discounts/FEW", json!({"percent_off": 10, "max_uses": BUYERS})).await.ok();
    let with_code = |shop| buy_a_mug(shop, json!({"codes": ["FEW"]}));
    let batch = Rehearsed::new(&rig, &a, |_| with_code(&a)).await;
    with_code(&b).await.is(201);
    assert_eq!(batch.finish("discount_used_up").await, BUYERS - 1);

    let batch = Rehearsed::new(&rig, &a, |n| a.buy("mug", 1).key(&format!("key-{n}"))).await;
    b.buy("mug", 1).key("key-3").await.is(201);
    assert_eq!(batch.finish("").await, BUYERS);
    assert_eq!(b.stock("mug").await, (1000, 40));

    let batch = Rehearsed::new(&rig, &a, |_| buy_a_mug(&a, json!({"customer": "u1"}))).await;
    let limited = json!({"name": "Mug", "prices": {"USD": 1250}, "limit_per_customer": 2});
    b.put("/admin/products/mug", limited).await.ok();
    assert_eq!(batch.finish("limit_exceeded").await, 2);
    a.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_row_that_is_locked_during_a_rehearsal_delays_only_its_own_buyer() {
    let (rig, [a, _]) = shop_with_stock(1000).await;
    let mut batch =
        Rehearsed::new(&rig, &a, |n| a.buy(if n == 0 { "tee" } else { "mug" }, 1)).await;
    let blocked = batch.answers.remove(0);
    let mut person = rig.sql("BEGIN; UPDATE stock SET on_hand = 0 WHERE sku = 'tee'").await;
    assert_eq!(batch.finish("").await, BUYERS - 1);
    assert!(!blocked.is_finished());
    person.query_drop("COMMIT").await.unwrap();
    blocked.await.unwrap().unwrap().refused(409, "out_of_stock");
}

#[tokio::test]
async fn a_crowd_on_three_instances_buys_and_pays_for_exactly_the_stock() {
    let (rig, shops) = Rig::with_shop::<3>().await;
    shops[0].set_stock("mug", 1500).await;
    let rehearsals = shops.each_ref().map(|shop| shop.mysql.count(END_OF_REHEARSAL));
    let buy_and_pay = async |n: usize| {
        let reply = shops[n % 3].buy("mug", 1).await;
        match reply.status {
            201 => shops[n / 3 % 3].order(&reply.json, "confirm").await.ok(),
            _ => reply.refused(409, "out_of_stock"),
        };
    };
    stream::iter(0..2000).for_each_concurrent(200, buy_and_pay).await;
    assert_eq!(rig.number("SELECT COUNT(*) FROM orders WHERE status = 'confirmed'").await, 1500);
    assert_eq!(shops[1].stock("mug").await, (0, 0));
    assert!(rehearsals.iter().any(|count| count() > 0));
    shops[0].assert_audit_is_clean().await;
}
