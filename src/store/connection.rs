//! Connections to the one writable MySQL, and the deadline on every call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::fields::Fields;
use super::sql::{Script, sql};
use super::{Error, Result};
use crate::idle::Idle;
use crate::shop::values::{Token, digest};

pub const DEADLINE: Duration = Duration::from_secs(5);
const MAX_CONNECTIONS: usize = 32;
/// A server sends events up to this size, whatever its own `max_allowed_packet` is.
const MAX_BINLOG_EVENT_BYTES: usize = 1 << 30;

/// MySQL frees the locks of an instance that has been silent for `wait_timeout` seconds.
const SETTINGS: &str = "SET NAMES utf8mb4, autocommit = 1, time_zone = '+00:00', \
    sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', innodb_lock_wait_timeout = 1, \
    lock_wait_timeout = 2, wait_timeout = 4, net_write_timeout = 4, sql_select_limit = DEFAULT, \
    sql_safe_updates = 0, sql_quote_show_create = 1, completion_type = 'NO_CHAIN' \
    /*M! , in_predicate_conversion_threshold = 0 */";
/// Well inside `wait_timeout`, so that we never pick a connection that MySQL has closed.
const MAX_IDLE: Duration = Duration::from_secs(2);

/// MariaDB has made `read_only` a word where it was a number.
pub const IS_WRITABLE: &str = "CAST(@@read_only AS CHAR) IN ('0', 'OFF')";

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    options: Opts,
    idle: Idle<Connection>,
    permits: Arc<Semaphore>,
}

struct Connection {
    raw: Conn,
    mysql_id: Token,
}

/// The use of one connection. It goes back to the pool only if it is idle and outside a transaction.
pub struct Session {
    connection: Option<Connection>,
    store: Store,
    pub(super) in_transaction: bool,
    mysql_id: Token,
    _permit: OwnedSemaphorePermit,
}

pub(super) async fn within_deadline<T, E: Into<Error>>(
    call: impl Future<Output = std::result::Result<T, E>>,
) -> Result<T> {
    match tokio::time::timeout(DEADLINE, call).await {
        Ok(result) => result.map_err(Into::into),
        Err(_) => Err(Error::Unavailable(format!("no answer within {DEADLINE:?}"))),
    }
}

impl Store {
    pub fn new(url: &str, tls_ca: Option<&std::path::Path>) -> Result<Self> {
        // The parser's own message may quote the URL, and so the password.
        let options = Opts::from_url(url)
            .ok()
            .filter(|options| options.db_name().is_some())
            .ok_or_else(|| {
                Error::Unfit(
                    "CARTD_MYSQL_URL must look like mysql://user:password@host:3306/database"
                        .into(),
                )
            })?;
        let tls = match (options.ssl_opts().cloned(), tls_ca) {
            (tls, Some(ca)) => Some(
                tls.unwrap_or_default()
                    .with_root_certs(vec![ca.to_owned().into()])
                    .with_disable_built_in_roots(true),
            ),
            (tls, None) => tls,
        };
        let options = OptsBuilder::from_opts(options)
            .prefer_socket(false)
            .tcp_nodelay(true)
            .stmt_cache_size(0)
            .max_allowed_packet(Some(MAX_BINLOG_EVENT_BYTES))
            .ssl_opts(tls);
        Ok(Self(Arc::new(Shared {
            options: options.into(),
            idle: Idle::new(MAX_IDLE),
            permits: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
        })))
    }

    pub fn database(&self) -> &str {
        self.0.options.db_name().unwrap_or_default()
    }

    pub(super) fn options(&self) -> &Opts {
        &self.0.options
    }

    pub async fn session(&self) -> Result<Session> {
        within_deadline(async {
            let permit = self
                .0
                .permits
                .clone()
                .acquire_owned()
                .await
                .expect("the semaphore is never closed");
            let connection = match self.0.idle.take() {
                Some(connection) => connection,
                None => self.connect().await?,
            };
            Result::Ok(Session {
                mysql_id: connection.mysql_id.clone(),
                connection: Some(connection),
                store: self.clone(),
                in_transaction: false,
                _permit: permit,
            })
        })
        .await
    }

    async fn connect(&self) -> Result<Connection> {
        let mut raw = Conn::new(self.0.options.clone()).await?;
        let mut script = sql(SETTINGS, &[]);
        script.add("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", &[]);
        script.add(
            "SHOW VARIABLES WHERE Variable_name IN ('hostname', 'port', 'server_id', 'server_uuid', 'version', \
             'wsrep_on', 'group_replication_single_primary_mode', 'innodb_rollback_on_timeout')",
            &[],
        );
        // UUID_SHORT() has the second in which the server started. It is not used before that
        // second is over, so that its next run cannot have the same.
        script.add("SET @started = UUID_SHORT() >> 24 & 0xffffffff", &[]);
        script.add(
            "DO IF(@started = UNIX_TIMESTAMP(), SLEEP(1 - MICROSECOND(NOW(6)) / 1e6 + 0.01), 0)",
            &[],
        );
        script.add("SELECT @started, DATABASE(), ", &[]).and(IS_WRITABLE, &[]);
        let [_, _, variables, _, _, mut facts] = sets(run(&mut raw, &script).await?);
        let variables: HashMap<_, _> =
            variables.into_iter().map(|mut row| (row.text(), row.text())).collect();
        let variable = |name: &str| variables.get(name).map_or("", |value| value.as_str());
        check_fit(variable)?;

        let mut facts = facts.pop().ok_or(Error::Conflict)?;
        let (started, database) = (facts.text(), facts.text());
        check_writable(facts.flag())?;
        // The database is part of it, so that a copy of a shop does not share the original's cache.
        let identity = [
            &started,
            &database,
            variable("hostname"),
            variable("port"),
            variable("server_id"),
            variable("server_uuid"),
        ];
        Ok(Connection { raw, mysql_id: digest(&identity.map(str::as_bytes)) })
    }
}

