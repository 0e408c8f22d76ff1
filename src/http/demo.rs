//! The demo shop of `cartd dev`: its files, and what a shop's backend would do for it.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::routing::{get, post};
use serde::Deserialize;
use serde_json::json;

use super::auth::CartAccess;
use super::body::{Ticket, Write};
use super::pages::files;
use super::params::Query;
use super::problem::Answer;
use super::{App, lists, products, respond};
use crate::shop::command::{Command, OrderChange};
use crate::shop::order::status::IfStatus;
use crate::shop::refusal::Refusal;
use crate::shop::subject::{Resource, Subject};
use crate::store::lists::Filter;
use crate::values::OrderId;

const PRODUCTS_PER_PAGE: usize = 48;

pub fn routes() -> Router<App> {
    let pay = async |app, cart, order| end_order(app, cart, order, OrderChange::Confirm).await;
    let cancel = async |app, cart, order| {
        end_order(app, cart, order, OrderChange::Cancel(Some(IfStatus::Pending))).await
    };
    files!("demo" from "demo": "index.html" "shop.css" "main.js" "basket.js" "shelf.js")
        .route("/", get(async || Redirect::temporary("demo/")))
        .route("/demo/products", get(list_products))
        .route("/demo/carts/{cart}/checkout", post(check_out))
        .route("/demo/carts/{cart}/pay", post(pay))
        .route("/demo/carts/{cart}/cancel", post(cancel))
}

#[derive(Deserialize)]
struct Page {
    after: Option<String>,
}

async fn list_products(State(app): State<App>, Query(page): Query<Page>) -> Answer {
    let all = Filter::Products { search: None, sold_out: None };
    let (found, next) =
        lists::read_page(&app.engine, &all, page.after.as_deref(), PRODUCTS_PER_PAGE).await?;
    Ok(respond::json(
        StatusCode::OK,
        &json!({"products": Vec::from_iter(products::views(&found, None)), "next": next}),
    ))
}

async fn check_out(State(app): State<App>, cart: CartAccess, ticket: Ticket) -> Answer {
    let command = Command::Checkout { id: cart.id, seen: cart.seen, checkout: Box::default() };
    Ok(respond::written(
        StatusCode::OK,
        app.engine.write(ticket.request(&cart.caller, command)).await?,
    ))
}

#[derive(Deserialize)]
struct Named {
    order: OrderId,
}

async fn end_order(
    State(app): State<App>,
    cart: CartAccess,
    Write(Named { order }, ticket): Write<Named>,
    change: OrderChange,
) -> Answer {
    let found = app.engine.read(Subject::Order(order.clone())).await.0?;
    if !matches!(found, Resource::Order(_, order, _) if order.cart_id.as_ref() == Some(&cart.id)) {
        return Err(Refusal::not_found("order").into());
    }
    let request = ticket.request(&cart.caller, Command::Order(order, change));
    Ok(respond::written(StatusCode::OK, app.engine.write(request).await?))
}
