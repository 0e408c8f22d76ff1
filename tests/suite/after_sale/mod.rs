//! Refunds, the history of stock, bulk changes, moving in and erasure, each on two instances.

mod batch;
mod erasure;
mod moving_in;
mod refunds;
mod stock_history;
mod support;

use crate::harness::*;
use crate::pricing::{each, fields, in_seconds, with_items};

impl Api {
    /// Orders and confirms.
    async fn sell(&self, lines: &[(&str, i64)], more: Value) -> Value {
        let order = self.post("/v1/orders", with_items(lines, more)).await.is(201);
        self.order(&order, "confirm").await.ok()
    }

    async fn deposit(&self, balance: &str, delta: i64) {
        let body = json!({"delta": delta, "currency": "USD"});
        self.post(&format!("/admin/balances/{balance}/adjustments"), body).await.ok();
    }

    async fn balance(&self, balance: &str) -> i64 {
        number(&self.get(&format!("/v1/balances/{balance}")).await.ok()["amount"])
    }

    async fn events(&self) -> Value {
        self.get("/admin/events?after=&limit=1000").await.ok()["events"].take()
    }
}

fn returning(order: &Value, line: usize, quantity: i64, restock: bool) -> Value {
    json!({"items": [{"line_id": order["items"][line]["id"], "quantity": quantity, "restock": restock}]})
}

#[track_caller]
fn number(value: &Value) -> i64 {
    value.as_i64().unwrap()
}
