//! Health checks and metrics.

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::Admin;
use super::problem::{Answer, Problem, RequestError};
use super::{App, respond};

const GAUGE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(1);

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(check_health))
        .routes(routes!(check_readiness))
        .routes(routes!(get_metrics))
}

#[derive(Serialize, ToSchema)]
struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", responses((status = 200, body = Health)))]
async fn check_health() -> Response {
    respond::json(StatusCode::OK, &Health { status: "ok" })
}

/// Whether to send it traffic
///
/// It is ready while it reaches a writable MySQL. Redis plays no part.
#[utoipa::path(get, path = "/readyz", responses((status = 200, body = Health)))]
async fn check_readiness(State(app): State<App>) -> Answer {
    if app.engine.is_ready() {
        Ok(check_health().await)
    } else {
        Err(RequestError::ServiceUnavailable.into())
    }
}

/// This instance's metrics, for Prometheus
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String, content_type = "application/openmetrics-text")))]
async fn get_metrics(State(app): State<App>, _: Admin) -> Answer {
    app.engine.refresh_metrics();
    // With MySQL down or slow, these keep their last values, and the other metrics still come.
    let gauges = async { app.engine.store.session().await?.gauges().await };
    if let Ok(Ok([pending, held, backlog])) = tokio::time::timeout(GAUGE_TIMEOUT, gauges).await {
        let metrics = &app.engine.metrics;
        metrics.orders_pending.set(pending);
        metrics.units_held.set(held);
        metrics.webhook_backlog.set(if app.config.has_webhook { backlog } else { 0 });
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &app.registry)
        .map_err(|error| Problem::because(RequestError::Internal, error))?;
    Ok((
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        text,
    )
        .into_response())
}
