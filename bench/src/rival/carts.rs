//! Four ways to keep carts in MySQL and Redis.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use redis::AsyncCommands;
use serde::Serialize;

use super::{Design, Item, Rival};

const UPSERT_CART: &str = "INSERT INTO rival_carts (id) VALUES (?) ON DUPLICATE KEY UPDATE version = version + 1, updated_at = NOW(3)";
const ADD_TO_LINE: &str = "INSERT INTO rival_items (cart_id, sku, quantity) VALUES (?, ?, ?) \
    ON DUPLICATE KEY UPDATE quantity = quantity + VALUES(quantity)";
const SET_LINE: &str = "INSERT INTO rival_items (cart_id, sku, quantity) VALUES (?, ?, ?) ON DUPLICATE KEY UPDATE quantity = VALUES(quantity)";

const WATCH_TRIES: usize = 50;

/// The quantity of each SKU.
type Lines = BTreeMap<String, i64>;

fn render(cart: &str, lines: &Lines) -> Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Line<'a> {
        sku: &'a str,
        quantity: i64,
        unit_price: i64,
        total: i64,
    }
    #[derive(Serialize)]
    struct Cart<'a> {
        id: &'a str,
        total: i64,
        items: Vec<Line<'a>>,
    }
    let items: Vec<_> = lines
        .iter()
        .map(|(sku, &quantity)| Line { sku, quantity, unit_price: 1000, total: 1000 * quantity })
        .collect();
    Ok(serde_json::to_vec(&Cart {
        id: cart,
        total: items.iter().map(|line| line.total).sum(),
        items,
    })?)
}

async fn load(connection: &mut Conn, cart: &str) -> Result<Lines> {
    Ok(connection
        .exec("SELECT sku, quantity FROM rival_items WHERE cart_id = ?", (cart,))
        .await?
        .into_iter()
        .collect())
}

impl Rival {
    pub(super) async fn read(&self, cart: &str) -> Result<Vec<u8>> {
        let (mut redis, key) = (self.redis.clone(), format!("rival:cart:{cart}"));
        match self.design {
            Design::MysqlAlone => {
                render(cart, &load(&mut self.pool.get_conn().await?, cart).await?)
            }
            Design::ReadModifyWrite | Design::RedisFirst => {
                render(cart, &self.hash_or_fill(cart).await?)
            }
            _ => {
                if let Some(json) = redis.get(&key).await? {
                    return Ok(json);
                }
                let json = render(cart, &load(&mut self.pool.get_conn().await?, cart).await?)?;
                redis.set_ex::<_, _, ()>(&key, &json, 3600).await?;
                Ok(json)
            }
        }
    }

    pub(super) async fn forget_cart(&self, cart: &str) -> Result<()> {
        Ok(self.redis.clone().del(format!("rival:cart:{cart}")).await?)
    }

    async fn hash_or_fill(&self, cart: &str) -> Result<Lines> {
        let (mut redis, key) = (self.redis.clone(), format!("rival:lines:{cart}"));
        let mut lines: Lines = redis.hgetall(&key).await?;
        if lines.is_empty() {
            lines = load(&mut self.pool.get_conn().await?, cart).await?;
            self.store_hash(cart, &lines).await?;
        }
        Ok(lines)
    }

    async fn store_hash(&self, cart: &str, lines: &Lines) -> Result<()> {
        if !lines.is_empty() {
            redis::cmd("HSET")
                .arg(format!("rival:lines:{cart}"))
                .arg(lines)
                .exec_async(&mut self.redis.clone())
                .await?;
        }
        Ok(())
    }

    pub(super) async fn add(
        &self,
        cart: &str,
        item: Item,
        key: Option<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let lines = match self.design {
            Design::MysqlAlone => self.upsert(cart, &item, key).await?,
            Design::ReadModifyWrite => {
                let lines = self.read_modify_write(cart, &item).await?;
                self.store_hash(cart, &lines).await?;
                lines
            }
            Design::RedisFirst => {
                self.add_in_redis(cart, &item).await?;
                self.upsert(cart, &item, key).await?
            }
            _ => {
                let lines = self.upsert(cart, &item, key).await?;
                self.forget_cart(cart).await?;
                lines
            }
        };
        render(cart, &lines)
    }

    async fn upsert(&self, cart: &str, item: &Item, key: Option<Vec<u8>>) -> Result<Lines> {
        let work = async |connection: &mut Conn| {
            let mut is_new = true;
            if let Some(key) = key {
                connection.exec_drop("INSERT IGNORE INTO rival_keys VALUES (?)", (key,)).await?;
                is_new = connection.affected_rows() == 1;
            }
            if is_new {
                connection.exec_drop(UPSERT_CART, (cart,)).await?;
                connection.exec_drop(ADD_TO_LINE, (cart, &item.sku, item.quantity)).await?;
            }
            load(connection, cart).await.map(Some)
        };
        self.transaction(work).await?.context("it always commits")
    }

    async fn read_modify_write(&self, cart: &str, item: &Item) -> Result<Lines> {
        let work = async |connection: &mut Conn| {
            let mut lines = load(connection, cart).await?;
            let quantity = lines.entry(item.sku.clone()).or_default();
            *quantity += item.quantity;
            connection.exec_drop(UPSERT_CART, (cart,)).await?;
            connection.exec_drop(SET_LINE, (cart, &item.sku, *quantity)).await?;
            Ok(Some(lines))
        };
        self.transaction(work).await?.context("it always commits")
    }

    async fn add_in_redis(&self, cart: &str, item: &Item) -> Result<()> {
        let idle = self.in_redis.connections.lock().expect("no holder panics").pop();
        let mut redis = match idle {
            Some(redis) => redis,
            None => Self::own_redis(&self.client).await?,
        };
        let key = format!("rival:lines:{cart}");
        for _ in 0..WATCH_TRIES {
            let (mut lines,): (Lines,) = redis::pipe()
                .cmd("WATCH")
                .arg(&key)
                .ignore()
                .hgetall(&key)
                .query_async(&mut redis)
                .await?;
            if lines.is_empty() {
                lines = load(&mut self.pool.get_conn().await?, cart).await?;
            }
            *lines.entry(item.sku.clone()).or_default() += item.quantity;
            let done: Option<()> = redis::pipe()
                .atomic()
                .cmd("HSET")
                .arg(&key)
                .arg(&lines)
                .ignore()
                .query_async(&mut redis)
                .await?;
            if done.is_some() {
                self.in_redis.connections.lock().expect("no holder panics").push(redis);
                return Ok(());
            }
        }
        bail!("the cart kept changing")
    }
}
