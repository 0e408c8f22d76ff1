//! Bounds this instance's connections, counted as MySQL counts them.
//!
//! Closing our end does not end a statement that is stuck, such as a commit on a full disk. So a
//! connection that is dropped in the middle of a call keeps its place until MySQL has let it go.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mysql_async::Opts;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::connection::{Connection, DEADLINE, within_deadline};
use super::sql::Script;
use super::{Error, Result, Session, options};
use crate::idle::Idle;
use crate::values::Token;

const MAX_CONNECTIONS: usize = 32;
/// The rest are for reads, the epoch and background work, which go on while commits are stuck.
const MAX_WRITE_CONNECTIONS: usize = 20;
/// Well inside `wait_timeout`, so that we never pick a connection that MySQL has closed.
const MAX_IDLE: Duration = Duration::from_secs(2);
const CHECK_LOST_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Store(Arc<Pool>);

struct Pool {
    options: Opts,
    idle: Idle<Connection>,
    places: Arc<Semaphore>,
    write_places: Arc<Semaphore>,
    /// The names of the connections that we dropped and MySQL may still have.
    lost: Mutex<Vec<(Token, Place)>>,
}

/// The right to one connection.
#[derive(Default)]
pub(super) struct Place {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

async fn acquire(places: &Arc<Semaphore>) -> Result<Option<OwnedSemaphorePermit>> {
    let permit = tokio::time::timeout(DEADLINE, places.clone().acquire_owned()).await;
    permit.map(std::result::Result::ok).map_err(|_| {
        Error::Unavailable("it has yet to finish the statements on all our connections".into())
    })
}

impl Store {
    pub fn new(url: &str, tls_ca: Option<&Path>) -> Result<Self> {
        Ok(Self(Arc::new(Pool {
            options: options::parse(url, tls_ca)?,
            idle: Idle::new(MAX_IDLE),
            places: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            write_places: Arc::new(Semaphore::new(MAX_WRITE_CONNECTIONS)),
            lost: Mutex::default(),
        })))
    }

    pub fn database(&self) -> &str {
        self.0.options.db_name().unwrap_or_default()
    }

    pub(super) fn options(&self) -> &Opts {
        &self.0.options
    }

    pub(super) fn idle(&self) -> &Idle<Connection> {
        &self.0.idle
    }

    pub async fn session(&self) -> Result<Session> {
        self.session_with(None).await
    }

    /// For a batch of writes, or anything else that can get stuck behind a commit.
    pub async fn write_session(&self) -> Result<Session> {
        self.session_with(acquire(&self.0.write_places).await?).await
    }

    async fn session_with(&self, write_permit: Option<OwnedSemaphorePermit>) -> Result<Session> {
        let place = Place { _permits: [acquire(&self.0.places).await?, write_permit] };
        Ok(Session::new(self.clone(), self.connection().await?, place))
    }

    async fn connection(&self) -> Result<Connection> {
        match self.0.idle.take() {
            Some(connection) => Ok(connection),
            None => self.new_connection().await,
        }
    }

    pub(super) async fn new_connection(&self) -> Result<Connection> {
        within_deadline(Connection::open(&self.0.options)).await
    }

    /// Keeps the place of a connection that was dropped in the middle of a call.
    pub(super) fn note_lost(&self, name: Token, place: Place) {
        let mut lost = self.0.lost.lock();
        lost.push((name, place));
        if lost.len() == 1 {
            tokio::spawn(self.clone().free_places_of_lost());
        }
    }

    async fn free_places_of_lost(self) {
        loop {
            let gone = self.lost_and_gone().await.unwrap_or_default();
            {
                let mut lost = self.0.lost.lock();
                lost.retain(|(name, _)| !gone.contains(name));
                if lost.is_empty() {
                    return;
                }
            }
            tokio::time::sleep(CHECK_LOST_EVERY).await;
        }
    }

    /// It takes no place itself, since the lost may have them all.
    async fn lost_and_gone(&self) -> Result<Vec<Token>> {
        let mut script = Script::default();
        for (name, _) in self.0.lost.lock().iter() {
            script.add("SELECT ? FROM DUAL WHERE IS_FREE_LOCK(?)", &[name, name]);
        }
        let mut connection = self.connection().await?;
        let gone = connection.run(&script).await?.into_iter().flatten();
        self.0.idle.put(connection);
        Ok(gone.map(|mut row| row.text()).collect())
    }
}
