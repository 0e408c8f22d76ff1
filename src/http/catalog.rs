//! Products, stock and balances, for operators.

use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::App;
use super::auth::Admin;
use super::body::{Ticket, Write};
use super::params::Param;
use super::problem::Answer;
use super::views::{ProductView, StockView};
use crate::shop::balance::{Balance, change::BalanceAdjustment};
use crate::shop::catalog::product::ProductInput;
use crate::shop::stock::change::StockInput;
use crate::shop::{command::Command, subject::Subject};
use crate::values::{BalanceId, Delta, Sku};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(put_product, inspect_product, withdraw_product))
        .routes(routes!(set_stock, get_stock, untrack_stock))
        .routes(routes!(adjust_stock))
        .routes(routes!(get_balance))
        .routes(routes!(adjust_balance))
}

/// Create or replace a product
///
/// Once this has answered, no read on any instance shows the old price.
#[utoipa::path(put, path = "/admin/products/{sku}", request_body = ProductInput, responses((status = 200, body = ProductView)))]
async fn put_product(
    admin: Admin,
    Param(sku): Param<Sku>,
    Write(input, ticket): Write<Box<ProductInput>>,
) -> Answer {
    admin.write(ticket, StatusCode::OK, Command::PutProduct(sku, input)).await
}

/// Read a product
#[utoipa::path(get, path = "/admin/products/{sku}", responses((status = 200, body = ProductView)))]
async fn inspect_product(admin: Admin, Param(sku): Param<Sku>) -> Answer {
    admin.read(Subject::Product(sku)).await
}

/// Withdraw a product
///
/// Its lines stay in carts, marked `unavailable`. Putting it again brings it back.
#[utoipa::path(delete, path = "/admin/products/{sku}", responses((status = 204)))]
async fn withdraw_product(admin: Admin, Param(sku): Param<Sku>, ticket: Ticket) -> Answer {
    admin.write(ticket, StatusCode::NO_CONTENT, Command::WithdrawProduct(sku)).await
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

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"delta": 24}))]
struct StockAdjustment {
    delta: Delta,
}

/// Add to the stock on hand, or take from it
#[utoipa::path(post, path = "/admin/stock/{sku}/adjustments", request_body = StockAdjustment, responses((status = 200, body = StockView)))]
async fn adjust_stock(
    admin: Admin,
    Param(sku): Param<Sku>,
    Write(body, ticket): Write<StockAdjustment>,
) -> Answer {
    admin.write(ticket, StatusCode::OK, Command::AdjustStock(sku, body.delta)).await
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
