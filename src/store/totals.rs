//! Checks the running totals against the orders and movements that they should add up to.

use super::purchases::each_discount;
use super::sql::sql;
use super::{Result, Session};
use crate::values::Token;

const SUMMED_PER_STEP: usize = 10_000;
const TOTALS_PER_STEP: usize = 5000;

/// What a table's rows add to each total, by the name of the total.
type Sums = std::collections::BTreeMap<Token, i64>;

/// A table that only grows, and so is summed one range of ids at a time.
struct Journal<const N: usize> {
    /// The last id of the next range.
    step: &'static str,
    sums: [&'static str; N],
}

/// Sums over the discounts of the live orders in a range. `$name` names the total that each adds to.
macro_rules! sum_of_discounts {
    ($name:literal, $condition:literal) => {
        concat!(
            "SELECT ",
            $name,
            " name, COUNT(*) FROM orders o FORCE INDEX (PRIMARY), ",
            each_discount!(),
            " WHERE o.id > ? AND o.id <= ? AND o.status IN ('pending', 'confirmed') AND ",
            $condition,
            " GROUP BY name"
        )
    };
}

const ORDERS: Journal<8> = Journal {
    step: "SELECT MAX(id) FROM (SELECT id FROM orders WHERE id > ? ORDER BY id LIMIT ?) step",
    sums: [
        "SELECT i.sku, SUM(i.quantity) FROM orders o FORCE INDEX (PRIMARY) \
         STRAIGHT_JOIN order_items i ON i.order_id = o.id \
         WHERE o.id > ? AND o.id <= ? AND o.status = 'pending' AND i.tracked GROUP BY i.sku",
        "SELECT discount_code, COUNT(*) FROM orders FORCE INDEX (PRIMARY) WHERE id > ? AND id <= ? \
         AND status IN ('pending', 'confirmed') AND discount_code IS NOT NULL AND discounts IS NULL \
         GROUP BY discount_code",
        sum_of_discounts!("CAST(d.id AS BINARY)", "TRUE"),
        sum_of_discounts!(
            "CAST(d.code AS BINARY)",
            "d.code IS NOT NULL AND CAST(d.code AS BINARY) <> CAST(d.id AS BINARY)"
        ),
        sum_of_discounts!(
            "CONCAT(o.customer_key, ' ', CAST(d.id AS BINARY))",
            "d.counted IN ('true', '1') AND o.customer IS NOT NULL"
        ),
        "SELECT balance_id, SUM(balance_used - refunded_to_balance) FROM orders FORCE INDEX (PRIMARY) WHERE id > ? AND id <= ? \
         AND status IN ('pending', 'confirmed') AND balance_used > 0 GROUP BY balance_id",
        // These two give the orders whose refunds do not add up.
        "SELECT o.id, 1 FROM orders o FORCE INDEX (PRIMARY) LEFT JOIN refunds r ON r.order_id = o.id \
         WHERE o.id > ? AND o.id <= ? AND (o.refund_count > 0 OR o.refunded <> 0 OR r.id IS NOT NULL) \
         GROUP BY o.id, o.refund_count, o.refunded, o.refunded_shipping, o.refunded_to_balance, o.total, o.balance_used \
         HAVING NOT (COUNT(r.id) = o.refund_count AND SUM(r.amount) <=> o.refunded AND SUM(r.shipping) <=> o.refunded_shipping \
         AND SUM(r.to_balance) <=> o.refunded_to_balance AND o.refunded_to_balance <= o.balance_used \
         AND o.refunded - o.refunded_to_balance <= o.total - o.balance_used)",
        "SELECT o.id, 1 FROM orders o FORCE INDEX (PRIMARY) STRAIGHT_JOIN order_items i ON i.order_id = o.id \
         WHERE o.id > ? AND o.id <= ? AND o.refund_count > 0 AND i.refunded_quantity <> (SELECT COALESCE(SUM(l.quantity), 0) \
         FROM refunds r JOIN refund_items l ON l.refund_id = r.id WHERE r.order_id = o.id AND l.line = i.position)",
    ],
};

const MOVEMENTS: Journal<2> = Journal {
    step: "SELECT MAX(id) FROM (SELECT id FROM balance_movements WHERE id > ? ORDER BY id LIMIT ?) step",
    sums: [
        "SELECT balance_id, -SUM(delta) FROM balance_movements FORCE INDEX (PRIMARY) \
         WHERE id > ? AND id <= ? AND order_id IS NOT NULL GROUP BY balance_id",
        "SELECT balance_id, SUM(delta) FROM balance_movements FORCE INDEX (PRIMARY) \
         WHERE id > ? AND id <= ? GROUP BY balance_id",
    ],
};

const RESERVED: &str = "SELECT sku, reserved FROM stock WHERE sku > ? ORDER BY sku LIMIT ?";
const CODE_USES: &str = "SELECT code, uses FROM discount_uses WHERE code > ? ORDER BY code LIMIT ?";
const UNCOUNTED_USES: &str = "SELECT code, SUM(delta) FROM discount_use_changes WHERE code > ? GROUP BY code ORDER BY code LIMIT ?";
const ISSUED_USES: &str =
    "SELECT code, order_id IS NOT NULL FROM issued_codes WHERE code > ? ORDER BY code LIMIT ?";
const CUSTOMER_USES: &str =
    "SELECT id, uses FROM customer_discount_uses WHERE id > ? ORDER BY id LIMIT ?";
const BALANCES: &str = "SELECT id, amount FROM balances WHERE id > ? ORDER BY id LIMIT ?";

impl Session {
    /// Describes each total that is wrong. It reads one snapshot, so traffic causes no false alarm.
    pub async fn check_totals(&mut self, mut report: impl FnMut(String)) -> Result<()> {
        self.in_transaction = true;
        let mut begin = sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", &[]);
        begin.add("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY", &[]);
        self.execute(begin).await?;

        let [reserved, of_one_code, mut uses, issued, by_customer, spent, mut misrefunded, by_line] =
            self.sum(&ORDERS).await?;
        of_one_code.into_iter().for_each(|(code, count)| *uses.entry(code).or_default() += count);
        self.each_total(UNCOUNTED_USES, |code, sum| *uses.entry(code.into()).or_default() -= sum)
            .await?;
        let [recorded, mut moved] = self.sum(&MOVEMENTS).await?;
        let mut compare = |what: &str, name: &str, found: i64, expected: i64| {
            if found != expected {
                report(format!("{what} {name:?} is {found}, and the orders say {expected}"));
            }
        };
        for (what, totals, mut expected) in [
            ("the reserved stock of", RESERVED, reserved),
            ("the use count of the code", CODE_USES, uses),
            ("the use count of the issued code", ISSUED_USES, issued),
            ("the use count of the customer and discount", CUSTOMER_USES, by_customer),
        ] {
            self.each_total(totals, |name, found| {
                compare(what, name, found, expected.remove(name).unwrap_or(0))
            })
            .await?;
            expected.iter().for_each(|(name, expected)| compare(what, name, 0, *expected));
        }
        for id in recorded.keys().chain(spent.keys().filter(|id| !recorded.contains_key(*id))) {
            let [found, expected] = [&recorded, &spent].map(|sums| *sums.get(id).unwrap_or(&0));
            compare("the spending recorded for the balance", id, found, expected);
        }
        let mut explain = |id: &str, excess: i64| {
            if excess != 0 {
                report(format!(
                    "the balance {id:?} differs from the sum of its movements by {excess}"
                ));
            }
        };
        self.each_total(BALANCES, |id, amount| explain(id, amount - moved.remove(id).unwrap_or(0)))
            .await?;
        moved.iter().for_each(|(id, sum)| explain(id, -sum));
        misrefunded.extend(by_line);
        misrefunded.keys().for_each(|id| {
            report(format!("the refunds of the order {id:?} do not add up to what it says"))
        });
        self.check_stock_movements(&mut report).await?;
        self.commit().await
    }

