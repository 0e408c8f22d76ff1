//! What a customer's live orders add up to.

use foldhash::{HashMap, HashSet};

use super::connection::sets;
use super::layout::{Stored, Table};
use super::sql::sql;
use super::{Result, Session};
use crate::ledger::Entity;
use crate::shop::order::OrderDiscount;
use crate::shop::order::limits::{History, Purchases};
use crate::shop::records::Record;
use crate::values::{Code, Sku, Token};

/// The discounts of the orders `o`, a row `d` for each.
macro_rules! each_discount {
    () => {
        "JSON_TABLE(o.discounts, '$[*]' COLUMNS (id VARCHAR(64) CHARACTER SET utf8mb4 PATH '$.id', \
         code VARCHAR(64) CHARACTER SET utf8mb4 PATH '$.code', counted VARCHAR(5) PATH '$.counted_for_customer')) d"
    };
}
pub(super) use each_discount;

impl Stored for Purchases {
    /// A customer with over 2,000 lines gets one row that says so, and none of their lines.
    /// The `LIMIT` keeps MySQL from working that out again for each row.
    fn table() -> Table {
        let select = "SELECT k.id, k.is_long, o.id, o.discount_code, IF(i.position > 0, NULL, o.discounts), \
            i.sku, IF(i.gift, 0, i.quantity - i.refunded_quantity) \
            FROM (SELECT c.id, (SELECT 1 FROM orders o FORCE INDEX (by_customer_key) STRAIGHT_JOIN order_items i \
                      ON i.order_id = o.id WHERE o.customer_key = c.id LIMIT 1 OFFSET 2000) is_long \
                  FROM (SELECT DISTINCT customer_key id FROM orders FORCE INDEX (by_customer_key) WHERE customer_key IN (?)) c \
                  LIMIT 100000) k \
            LEFT JOIN orders o FORCE INDEX (by_customer_key) ON o.customer_key = IF(k.is_long, NULL, k.id) \
                AND o.status IN ('pending', 'confirmed') \
            LEFT JOIN order_items i ON i.order_id = o.id";
        Table::view(select, |rows| {
            let (mut by_customer, mut orders) = (HashMap::<_, Self>::default(), HashSet::default());
            for mut row in rows {
                let purchases = by_customer.entry(row.text()).or_default();
                purchases.is_too_long = row.flag();
                let Some(order) = row.text_or_null() else { continue };
                let (code, discounts) = (row.text_or_null(), row.json::<Vec<OrderDiscount>>());
                if orders.insert(order) {
                    let ids =
                        discounts.map(|all| Vec::from_iter(all.into_iter().map(|used| used.id)));
                    let ids = ids.unwrap_or_else(|| code.map(Code::stored).into_iter().collect());
                    ids.into_iter().for_each(|id| *purchases.orders.entry(id).or_default() += 1);
                }
                let (sku, units) = (Sku::stored(row.text()), row.number());
                *purchases.units.entry(sku).or_default() += units;
            }
            by_customer.into_iter().map(|(id, purchases)| (id, purchases.into_record())).collect()
        })
    }
}

impl Stored for History {
    /// No batch loads one. `purchase_history` does.
    fn table() -> Table {
        Table::view("", |_| HashMap::default())
    }
}

impl Session {
    /// The version is read first, so any purchase that the sums miss has moved it.
    pub async fn purchase_history(&mut self, customer: &Token) -> Result<Record> {
        const THEIRS: &str = " WHERE o.customer_key = ? AND o.status IN ('pending', 'confirmed')";
        let mut script = sql("SELECT version FROM customers WHERE id = ?", &[customer]);
        for (select, rest) in [
            (
                "SELECT i.sku, SUM(i.quantity - i.refunded_quantity) FROM orders o FORCE INDEX (by_customer_key) \
                 STRAIGHT_JOIN order_items i ON i.order_id = o.id",
                " AND NOT i.gift GROUP BY i.sku",
            ),
            (
                "SELECT o.discount_code, COUNT(*) FROM orders o FORCE INDEX (by_customer_key)",
                " AND o.discount_code IS NOT NULL AND o.discounts IS NULL GROUP BY o.discount_code",
            ),
            (
                concat!(
                    "SELECT CAST(d.id AS BINARY) name, COUNT(*) FROM orders o FORCE INDEX (by_customer_key), ",
                    each_discount!()
                ),
                " GROUP BY name",
            ),
        ] {
            script.add(select, &[]).and(THEIRS, &[customer]).and(rest, &[]);
        }
        let [mut version, units, of_one_code, of_discounts] = sets(self.run(&script).await?);
        let units = units.into_iter().map(|mut row| (Sku::stored(row.text()), row.number()));
        let mut purchases = Purchases { units: units.collect(), ..Purchases::default() };
        for mut row in of_one_code.into_iter().chain(of_discounts) {
            let (id, orders) = (Code::stored(row.text()), row.number());
            *purchases.orders.entry(id).or_default() += orders;
        }
        let version = version.pop().map_or(0, |mut row| row.number());
        Ok(History { version, purchases: purchases.into() }.into_record())
    }
}
