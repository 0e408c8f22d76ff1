//! Designs in which MySQL alone decides who gets a unit.

use anyhow::{Result, bail};
use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use super::{Design, Rival, Sale};

const TRIES: usize = 5;
const TAKE: &str =
    "UPDATE rival_stock SET remaining = remaining - ? WHERE sku = ? AND remaining >= ?";

pub(super) async fn insert_order(
    connection: &mut Conn,
    sku: &str,
    token: Option<&str>,
) -> Result<Option<()>> {
    connection
        .exec_drop("INSERT IGNORE INTO rival_orders (sku, token) VALUES (?, ?)", (sku, token))
        .await?;
    Ok((connection.affected_rows() == 1).then_some(()))
}

pub(super) async fn take(connection: &mut Conn, sku: &str, units: i64) -> Result<bool> {
    connection.exec_drop(TAKE, (units, sku, units)).await?;
    Ok(connection.affected_rows() == 1)
}

impl Rival {
    pub(super) async fn stock_mysql(&self, sku: &str, units: usize) -> Result<()> {
        let mut connection = self.pool.get_conn().await?;
        connection
            .exec_drop("REPLACE INTO rival_stock (sku, remaining) VALUES (?, ?)", (sku, units))
            .await?;
        if self.design == Design::SkipLocked {
            let rows = format!(
                "INSERT INTO rival_units SELECT ?, n FROM {} numbers ORDER BY n",
                crate::shop::numbers(units)
            );
            connection.exec_drop(rows, (sku,)).await?;
        }
        Ok(())
    }

    /// Reads the stock with `select`, and writes back one less.
    async fn read_then_write(&self, sku: &str, select: &'static str) -> Sale {
        let work = async |connection: &mut Conn| {
            let remaining: i64 = connection.exec_first(select, (sku,)).await?.unwrap_or(0);
            if remaining <= 0 {
                return Ok(None);
            }
            connection
                .exec_drop(
                    "UPDATE rival_stock SET remaining = ? WHERE sku = ?",
                    (remaining - 1, sku),
                )
                .await?;
            insert_order(connection, sku, None).await
        };
        Ok(self.transaction(work).await?.is_some())
    }

    /// Right only if something else lets one buyer in at a time, or at SERIALIZABLE, where it deadlocks.
    pub(super) async fn sell_unlocked(&self, sku: &str) -> Sale {
        let sell = || self.read_then_write(sku, "SELECT remaining FROM rival_stock WHERE sku = ?");
        for _ in 1..TRIES {
            if let Ok(sold) = sell().await {
                return Ok(sold);
            }
        }
        sell().await
    }

    pub(super) async fn sell_for_update(&self, sku: &str) -> Sale {
        self.read_then_write(sku, "SELECT remaining FROM rival_stock WHERE sku = ? FOR UPDATE")
            .await
    }

    pub(super) async fn sell_by_version(&self, sku: &str) -> Sale {
        for _ in 0..TRIES {
            let work = async |connection: &mut Conn| {
                let stock = connection
                    .exec_first("SELECT remaining, version FROM rival_stock WHERE sku = ?", (sku,))
                    .await?;
                let (remaining, version): (i64, i64) = stock.unwrap_or_default();
                if remaining <= 0 {
                    return Ok(Some(false));
                }
                let update = "UPDATE rival_stock SET remaining = remaining - 1, version = version + 1 WHERE sku = ? AND version = ?";
                connection.exec_drop(update, (sku, version)).await?;
                if connection.affected_rows() == 0 {
                    return Ok(None);
                }
                Ok(insert_order(connection, sku, None).await?.map(|()| true))
            };
            if let Some(sold) = self.transaction(work).await? {
                return Ok(sold);
            }
        }
        bail!("the stock kept changing")
    }

    /// The UPDATE comes last, so that the hot row is locked for little more than the commit.
    pub(super) async fn sell_conditionally(&self, sku: &str, token: Option<&str>) -> Sale {
        let work = async |connection: &mut Conn| {
            let is_repeat = insert_order(connection, sku, token).await?.is_none();
            Ok((is_repeat || take(connection, sku, 1).await?).then_some(()))
        };
        Ok(self.transaction(work).await?.is_some())
    }

    pub(super) async fn sell_a_unit_row(&self, sku: &str) -> Sale {
        let work = async |connection: &mut Conn| {
            let free = "SELECT unit FROM rival_units WHERE sku = ? LIMIT 1 FOR UPDATE SKIP LOCKED";
            let Some(unit) = connection.exec_first::<i64, _, _>(free, (sku,)).await? else {
                return Ok(None);
            };
            connection
                .exec_drop("DELETE FROM rival_units WHERE sku = ? AND unit = ?", (sku, unit))
                .await?;
            insert_order(connection, sku, None).await
        };
        Ok(self.transaction(work).await?.is_some())
    }
}
