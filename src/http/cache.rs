//! `/admin/cache`.

use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::{Admin, Caller};
use super::body::Write;
use super::params::Param;
use super::problem::Answer;
use super::views::{CartView, Shown};
use super::{App, respond};
use crate::jobs::{self, status::CachedCart, status::Status};
use crate::shop::job::{Job, JobKind, start::JobInput};
use crate::shop::{command::Command, subject::Resource, subject::Subject};
use crate::values::CartId;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(get_cache_status))
        .routes(routes!(start_rebuild, get_rebuild))
        .routes(routes!(start_audit, get_audit))
        .routes(routes!(compare_cart))
}

/// Read the cache's state
#[utoipa::path(get, path = "/admin/cache", responses((status = 200, body = Status)))]
async fn get_cache_status(State(app): State<App>, _: Admin) -> Answer {
    Ok(respond::json(StatusCode::OK, &jobs::status::status(&app.engine).await?))
}

async fn start(app: App, kind: JobKind, Write(input, ticket): Write<JobInput>) -> Answer {
    let outcome = jobs::runner::start_job(
        &app.engine,
        ticket.request(&Caller::Admin, Command::StartJob(kind, input)),
    )
    .await?;
    Ok(respond::written(StatusCode::ACCEPTED, outcome))
}

/// Rebuild the cache from MySQL
///
/// It is safe under traffic, and goes on if the instance that runs it dies.
#[utoipa::path(post, path = "/admin/cache/rebuild", request_body = Option<JobInput>, responses((status = 202, body = Job)))]
async fn start_rebuild(State(app): State<App>, _: Admin, write: Write<JobInput>) -> Answer {
    start(app, JobKind::Rebuild, write).await
}

/// Read the progress of the last rebuild
#[utoipa::path(get, path = "/admin/cache/rebuild", responses((status = 200, body = Job)))]
async fn get_rebuild(admin: Admin) -> Answer {
    admin.read(Subject::Job(JobKind::Rebuild)).await
}

/// Compare the cache with MySQL, and check the books
///
/// Cached entries that differ are repaired. Books that do not add up are only reported.
#[utoipa::path(post, path = "/admin/cache/audit", request_body = Option<JobInput>, responses((status = 202, body = Job)))]
async fn start_audit(State(app): State<App>, _: Admin, write: Write<JobInput>) -> Answer {
    start(app, JobKind::Audit, write).await
}

/// Read the progress of the last audit
#[utoipa::path(get, path = "/admin/cache/audit", responses((status = 200, body = Job)))]
async fn get_audit(admin: Admin) -> Answer {
    admin.read(Subject::Job(JobKind::Audit)).await
}

#[derive(Serialize, ToSchema)]
struct CartComparison {
    #[schema(value_type = CartView)]
    mysql: Shown,
    /// What the key holds: `value`, `absent`, `claimed` or `garbage`; or the cache is `off`.
    entry: &'static str,
    #[schema(value_type = Option<CartView>)]
    redis: Option<Shown>,
}

/// Read one cart as MySQL has it and as Redis has it
///
/// The two are read one after the other, so a write in between can make them differ.
#[utoipa::path(get, path = "/admin/cache/carts/{cart}", responses((status = 200, body = CartComparison)))]
async fn compare_cart(State(app): State<App>, _: Admin, Param(id): Param<CartId>) -> Answer {
    let (entry, redis) = match jobs::status::cached_cart(&app.engine, &id).await? {
        CachedCart::Value(cart) => ("value", Some(Shown(Resource::Cart(cart)))),
        CachedCart::Other(entry) => (entry, None),
    };
    let mysql = Shown(app.engine.read_stored(Subject::Cart(id)).await.0?);
    Ok(respond::json(StatusCode::OK, &CartComparison { mysql, entry, redis }))
}