fn check_fit<'a>(variable: impl Fn(&str) -> &'a str) -> Result<()> {
    let reason = if variable("wsrep_on") == "ON" {
        "this server is a Galera node, and Galera nodes do not share row locks: cartd needs one writable primary"
    } else if variable("group_replication_single_primary_mode") == "OFF" {
        "this group has several primaries, which do not share row locks: set group_replication_single_primary_mode=ON"
    } else if variable("version").contains("MariaDB")
        && variable("innodb_rollback_on_timeout") == "ON"
    {
        "with innodb_rollback_on_timeout=ON, MariaDB ends a transaction that finds a row locked: turn it off"
    } else {
        return Ok(());
    };
    Err(Error::Unfit(reason.into()))
}

pub(super) fn check_writable(writable: bool) -> Result<()> {
    if writable {
        Ok(())
    } else {
        Err(Error::Unavailable("the server is read-only, so it is not the primary".into()))
    }
}

/// The rows of each statement.
async fn run(raw: &mut Conn, script: &Script) -> mysql_async::Result<Vec<Vec<Fields>>> {
    let mut sets = Vec::new();
    for (text, statements) in script.packets() {
        let mut result = raw.query_iter(text).await?;
        // Row by row, because `collect` takes an error in a later statement for the end of the results.
        for _ in 0..statements {
            let mut rows = Vec::new();
            while let Some(row) = result.next().await? {
                rows.push(row.into());
            }
            sets.push(rows);
        }
    }
    Ok(sets)
}

/// The results of a script of `N` statements.
pub(super) fn sets<const N: usize>(sets: Vec<Vec<Fields>>) -> [Vec<Fields>; N] {
    let mut sets = sets.into_iter();
    std::array::from_fn(|_| sets.next().unwrap_or_default())
}

impl Session {
    /// Names this run of this server: it changes with each restart and each failover.
    pub fn mysql_id(&self) -> &Token {
        &self.mysql_id
    }

    pub(super) async fn run(&mut self, script: &Script) -> Result<Vec<Vec<Fields>>> {
        // Taken out for the call, so that a call that is cancelled drops it.
        let mut connection = self
            .connection
            .take()
            .ok_or_else(|| Error::Unavailable("the connection was lost".into()))?;
        let result = within_deadline(run(&mut connection.raw, script)).await;
        match &result {
            Err(Error::Unavailable(_)) => self.store.0.idle.clear(),
            _ => self.connection = Some(connection),
        }
        result
    }

    /// The rows of the script's last statement.
    pub(super) async fn rows(&mut self, script: Script) -> Result<Vec<Fields>> {
        Ok(self.run(&script).await?.pop().unwrap_or_default())
    }

    pub(super) async fn first(&mut self, script: Script) -> Result<Option<Fields>> {
        Ok(self.rows(script).await?.into_iter().next())
    }

    pub(super) async fn execute(&mut self, script: Script) -> Result<()> {
        self.run(&script).await.map(drop)
    }

    /// Drops this connection and the idle ones, because they lead to a server that we must not use.
    pub fn abandon(&mut self) {
        self.connection = None;
        self.store.0.idle.clear();
    }

    pub(super) fn into_raw(mut self) -> Result<Conn> {
        self.connection.take().map(|connection| connection.raw).ok_or(Error::Conflict)
    }

    /// Must follow only statements that all succeeded: COMMIT says OK even after a deadlock.
    pub async fn commit(&mut self) -> Result<()> {
        self.execute(sql("COMMIT", &[])).await?;
        self.in_transaction = false;
        Ok(())
    }

    /// If this fails the connection is dropped, which rolls back too.
    pub async fn roll_back(&mut self) {
        if self.in_transaction && self.execute(sql("ROLLBACK", &[])).await.is_ok() {
            self.in_transaction = false;
        }
    }

    /// Named locks belong to the server, so the name has the database in it.
    fn lock_name(&self, role: &str) -> String {
        format!("cartd.{role}.{}", digest(&[self.store.database().as_bytes()]))
    }

    pub async fn is_led(&mut self, role: &str) -> Result<bool> {
        let row = self.first(sql("SELECT IS_USED_LOCK(?)", &[&self.lock_name(role)])).await?;
        Ok(row.is_some_and(|mut row| row.flag()))
    }

    /// Tries for a role that one instance has at a time. It ends with this connection.
    pub async fn try_lead(&mut self, role: &str, wait_seconds: i64) -> Result<bool> {
        let name = self.lock_name(role);
        // As in a transaction, the connection must not return to the pool with what it holds.
        self.in_transaction = true;
        let row = self.first(sql("SELECT GET_LOCK(?, ?)", &[&name, &wait_seconds])).await?;
        self.in_transaction = row.is_some_and(|mut row| row.flag());
        Ok(self.in_transaction)
    }

    /// Shows MySQL that the holder of this connection's role is alive. One that is silent for a
    /// second loses it.
    pub async fn keep_role(&mut self) -> Result<()> {
        let mut script = sql("SET wait_timeout = 1", &[]);
        script.add("SELECT ", &[]).and(IS_WRITABLE, &[]);
        check_writable(self.first(script).await?.is_some_and(|mut row| row.flag()))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take().filter(|_| !self.in_transaction) {
            self.store.0.idle.put(connection);
        }
    }
}
