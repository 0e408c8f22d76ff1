//! Reads the binlog, and reports what was changed by anyone but cartd.

use std::ops::RangeInclusive;

use futures_util::StreamExt;
use mysql_async::binlog::EventType;
use mysql_async::binlog::events::{Event, EventData, RowsEventData, TableMapEvent};
use mysql_async::binlog::value::BinlogValue;
use mysql_async::{BinlogStream, BinlogStreamRequest, Value};
use strum::VariantArray;

use super::connection::within_deadline;
use super::fields::Fields;
use super::sql::{Shape, sql};
use super::statement::may_change;
use super::tables::table;
use super::{Error, Result, Session, Store};
use crate::shop::records::{Key, Kind};
use crate::values::Token;

/// Past this many records in one transaction, it is quicker to start the cache afresh.
const MAX_KEYS: usize = 2000;
/// Tells cartd's own transactions from others. Once rows have been written, a savepoint goes into
/// the binlog, at a fraction of the cost of a row.
pub(super) const OWN_MARK: &str = "SAVEPOINT `cartd_own_write`";
/// Rows are kept unread up to this size, in case their transaction turns out to be our own.
const MAX_UNREAD_BYTES: u32 = 1 << 20;
/// The role of the instance that follows the binlog.
pub const FOLLOWER: &str = "follower";
const LACKS_PRIVILEGE: u16 = 1227;
const GRANT: &str = "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* to cartd's MySQL user";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Position {
    pub file: String,
    pub offset: i64,
}

impl Position {
    /// Files end in their number, which gains a digit when it has to.
    pub fn is_before(&self, other: &Self) -> bool {
        (self.file.len(), &self.file, self.offset) < (other.file.len(), &other.file, other.offset)
    }
}

/// What one transaction did to the records that are cached.
#[derive(Debug, Default)]
pub struct Edits {
    pub keys: foldhash::HashSet<Key>,
    /// It may have changed any of them.
    pub everything: bool,
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && !self.everything
    }

    pub fn add(&mut self, more: Self) {
        self.everything |= more.everything || self.keys.len() >= MAX_KEYS;
        if !self.everything {
            self.keys.extend(more.keys);
        }
    }

    fn add_rows(&mut self, kind: Kind, rows: &RowsEventData<'_>, map: &TableMapEvent<'_>) {
        // The revision may have been set back, and copies that are ahead of it would never catch up.
        self.everything |= kind == Kind::Catalog;
        // With binlog_row_image=MINIMAL the row after an update has only the columns that changed.
        let after_has_id = rows.columns_after_image().is_some_and(|columns| columns[0]);
        for row in rows.rows(map) {
            self.everything |= row.is_err() || self.keys.len() >= MAX_KEYS;
            let Some((before, after)) = row.ok().filter(|_| !self.everything) else { return };
            for image in before.iter().chain(after.iter().filter(|_| after_has_id)) {
                match image.as_ref(0) {
                    Some(BinlogValue::Value(Value::Bytes(id))) => {
                        self.keys.insert(Key { kind, id: Token::from_utf8_lossy(id) });
                    }
                    _ => self.everything = true,
                }
            }
        }
    }
}

pub struct Checkpoint {
    /// `None` if it was taken on another server, or before a restart.
    pub position: Option<Position>,
    pub instance: String,
    pub problem: Option<String>,
}

fn followed_kinds() -> impl Iterator<Item = Kind> {
    Kind::VARIANTS.iter().copied().filter(|kind| kind.is_cached() || kind.is_in_catalog())
}

/// Turns a lack of privileges into advice.
fn advise(error: Error) -> Error {
    match error {
        Error::Refused { code: 1045 | LACKS_PRIVILEGE, .. } => Error::Unfit(GRANT.into()),
        other => other,
    }
}

impl Session {
    /// For a shop whose cache has never been on, so that no earlier edit can matter.
    pub async fn start_following_here(&mut self, database: &str, instance: &str) -> Result<()> {
        match self.binlog_end(database).await {
            Ok(end) => self.save_checkpoint(&end, instance, None).await,
            Err(Error::Unfit(problem)) => self.note_binlog_problem(instance, &problem).await,
            Err(error) => Err(error),
        }
    }

    pub async fn note_binlog_problem(&mut self, instance: &str, fix: &str) -> Result<()> {
        if self.checkpoint().await?.and_then(|checkpoint| checkpoint.problem).as_deref()
            != Some(fix)
        {
            tracing::warn!(
                fix,
                "cannot follow the binlog, so only the audit finds SQL that was typed by hand"
            );
            self.save_checkpoint(&Position::default(), instance, Some(fix)).await?;
        }
        Ok(())
    }

    async fn binlog_status(&mut self) -> Result<Option<Fields>> {
        match self.first(sql("SHOW BINARY LOG STATUS", &[])).await {
            // The name before MySQL 8.2, and on MariaDB.
            Err(Error::Refused { code: 1064, .. }) => {
                self.first(sql("SHOW MASTER STATUS", &[])).await
            }
            row => row,
        }
    }

