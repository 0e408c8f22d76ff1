//! The other designs, each as an honest server with cartd's routes and tables of its own.

mod carts;
mod checkout;
mod in_mysql;
mod in_process;
mod in_redis;
mod locks;

use std::net::SocketAddr;

use anyhow::Result;
use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::serve::ListenerExt;
use clap::{Args, ValueEnum};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder, Pool, PoolConstraints, PoolOpts};
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, IntoConnectionInfo};
use serde::Deserialize;

const POOL_SIZE: usize = 32;

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS rival_carts (
        id VARBINARY(128) PRIMARY KEY, version BIGINT NOT NULL DEFAULT 1, code VARBINARY(64),
        updated_at DATETIME(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3));
    CREATE TABLE IF NOT EXISTS rival_items (
        cart_id VARBINARY(128), sku VARBINARY(255), quantity INT NOT NULL, unit_price BIGINT NOT NULL DEFAULT 1000,
        PRIMARY KEY (cart_id, sku));
    CREATE TABLE IF NOT EXISTS rival_keys (id VARBINARY(255) PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS rival_codes (code VARBINARY(64) PRIMARY KEY, uses_left BIGINT NOT NULL);
    CREATE TABLE IF NOT EXISTS rival_stock (
        sku VARBINARY(255) PRIMARY KEY, remaining BIGINT NOT NULL, version BIGINT NOT NULL DEFAULT 0);
    CREATE TABLE IF NOT EXISTS rival_units (sku VARBINARY(255), unit INT, PRIMARY KEY (sku, unit));
    CREATE TABLE IF NOT EXISTS rival_orders (
        id BIGINT AUTO_INCREMENT PRIMARY KEY, sku VARBINARY(255), token VARBINARY(255) UNIQUE,
        cart_id VARBINARY(128), paid BOOLEAN NOT NULL DEFAULT FALSE,
        created_at DATETIME(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3));
    CREATE TABLE IF NOT EXISTS rival_order_items (
        order_id BIGINT, sku VARBINARY(255), quantity INT NOT NULL, unit_price BIGINT NOT NULL, PRIMARY KEY (order_id, sku))";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Design {
    Conventional,
    ReadModifyWrite,
    RedisFirst,
    MysqlAlone,
    UnlockedReadUncommitted,
    UnlockedReadCommitted,
    UnlockedRepeatableRead,
    UnlockedSerializable,
    ForUpdate,
    VersionColumn,
    ConditionalUpdate,
    SkipLocked,
    Mutex,
    Queue,
    Lua,
    Tokens,
    Stream,
    RedisLock,
    EtcdLock,
    ZookeeperLock,
}

impl Design {
    pub fn title(self) -> &'static str {
        match self {
            Self::Conventional => "Commit, then DEL",
            Self::ReadModifyWrite => "Read, modify, write, then HSET",
            Self::RedisFirst => "WATCH/MULTI, then the upsert",
            Self::MysqlAlone => "MySQL alone",
            Self::UnlockedReadUncommitted => "No lock, READ UNCOMMITTED",
            Self::UnlockedReadCommitted => "No lock, READ COMMITTED",
            Self::UnlockedRepeatableRead => "No lock, REPEATABLE READ",
            Self::UnlockedSerializable => "No lock, SERIALIZABLE",
            Self::ForUpdate => "SELECT … FOR UPDATE",
            Self::VersionColumn => "Version column, 5 tries",
            Self::ConditionalUpdate => "Conditional UPDATE",
            Self::SkipLocked => "A row a unit, SKIP LOCKED",
            Self::Mutex => "In-process mutex",
            Self::Queue => "In-process queue",
            Self::Lua => "Redis Lua decrement",
            Self::Tokens => "Order tokens in Redis",
            Self::Stream => "Redis Streams, one consumer",
            Self::RedisLock => "Lock in Redis",
            Self::EtcdLock => "Lock in etcd",
            Self::ZookeeperLock => "Lock in ZooKeeper",
        }
    }

    pub fn argument(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    pub fn is_for_carts(self) -> bool {
        matches!(
            self,
            Self::Conventional | Self::ReadModifyWrite | Self::RedisFirst | Self::MysqlAlone
        )
    }

    pub fn needs_coordinator(self) -> bool {
        matches!(self, Self::EtcdLock | Self::ZookeeperLock)
    }
}

