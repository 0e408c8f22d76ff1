//! The conventional design's way from a cart to a paid order: a transaction for each step.
//!
//! Shared rows are updated last and in one order, so that they are locked briefly and never deadlock.

use anyhow::{Context, Result};
use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use super::in_mysql::take;
use super::{Item, Rival};

/// The id of the new order, or `None` if something had run out.
pub(super) type Placed = Result<Option<u64>>;

/// `lines` are SKUs and quantities, in the order of the SKUs.
async fn place(connection: &mut Conn, cart: Option<&str>, lines: &[(String, i64)]) -> Placed {
    connection.exec_drop("INSERT INTO rival_orders (cart_id) VALUES (?)", (cart,)).await?;
    let order = connection.last_insert_id().context("the order has no id")?;
    let rows = vec!["(?, ?, ?, 1000)"; lines.len()].join(",");
    let values = lines.iter().flat_map(|(sku, units)| [order.into(), sku.into(), units.into()]);
    let values: Vec<mysql_async::Value> = values.collect();
    connection.exec_drop(format!("INSERT INTO rival_order_items VALUES {rows}"), values).await?;
    for (sku, units) in lines {
        if !take(connection, sku, *units).await? {
            return Ok(None);
        }
    }
    Ok(Some(order))
}

impl Rival {
    pub(super) async fn buy_several(&self, items: Vec<Item>) -> Placed {
        let mut lines: Vec<_> = items.into_iter().map(|item| (item.sku, item.quantity)).collect();
        lines.sort_unstable();
        self.transaction(async |connection: &mut Conn| place(connection, None, &lines).await).await
    }

    /// Says whether there is such a code.
    pub(super) async fn apply_code(&self, cart: &str, code: &str) -> Result<bool> {
        let mut connection = self.pool.get_conn().await?;
        let update = "UPDATE rival_carts c, rival_codes d SET c.code = d.code, c.version = c.version + 1 \
            WHERE c.id = ? AND d.code = ?";
        connection.exec_drop(update, (cart, code)).await?;
        let is_known = connection.affected_rows() == 1;
        drop(connection);
        self.forget_cart(cart).await?;
        Ok(is_known)
    }

    pub(super) async fn check_out(&self, cart: &str) -> Placed {
        let work = async |connection: &mut Conn| {
            let header = "SELECT code FROM rival_carts WHERE id = ? FOR UPDATE";
            let code: Option<String> = connection.exec_first(header, (cart,)).await?.flatten();
            let lines = "SELECT sku, quantity FROM rival_items WHERE cart_id = ? ORDER BY sku";
            let lines = connection.exec(lines, (cart,)).await?;
            let order = place(connection, Some(cart), &lines).await?;
            let Some(code) = code else { return Ok(order) };
            let spend =
                "UPDATE rival_codes SET uses_left = uses_left - 1 WHERE code = ? AND uses_left > 0";
            connection.exec_drop(spend, (code,)).await?;
            Ok(order.filter(|_| connection.affected_rows() == 1))
        };
        self.transaction(work).await
    }

    pub(super) async fn confirm(&self, order: u64) -> Result<()> {
        let work = async |connection: &mut Conn| {
            let lock = "SELECT cart_id FROM rival_orders WHERE id = ? FOR UPDATE";
            let cart: String = connection.exec_first(lock, (order,)).await?.context("no order")?;
            connection.exec_drop("UPDATE rival_orders SET paid = 1 WHERE id = ?", (order,)).await?;
            connection.exec_drop("DELETE FROM rival_items WHERE cart_id = ?", (&cart,)).await?;
            Ok(Some(cart))
        };
        self.forget_cart(&self.transaction(work).await?.context("it always commits")?).await
    }
}