    /// The pending orders, the units that they hold, and the events that the webhook has yet to get.
    pub async fn gauges(&mut self) -> Result<[i64; 3]> {
        let select = "SELECT (SELECT COUNT(*) FROM orders FORCE INDEX (by_status) WHERE status = 'pending'), \
            (SELECT SUM(i.quantity) FROM orders o FORCE INDEX (by_status) STRAIGHT_JOIN order_items i ON i.order_id = o.id \
             WHERE o.status = 'pending' AND i.tracked), \
            (SELECT MAX(IF(name = 'numbered', last_event, 0)) - MAX(IF(name = 'numbered', 0, last_event)) FROM event_cursors) \
            + (SELECT COALESCE(SUM(size), 0) FROM event_batches FORCE INDEX (by_last_event) WHERE last_event IS NULL)";
        let row = self.first(sql(select, &[])).await?;
        Ok(row.map(|mut row| [row.number(), row.number(), row.number()]).unwrap_or_default())
    }

    async fn sum<const N: usize>(&mut self, journal: &Journal<N>) -> Result<[Sums; N]> {
        let (mut sums, mut after) = (std::array::from_fn(|_| Sums::new()), Token::default());
        while let Some(last) = self
            .first(sql(journal.step, &[&after, &SUMMED_PER_STEP]))
            .await?
            .and_then(|mut row| row.text_or_null())
        {
            for (select, sums) in journal.sums.into_iter().zip(&mut sums) {
                for mut row in self.rows(sql(select, &[&after, &last])).await? {
                    let name = row.text();
                    *sums.entry(name).or_default() += row.number();
                }
            }
            after = last;
        }
        Ok(sums)
    }

    pub(super) async fn each_total(
        &mut self,
        select: &'static str,
        mut visit: impl FnMut(&str, i64),
    ) -> Result<()> {
        let mut after = Token::default();
        loop {
            let rows = self.rows(sql(select, &[&after, &TOTALS_PER_STEP])).await?;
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
