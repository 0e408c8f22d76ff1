//! Checks the running totals against the orders and movements that they should add up to.

use super::sql::sql;
use super::{Result, Session};
use crate::shop::values::Token;

const ORDERS_PER_STEP: usize = 10_000;
const ROWS_PER_STEP: usize = 5000;

/// What a group of orders adds to each total, by the name of the total.
type Sums = std::collections::BTreeMap<Token, i64>;

struct Book {
    what: &'static str,
    /// What the orders with ids in a range add to each total.
    from_orders: &'static str,
    /// A page of names and totals.
    totals: &'static str,
}

const BOOKS: [Book; 3] = [
    Book {
        what: "the reserved stock of",
        from_orders: "SELECT i.sku, SUM(i.quantity) FROM orders o FORCE INDEX (PRIMARY) \
            STRAIGHT_JOIN order_items i ON i.order_id = o.id \
            WHERE o.id > ? AND o.id <= ? AND o.status = 'pending' AND i.tracked GROUP BY i.sku",
        totals: "SELECT sku, reserved FROM stock WHERE sku > ? ORDER BY sku LIMIT ?",
    },
    Book {
        what: "the use count of the code",
        from_orders: "SELECT discount_code, COUNT(*) FROM orders FORCE INDEX (PRIMARY) WHERE id > ? AND id <= ? \
            AND status IN ('pending', 'confirmed') AND discount_code IS NOT NULL GROUP BY discount_code",
        totals: "SELECT code, uses FROM discount_uses WHERE code > ? ORDER BY code LIMIT ?",
    },
    Book {
        what: "the spending recorded for the balance",
        from_orders: "SELECT balance_id, SUM(balance_used) FROM orders FORCE INDEX (PRIMARY) WHERE id > ? AND id <= ? \
            AND status IN ('pending', 'confirmed') AND balance_used > 0 GROUP BY balance_id",
        totals: "SELECT id, (SELECT -SUM(delta) FROM balance_movements WHERE balance_id = balances.id AND order_id IS NOT NULL) \
            FROM balances WHERE id > ? ORDER BY id LIMIT ?",
    },
];

impl Session {
    /// Describes each total that is wrong. It reads one snapshot, so traffic causes no false alarm.
    pub async fn check_books(&mut self, mut report: impl FnMut(String)) -> Result<()> {
        self.in_transaction = true;
        let mut begin = sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", &[]);
        begin.add("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY", &[]);
        self.execute(begin).await?;

        for (book, mut expected) in BOOKS.iter().zip(self.sum_orders().await?) {
            let mut compare = |name: &str, found: i64, expected: i64| {
                if found != expected {
                    report(format!(
                        "{} {name:?} is {found}, and the orders say {expected}",
                        book.what
                    ));
                }
            };
            self.each_total(book.totals, |name, found| {
                compare(name, found, expected.remove(name).unwrap_or(0))
            })
            .await?;
            expected.iter().for_each(|(name, expected)| compare(name, 0, *expected));
        }
        let unexplained = "SELECT id, amount - (SELECT COALESCE(SUM(delta), 0) FROM balance_movements WHERE balance_id = balances.id) \
            FROM balances WHERE id > ? ORDER BY id LIMIT ?";
        self.each_total(unexplained, |id, excess| {
            if excess != 0 {
                report(format!(
                    "the balance {id:?} differs from the sum of its movements by {excess}"
                ));
            }
        })
        .await?;
        self.commit().await
    }

    async fn sum_orders(&mut self) -> Result<[Sums; 3]> {
        let (mut sums, mut after) = (<[Sums; 3]>::default(), Token::default());
        let step =
            "SELECT MAX(id) FROM (SELECT id FROM orders WHERE id > ? ORDER BY id LIMIT ?) step";
        while let Some(last) = self
            .first(sql(step, &[&after, &ORDERS_PER_STEP]))
            .await?
            .and_then(|mut row| row.text_or_null())
        {
            for (book, sums) in BOOKS.iter().zip(&mut sums) {
                for mut row in self.rows(sql(book.from_orders, &[&after, &last])).await? {
                    let name = row.text();
                    *sums.entry(name).or_default() += row.number();
                }
            }
            after = last;
        }
        Ok(sums)
    }

    async fn each_total(
        &mut self,
        select: &'static str,
        mut visit: impl FnMut(&str, i64),
    ) -> Result<()> {
        let mut after = Token::default();
        loop {
            let rows = self.rows(sql(select, &[&after, &ROWS_PER_STEP])).await?;
            if rows.is_empty() {
                return Ok(());
            }
            for mut row in rows {
                after = row.text();
                visit(&after, row.number());
            }
        }
    }
}
