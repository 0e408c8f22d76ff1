//! One connection: its settings, and the checks that it leads to a primary that cartd can use.

use std::collections::HashMap;
use std::time::Duration;

use compact_str::format_compact;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts};

use super::fields::Fields;
use super::sql::{Script, sql};
use super::{Error, Result};
use crate::values::{Token, digest};

pub const DEADLINE: Duration = Duration::from_secs(5);

/// MySQL frees the locks of an instance that has been silent for `wait_timeout` seconds.
const SETTINGS: &str = "SET NAMES utf8mb4, autocommit = 1, time_zone = '+00:00', \
    sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', innodb_lock_wait_timeout = 1, \
    lock_wait_timeout = 1, wait_timeout = 4, net_write_timeout = 4, sql_select_limit = DEFAULT, \
    sql_safe_updates = 0, sql_quote_show_create = 1, completion_type = 'NO_CHAIN' \
    /*M! , in_predicate_conversion_threshold = 0 */";

/// MariaDB has made `read_only` a word where it was a number. Aurora's readers set only the second.
pub const IS_WRITABLE: &str =
    "CAST(@@read_only AS CHAR) IN ('0', 'OFF') AND NOT @@innodb_read_only";

/// Older releases lack `SKIP LOCKED`, `NOWAIT` or other SQL that cartd uses.
const OLDEST_MYSQL: [u32; 3] = [8, 0, 23];
const OLDEST_MARIADB: [u32; 3] = [10, 6, 0];

pub struct Connection {
    pub raw: Conn,
    pub server: Server,
    /// A named lock that this connection holds for as long as MySQL keeps it.
    pub name: Token,
}

/// What stays the same until the server restarts.
#[derive(Clone)]
pub struct Server {
    /// Names this run of this server: it changes with each restart and each failover.
    pub id: Token,
    /// The `server_id` in the binlog events that began on this server.
    pub number: u32,
    pub is_mariadb: bool,
    /// Whether what it applies as a replica goes into its own binlog.
    pub logs_replication: bool,
}

pub async fn within_deadline<T, E: Into<Error>>(
    call: impl Future<Output = std::result::Result<T, E>>,
) -> Result<T> {
    match tokio::time::timeout(DEADLINE, call).await {
        Ok(result) => result.map_err(Into::into),
        Err(_) => Err(Error::Unavailable(format!("no answer within {DEADLINE:?}"))),
    }
}

impl Connection {
    pub async fn open(options: &Opts) -> Result<Self> {
        let mut raw = Conn::new(options.clone()).await?;
        let name = format_compact!("cartd.{:016x}", rand::random::<u64>());
        let mut script = sql(SETTINGS, &[]);
        script.add("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", &[]);
        script.add(
            "SHOW VARIABLES WHERE Variable_name IN ('hostname', 'port', 'server_id', 'server_uuid', 'version', \
             'wsrep_on', 'group_replication_single_primary_mode', 'innodb_rollback_on_timeout', \
             'transaction_read_only', 'tx_read_only', 'innodb_force_recovery', \
             'log_bin', 'log_replica_updates', 'log_slave_updates')",
            &[],
        );
        // UUID_SHORT() has the second in which the server started. It is not used before that
        // second is over, so that its next run cannot have the same.
        script.add("SET @started = UUID_SHORT() >> 24 & 0xffffffff", &[]);
        script.add(
            "DO IF(@started = UNIX_TIMESTAMP(), SLEEP(1 - MICROSECOND(NOW(6)) / 1e6 + 0.01), 0), GET_LOCK(?, 0)",
            &[&name],
        );
        script.add("SELECT @started, DATABASE(), ", &[]).and(IS_WRITABLE, &[]);
        let [_, _, variables, _, _, mut facts] = sets(run(&mut raw, &script).await?);
        let variables: HashMap<_, _> =
            variables.into_iter().map(|mut row| (row.text(), row.text())).collect();
        let variable = |name: &str| variables.get(name).map_or("", |value| value.as_str());
        let is_on = |name| variable(name) == "ON";
        check_version(variable("version"))?;
        check_fit(variable)?;

        let mut facts = facts.pop().ok_or(Error::Conflict)?;
        let (started, database) = (facts.text(), facts.text());
        let refuses_writes = is_on("transaction_read_only")
            || is_on("tx_read_only")
            || !matches!(variable("innodb_force_recovery"), "0" | "");
        check_writable(facts.flag() && !refuses_writes)?;
        // The database is part of it, so that a copy of a shop does not share the original's cache.
        let identity = [
            &started,
            &database,
            variable("hostname"),
            variable("port"),
            variable("server_id"),
            variable("server_uuid"),
        ];
        let server = Server {
            id: digest(&identity.map(str::as_bytes)),
            number: variable("server_id").parse().unwrap_or_default(),
            is_mariadb: variable("version").contains("MariaDB"),
            logs_replication: is_on("log_bin")
                && (is_on("log_replica_updates") || is_on("log_slave_updates")),
        };
        Ok(Self { raw, server, name })
    }

    /// The rows of each statement.
    pub async fn run(&mut self, script: &Script) -> Result<Vec<Vec<Fields>>> {
        within_deadline(run(&mut self.raw, script)).await
    }
}

fn check_version(version: &str) -> Result<()> {
    let oldest = if version.contains("MariaDB") { OLDEST_MARIADB } else { OLDEST_MYSQL };
    let numbers = version.split(['.', '-']).map_while(|number| number.parse::<u32>().ok());
    if numbers.lt(oldest) {
        return Err(Error::Unfit(format!(
            "this server is version {version}, and cartd needs MySQL 8.0.23 or MariaDB 10.6, or later"
        )));
    }
    Ok(())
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

pub fn check_writable(writable: bool) -> Result<()> {
    if writable {
        Ok(())
    } else {
        Err(Error::Unavailable("the server is read-only, so it is not the primary".into()))
    }
}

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
pub fn sets<const N: usize>(sets: Vec<Vec<Fields>>) -> [Vec<Fields>; N] {
    let mut sets = sets.into_iter();
    std::array::from_fn(|_| sets.next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::check_version;

    #[test]
    fn servers_without_skip_locked_are_refused_by_their_version() {
        for old in ["5.7.44-log", "5.6.51", "8.0.22", "10.5.27-MariaDB-0+deb11u1"] {
            assert!(check_version(old).unwrap_err().to_string().contains(old));
        }
        for fit in ["8.0.23", "8.0.36-28", "8.4.2", "9.6.0", "10.6.0-MariaDB", "11.4.5-MariaDB-log"]
        {
            check_version(fit).unwrap();
        }
    }
}