#[derive(Args)]
pub struct Settings {
    #[arg(default_value = "conventional")]
    design: Design,
    #[arg(long, env = "CARTD_LISTEN")]
    listen: SocketAddr,
    #[arg(long, env = "CARTD_MYSQL_URL")]
    mysql_url: String,
    #[arg(long, env = "CARTD_REDIS_URL")]
    redis_url: String,
}

pub struct Rival {
    design: Design,
    pool: Pool,
    client: redis::Client,
    /// Shared by all requests, as the client intends.
    redis: MultiplexedConnection,
    in_process: in_process::Turns,
    in_redis: in_redis::Queues,
    lock: locks::Lock,
}

/// Whether the buyer got the unit. An error is neither a sale nor a refusal.
type Sale = Result<bool>;

#[derive(Deserialize)]
struct Item {
    sku: String,
    quantity: i64,
}

impl Rival {
    async fn own_redis(client: &redis::Client) -> Result<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        Ok(client.get_multiplexed_async_connection_with_config(&config).await?)
    }

    /// Commits if `work` gives something, and otherwise rolls back.
    async fn transaction<T>(
        &self,
        work: impl AsyncFnOnce(&mut Conn) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut connection = self.pool.get_conn().await?;
        connection.query_drop("BEGIN").await?;
        let result = work(&mut connection).await;
        connection
            .query_drop(if matches!(result, Ok(Some(_))) { "COMMIT" } else { "ROLLBACK" })
            .await?;
        result
    }

    async fn sell(&'static self, sku: &str) -> Sale {
        use Design::*;
        match self.design {
            UnlockedReadUncommitted
            | UnlockedReadCommitted
            | UnlockedRepeatableRead
            | UnlockedSerializable => self.sell_unlocked(sku).await,
            ForUpdate => self.sell_for_update(sku).await,
            VersionColumn => self.sell_by_version(sku).await,
            SkipLocked => self.sell_a_unit_row(sku).await,
            Mutex => self.sell_under_mutex(sku).await,
            Queue => self.sell_through_queue(sku).await,
            Lua => self.sell_by_lua(sku).await,
            Tokens => self.sell_a_token(sku).await,
            Stream => self.sell_through_stream(sku).await,
            RedisLock | EtcdLock | ZookeeperLock => {
                self.lock.around(sku, self.sell_unlocked(sku)).await
            }
            _ => self.sell_conditionally(sku, None).await,
        }
    }
}

fn answer(status: StatusCode, json: Result<Vec<u8>>) -> Response {
    match json {
        Ok(json) => (status, [(header::CONTENT_TYPE, "application/json")], json).into_response(),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()).into_response(),
    }
}

