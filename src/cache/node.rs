//! One Redis server, over plain connections that one task has at a time.
//!
//! WATCH belongs to the socket, and the identity of a server can only be asked on the socket that
//! was used. So nothing here reconnects, resends or follows a redirect.

use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, ConnectionAddr, Pipeline, Value};
use tokio::sync::{oneshot, watch};

use super::{Error, Result};
use crate::idle::Idle;

/// Two of these and a drain make up the longest pause in writes.
const DEADLINE: Duration = Duration::from_millis(250);
/// How long a call waits for a new connection, which with TLS takes several round trips.
const HANDSHAKE_DEADLINE: Duration = Duration::from_millis(1500);
const MAX_IDLE: Duration = Duration::from_secs(20);

pub struct Node {
    client: Client,
    idle: Arc<Idle<MultiplexedConnection>>,
    /// Whether a call has failed since the last handshake that succeeded.
    is_failing: watch::Sender<bool>,
}

/// A connection in use. Unless it is `release`d it is closed.
pub struct Link<'a> {
    node: &'a Node,
    connection: MultiplexedConnection,
}

impl Node {
    pub fn new(client: Client) -> Self {
        Self { client, idle: Arc::new(Idle::new(MAX_IDLE)), is_failing: watch::Sender::new(false) }
    }

    pub async fn link(&self) -> Result<Link<'_>> {
        let connection = match self.idle.take() {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        Ok(Link { node: self, connection })
    }

    /// Nobody waits for longer than `DEADLINE` for a server that is failing. The handshake goes on
    /// without them, so that one that is only slow still gives the next call a connection.
    async fn connect(&self) -> Result<MultiplexedConnection> {
        let (client, idle, is_failing) =
            (self.client.clone(), self.idle.clone(), self.is_failing.clone());
        let (hand_over, connected) = oneshot::channel();
        tokio::spawn(async move {
            let config = AsyncConnectionConfig::new()
                .set_connection_timeout(Some(HANDSHAKE_DEADLINE))
                .set_response_timeout(Some(DEADLINE));
            let connection = client.get_multiplexed_async_connection_with_config(&config).await;
            is_failing.send_replace(connection.is_err());
            if let Err(Ok(connection)) = hand_over.send(connection) {
                idle.put(connection);
            }
        });
        let mut is_failing = self.is_failing.subscribe();
        let give_up = async {
            tokio::time::sleep(DEADLINE).await;
            let _ = is_failing.wait_for(|is_failing| *is_failing).await;
        };
        tokio::select! {
            biased;
            Ok(connection) = connected => Ok(connection?),
            () = give_up => Err(Error::Failed("it took no new connection in time".into())),
        }
    }

    pub async fn ask(&self, command: &redis::Cmd) -> Result<Value> {
        let reply = self.send(redis::pipe().add_command(command.clone())).await?.pop();
        Ok(reply.unwrap_or_default().extract_error()?)
    }

    /// Returns the replies, errors among them.
    pub async fn send(&self, commands: &redis::Pipeline) -> Result<Vec<Value>> {
        let mut link = self.link().await?;
        let replies = link.send(commands).await?;
        link.release();
        Ok(replies)
    }

    /// Runs the commands, and then asks the same connection which primary it reached.
    /// Returns the replies, errors among them, and that primary's replication id.
    pub async fn identify_after(&self, mut commands: Pipeline) -> Result<(Vec<Value>, String)> {
        let mut link = self.link().await?;
        let mut replies = link.send(commands.cmd("INFO").arg("replication")).await?;
        let info: String =
            redis::from_redis_value(replies.pop().unwrap_or_default().extract_error()?)
                .unwrap_or_default();
        let field = |name| info.lines().find_map(|line| line.strip_prefix(name));
        let reason = match (field("role:"), field("master_replid:")) {
            (Some("master"), Some(replid)) => {
                link.release();
                return Ok((replies, replid.to_owned()));
            }
            // Its run_id would not do: that stays when a primary is demoted, loads another
            // server's older data, and is promoted again.
            (Some("master"), None) => {
                "its INFO has no master_replid, without which a failover could go unnoticed"
            }
            (Some("slave" | "replica"), _) => "the server is a replica",
            _ => {
                Value::Array(replies).extract_error()?;
                "its INFO does not say that it is a primary"
            }
        };
        self.forget_connections();
        Err(Error::Failed(reason.into()))
    }

    pub fn host(&self) -> &str {
        match self.client.get_connection_info().addr() {
            ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. } => host,
            _ => "",
        }
    }

    /// The address may lead to another server by now.
    pub fn forget_connections(&self) {
        self.idle.clear();
    }
}

impl Link<'_> {
    /// One reply for each command. An error from the server is a reply like any other.
    pub async fn send(&mut self, commands: &Pipeline) -> Result<Vec<Value>> {
        let replies = self.connection.send_packed_commands(commands, 0, commands.len()).await;
        Ok(replies.inspect_err(|_| {
            self.node.is_failing.send_replace(true);
            self.node.forget_connections();
        })?)
    }

    pub fn release(self) {
        self.node.idle.put(self.connection);
    }
}

pub fn is_error(reply: &Value, code: &str) -> bool {
    matches!(reply, Value::ServerError(error) if error.code() == code)
}
