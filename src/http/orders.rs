//! Checkout and orders. They are for the backend, which takes the payment, and for operators.

use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::{Admin, Backend, Caller, CartAccess};
use super::body::{Ticket, Write};
use super::params::{Param, Query};
use super::problem::{Answer, RequestError};
use super::quotes::with_basket;
use super::views::{OrderView, RefundView};
use super::{App, respond};
use crate::jobs::bulk::rehearse;
use crate::shop::order::{
    checkout::Checkout, own_tax::TaxInput, refund::RefundInput, status::IfStatus,
};
use crate::shop::{command::Command, command::OrderChange, subject::Resource, subject::Subject};
use crate::values::{Amount, BalanceId, HoldSeconds, OrderId};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(check_out))
        .routes(routes!(buy_now))
        .routes(routes!(get_order))
        .routes(routes!(confirm_order))
        .routes(routes!(cancel_order))
        .routes(routes!(extend_order))
        .routes(routes!(refund_order))
}

pub fn admin_routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(inspect_order))
        .routes(routes!(cancel_order_as_operator))
        .routes(routes!(refund_order_as_operator))
}

async fn write(app: App, ticket: Ticket, command: Command) -> Answer {
    Ok(respond::written(
        StatusCode::OK,
        app.engine.write(ticket.request(&Caller::Backend, command)).await?,
    ))
}

/// Check a cart out
///
/// Reserves every line or none, fixes the prices, and makes a pending order. The same checkout
/// again answers 200 with that order, and a changed one replaces it.
#[utoipa::path(
    post, path = "/v1/carts/{cart}/checkout", request_body = Option<Checkout>,
    responses((status = 201, body = OrderView), (status = 200, body = OrderView))
)]
async fn check_out(
    State(app): State<App>,
    _: Backend,
    cart: CartAccess,
    Write(checkout, ticket): Write<Box<Checkout>>,
) -> Answer {
    write(app, ticket, Command::Checkout { id: cart.id, seen: cart.seen, checkout }).await
}

with_basket! {
    #[schema(example = json!({"customer": "u42", "items": [{"sku": "mug", "quantity": 1}]}))]
    struct BuyNow {
        tax: Option<TaxInput>,
        shipping: Option<Amount>,
        balance: Option<BalanceId>,
        hold_seconds: Option<HoldSeconds>,
    }
}

/// Order without a cart
///
/// For flash sales. Once a SKU is sold out, buyers are turned away without a transaction.
#[utoipa::path(post, path = "/v1/orders", request_body = BuyNow, responses((status = 201, body = OrderView)))]
async fn buy_now(
    State(app): State<App>,
    _: Backend,
    Write(mut body, ticket): Write<BuyNow>,
) -> Answer {
    let basket = body.take_basket(1)?;
    let BuyNow { tax, shipping, balance, hold_seconds, .. } = body;
    let checkout = Checkout { tax, shipping, balance, hold_seconds, ..Checkout::default() };
    let command = Command::BuyNow(Box::new((basket, checkout)));
    Ok(respond::written(
        StatusCode::CREATED,
        app.engine.buy_now(ticket.request(&Caller::Backend, command)).await?,
    ))
}

/// Read an order
#[utoipa::path(get, path = "/v1/orders/{order}", responses((status = 200, body = OrderView)))]
async fn get_order(State(app): State<App>, _: Backend, Param(id): Param<OrderId>) -> Answer {
    respond::read(app, Subject::Order(id)).await
}

/// Confirm an order that is paid
///
/// An expired order takes all it needs again. `refund_required` says that it cannot be fulfilled.
#[utoipa::path(post, path = "/v1/orders/{order}/confirm", responses((status = 200, body = OrderView)))]
async fn confirm_order(
    State(app): State<App>,
    _: Backend,
    Param(id): Param<OrderId>,
    ticket: Ticket,
) -> Answer {
    write(app, ticket, Command::Order(id, OrderChange::Confirm)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"if_status": "pending"}))]
