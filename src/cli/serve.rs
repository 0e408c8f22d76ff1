//! `cartd serve`.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use tokio::net::TcpSocket;
use tokio::signal::unix::{SignalKind, signal};

use super::settings::{Servers, Service, Shop};
use crate::engine::Engine;
use crate::http;
use crate::jobs::{self, Chores};

#[derive(Args)]
#[command(after_help = "Example:
  CARTD_MYSQL_URL=mysql://cartd:secret@db/shop CARTD_REDIS_URL=redis://cache \\
  CARTD_API_KEY=$(cat api.key) CARTD_ADMIN_KEY=$(cat admin.key) cartd serve")]
pub struct Serve {
    #[command(flatten)]
    servers: Servers,
    #[command(flatten)]
    shop: Shop,
    #[command(flatten)]
    service: Service,
}

/// A service whose settings have passed and whose port is bound, before any server is touched.
pub struct Prepared {
    pub address: SocketAddr,
    socket: TcpSocket,
    config: http::Config,
    chores: Chores,
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        let prepared = Prepared::new(&self.service, false)?;
        let mut stop = std::pin::pin!(stop_signal()?);
        let engine = tokio::select! {
            engine = prepared.start_engine(&self.servers, self.shop) => engine?,
            () = &mut stop => return Ok(()),
        };
        prepared.serve(engine, stop, || {}).await
    }
}

impl Prepared {
    pub fn new(service: &Service, demo: bool) -> Result<Self> {
        let (config, chores) = service.check(demo)?;
        let socket =
            if service.listen.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        socket
            .bind(service.listen)
            .with_context(|| format!("cannot listen on {}: set CARTD_LISTEN", service.listen))?;
        Ok(Self { address: socket.local_addr()?, socket, config, chores })
    }

    pub async fn start_engine(&self, servers: &Servers, shop: Shop) -> Result<Arc<Engine>> {
        let engine = servers.engine(shop, &self.address.port().to_string())?;
        engine.start().await?;
        Ok(engine)
    }

    pub async fn serve(
        self,
        engine: Arc<Engine>,
        stop: impl Future<Output = ()>,
        announce: impl FnOnce(),
    ) -> Result<()> {
        const BACKLOG: u32 = 4096;
        let listener = self
            .socket
            .listen(BACKLOG)
            .with_context(|| format!("cannot listen on {}", self.address))?;
        jobs::start(&engine, self.chores);
        tracing::info!(address = %self.address, "listening");
        announce();
        let served = http::serve(listener, engine.clone(), self.config, stop).await;
        engine.background.stop().await;
        served
    }
}

/// The signals are caught from this call on, not from the first poll.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
