//! `/admin/events`.

use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::Admin;
use super::params::{Query, page_size};
use super::problem::{Answer, Problem};
use super::{App, respond};
use crate::jobs;
use crate::store::events::NumberedEvent;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_events))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct FeedQuery {
    /// The `next` of the page before. If it is left out or empty, from the oldest event that is kept.
    #[param(value_type = Option<i64>, minimum = 0)]
    after: Option<String>,
    /// 100 if left out.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct EventPage {
    events: Vec<NumberedEvent>,
    /// The id of the last event so far. Asking with it never skips one.
    next: i64,
}

/// Read the event feed
#[utoipa::path(get, path = "/admin/events", params(FeedQuery), responses((status = 200, body = EventPage)))]
async fn list_events(State(app): State<App>, _: Admin, Query(query): Query<FeedQuery>) -> Answer {
    let parse = |after: String| after.parse().ok().filter(|after| *after >= 0);
    let after = query.after.filter(|after| !after.is_empty());
    let after = after
        .map(|after| {
            parse(after).ok_or_else(|| Problem::invalid("after is the id of an event, or 0"))
        })
        .transpose()?;
    let (events, next) =
        jobs::feed::events(&app.engine, after, page_size(query.limit, 100, 1000)?).await?;
    Ok(respond::json(StatusCode::OK, &EventPage { events, next }))
}