    /// Where the binlog ends now. `Error::Unfit` says what to grant or set.
    pub async fn binlog_end(&mut self, database: &str) -> Result<Position> {
        let mut row = self.binlog_status().await;
        if let Err(Error::Refused { code: LACKS_PRIVILEGE, .. }) = row {
            self.renew_privileges().await?;
            row = self.binlog_status().await;
        }
        let mut row = row
            .map_err(advise)?
            .ok_or_else(|| Error::Unfit("start MySQL with --log-bin".into()))?;
        let position = Position { file: row.text().into(), offset: row.number() };
        let (only, ignored) = (row.text(), row.text());
        let lists = |list: &str| list.split(',').any(|name| name == database);
        if lists(&ignored) || !(only.is_empty() || lists(&only)) {
            return Err(Error::Unfit(
                "binlog_do_db or binlog_ignore_db leaves this database out of the binlog".into(),
            ));
        }
        Ok(position)
    }

    /// How far this server has got as a replica, if its own binlog would not show that.
    pub async fn unlogged_replication(&mut self) -> Result<Option<String>> {
        // The columns of the source's file, and of the position in it that has been applied.
        const APPLIED: [usize; 2] = [9, 21];
        let (select, columns) = match &self.server {
            server if server.logs_replication => return Ok(None),
            server if server.is_mariadb => ("SELECT @@gtid_slave_pos", &[0][..]),
            _ => ("SHOW REPLICA STATUS", &APPLIED[..]),
        };
        let mut progress = String::new();
        for mut row in self.rows(sql(select, &[])).await? {
            for column in columns {
                row.go_to(*column);
                progress.push_str(&row.text());
            }
        }
        Ok(Some(progress))
    }

    pub async fn checkpoint(&mut self) -> Result<Option<Checkpoint>> {
        let select =
            sql("SELECT mysql_id, file, position, instance, problem FROM cache_follower", &[]);
        Ok(self.first(select).await?.map(|mut row| {
            let same_server = row.text() == *self.mysql_id();
            let position = Position { file: row.text().into(), offset: row.number() };
            Checkpoint {
                position: Some(position)
                    .filter(|position| same_server && !position.file.is_empty()),
                instance: row.text().into(),
                problem: row.text_or_null().map(Into::into),
            }
        }))
    }

    pub async fn is_binlog_followed(&mut self) -> Result<bool> {
        let is_fit =
            self.checkpoint().await?.is_some_and(|checkpoint| checkpoint.problem.is_none());
        Ok(is_fit && self.is_led(FOLLOWER).await?)
    }

    pub async fn save_checkpoint(
        &mut self,
        at: &Position,
        instance: &str,
        problem: Option<&str>,
    ) -> Result<()> {
        let values: super::sql::Row<'_> =
            &[self.mysql_id(), &at.file, &at.offset, &instance, &problem];
        let save = sql("REPLACE INTO cache_follower VALUES (1, ?, ?, ?, LEFT(?, 255), ?)", values);
        self.execute(save).await
    }
}

pub struct Binlog {
    stream: BinlogStream,
    database: String,
    /// The `server_id` in the events that began on this server.
    server_number: u32,
    /// Whether the saving of a checkpoint was among the events so far.
    pub has_passed_a_checkpoint: bool,
    /// The end of the last event that has a position. Those in a compressed transaction have none.
    read_to: Position,
    /// The end of the last whole transaction.
    pub position: Position,
    transaction: Transaction,
}

/// The transaction that is being read.
#[derive(Default)]
struct Transaction {
    has_begun: bool,
    is_own: bool,
    names_our_tables: bool,
    unread: Vec<(Kind, RowsEventData<'static>)>,
    unread_bytes: u32,
    edits: Edits,
}

impl Store {
    pub async fn binlog(&self, from: Position, mysql_id: &Token) -> Result<Binlog> {
        let mut session = self.session().await?;
        session.require_server(mysql_id)?;
        session.renew_privileges().await?;
        // Heartbeats, in nanoseconds, tell a quiet server from a dead one.
        session.in_transaction = true;
        session
            .execute(sql("SET @master_heartbeat_period = 1e9, @source_heartbeat_period = 1e9", &[]))
            .await?;
        let server_number = session.server.number;
        // A server drops a replica when another comes with the same id.
        let replica_id = rand::random_range(1 << 31..u32::MAX);
        let request = BinlogStreamRequest::new(replica_id)
            .with_filename(from.file.as_bytes())
            .with_pos(from.offset as u64);
        let stream = within_deadline(session.into_raw()?.get_binlog_stream(request))
            .await
            .map_err(advise)?;
        Ok(Binlog {
            stream,
            database: self.database().to_owned(),
            server_number,
            has_passed_a_checkpoint: false,
            read_to: from.clone(),
            position: from,
            transaction: Transaction::default(),
        })
    }
}

impl Binlog {
    /// Reads one event. If that ends a transaction, returns the edits that it did.
    /// It can be cancelled without losing anything.
    pub async fn next(&mut self) -> Result<Edits> {
        let event = self
            .stream
            .next()
            .await
            .ok_or_else(|| Error::Unavailable("the binlog stream ended".into()))?;
        let event = event.map_err(|error| advise(error.into()))?;
        if event.header().log_pos() > 0 {
            self.read_to.offset = event.header().log_pos().into();
        }
        if !self.read(&event) {
            return Ok(Edits::default());
        }
        self.position.file.clone_from(&self.read_to.file);
        self.position.offset = self.read_to.offset;
        self.read_rows();
        Ok(std::mem::take(&mut self.transaction).edits)
    }

