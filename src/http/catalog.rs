//! Products, stock, discount codes and balances.

use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::{Admin, Storefront};
use super::body::{Ticket, Write};
use super::params::Param;
use super::problem::{Answer, Problem};
use super::views::{DiscountView, ProductView, Shown, StockView};
use super::{App, respond};
use crate::engine::{Error, Source};
use crate::shop::balance::{Balance, change::BalanceAdjustment};
use crate::shop::catalog::{discount::DiscountInput, product::ProductInput};
use crate::shop::stock::change::StockInput;
use crate::shop::{command::Command, subject::Subject};
use crate::values::{BalanceId, Code, Delta, Sku};

const MAX_SKUS: usize = 100;

pub fn storefront_routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(get_product)).routes(routes!(get_products))
}

pub fn admin_routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(put_product, inspect_product, withdraw_product))
        .routes(routes!(set_stock, get_stock, untrack_stock))
        .routes(routes!(adjust_stock))
        .routes(routes!(put_discount, get_discount, withdraw_discount))
        .routes(routes!(get_balance))
        .routes(routes!(adjust_balance))
}

/// Read a product and its availability
#[utoipa::path(get, path = "/v1/products/{sku}", responses((status = 200, body = ProductView)))]
async fn get_product(State(app): State<App>, _: Storefront, Param(sku): Param<Sku>) -> Answer {
    respond::read(app, Subject::Product(sku)).await
}

#[derive(Serialize, ToSchema)]
struct Products {
    #[schema(value_type = Vec<ProductView>)]
    products: Vec<Shown>,
}

/// Read up to 100 products
///
/// They come in the order asked for. SKUs that are unknown or withdrawn are left out.
#[utoipa::path(
    get, path = "/v1/products", params(("sku" = Vec<Sku>, Query, min_items = 1, max_items = 100)),
    responses((status = 200, body = Products))
)]
async fn get_products(State(app): State<App>, _: Storefront, RawQuery(query): RawQuery) -> Answer {
    let skus = form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes()).map(
        |(name, sku)| match &*name {
            "sku" => Sku::parse(&sku).map_err(Problem::invalid),
            _ => Err(Problem::invalid(format!(
                "unknown parameter {name:.40}: give each SKU as sku="
            ))),
        },
    );
    let skus: Vec<_> = skus.collect::<Answer<_>>()?;
    if !(1..=MAX_SKUS).contains(&skus.len()) {
        return Err(Problem::invalid(format!("give 1 to {MAX_SKUS} SKUs, each as sku=")));
    }
    let reads: Vec<_> =
        skus.into_iter().map(|sku| app.engine.read(Subject::Product(sku))).collect();
    let (mut products, mut furthest) = (Vec::new(), Source::Hit);
    for read in reads {
        let (result, source) = read.await;
        furthest = furthest.max(source);
        match result {
            Ok(product) => products.push(Shown(product)),
            Err(Error::Refused(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(respond::mark_source(respond::json(StatusCode::OK, &Products { products }), furthest))
}

/// Create or replace a product
///
/// Once this has answered, no read on any instance shows the old price.
#[utoipa::path(put, path = "/admin/products/{sku}", request_body = ProductInput, responses((status = 200, body = ProductView)))]
async fn put_product(
    admin: Admin,
    Param(sku): Param<Sku>,
    Write(input, ticket): Write<ProductInput>,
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

/// Create or replace a discount code
///
/// Its count of uses stays. So does a limit or a time that is left out, and null clears it.
#[utoipa::path(put, path = "/admin/discounts/{code}", request_body = DiscountInput, responses((status = 200, body = DiscountView)))]
async fn put_discount(
    admin: Admin,
    Param(code): Param<Code>,
    Write(input, ticket): Write<Box<DiscountInput>>,
) -> Answer {
    admin.write(ticket, StatusCode::OK, Command::PutDiscount(code, input)).await
}

/// Read a discount code
#[utoipa::path(get, path = "/admin/discounts/{code}", responses((status = 200, body = DiscountView)))]
async fn get_discount(admin: Admin, Param(code): Param<Code>) -> Answer {
    admin.read(Subject::Discount(code)).await
}

/// Withdraw a discount code
#[utoipa::path(delete, path = "/admin/discounts/{code}", responses((status = 204)))]
async fn withdraw_discount(admin: Admin, Param(code): Param<Code>, ticket: Ticket) -> Answer {
    admin.write(ticket, StatusCode::NO_CONTENT, Command::WithdrawDiscount(code)).await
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