struct Cancellation {
    /// With `pending`, only an order that is pending or has expired is cancelled. Any other is 409.
    if_status: Option<IfStatus>,
}

/// Cancel an order, for good
///
/// Returns its stock, uses of discounts and balance once, whether or not it was confirmed. After a refund, it returns the rest.
#[utoipa::path(post, path = "/v1/orders/{order}/cancel", request_body = Option<Cancellation>, responses((status = 200, body = OrderView)))]
async fn cancel_order(
    State(app): State<App>,
    _: Backend,
    Param(id): Param<OrderId>,
    Write(body, ticket): Write<Cancellation>,
) -> Answer {
    write(app, ticket, Command::Order(id, OrderChange::Cancel(body.if_status))).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"hold_seconds": 600}))]
struct Extension {
    /// From now. 900 if left out.
    hold_seconds: Option<HoldSeconds>,
}

/// Hold a pending order for longer
#[utoipa::path(post, path = "/v1/orders/{order}/extend", request_body = Option<Extension>, responses((status = 200, body = OrderView)))]
async fn extend_order(
    State(app): State<App>,
    _: Backend,
    Param(id): Param<OrderId>,
    Write(body, ticket): Write<Extension>,
) -> Answer {
    write(app, ticket, Command::Order(id, OrderChange::Extend(body.hold_seconds))).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct RefundQuery {
    /// Answer 200 with the amounts, and change nothing.
    dry_run: Option<bool>,
}

async fn refund(
    app: App,
    caller: Caller,
    query: RefundQuery,
    ticket: Ticket,
    command: Command,
) -> Answer {
    if query.dry_run != Some(true) {
        return Ok(respond::written(
            StatusCode::CREATED,
            app.engine.write(ticket.request(&caller, command)).await?,
        ));
    }
    let Resource::Refund(_, refund, order) =
        rehearse(&app.engine, &[command.into()]).await?.remove(0)?.resource
    else {
        return Err(RequestError::Internal.into());
    };
    Ok(respond::json(StatusCode::OK, &RefundView::new(None, &refund, &order)))
}

/// Refund part of a confirmed order
///
/// cartd works out the amounts and puts the balance's part back. Send `to_payment` through your provider.
#[utoipa::path(
    post, path = "/v1/orders/{order}/refunds", params(RefundQuery), request_body = RefundInput,
    responses((status = 201, body = RefundView), (status = 200, body = RefundView))
)]
async fn refund_order(
    State(app): State<App>,
    _: Backend,
    Param(id): Param<OrderId>,
    Query(query): Query<RefundQuery>,
    Write(input, ticket): Write<RefundInput>,
) -> Answer {
    refund(app, Caller::Backend, query, ticket, Command::Refund(id, input)).await
}

/// Read an order
#[utoipa::path(get, path = "/admin/orders/{order}", responses((status = 200, body = OrderView)))]
async fn inspect_order(admin: Admin, Param(id): Param<OrderId>) -> Answer {
    admin.read(Subject::Order(id)).await
}

/// Cancel an order, for good
#[utoipa::path(post, path = "/admin/orders/{order}/cancel", request_body = Option<Cancellation>, responses((status = 200, body = OrderView)))]
async fn cancel_order_as_operator(
    admin: Admin,
    Param(id): Param<OrderId>,
    Write(body, ticket): Write<Cancellation>,
) -> Answer {
    admin
        .write(ticket, StatusCode::OK, Command::Order(id, OrderChange::Cancel(body.if_status)))
        .await
}

/// Refund part of a confirmed order
#[utoipa::path(
    post, path = "/admin/orders/{order}/refunds", params(RefundQuery), request_body = RefundInput,
    responses((status = 201, body = RefundView), (status = 200, body = RefundView))
)]
async fn refund_order_as_operator(
    State(app): State<App>,
    _: Admin,
    Param(id): Param<OrderId>,
    Query(query): Query<RefundQuery>,
    Write(input, ticket): Write<RefundInput>,
) -> Answer {
    refund(app, Caller::Admin, query, ticket, Command::Refund(id, input)).await
}