    /// Says whether the event ends a transaction.
    fn read(&mut self, event: &Event) -> bool {
        use EventType::{QUERY_EVENT, XID_EVENT};
        const MARIADB_COMPRESSED_QUERY: u8 = 165;
        const MARIADB_COMPRESSED_ROWS: RangeInclusive<u8> = 166..=171;
        // Nearly all of a busy binlog is cartd's own rows, which are not even parsed.
        if self.transaction.is_own
            && !matches!(event.header().event_type(), Ok(XID_EVENT | QUERY_EVENT))
        {
            return false;
        }
        match event.read_data() {
            Ok(Some(EventData::XidEvent(_) | EventData::XaPrepareLogEvent(_))) => return true,
            Ok(Some(EventData::QueryEvent(query))) => {
                // What came by replication was written through another server's epoch, or none.
                let began_here = event.header().server_id() == self.server_number;
                return self.read_statement(&query.query(), &query.schema(), began_here);
            }
            Ok(Some(EventData::ExecuteLoadQueryEvent(load))) => {
                self.note_statement(&load.query(), &load.schema())
            }
            // The greeting is a made-up rotation, whose name can end in its own checksum.
            Ok(Some(EventData::RotateEvent(rotate))) if event.header().log_pos() > 0 => {
                self.read_to.file = rotate.name().into_owned()
            }
            Ok(Some(EventData::TableMapEvent(map))) => {
                self.transaction.names_our_tables |= self.kind_in(&map).is_some();
                self.has_passed_a_checkpoint |= map.table_name() == "cache_follower"
                    && map.database_name().eq_ignore_ascii_case(&self.database);
            }
            Ok(Some(EventData::RowsEvent(rows))) => {
                self.keep_rows(rows, event.header().event_size())
            }
            _ if event.header().event_type_raw() == MARIADB_COMPRESSED_QUERY => {
                self.transaction.edits.everything = true;
                return !self.transaction.has_begun;
            }
            // It may be rows, in a form that we cannot read.
            data if data.is_err()
                || MARIADB_COMPRESSED_ROWS.contains(&event.header().event_type_raw()) =>
            {
                self.transaction.edits.everything |= self.transaction.names_our_tables
            }
            _ => {}
        }
        false
    }

    fn kind_in(&self, map: &TableMapEvent<'_>) -> Option<Kind> {
        self.kind_in_table(&map.database_name(), &map.table_name())
    }

    fn kind_in_table(&self, database: &str, name: &str) -> Option<Kind> {
        let is_its_table = |shape: &Shape| shape.table.eq_ignore_ascii_case(name);
        let kind = followed_kinds().find(|kind| table(*kind).shapes.iter().any(is_its_table));
        kind.filter(|_| database.eq_ignore_ascii_case(&self.database))
    }

    /// Says whether the statement ends a transaction.
    fn read_statement(
        &mut self,
        statement: &str,
        default_database: &str,
        began_here: bool,
    ) -> bool {
        match statement {
            "BEGIN" => self.transaction.has_begun = true,
            "COMMIT" | "ROLLBACK" => return true,
            OWN_MARK if began_here => {
                self.transaction =
                    Transaction { has_begun: true, is_own: true, ..Default::default() }
            }
            OWN_MARK => self.transaction.has_begun = true,
            _ => self.note_statement(statement, default_database),
        }
        !self.transaction.has_begun
    }

    /// A statement does not say which rows it changed, so it may have changed any.
    fn note_statement(&mut self, statement: &str, default_database: &str) {
        let is_ours = |database: &str, name: &str| self.kind_in_table(database, name).is_some();
        self.transaction.edits.everything |= may_change(statement, default_database, is_ours);
    }

    fn keep_rows(&mut self, rows: RowsEventData<'_>, bytes: u32) {
        let map = self.stream.get_tme(rows.table_id());
        let Some(kind) = map.and_then(|map| self.kind_in(map)) else { return };
        self.transaction.unread.push((kind, rows.into_owned()));
        self.transaction.unread_bytes += bytes;
        if self.transaction.unread_bytes > MAX_UNREAD_BYTES {
            self.read_rows();
        }
    }

    fn read_rows(&mut self) {
        let Transaction { unread, unread_bytes, edits, .. } = &mut self.transaction;
        *unread_bytes = 0;
        for (kind, rows) in unread.drain(..) {
            match self.stream.get_tme(rows.table_id()) {
                Some(map) => edits.add_rows(kind, &rows, map),
                None => edits.everything = true,
            }
        }
    }
}
