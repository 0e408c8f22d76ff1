//! One Redis server, over plain connections that one task has at a time.
//!
//! WATCH belongs to the socket, and the identity of a server can only be asked on the socket that
//! was used. So nothing here reconnects, resends or follows a redirect.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Pipeline, Value};

use super::{Error, Result};
use crate::idle::Idle;

/// Two of these and a drain make up the longest pause in writes.
const DEADLINE: Duration = Duration::from_millis(250);
const MAX_IDLE: Duration = Duration::from_secs(20);

pub struct Node {
    client: Client,
    idle: Idle<MultiplexedConnection>,
}

/// A connection in use. Unless it is `release`d it is closed.
pub struct Link<'a> {
    node: &'a Node,
    connection: MultiplexedConnection,
}

impl Node {
    pub fn new(client: Client) -> Self {
        Self { client, idle: Idle::new(MAX_IDLE) }
    }

    pub async fn link(&self) -> Result<Link<'_>> {
        let connection = match self.idle.take() {
            Some(connection) => connection,
            None => {
                let config = AsyncConnectionConfig::new()
                    .set_connection_timeout(Some(DEADLINE))
                    .set_response_timeout(Some(DEADLINE));
                self.client.get_multiplexed_async_connection_with_config(&config).await?
            }
        };
        Ok(Link { node: self, connection })
    }

    pub async fn ask(&self, command: &redis::Cmd) -> Result<Value> {
        let mut link = self.link().await?;
        let reply = link.send(redis::pipe().add_command(command.clone())).await?.pop();
        link.release();
        Ok(reply.unwrap_or_default().extract_error()?)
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
        let Some(replid) = field("master_replid:").filter(|_| field("role:") == Some("master"))
        else {
            self.forget_connections();
            return Err(Error::Failed("the server is a replica".into()));
        };
        link.release();
        Ok((replies, replid.to_owned()))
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
        Ok(replies.inspect_err(|_| self.node.forget_connections())?)
    }

    pub fn release(self) {
        self.node.idle.put(self.connection);
    }
}
