//! `/v1/quotes` and `/admin/quotes`, which price items and store nothing.

use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::{Admin, Caller, Storefront};
use super::body::Write;
use super::limits::Client;
use super::lists::read_page;
use super::problem::{Answer, Problem, RequestError};
use super::shopper::{check_may_price, count_wrong_codes};
use super::views::{Explanation, QuoteView};
use super::{App, respond};
use crate::pricing::{Reason, Trigger};
use crate::shop::quote::QuoteRequest;
use crate::shop::subject::{Resource, Subject};
use crate::store::lists::Filter;
use crate::values::{CartId, Time};

/// Of each trigger. A shop may have any number of codes.
const MAX_UNENTERED: usize = 1000;

pub fn storefront_routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(quote))
}

pub fn admin_routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(explain_quote))
}

/// Declares a body that has items and their context, and more fields. serde cannot both flatten one
/// struct into another and refuse unknown fields.
macro_rules! with_basket {
    ($(#[$meta:meta])* struct $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ident<$inner:ident>,)* }) => {
        #[derive(serde::Deserialize, utoipa::ToSchema)]
        #[serde(deny_unknown_fields)]
        $(#[$meta])*
        struct $name {
            #[serde(default)]
            #[schema(max_items = 500)]
            items: Vec<$crate::shop::cart::edit::Item>,
            #[serde(default)]
            #[schema(max_items = 5)]
            codes: Vec<$crate::values::Code>,
            /// One more code, which comes before `codes`.
            discount_code: Option<$crate::values::Code>,
            /// The shop's default if left out.
            currency: Option<$crate::values::Currency>,
            #[serde(default)]
            attributes: $crate::values::Attributes,
            destination: Option<$crate::values::Destination>,
            /// The cheapest if left out.
            shipping_method: Option<$crate::values::RuleId>,
            /// Whose limits count. For the backend only.
            customer: Option<$crate::values::CustomerId>,
            /// For the backend only.
            group: Option<$crate::values::Group>,
            $($(#[$field_meta])* $field: $type<$inner>,)*
        }

        impl $name {
            /// Moves the basket's fields out, and leaves the others.
            fn take_basket(&mut self, least_items: usize) -> Answer<$crate::shop::quote::Basket> {
                use std::mem::take;
                let basket = $crate::shop::quote::Basket {
                    items: take(&mut self.items),
                    codes: self.discount_code.take().into_iter().chain(take(&mut self.codes)).collect(),
                    currency: self.currency.take(),
                    attributes: take(&mut self.attributes),
                    destination: self.destination.take(),
                    shipping_method: self.shipping_method.take(),
                    customer: self.customer.take(),
                    group: self.group.take(),
                };
                basket.check_size(least_items)?;
                Ok(basket)
            }
        }
    };
}
pub(super) use with_basket;

with_basket! {
    #[schema(example = json!({"items": [{"sku": "mug", "quantity": 2}], "destination": {"country": "DE"}}))]
    struct QuoteInput {}
}

/// Price items without a cart
///
/// It stores nothing. A shopper is quoted for their own group, and their wrong codes are rate-limited.
#[utoipa::path(post, path = "/v1/quotes", request_body = QuoteInput, responses((status = 200, body = QuoteView)))]
async fn quote(
    State(app): State<App>,
    Storefront(caller): Storefront,
    client: Client,
    Write(mut input, _ticket): Write<QuoteInput>,
) -> Answer {
    let mut basket = input.take_basket(1)?;
    let has_own_price = basket.items.iter().any(|item| item.unit_price.is_some());
    check_may_price(&caller, has_own_price || basket.customer.is_some() || basket.group.is_some())?;
    let mut guesser = None;
    if let Caller::Shopper(shopper) = &caller {
        (basket.group, basket.customer) = shopper.standing(app).await?;
        guesser = (!basket.codes.is_empty()).then(|| shopper.cart.clone());
    }
    let request = QuoteRequest { cart: None, basket, at: None, explains: false };
    let read = async {
        let (result, source) = app.engine.read(Subject::Quote(request.into())).await;
        result.map(|quote| respond::found(Ok(quote), source))
    };
    match guesser {
        Some(_) => count_wrong_codes(app, &caller, client, guesser, read).await,
        None => Ok(read.await?),
    }
}

with_basket! {
    #[schema(example = json!({"items": [{"sku": "mug", "quantity": 2}], "at": "2030-11-30T10:00:00Z"}))]
    struct PreviewInput {
        /// The time to price it for. Now, if left out. Stock and uses are those of now.
        at: Option<Time>,
        /// A cart to start from, in its own currency.
        cart: Option<CartId>,
    }
}

#[derive(Serialize, ToSchema)]
struct Preview<'a> {
    #[serde(flatten)]
    quote: QuoteView<'a>,
    /// Every automatic discount, each code that was given, and the first 1,000 other discounts of each trigger.
    explanations: Vec<Explanation<'a>>,
}

/// Price items or a cart for any time, and say why
#[utoipa::path(post, path = "/admin/quotes", request_body = PreviewInput, responses((status = 200, body = Preview)))]
async fn explain_quote(
    State(app): State<App>,
    _: Admin,
    Write(mut input, _ticket): Write<PreviewInput>,
) -> Answer {
    let basket = input.take_basket(input.cart.is_none().into())?;
    if input.cart.is_some() && basket.currency.is_some() {
        return Err(Problem::invalid("currency: a cart is priced in its own"));
    }
    let request = QuoteRequest { cart: input.cart, basket, at: input.at, explains: true };
    let Resource::Quote(priced) = app.engine.read_stored(Subject::Quote(request.into())).await.0?
    else {
        return Err(RequestError::Internal.into());
    };
    let mut by_code = Vec::new();
    for trigger in [Trigger::Code, Trigger::Issued] {
        let filter = Filter::Discounts { trigger: Some(trigger) };
        by_code.extend(read_page(&app.engine, &filter, None, MAX_UNENTERED).await?.0);
    }
    let weighed = priced.candidates.iter().zip(&priced.quote().verdicts);
    let weighed = weighed.map(|(one, verdict)| Explanation::new(&one.id, &one.discount, *verdict));
    let unentered = by_code.iter().filter_map(|found| {
        let Resource::Discount(id, discount, _) = found else { return None };
        let is_entered = priced.cart.codes().iter().any(|code| code.discount == *id);
        (!is_entered).then(|| Explanation::new(id, discount, Err(Reason::CodeNotEntered)))
    });
    let explanations = weighed.chain(unentered).collect();
    Ok(respond::json(StatusCode::OK, &Preview { quote: QuoteView::new(&priced), explanations }))
}
