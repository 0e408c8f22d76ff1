//! Designs that put Redis in front of MySQL. A buyer is answered only once the order is in MySQL.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, OnceLock};

use anyhow::{Context, Result};
use redis::aio::MultiplexedConnection;
use redis::streams::{StreamReadOptions, StreamReadReply};
use redis::{AsyncCommands, Script};
use tokio::sync::oneshot;

use super::in_mysql::insert_order;
use super::{Design, Rival, Sale};

const ORDERS: &str = "rival:orders";
/// Names the instance that consumes the stream, by its port.
const CONSUMER: &str = "rival:consumer";

static TAKE_ONE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "if tonumber(redis.call('GET', KEYS[1]) or 0) > 0 then redis.call('DECR', KEYS[1]) return 1 end return 0",
    )
});

#[derive(Default)]
pub struct Queues {
    /// For WATCH, which needs a connection to itself.
    pub connections: Mutex<Vec<MultiplexedConnection>>,
    /// The list on which this instance is told the outcomes of its orders.
    inbox: OnceLock<String>,
    waiting: Mutex<HashMap<String, oneshot::Sender<bool>>>,
}

impl Rival {
    pub(super) async fn stock_redis(&self, sku: &str, units: usize) -> Result<()> {
        let mut redis = self.redis.clone();
        match self.design {
            Design::Lua => redis.set(format!("rival:stock:{sku}"), units).await?,
            Design::Tokens => {
                let tokens: Vec<_> = (0..units).map(|unit| format!("{sku}:{unit:08}")).collect();
                redis.rpush(format!("rival:tokens:{sku}"), tokens).await?
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) async fn sell_by_lua(&self, sku: &str) -> Sale {
        let taken: bool = TAKE_ONE
            .key(format!("rival:stock:{sku}"))
            .invoke_async(&mut self.redis.clone())
            .await?;
        Ok(taken && insert_order(&mut self.pool.get_conn().await?, sku, None).await?.is_some())
    }

    /// Only those who got a token queue, in order, for a connection. A token is unique in MySQL.
    pub(super) async fn sell_a_token(&self, sku: &str) -> Sale {
        let token: Option<String> =
            self.redis.clone().lpop(format!("rival:tokens:{sku}"), None).await?;
        Ok(token.is_some()
            && insert_order(&mut self.pool.get_conn().await?, sku, token.as_deref())
                .await?
                .is_some())
    }

    pub(super) async fn sell_through_stream(&self, sku: &str) -> Sale {
        let (id, (reply, sale)) = (format!("{:032x}", rand::random::<u128>()), oneshot::channel());
        self.in_redis.waiting.lock().expect("no holder panics").insert(id.clone(), reply);
        let inbox = self.in_redis.inbox.get().context("no inbox")?;
        self.redis
            .clone()
            .xadd::<_, _, _, _, ()>(ORDERS, "*", &[("sku", sku), ("id", &id), ("inbox", inbox)])
            .await?;
        Ok(sale.await?)
    }

    pub(super) fn start_consumers(&'static self, port: u16) {
        if self.design == Design::Stream {
            let inbox = self
                .in_redis
                .inbox
                .get_or_init(|| format!("rival:inbox:{}", rand::random::<u64>()));
            tokio::spawn(self.hand_out_outcomes(inbox));
            tokio::spawn(self.consume(port));
        }
    }

    async fn hand_out_outcomes(&self, inbox: &str) -> Result<()> {
        let mut redis = Self::own_redis(&self.client).await?;
        loop {
            let (_, outcome): (String, String) = redis.blpop(inbox, 0.0).await?;
            let (sold, id) = outcome.split_at(1);
            if let Some(reply) = self.in_redis.waiting.lock().expect("no holder panics").remove(id)
            {
                let _ = reply.send(sold == "+");
            }
        }
    }

    /// The first instance is the one consumer, and is so again when it comes back after a crash.
    async fn consume(&self, port: u16) -> Result<()> {
        let mut redis = Self::own_redis(&self.client).await?;
        redis.set_nx::<_, _, ()>(CONSUMER, port).await?;
        if redis.get::<_, u16>(CONSUMER).await? != port {
            return Ok(());
        }
        let _: Result<(), _> = redis.xgroup_create_mkstream(ORDERS, "sellers", "0").await;
        let options = StreamReadOptions::default().group("sellers", "only").count(256).block(0);
        // First what was read and not acknowledged before a crash. Its id keeps an order from doubling.
        let mut from = "0";
        loop {
            let reply: StreamReadReply = redis.xread_options(&[ORDERS], &[from], &options).await?;
            let messages: Vec<_> = reply.keys.into_iter().flat_map(|key| key.ids).collect();
            if messages.is_empty() {
                from = ">";
            }
            for message in messages {
                let field = |name| message.get::<String>(name).context("a field is missing");
                let (id, inbox) = (field("id")?, field("inbox")?);
                let sign = if self.sell_conditionally(&field("sku")?, Some(&id)).await? {
                    '+'
                } else {
                    '-'
                };
                redis::pipe()
                    .rpush(inbox, format!("{sign}{id}"))
                    .xack(ORDERS, "sellers", &[&message.id])
                    .exec_async(&mut redis)
                    .await?;
            }
        }
    }
}
