//! Finds all that is stored about a customer, and takes them out of what is not a record.
//!
//! Erasures are rare, so they walk through the tables, which saves every write the cost of an index.

use std::collections::BTreeSet;

use serde_json::Value;

use super::connection::sets;
use super::fields::Fields;
use super::sql::{KEYS_PER_STATEMENT, Row, Script, sql};
use super::{Result, Session};
use crate::values::{CartId, CustomerId, OrderId, Token};

const ROWS_PER_STEP: usize = 50_000;
/// An event's row may have 256 events.
const EVENT_ROWS_PER_STEP: usize = 500;

#[derive(Default)]
pub struct Traces {
    pub carts: BTreeSet<CartId>,
    pub orders: BTreeSet<OrderId>,
    /// Those of `orders` that do not name them, and that only their carts lead to.
    pub unnamed_orders: Vec<OrderId>,
    /// Each way in which their id is stored, and the customers of the orders from their carts.
    pub names: BTreeSet<CustomerId>,
}

/// Byte by byte, which is right for ids and many times quicker than in UTF-8.
fn and_lowercase<'a>(
    script: &'a mut Script,
    text: &'static str,
    values: Row<'_>,
) -> &'a mut Script {
    script
        .and("CAST(LOWER(CONVERT(CAST(", &[])
        .and(text, values)
        .and(" AS BINARY) USING latin1)) AS BINARY)", &[])
}

/// Goes on with a condition that `column` names the customer. An e-mail address does in any letter case.
fn and_names(script: &mut Script, column: &'static str, customer: &CustomerId) {
    match customer.contains('@') {
        true => and_lowercase(script, column, &[]),
        false => script.and(column, &[]),
    };
    script.and(" = ?", &[&customer.canonical()]);
}

impl Session {
    /// Calls `visit` with `columns` of each row of `table` that meets `condition`.
    async fn walk(
        &mut self,
        [table, columns]: [&'static str; 2],
        step: usize,
        condition: impl Fn(&mut Script),
        mut visit: impl FnMut(Fields),
    ) -> Result<()> {
        let mut after = Token::default();
        loop {
            let mut select = sql("SELECT MAX(id) FROM (SELECT id FROM ", &[]);
            select.and(table, &[]).and(" WHERE id > ? ORDER BY id LIMIT ?) step", &[&after, &step]);
            let Some(last) = self.first(select).await?.and_then(|mut row| row.text_or_null())
            else {
                return Ok(());
            };
            let mut select = sql("SELECT ", &[]);
            select.and(columns, &[]).and(" FROM ", &[]).and(table, &[]);
            condition(select.and(
                " FORCE INDEX (PRIMARY) WHERE id > ? AND id <= ? AND (FALSE",
                &[&after, &last],
            ));
            select.and(")", &[]);
            self.rows(select).await?.into_iter().for_each(&mut visit);
            after = last;
        }
    }

    /// Their carts are those with their id or with them as the customer, and those that their orders came
    /// from unless someone else uses them.
    pub async fn find_traces(&mut self, customer: &CustomerId) -> Result<Traces> {
        let mut traces = Traces { names: [customer.clone()].into(), ..Traces::default() };
        let named_in = |columns: &'static [&'static str]| {
            move |script: &mut Script| {
                columns
                    .iter()
                    .for_each(|column| and_names(script.and(" OR ", &[]), column, customer))
            }
        };
        let mut ordered_from = BTreeSet::new();
        let of_order = |mut row: Fields| {
            traces.orders.insert(OrderId::stored(row.text()));
            ordered_from.extend(row.text_or_null().map(CartId::stored));
            traces.names.extend(row.text_or_null().map(CustomerId::stored));
        };
        self.walk(
            ["orders", "id, cart_id, customer"],
            ROWS_PER_STEP,
            named_in(&["customer", "cart_id"]),
            of_order,
        )
        .await?;
        let of_cart = |mut row: Fields| _ = traces.carts.insert(CartId::stored(row.text()));
        self.walk(["carts", "id"], ROWS_PER_STEP, named_in(&["id", "customer"]), of_cart).await?;
        let (named, others): (BTreeSet<_>, _) = (ordered_from.difference(&traces.carts).cloned())
            .partition(|cart| CustomerId::stored(&**cart).canonical() == customer.canonical());
        traces.carts.extend(named.into_iter().chain(self.unshared(others, &traces.orders).await?));
        let of_lock = |mut row: Fields| _ = traces.names.insert(CustomerId::stored(row.text()));
        self.walk(["customers", "id"], ROWS_PER_STEP, named_in(&["id"]), of_lock).await?;
        // A checkout with no customer is stored under its cart's id.
        let carts: Vec<_> =
            traces.carts.iter().map(|id| CustomerId::stored(&**id).canonical()).collect();
        for carts in carts.chunks(KEYS_PER_STATEMENT) {
            let select = "SELECT id, customer FROM orders FORCE INDEX (by_customer_key) WHERE customer_key IN (?) AND customer = cart_id";
            for mut row in self.rows(sql(select, &[&carts])).await? {
                let id = OrderId::stored(row.text());
                if traces.orders.insert(id.clone()) {
                    traces.unnamed_orders.push(id);
                }
                traces.names.insert(CustomerId::stored(row.text()));
            }
        }
        Ok(traces)
    }

