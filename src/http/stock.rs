//! `/admin/stock`.

use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::Admin;
use super::body::{Ticket, Write};
use super::params::{Before, Param, Query};
use super::problem::Answer;
use super::views::StockView;
use super::{App, respond};
use crate::engine::Error;
use crate::ledger::Entity;
use crate::shop::command::Command;
use crate::shop::stock::Stock;
use crate::shop::stock::count::{StockAdjustment, StockInput};
use crate::shop::subject::{Resource, Subject};
use crate::store::movements::StockRow;
use crate::values::Sku;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(set_stock, get_stock, untrack_stock))
        .routes(routes!(adjust_stock))
        .routes(routes!(list_stock_movements))
}

/// Set the stock on hand
#[utoipa::path(put, path = "/admin/stock/{sku}", request_body = StockInput, responses((status = 200, body = StockView)))]
async fn set_stock(
    admin: Admin,
    Param(sku): Param<Sku>,
    Write(input, ticket): Write<StockInput>,
) -> Answer {
    admin.write(ticket, StatusCode::OK, Command::SetStock(sku, input)).await
}

/// Read the stock
///
/// An untracked product has no stock record, and answers 404.
#[utoipa::path(get, path = "/admin/stock/{sku}", responses((status = 200, body = StockView)))]
async fn get_stock(admin: Admin, Param(sku): Param<Sku>) -> Answer {
    admin.read(Subject::Stock(sku)).await
}

/// Stop tracking the stock
#[utoipa::path(delete, path = "/admin/stock/{sku}", responses((status = 204)))]
async fn untrack_stock(admin: Admin, Param(sku): Param<Sku>, ticket: Ticket) -> Answer {
    admin.write(ticket, StatusCode::NO_CONTENT, Command::UntrackStock(sku)).await
}

/// Add to the stock on hand, or take from it
#[utoipa::path(post, path = "/admin/stock/{sku}/adjustments", request_body = StockAdjustment, responses((status = 200, body = StockView)))]
async fn adjust_stock(
    admin: Admin,
    Param(sku): Param<Sku>,
    Write(body, ticket): Write<StockAdjustment>,
) -> Answer {
    admin.write(ticket, StatusCode::OK, Command::AdjustStock(sku, body)).await
}

#[derive(Serialize, ToSchema)]
struct StockMovements {
    movements: Vec<StockRow>,
    /// Null at the end of the list.
    #[schema(required)]
    next: Option<String>,
}

/// List the changes of the stock on hand, newest first
#[utoipa::path(get, path = "/admin/stock/{sku}/movements", params(Before), responses((status = 200, body = StockMovements)))]
async fn list_stock_movements(
    State(app): State<App>,
    _: Admin,
    Param(sku): Param<Sku>,
    Query(page): Query<Before>,
) -> Answer {
    let (before, limit) = page.check()?;
    match app.engine.read_stored(Subject::Stock(sku.clone())).await.0 {
        // Stock from before there were movements, or that SQL has changed, gets its movement now.
        Ok(Resource::Stock(_, stock)) if stock.recorded_on_hand != Some(stock.on_hand) => {
            app.engine.write_urgent(Command::Refresh(Stock::key(&sku))).await?;
        }
        Ok(_) => {}
        Err(Error::Refused(_)) => {
            _ = app.engine.read_uncounted(Subject::Product(sku.clone())).await.0?
        }
        Err(error) => return Err(error.into()),
    }
    let read =
        async { app.engine.store.session().await?.stock_movements(&sku, before, limit).await };
    let (movements, next) = read.await.map_err(Error::from)?;
    Ok(respond::json(
        StatusCode::OK,
        &StockMovements { movements, next: next.map(|number| number.to_string()) },
    ))
}
