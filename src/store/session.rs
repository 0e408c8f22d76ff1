//! The use of one connection: statements, transactions and named locks.

use mysql_async::Conn;

use super::connection::{Connection, IS_WRITABLE, Server, check_writable, sets};
use super::fields::Fields;
use super::pool::Place;
use super::sql::{Script, sql};
use super::{Error, Result, Store};
use crate::values::{Token, digest};

/// The named lock through which instances take turns at the shared rows.
const TURN: &str = "turn";
/// The named lock that a turn's transaction holds from when it locks the shared rows until it ends. The
/// next waits for this and not for the rows, so that a lock from outside delays only those who need its row.
const LATCH: &str = "latch";

/// The connection goes back to the pool only if it is idle and holds nothing.
pub struct Session {
    connection: Option<Connection>,
    store: Store,
    pub(super) server: Server,
    pub(super) in_transaction: bool,
    /// Whether it may hold the turn or the latch.
    has_turn: bool,
    begins_with_latch: bool,
    /// The connection's name, from when a call is sent until MySQL has answered it.
    unanswered: Option<Token>,
    place: Place,
}

impl Session {
    pub(super) fn new(store: Store, connection: Connection, place: Place) -> Self {
        Self {
            server: connection.server.clone(),
            connection: Some(connection),
            store,
            in_transaction: false,
            has_turn: false,
            begins_with_latch: false,
            unanswered: None,
            place,
        }
    }

    /// Names this run of this server: it changes with each restart and each failover.
    pub fn mysql_id(&self) -> &Token {
        &self.server.id
    }

    pub(super) async fn run(&mut self, script: &Script) -> Result<Vec<Vec<Fields>>> {
        // Taken out for the call, so that a call that is cancelled drops it.
        let mut connection = self
            .connection
            .take()
            .ok_or_else(|| Error::Unavailable("the connection was lost".into()))?;
        self.unanswered = Some(connection.name.clone());
        let result = connection.run(script).await;
        match &result {
            Err(Error::Unavailable(_)) => self.store.idle().clear(),
            _ => (self.connection, self.unanswered) = (Some(connection), None),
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
        self.store.idle().clear();
    }

    /// Abandons the connections if this one leads to another server than `mysql_id`.
    pub(super) fn require_server(&mut self, mysql_id: &Token) -> Result<()> {
        if self.mysql_id() != mysql_id {
            self.abandon();
            return Err(Error::Unavailable("the primary has moved".into()));
        }
        Ok(())
    }

    /// Takes a new connection to the same server. A connection keeps the global privileges that it
    /// began with, so one from the pool may lack a grant that has been made since.
    pub(super) async fn renew_privileges(&mut self) -> Result<()> {
        assert!(!self.in_transaction && !self.has_turn, "a new connection would hold nothing");
        self.connection = None;
        let connection = self.store.new_connection().await?;
        let before = std::mem::replace(&mut self.server, connection.server.clone());
        self.connection = Some(connection);
        self.require_server(&before.id)
    }

    pub(super) fn into_raw(mut self) -> Result<Conn> {
        self.connection.take().map(|connection| connection.raw).ok_or(Error::Conflict)
    }

    /// Starts the transaction together with the next statement, unless it has begun.
    pub(super) fn begin(&mut self) -> Script {
        let mut script = Script::default();
        if std::mem::take(&mut self.begins_with_latch) {
            self.add_latch(&mut script);
        }
        if !std::mem::replace(&mut self.in_transaction, true) {
            script.add("START TRANSACTION", &[]);
        }
        script
    }

    /// Must follow only statements that all succeeded: COMMIT says OK even after a deadlock.
    pub async fn commit(&mut self) -> Result<()> {
        self.end_transaction("COMMIT").await
    }

    /// If this fails the connection is dropped, which rolls back too.
    pub async fn roll_back(&mut self) {
        if self.in_transaction || self.has_turn {
            let _ = self.end_transaction("ROLLBACK").await;
        }
    }

    async fn end_transaction(&mut self, statement: &'static str) -> Result<()> {
        let mut script = sql(statement, &[]);
        if self.has_turn {
            let [latch, turn] = [LATCH, TURN].map(|role| self.lock_name(role));
            script.add("DO RELEASE_LOCK(?), RELEASE_LOCK(?)", &[&latch, &turn]);
        }
        self.execute(script).await?;
        (self.in_transaction, self.has_turn) = (false, false);
        Ok(())
    }

    /// Waits for this instance's turn at the shared rows, and says whether another instance was at them.
    /// After a second it goes on without: a turn is only a courtesy, and the rows' own locks keep the
    /// writes right. The same goes for the latch.
    pub async fn take_turn(&mut self) -> Result<bool> {
        let [turn, latch] = [TURN, LATCH].map(|role| self.lock_name(role));
        let mut script = sql("SELECT IS_USED_LOCK(?) OR IS_USED_LOCK(?)", &[&turn, &latch]);
        script.add("DO GET_LOCK(?, 1)", &[&turn]);
        self.has_turn = true;
        let [mut holder, _] = sets(self.run(&script).await?);
        Ok(holder.pop().is_some_and(|mut row| row.flag()))
    }

    /// For a session that has taken its turn.
    pub fn begin_with_latch(&mut self) {
        self.begins_with_latch = true;
    }

    pub(super) fn add_latch(&self, script: &mut Script) {
        assert!(self.has_turn, "the latch is released with the turn");
        script.add("DO GET_LOCK(?, 1)", &[&self.lock_name(LATCH)]);
    }

    pub(super) fn add_end_of_turn(&self, script: &mut Script) {
        script.add("DO RELEASE_LOCK(?)", &[&self.lock_name(TURN)]);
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
        let holds_nothing = !self.in_transaction && !self.has_turn;
        if let Some(name) = self.unanswered.take() {
            self.store.note_lost(name, std::mem::take(&mut self.place));
        } else if let Some(connection) = self.connection.take().filter(|_| holds_nothing) {
            self.store.idle().put(connection);
        }
    }
}
