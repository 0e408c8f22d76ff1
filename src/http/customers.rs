//! `/admin/customers`.

use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::{Admin, Caller};
use super::body::Ticket;
use super::params::Param;
use super::problem::Answer;
use super::{App, respond};
use crate::jobs::erasure;
use crate::shop::{command::Command, subject::Subject};
use crate::values::CustomerId;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(erase_customer))
}

/// Erase a customer
///
/// Erases their carts, and their id and all attributes from their orders and from kept events. Amounts stay.
#[utoipa::path(delete, path = "/admin/customers/{customer}", responses((status = 204)))]
async fn erase_customer(
    State(app): State<App>,
    _: Admin,
    Param(customer): Param<CustomerId>,
    ticket: Ticket,
) -> Answer {
    let request = ticket.request(&Caller::Admin, Command::Nothing);
    respond::to_the_end(async move {
        let _slot = app.bulk_slots.acquire().await;
        // The key is used last, so that a repeat finishes an erasure that was cut short, and no other.
        let is_done = match &request.idempotency {
            Some(given) => app.engine.read(Subject::Receipt(given.key.clone())).await.0.is_ok(),
            None => false,
        };
        if !is_done {
            erasure::erase_customer(&app.engine, &customer).await.map_err(respond::cut_short)?;
        }
        Ok(respond::written(StatusCode::NO_CONTENT, app.engine.write_urgent(request).await?))
    })
    .await
}
