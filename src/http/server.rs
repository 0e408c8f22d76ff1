//! Accepts connections, bounds their number and their waits, and drains them at the end.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::http::Request;
use axum::response::IntoResponse;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::Service;

use super::limits::Peer;
use super::observe::{Area, Visit};
use super::problem::{Problem, RequestError};
use super::{App, Config, Shared};
use crate::engine::Engine;

const MAX_HEAD_BYTES: usize = 16 * 1024;
/// Connections past the cap get one request each, so that health checks and operators get in.
const SPARE_CONNECTIONS: usize = 256;
const SPARE_READ_TIMEOUT: Duration = Duration::from_millis(500);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

/// Serves until `shutdown`, and then until the requests in hand are answered.
pub async fn serve(
    listener: TcpListener,
    engine: Arc<Engine>,
    config: Config,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let app = Shared::new(engine, config)?;
    let router = super::router(app);
    let places = Arc::new(Semaphore::new(app.config.max_connections + SPARE_CONNECTIONS));
    let (connections, stopping) = (TaskTracker::new(), &app.stopping);
    let mut shutdown = pin!(shutdown);
    loop {
        let accept = async { (places.clone().acquire_owned().await, listener.accept().await) };
        let (place, accepted) = tokio::select! {
            accepted = accept => accepted,
            () = &mut shutdown => break,
        };
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        let connection = Connection {
            app,
            stream,
            peer: peer.ip(),
            is_spare: places.available_permits() < SPARE_CONNECTIONS,
            // Its own, because waiting on a shared one takes a shared lock at every request.
            stopping: stopping.child_token(),
        };
        let router = router.clone();
        connections.spawn(async move {
            app.traffic.connections.inc();
            // A connection gets its buffers only once it has sent something, so idle ones cost little.
            if connection.has_spoken().await {
                Box::pin(connection.serve(router)).await;
            }
            app.traffic.connections.dec();
            drop(place);
        });
    }
    tracing::info!("stopping once the requests in hand are answered");
    drop(listener);
    stopping.cancel();
    connections.close();
    let _ = timeout(DRAIN_TIMEOUT, connections.wait()).await;
    Ok(())
}

struct Connection {
    app: App,
    stream: TcpStream,
    peer: IpAddr,
    is_spare: bool,
    stopping: CancellationToken,
}

impl Connection {
    fn read_timeout(&self) -> Duration {
        if self.is_spare { SPARE_READ_TIMEOUT } else { self.app.config.read_timeout }
    }

    async fn has_spoken(&self) -> bool {
        // Not `readable`, which is so for any new connection.
        let mut first_byte = [0];
        let speaks = timeout(self.read_timeout(), self.stream.peek(&mut first_byte));
        matches!(self.stopping.run_until_cancelled(speaks).await, Some(Ok(_)))
    }

    async fn serve(self, router: Router) {
        let read_timeout = self.read_timeout();
        let Self { app, mut stream, peer, is_spare, stopping } = self;
        let _ = stream.set_nodelay(true);
        // Ends a client that has stopped taking its answer.
        #[cfg(target_os = "linux")]
        let _ = rustix::net::sockopt::set_tcp_user_timeout(
            &stream,
            2 * app.config.read_timeout.as_millis() as u32,
        );

        let refused_a_body = &AtomicBool::new(false);
        let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
            let (visit, has_body) = (Visit::begin(&request), !request.body().is_end_stream());
            if !request.method().is_safe() {
                request.extensions_mut().insert(Peer(peer));
            }
            let handling =
                (!is_spare || visit.area == Area::Operations).then(|| router.clone().call(request));
            async move {
                let mut response = match handling {
                    Some(handling) => handling.await?,
                    None => Problem::from(RequestError::Overloaded).into_response(),
                };
                refused_a_body.store(has_body && !response.status().is_success(), Relaxed);
                visit.end(&app.traffic, &mut response);
                Ok::<_, Infallible>(response)
            }
        });
        let ended = {
            let mut connection = pin!(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(read_timeout)
                    .keep_alive(!is_spare)
                    // Otherwise answers are copied to a buffer, which stays as large as the largest.
                    .writev(true)
                    .max_buf_size(MAX_HEAD_BYTES)
                    .serve_connection(TokioIo::new(&mut stream), service)
            );
            tokio::select! {
                biased;
                ended = connection.as_mut() => ended,
                () = stopping.cancelled() => {
                    connection.as_mut().graceful_shutdown();
                    connection.await
                }
            }
        };
        if ended.map_or_else(|error| error.is_parse(), |()| refused_a_body.load(Relaxed)) {
            stopping.run_until_cancelled(timeout(read_timeout, discard_input(stream))).await;
        }
    }
}

/// Closing a socket with input unread resets it, and a client that is still sending then gets a
/// broken pipe and never reads its refusal.
async fn discard_input(mut stream: TcpStream) {
    let _ = stream.shutdown().await;
    let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
}