fn sold(sale: Sale) -> Response {
    match sale {
        Ok(false) => answer(StatusCode::CONFLICT, Ok(br#"{"code":"out_of_stock"}"#.into())),
        sale => answer(StatusCode::CREATED, sale.map(|_| br#"{"status":"pending"}"#.into())),
    }
}

fn placed(order: checkout::Placed) -> Response {
    match order {
        Ok(Some(id)) => {
            answer(StatusCode::CREATED, Ok(format!(r#"{{"id":"{id}","status":"pending"}}"#).into()))
        }
        other => sold(other.map(|_| false)),
    }
}

/// Runs to its end even if the client hangs up, so that no connection is left in a transaction.
async fn detached<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await?
}

type Shared = State<&'static Rival>;

async fn add(
    State(rival): Shared,
    Path(cart): Path<String>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let key = headers.get("idempotency-key").map(|key| key.as_bytes().to_vec());
    answer(
        StatusCode::OK,
        detached(async move { rival.add(&cart, serde_json::from_str(&body)?, key).await }).await,
    )
}

async fn apply_code(State(rival): Shared, Path(cart): Path<String>, body: String) -> Response {
    #[derive(Deserialize)]
    struct Discount {
        code: String,
    }
    let apply = async {
        let Discount { code } = serde_json::from_str(&body)?;
        anyhow::ensure!(rival.apply_code(&cart, &code).await?, "there is no such code");
        Ok(b"{}".into())
    };
    answer(StatusCode::OK, apply.await)
}

async fn buy(State(rival): Shared, body: String) -> Response {
    #[derive(Deserialize)]
    struct Order {
        items: Vec<Item>,
    }
    match serde_json::from_str(&body) {
        Ok(Order { items }) if items.len() == 1 => {
            sold(detached(async move { rival.sell(&items[0].sku).await }).await)
        }
        Ok(Order { items }) => placed(detached(rival.buy_several(items)).await),
        Err(error) => sold(Err(error.into())),
    }
}

async fn set_stock(State(rival): Shared, Path(sku): Path<String>, body: String) -> Response {
    #[derive(Deserialize)]
    struct Stock {
        on_hand: usize,
    }
    let stock = async {
        let units = serde_json::from_str::<Stock>(&body)?.on_hand;
        rival.stock_mysql(&sku, units).await?;
        rival.stock_redis(&sku, units).await?;
        Ok(b"{}".into())
    };
    answer(StatusCode::OK, stock.await)
}

pub async fn serve(settings: Settings) -> Result<()> {
    let Settings { design, listen, mysql_url, redis_url } = settings;
    let isolation = match design {
        Design::UnlockedReadUncommitted => "READ UNCOMMITTED",
        Design::UnlockedRepeatableRead => "REPEATABLE READ",
        Design::UnlockedSerializable => "SERIALIZABLE",
        _ => "READ COMMITTED",
    };
    // Connections stay open and are not reset, so their prepared statements last.
    let pool = PoolOpts::new()
        .with_constraints(PoolConstraints::new(POOL_SIZE, POOL_SIZE).unwrap_or_default())
        .with_reset_connection(false);
    let options =
        OptsBuilder::from_opts(Opts::from_url(&mysql_url)?).prefer_socket(false).pool_opts(pool);
    let pool = Pool::new(
        options.init(vec![format!("SET SESSION TRANSACTION ISOLATION LEVEL {isolation}")]),
    );
    pool.get_conn().await?.query_drop(TABLES).await?;
    let client = redis::Client::open(
        redis_url
            .into_connection_info()?
            .set_tcp_settings(TcpSettings::default().set_nodelay(true)),
    )?;
    let (redis, lock) =
        (Rival::own_redis(&client).await?, locks::Lock::connect(design, &client).await?);
    let (in_process, in_redis) = Default::default();
    let rival: &Rival =
        Box::leak(Box::new(Rival { design, pool, client, redis, in_process, in_redis, lock }));
    rival.start_queue();
    rival.start_consumers(listen.port());

    let read = async |State(rival): Shared, Path(cart): Path<String>| {
        answer(StatusCode::OK, rival.read(&cart).await)
    };
    let check_out = async |State(rival): Shared, Path(cart): Path<String>| {
        placed(detached(async move { rival.check_out(&cart).await }).await)
    };
    let confirm = async |State(rival): Shared, Path(order): Path<u64>| {
        let confirmed = detached(rival.confirm(order)).await;
        answer(StatusCode::OK, confirmed.map(|()| br#"{"status":"confirmed"}"#.into()))
    };
    let router = Router::new()
        .route("/healthz", get(async || "ok"))
        .route("/v1/carts/{cart}", get(read))
        .route("/v1/carts/{cart}/items", post(add))
        .route("/v1/carts/{cart}/checkout", post(check_out))
        .route("/v1/carts/{cart}/discount", put(apply_code))
        .route("/v1/orders", post(buy))
        .route("/v1/orders/{order}/confirm", post(confirm))
        .route("/admin/stock/{sku}", put(set_stock))
        .with_state(rival);
    let listener = tokio::net::TcpListener::bind(listen)
        .await?
        .tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, router).await?)
}