    /// Those of `carts` that have no customer, and that nobody else has ordered from.
    async fn unshared(
        &mut self,
        mut carts: BTreeSet<CartId>,
        theirs: &BTreeSet<OrderId>,
    ) -> Result<BTreeSet<CartId>> {
        for ids in Vec::from_iter(carts.clone()).chunks(KEYS_PER_STATEMENT) {
            for mut row in self
                .rows(sql("SELECT id FROM carts WHERE id IN (?) AND customer IS NOT NULL", &[&ids]))
                .await?
            {
                carts.remove(&CartId::stored(row.text()));
            }
            let of_order = |mut row: Fields| {
                let (order, cart) = (OrderId::stored(row.text()), CartId::stored(row.text()));
                let is_anonymous = cart.is_guests() && row.text() == *cart;
                if !is_anonymous && !theirs.contains(&order) {
                    carts.remove(&cart);
                }
            };
            let from_them = |script: &mut Script| _ = script.and(" OR cart_id IN (?)", &[&ids]);
            self.walk(["orders", "id, cart_id, customer"], ROWS_PER_STEP, from_them, of_order)
                .await?;
        }
        Ok(carts)
    }

    /// The events stay, with null in the place of the customer and the cart.
    pub async fn erase_from_events(
        &mut self,
        customer: &CustomerId,
        traces: &Traces,
    ) -> Result<()> {
        let may_have_them = |script: &mut Script| {
            for name in traces
                .names
                .iter()
                .map(|name| format!("\"{name}\""))
                .chain(["cart.abandoned".into()])
            {
                and_lowercase(script.and(" OR LOCATE(", &[]), "?", &[&name]).and(", ", &[]);
                and_lowercase(script, "events", &[]).and(") > 0", &[]);
            }
        };
        let mut ids = Vec::new();
        let note = |mut row: Fields| {
            let id = row.number();
            ids.extend(row.json().and_then(|events| erased(events, customer, traces)).map(|_| id));
        };
        self.walk(["event_batches", "id, events"], EVENT_ROWS_PER_STEP, may_have_them, note)
            .await?;
        for id in ids {
            // Read again under its lock, as another erasure may be changing the same row.
            let mut script = self.begin();
            script.add("SELECT events FROM event_batches WHERE id = ? FOR UPDATE", &[&id]);
            let [_, mut rows] = sets(self.run(&script).await?);
            if let Some(events) =
                rows.pop().and_then(|mut row| erased(row.json()?, customer, traces))
            {
                self.execute(sql(
                    "UPDATE event_batches SET events = ? WHERE id = ?",
                    &[&events, &id],
                ))
                .await?;
            }
            self.commit().await?;
        }
        Ok(())
    }

    /// A rebuild or an audit that has ended may still name carts.
    pub async fn erase_from_jobs(&mut self, traces: &Traces) -> Result<()> {
        let mut script = Script::default();
        for name in traces.carts.iter().map(|id| &**id).chain(traces.names.iter().map(|id| &**id)) {
            script.add(
                "UPDATE cache_jobs SET carts = NULL, findings = '[]', resume_after = '' WHERE state <> 'running' \
                 AND LOCATE(LOWER(?), LOWER(CONCAT_WS(' ', carts, findings, CONVERT(resume_after USING utf8mb4)))) > 0",
                &[&name],
            );
        }
        self.execute(script).await
    }
}

/// The events without the customer, or `None` if they do not name them.
fn erased(mut events: Vec<Value>, customer: &CustomerId, traces: &Traces) -> Option<String> {
    let mut is_changed = false;
    for data in events.iter_mut().filter_map(|event| event.get_mut("data")?.as_object_mut()) {
        let is_their_order = data
            .get("order_id")
            .and_then(Value::as_str)
            .is_some_and(|id| traces.orders.contains(&OrderId::stored(id)));
        for (_, value) in
            data.iter_mut().filter(|(field, _)| ["customer", "cart_id"].contains(&field.as_str()))
        {
            let is_them = |id: &str| {
                is_their_order
                    || CustomerId::stored(id).canonical() == customer.canonical()
                    || traces.carts.contains(&CartId::stored(id))
            };
            if value.as_str().is_some_and(is_them) {
                (*value, is_changed) = (Value::Null, true);
            }
        }
    }
    is_changed.then(|| Value::from(events).to_string())
}
