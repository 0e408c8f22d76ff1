//! `/admin/products/{sku}`.

use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::App;
use super::auth::Admin;
use super::body::{Ticket, Write};
use super::params::Param;
use super::problem::Answer;
use super::views::ProductView;
use crate::shop::catalog::product::ProductInput;
use crate::shop::{command::Command, subject::Subject};
use crate::values::Sku;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(put_product, inspect_product, withdraw_product))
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
