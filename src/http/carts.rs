//! `/v1/carts` and `/v1/guest-carts`.

use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::{Caller, CartAccess, forbidden};
use super::body::{Ticket, Write};
use super::limits::Client;
use super::params::Param;
use super::problem::{Answer, Problem, RequestError};
use super::shopper::{check_may_price, count_wrong_codes};
use super::views::CartView;
use super::{App, live, respond};
use crate::engine::{self, Source};
use crate::shop::cart::{edit::Action, edit::Item, edit::MAX_ACTIONS, merge::Strategy};
use crate::shop::command::{CartChange, Command};
use crate::shop::request::Outcome;
use crate::shop::subject::Subject;
use crate::values::{CartId, Code, LineId, QuantityOrZero};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(get_cart, update_cart, erase_cart))
        .routes(routes!(add_item, clear_items))
        .routes(routes!(set_quantity, remove_item))
        .routes(routes!(apply_discount, remove_discount))
        .routes(routes!(merge_carts))
        .routes(routes!(create_guest_cart))
}

async fn change(
    app: App,
    cart: CartAccess,
    ticket: Ticket,
    change: CartChange,
) -> engine::Result<Outcome> {
    if let Caller::Shopper(shopper) = &cart.caller
        && !matches!(change, CartChange::Erase)
    {
        Box::pin(shopper.prepare_cart(app)).await?;
    }
    let command = Command::Cart { id: cart.id, seen: cart.seen, change };
    app.engine.write(ticket.request(&cart.caller, command)).await
}

fn changed(result: engine::Result<Outcome>) -> Answer {
    Ok(respond::written(StatusCode::OK, result?))
}

async fn edit(app: App, cart: CartAccess, ticket: Ticket, action: Action) -> Answer {
    check_may_price(&cart.caller, action.is_for_backend_only())?;
    changed(change(app, cart, ticket, CartChange::Edit(vec![action])).await)
}

async fn change_codes(
    app: App,
    cart: CartAccess,
    client: Client,
    ticket: Ticket,
    codes: CartChange,
) -> Answer {
    let (caller, id) = (cart.caller.clone(), Some(cart.id.clone()));
    changed(
        Ok(count_wrong_codes(app, &caller, client, id, change(app, cart, ticket, codes)).await?),
    )
}

/// Read a cart
///
/// A cart that was never written is empty, at version 0.
#[utoipa::path(get, path = "/v1/carts/{cart}", responses((status = 200, body = CartView), (status = 304)))]
async fn get_cart(State(app): State<App>, cart: CartAccess) -> Answer {
    let (mut found, mut source) = app.engine.read(Subject::Cart(cart.id.clone())).await;
    if let (Caller::Shopper(shopper), Ok(stored)) = (&cart.caller, &found)
        && shopper.differs_from(stored)
    {
        (found, source) = (Box::pin(shopper.put_group_on_cart(app)).await, Source::Miss);
    }
    let response =
        respond::unless_unchanged(respond::found(found, source), cart.if_none_match.as_ref());
    match cart.if_none_match.zip(cart.wait) {
        Some((tags, wait)) if response.status() == StatusCode::NOT_MODIFIED => {
            Box::pin(live::wait_for_change(app, cart.id, tags, wait, response)).await
        }
        _ => Ok(response),
    }
}

/// Add to a cart
///
/// Adds to the line that has this SKU and these attributes, or starts it. It reserves nothing.
#[utoipa::path(post, path = "/v1/carts/{cart}/items", request_body = Item, responses((status = 200, body = CartView)))]
async fn add_item(
    State(app): State<App>,
    cart: CartAccess,
    Write(item, ticket): Write<Item>,
) -> Answer {
    edit(app, cart, ticket, item.into()).await
}

/// Remove every line
#[utoipa::path(delete, path = "/v1/carts/{cart}/items", responses((status = 200, body = CartView)))]
async fn clear_items(State(app): State<App>, cart: CartAccess, ticket: Ticket) -> Answer {
    edit(app, cart, ticket, Action::Clear {}).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"quantity": 3}))]
struct NewQuantity {
    quantity: QuantityOrZero,
}

/// Set a line's quantity
///
/// 0 removes the line.
#[utoipa::path(put, path = "/v1/carts/{cart}/items/{line}", request_body = NewQuantity, responses((status = 200, body = CartView)))]
async fn set_quantity(
    State(app): State<App>,
    cart: CartAccess,
    Param(line_id): Param<LineId>,
    Write(body, ticket): Write<NewQuantity>,
) -> Answer {
    edit(app, cart, ticket, Action::SetQuantity { line_id, quantity: body.quantity }).await
}

