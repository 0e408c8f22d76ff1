//! Accepts connections, bounds their number and their patience, and drains them at the end.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::Request;
use axum::response::IntoResponse;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tower::Service;

use super::limits::Peer;
use super::observe::{Area, Visit};
use super::problem::{Problem, Trouble};
use super::{App, Config, Shared};
use crate::engine::Engine;

const MAX_HEAD_BYTES: usize = 16 * 1024;
/// Connections past the cap get one request each, so that health checks and operators get in.
const SPARE_CONNECTIONS: usize = 256;
const SPARE_PATIENCE: Duration = Duration::from_millis(500);
const DRAIN_PATIENCE: Duration = Duration::from_secs(20);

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
    let graceful = Arc::new(Mutex::new(Some(GracefulShutdown::new())));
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
        let is_spare = places.available_permits() < SPARE_CONNECTIONS;
        let (router, graceful) = (router.clone(), graceful.clone());
        tokio::spawn(async move {
            app.traffic.connections.inc();
            // A connection gets its buffers only once it has sent something, so idle ones cost little.
            let has_spoken =
                tokio::time::timeout(patience(app, is_spare), stream.readable()).await.is_ok();
            let watcher = graceful.lock().as_ref().map(GracefulShutdown::watcher);
            if let Some(watcher) = watcher.filter(|_| has_spoken) {
                Box::pin(converse(app, router, stream, peer.ip(), is_spare, watcher)).await;
            }
            app.traffic.connections.dec();
            drop(place);
        });
    }
    tracing::info!("stopping once the requests in hand are answered");
    drop(listener);
    let graceful = graceful.lock().take().unwrap_or_default();
    let _ = tokio::time::timeout(DRAIN_PATIENCE, graceful.shutdown()).await;
    Ok(())
}

fn patience(app: App, is_spare: bool) -> Duration {
    if is_spare { SPARE_PATIENCE } else { app.config.read_timeout }
}

async fn converse(
    app: App,
    router: Router,
    stream: TcpStream,
    peer: IpAddr,
    is_spare: bool,
    watcher: Watcher,
) {
    let _ = stream.set_nodelay(true);
    // Ends a client that has stopped taking its answer.
    #[cfg(target_os = "linux")]
    let _ = rustix::net::sockopt::set_tcp_user_timeout(
        &stream,
        2 * app.config.read_timeout.as_millis() as u32,
    );

    let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
        let visit = Visit::begin(&request);
        if visit.area == Area::CartWrite {
            request.extensions_mut().insert(Peer(peer));
        }
        let handling =
            (!is_spare || visit.area == Area::Operations).then(|| router.clone().call(request));
        async move {
            let mut response = match handling {
                Some(handling) => handling.await?,
                None => Problem::from(Trouble::Overloaded).into_response(),
            };
            visit.end(&app.traffic, &mut response);
            Ok::<_, Infallible>(response)
        }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(patience(app, is_spare))
        .keep_alive(!is_spare)
        // Answers are small, so copying one costs less than a vectored write.
        .writev(false)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    let _ = watcher.watch(connection).await;
}
