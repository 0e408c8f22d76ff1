//! Who is calling, and extractors that prove that they may.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};

use super::App;
use super::body::Ticket;
use super::etag::Tags;
use super::params::FirstParam;
use super::problem::{Answer, Problem, RequestError};
use super::respond;
use super::shopper::Shopper;
use crate::shop::cart::priced::SeenCart;
use crate::shop::{command::Command, subject::Subject};
use crate::values::CartId;

#[derive(Clone, Debug, PartialEq)]
pub enum Caller {
    Backend,
    Admin,
    Shopper(Shopper),
}

pub fn unauthorized(reason: impl Into<String>) -> Problem {
    RequestError::Unauthorized { reason: reason.into() }.into()
}

pub fn forbidden<T>(reason: &'static str) -> Answer<T> {
    Err(RequestError::Forbidden { reason }.into())
}

impl Caller {
    async fn identify(parts: &Parts, app: App) -> Answer<Self> {
        let token = parts
            .headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '))
            .and_then(|(scheme, token)| {
                scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
            })
            .ok_or_else(|| {
                unauthorized("send the header Authorization: Bearer and a key or token")
            })?;
        let is_among = |keys: &[String]| {
            keys.iter().any(|key| verify_slices_are_equal(key.as_bytes(), token.as_bytes()).is_ok())
        };
        if is_among(&app.config.api_keys) {
            return Ok(Self::Backend);
        }
        if is_among(&app.config.admin_keys) {
            return Ok(Self::Admin);
        }
        let shopper = match (app.guests.verify(token), &app.shoppers) {
            (Some(cart), _) => Shopper { cart, group: None },
            (None, Some(shoppers)) => shoppers.verify(token).await?,
            (None, None) => return Err(unauthorized("this is not a valid key or token")),
        };
        app.shopper_limit.spend(&shopper.cart, "requests")?;
        Ok(Self::Shopper(shopper))
    }
}

/// Holds the API key.
pub struct Backend;
/// Holds the admin key.
pub struct Admin(App);
/// Holds the API key, or is a shopper.
pub struct Storefront(pub Caller);

/// May use the cart in the path.
pub struct CartAccess {
    pub id: CartId,
    pub caller: Caller,
    /// `None` also for `If-Match: *`, which any cart meets.
    pub seen: Option<Arc<dyn SeenCart>>,
    pub if_none_match: Option<Tags>,
    /// How long the caller prefers to wait for a change.
    pub wait: Option<Duration>,
}

const NEEDS_API_KEY: &str = "this route needs the API key";

impl FromRequestParts<App> for Backend {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Answer<Self> {
        match Caller::identify(parts, app).await? {
            Caller::Backend => Ok(Self),
            _ => forbidden(NEEDS_API_KEY),
        }
    }
}

impl FromRequestParts<App> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Answer<Self> {
        match Caller::identify(parts, app).await? {
            Caller::Admin => Ok(Self(app)),
            _ => forbidden("this route needs the admin key"),
        }
    }
}

impl FromRequestParts<App> for Storefront {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Answer<Self> {
        match Caller::identify(parts, app).await? {
            Caller::Admin => forbidden(NEEDS_API_KEY),
            caller => Ok(Self(caller)),
        }
    }
}

impl FromRequestParts<App> for CartAccess {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Answer<Self> {
        let caller = Caller::identify(parts, app).await?;
        let FirstParam(id) = FirstParam::from_request_parts(parts, app).await?;
        match &caller {
            Caller::Admin => forbidden(NEEDS_API_KEY),
            Caller::Shopper(own) if own.cart != id => forbidden("this token is for another cart"),
            _ => Ok(Self {
                id,
                caller,
                seen: Tags::in_header(&parts.headers, header::IF_MATCH)
                    .filter(|tags| !tags.is_wildcard())
                    .map(|tags| Arc::new(tags) as _),
                if_none_match: Tags::in_header(&parts.headers, header::IF_NONE_MATCH),
                wait: super::live::preferred_wait(&parts.headers),
            }),
        }
    }
}

impl Admin {
    pub async fn write(self, ticket: Ticket, status: StatusCode, command: Command) -> Answer {
        let outcome = self.0.engine.write_urgent(ticket.request(&Caller::Admin, command)).await?;
        Ok(respond::written(status, outcome))
    }

    pub async fn read(self, subject: Subject) -> Answer {
        let (result, source) = self.0.engine.read_uncounted(subject).await;
        Ok(respond::found(result, source))
    }
}
