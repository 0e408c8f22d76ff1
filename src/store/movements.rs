//! The histories of stock and of balances.

use serde::Serialize;
use utoipa::ToSchema;

use super::fields::Fields;
use super::layout::{Stored, Table};
use super::sql::{Script, Shape, sql};
use super::{Result, Session};
use crate::ledger::Entity;
use crate::shop::balance::Movement;
use crate::shop::stock::history::{self, MovedByOrders, StockMovement};
use crate::values::{BalanceId, OrderId, Sku, Time, Token};

const ROWS_PER_STEP: usize = 5000;

#[derive(Serialize, ToSchema)]
#[schema(as = StockMovement)]
pub struct StockRow {
    at: Time,
    delta: i64,
    /// After it.
    on_hand: i64,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    order_id: Option<OrderId>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = BalanceMovement)]
pub struct BalanceRow {
    at: Time,
    delta: i64,
    /// The order that spent or returned it. An adjustment has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    order_id: Option<OrderId>,
}

/// Movements, newest first, and the number that the next page comes before.
pub type Page<T> = (Vec<T>, Option<i64>);

pub(super) fn add(
    script: &mut Script,
    of_balances: &[&Movement],
    mut of_stock: Vec<&StockMovement>,
) {
    const BALANCES: &Shape = &Shape {
        table: "balance_movements",
        key: &[],
        columns: &["balance_id", "delta", "order_id"],
        zeros: &[],
    };
    const STOCK: &Shape = &Shape {
        table: "stock_movements",
        key: &["sku", "number"],
        columns: &["delta", "on_hand", "reason", "order_id", "is_first"],
        zeros: &["is_first"],
    };
    script.insert(BALANCES).each(of_balances, |rows, Movement { balance, delta, order }| {
        rows.push(&[balance, delta, order])
    });
    // In the order of the table, which finds each page once.
    of_stock.sort_by_key(|movement| &movement.sku);
    script.insert(STOCK).each(
        of_stock,
        |rows, StockMovement { sku, number, delta, on_hand, cause, is_first }| {
            rows.push(&[sku, number, delta, on_hand, &cause.reason, &cause.order, is_first])
        },
    );
}

impl Stored for MovedByOrders {
    fn table() -> Table {
        let read = |rows: Vec<Fields>| {
            rows.into_iter().map(|mut row| (row.text(), Self(row.number()).into_record())).collect()
        };
        let build = |script: &mut Script, ids: &[&Token]| {
            script.add("", &[]);
            for (place, id) in ids.iter().enumerate() {
                let (sku, first) = Self::split_id(id);
                script.and(if place == 0 { "" } else { " UNION ALL " }, &[]).and(
                    "SELECT CAST(? AS BINARY), SUM(delta) FROM stock_movements WHERE sku = ? AND number >= ? AND order_id IS NOT NULL",
                    &[id, &sku, &first],
                );
            }
        };
        Table { build_select: Some(build), ..Table::view("", read) }
    }
}

impl Session {
    /// `select` gives each row's number first, and one row more than `limit` if there is a next page.
    async fn movement_page<T>(
        &mut self,
        select: Script,
        limit: usize,
        read: fn(i64, Fields) -> T,
    ) -> Result<Page<T>> {
        let rows = self.rows(select).await?;
        let has_more = rows.len() > limit;
        let (numbers, page): (Vec<_>, _) = (rows.into_iter().take(limit))
            .map(|mut row| {
                let number = row.number();
                (number, read(number, row))
            })
            .unzip();
        Ok((page, numbers.last().copied().filter(|_| has_more)))
    }