/// Remove a line
///
/// A line that is gone already is no error.
#[utoipa::path(delete, path = "/v1/carts/{cart}/items/{line}", responses((status = 200, body = CartView)))]
async fn remove_item(
    State(app): State<App>,
    cart: CartAccess,
    Param(line_id): Param<LineId>,
    ticket: Ticket,
) -> Answer {
    edit(app, cart, ticket, Action::Remove { line_id }).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"actions": [{"action": "clear"}, {"action": "add", "sku": "mug", "quantity": 1}]}))]
struct Actions {
    #[schema(max_items = 1000)]
    actions: Vec<Action>,
}

/// Make several changes, all or none
#[utoipa::path(patch, path = "/v1/carts/{cart}", request_body = Actions, responses((status = 200, body = CartView)))]
async fn update_cart(
    State(app): State<App>,
    cart: CartAccess,
    client: Client,
    Write(body, ticket): Write<Actions>,
) -> Answer {
    if body.actions.len() > MAX_ACTIONS {
        return Err(Problem::invalid(format!("actions: at most {MAX_ACTIONS} in one request")));
    }
    check_may_price(&cart.caller, body.actions.iter().any(Action::is_for_backend_only))?;
    if body.actions.iter().any(|action| matches!(action, Action::AddCode { .. })) {
        return change_codes(app, cart, client, ticket, CartChange::Edit(body.actions)).await;
    }
    changed(change(app, cart, ticket, CartChange::Edit(body.actions)).await)
}

/// Erase a cart
///
/// Deletes its rows and its cached copy. Its orders stay, and one that is pending is still this cart's.
#[utoipa::path(delete, path = "/v1/carts/{cart}", responses((status = 204)))]
async fn erase_cart(State(app): State<App>, cart: CartAccess, ticket: Ticket) -> Answer {
    Ok(respond::written(
        StatusCode::NO_CONTENT,
        change(app, cart, ticket, CartChange::Erase).await?,
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct DiscountCode {
    code: Code,
}

/// Put a discount code on a cart
///
/// It takes the place of all others. Wrong codes are rate-limited.
#[utoipa::path(put, path = "/v1/carts/{cart}/discount", request_body = DiscountCode, responses((status = 200, body = CartView)))]
async fn apply_discount(
    State(app): State<App>,
    cart: CartAccess,
    client: Client,
    Write(body, ticket): Write<DiscountCode>,
) -> Answer {
    change_codes(app, cart, client, ticket, CartChange::SetDiscount(Some(body.code))).await
}

/// Take all discount codes off a cart
#[utoipa::path(delete, path = "/v1/carts/{cart}/discount", responses((status = 200, body = CartView)))]
async fn remove_discount(State(app): State<App>, cart: CartAccess, ticket: Ticket) -> Answer {
    changed(change(app, cart, ticket, CartChange::SetDiscount(None)).await)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"from": "guest-1f0c", "strategy": "larger"}))]
struct Merge {
    from: CartId,
    /// The token of the guest cart in `from`. A shopper must give it, and the backend need not.
    from_token: Option<String>,
    #[serde(default)]
    strategy: Strategy,
}

/// Move another cart into this one
///
/// Empties the other cart. Quantities are cut to stock and limits, and `notices` says what changed.
#[utoipa::path(post, path = "/v1/carts/{cart}/merge", request_body = Merge, responses((status = 200, body = CartView)))]
async fn merge_carts(
    State(app): State<App>,
    cart: CartAccess,
    Write(body, ticket): Write<Merge>,
) -> Answer {
    let Merge { from, from_token, strategy } = body;
    if cart.caller != Caller::Backend
        && from_token.and_then(|token| app.guests.verify(&token)).as_ref() != Some(&from)
    {
        return forbidden("a shopper merges only a guest cart whose token is in from_token");
    }
    changed(change(app, cart, ticket, CartChange::Merge { from, strategy }).await)
}

#[derive(Serialize, ToSchema)]
struct GuestCart {
    id: CartId,
    /// Opens this cart, and the products.
    token: String,
}

/// Start a guest cart
///
/// It needs no key, and nothing is stored until the first write.
#[utoipa::path(post, path = "/v1/guest-carts", responses((status = 201, body = GuestCart)))]
async fn create_guest_cart(
    State(app): State<App>,
    Client(network): Client,
    backend: Answer<super::auth::Backend>,
) -> Answer {
    let (id, token) = app.guests.issue().ok_or(RequestError::GuestCartsOff)?;
    if backend.is_err() {
        app.guest_limit.spend(&network, "new guest carts")?;
    }
    Ok(respond::json(StatusCode::CREATED, &GuestCart { id, token }))
}
