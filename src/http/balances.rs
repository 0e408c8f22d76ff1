//! Gift cards and store credit.

use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::{Admin, Backend};
use super::body::Write;
use super::params::{Before, Param, Query};
use super::problem::Answer;
use super::{App, respond};
use crate::engine::Error;
use crate::shop::balance::Balance;
use crate::shop::balance::change::{BalanceAdjustment, BalanceTerms};
use crate::shop::command::Command;
use crate::shop::subject::Subject;
use crate::store::movements::BalanceRow;
use crate::values::BalanceId;

pub fn storefront_routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(check_balance))
}

pub fn admin_routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(get_balance, set_balance_terms))
        .routes(routes!(adjust_balance))
        .routes(routes!(list_balance_movements))
}

/// Read a balance, for the backend
#[utoipa::path(get, path = "/v1/balances/{balance}", responses((status = 200, body = Balance)))]
async fn check_balance(State(app): State<App>, _: Backend, Param(id): Param<BalanceId>) -> Answer {
    respond::read(app, Subject::Balance(id)).await
}

/// Read a balance
#[utoipa::path(get, path = "/admin/balances/{balance}", responses((status = 200, body = Balance)))]
async fn get_balance(admin: Admin, Param(id): Param<BalanceId>) -> Answer {
    admin.read(Subject::Balance(id)).await
}

/// Deposit or withdraw
///
/// The first deposit opens the balance, and fixes its currency.
#[utoipa::path(post, path = "/admin/balances/{balance}/adjustments", request_body = BalanceAdjustment, responses((status = 200, body = Balance)))]
async fn adjust_balance(
    admin: Admin,
    Param(id): Param<BalanceId>,
    Write(input, ticket): Write<BalanceAdjustment>,
) -> Answer {
    admin.write(ticket, StatusCode::OK, Command::AdjustBalance(id, input)).await
}

/// Freeze a balance, or set when it expires
#[utoipa::path(put, path = "/admin/balances/{balance}", request_body = BalanceTerms, responses((status = 200, body = Balance)))]
async fn set_balance_terms(
    admin: Admin,
    Param(id): Param<BalanceId>,
    Write(terms, ticket): Write<BalanceTerms>,
) -> Answer {
    admin.write(ticket, StatusCode::OK, Command::SetBalanceTerms(id, terms)).await
}

#[derive(Serialize, ToSchema)]
struct BalanceMovements {
    movements: Vec<BalanceRow>,
    /// Null at the end of the list.
    #[schema(required)]
    next: Option<String>,
}

/// List a balance's changes, newest first
#[utoipa::path(get, path = "/admin/balances/{balance}/movements", params(Before), responses((status = 200, body = BalanceMovements)))]
async fn list_balance_movements(
    State(app): State<App>,
    _: Admin,
    Param(id): Param<BalanceId>,
    Query(page): Query<Before>,
) -> Answer {
    let (before, limit) = page.check()?;
    app.engine.read_uncounted(Subject::Balance(id.clone())).await.0?;
    let read =
        async { app.engine.store.session().await?.balance_movements(&id, before, limit).await };
    let (movements, next) = read.await.map_err(Error::from)?;
    Ok(respond::json(
        StatusCode::OK,
        &BalanceMovements { movements, next: next.map(|number| number.to_string()) },
    ))
}