    pub async fn stock_movements(
        &mut self,
        sku: &Sku,
        before: i64,
        limit: usize,
    ) -> Result<Page<StockRow>> {
        let select = "SELECT number, delta, on_hand, reason, order_id FROM stock_movements \
            WHERE sku = ? AND number < ? ORDER BY number DESC LIMIT ?";
        self.movement_page(sql(select, &[sku, &before, &(limit + 1)]), limit, |number, mut row| {
            StockRow {
                at: history::time_of(number),
                delta: row.number(),
                on_hand: row.number(),
                reason: row.text().into(),
                order_id: row.text_or_null().map(OrderId::stored),
            }
        })
        .await
    }

    pub async fn balance_movements(
        &mut self,
        id: &BalanceId,
        before: i64,
        limit: usize,
    ) -> Result<Page<BalanceRow>> {
        let select = "SELECT id, created_at, delta, order_id FROM balance_movements FORCE INDEX (by_balance) \
            WHERE balance_id = ? AND id < ? ORDER BY id DESC LIMIT ?";
        self.movement_page(sql(select, &[id, &before, &(limit + 1)]), limit, |_, mut row| {
            BalanceRow {
                at: row.time(),
                delta: row.number(),
                order_id: row.text_or_null().map(OrderId::stored),
            }
        })
        .await
    }

    /// Deletes old movements of the next SKUs after `after`. Returns where to go on, or `None` at the end.
    pub async fn delete_old_movements(
        &mut self,
        after: &str,
        cutoff: Time,
    ) -> Result<Option<Token>> {
        let select = "SELECT sku, MIN(number), MAX(number) FROM stock_movements WHERE sku > ? GROUP BY sku ORDER BY sku LIMIT ?";
        let (rows, mut last) = (self.rows(sql(select, &[&after, &ROWS_PER_STEP])).await?, None);
        let has_more = rows.len() == ROWS_PER_STEP;
        for mut row in rows {
            let (sku, oldest, newest) = (row.text(), row.number(), row.number());
            let kept_from = newest.min(history::first_number_at(cutoff));
            if oldest < kept_from {
                let delete = "DELETE FROM stock_movements WHERE sku = ? AND number < ? ORDER BY number LIMIT ?";
                self.execute(sql(delete, &[&sku, &kept_from, &(4 * ROWS_PER_STEP)])).await?;
            }
            last = Some(sku);
        }
        Ok(last.filter(|_| has_more))
    }

    /// Each movement must follow from the one before, and the last must be what its stock recorded.
    /// A change in SQL that has no movement yet is no fault.
    pub(super) async fn check_stock_movements(
        &mut self,
        report: &mut impl FnMut(String),
    ) -> Result<()> {
        let select = "SELECT sku, number, delta, on_hand, is_first FROM stock_movements \
            WHERE sku > ? OR (sku = ? AND number > ?) ORDER BY sku, number LIMIT ?";
        let (mut last_sku, mut last_number, mut last_on_hand) = (Token::default(), 0, 0);
        loop {
            let rows = self
                .rows(sql(select, &[&last_sku, &last_sku, &last_number, &ROWS_PER_STEP]))
                .await?;
            if rows.is_empty() {
                break;
            }
            for mut row in rows {
                let (sku, number, delta, on_hand) =
                    (row.text(), row.number(), row.number(), row.number());
                if sku == last_sku && !row.flag() && last_on_hand + delta != on_hand {
                    let at = history::time_of(number);
                    report(format!(
                        "the movement of {sku:?} at {at} leaves {on_hand}, and those before it say {}",
                        last_on_hand + delta
                    ));
                }
                (last_sku, last_number, last_on_hand) = (sku, number, on_hand);
            }
        }
        let disagrees = "SELECT s.sku, s.recorded_on_hand IS NOT NULL AND NOT s.recorded_on_hand <=> \
            (SELECT on_hand FROM stock_movements m WHERE m.sku = s.sku AND m.number = s.last_movement) \
            FROM stock s WHERE s.sku > ? ORDER BY s.sku LIMIT ?";
        self.each_total(disagrees, |sku, disagrees| {
            if disagrees != 0 {
                report(format!("the stock of {sku:?} does not follow from its movements"));
            }
        })
        .await
    }
}
