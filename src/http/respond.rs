//! Turns what the engine gives into responses.

use axum::body::Body;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Serialize, Serializer, ser};
use serde_json::value::RawValue;

use super::App;
use super::problem::{Answer, Problem};
use crate::engine::Source;
use crate::shop::command::Outcome;
use crate::shop::pricing::Tags;
use crate::shop::view::{OrderView, Resource, StockView, Subject};

pub const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

/// A resource in the form that callers see.
pub struct Shown(pub Resource);

impl Serialize for Shown {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Resource::Cart(cart) => cart.view().serialize(output),
            Resource::RenderedCart(cart) => serde_json::from_slice::<&RawValue>(&cart.json)
                .map_err(ser::Error::custom)?
                .serialize(output),
            Resource::Product(product) => product.serialize(output),
            Resource::Stock(sku, stock) => StockView::new(sku, stock).serialize(output),
            Resource::Discount(discount) => discount.serialize(output),
            Resource::Balance(balance) => balance.serialize(output),
            Resource::Order(id, order) => OrderView::new(id, order).serialize(output),
            Resource::Job(job) => job.serialize(output),
            Resource::Nothing | Resource::Imported(_) => serde_json::Map::new().serialize(output),
        }
    }
}

fn with_body(status: StatusCode, json: impl Into<Body>) -> Response {
    let mut response = Response::new(json.into());
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.reserve(6);
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    // No cache on the way may answer in our place, or the promise ends there.
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
    response
}

pub fn json(status: StatusCode, value: &impl Serialize) -> Response {
    let mut json = Vec::with_capacity(512);
    serde_json::to_writer(&mut json, value).expect("answers have only text keys");
    with_body(status, json)
}

fn resource(status: StatusCode, resource: Resource) -> Response {
    let rendered = match resource {
        _ if status == StatusCode::NO_CONTENT => return status.into_response(),
        Resource::Cart(cart) => cart.render(),
        Resource::RenderedCart(rendered) => rendered,
        other => return json(status, &Shown(other)),
    };
    let mut response = with_body(status, rendered.json);
    let etag = HeaderValue::from_str(&rendered.etag).expect("it is hex digits in quotes");
    response.headers_mut().insert(header::ETAG, etag);
    response
}

pub fn mark_replay(mut response: Response, replayed: bool) -> Response {
    if replayed {
        response.headers_mut().insert(REPLAYED, HeaderValue::from_static("true"));
    }
    response
}

/// `status` gives way to 201 if an order was made.
pub fn written(status: StatusCode, outcome: Outcome) -> Response {
    let status = if outcome.created { StatusCode::CREATED } else { status };
    mark_replay(resource(status, outcome.resource), outcome.replayed)
}

pub fn mark_source(mut response: Response, source: Source) -> Response {
    let status = match source {
        Source::Hit => "cartd; hit",
        Source::Miss => "cartd; fwd=miss",
        Source::Bypass => "cartd; fwd=bypass",
    };
    response.headers_mut().insert(header::CACHE_STATUS, HeaderValue::from_static(status));
    response
}

pub async fn read(app: App, subject: Subject) -> Answer {
    let (result, source) = app.engine.read(subject).await;
    let response = result.map(|found| resource(StatusCode::OK, found)).map_err(Problem::from);
    Ok(mark_source(response.into_response(), source))
}

/// The tags in every line of a header. One that cannot be read is there, and matches nothing.
pub fn tags(headers: &HeaderMap, name: HeaderName) -> Option<Tags> {
    let lines: Vec<_> =
        headers.get_all(name).iter().map(|line| line.to_str().unwrap_or_default()).collect();
    (!lines.is_empty()).then(|| Tags(lines.join(",")))
}

pub fn unless_unchanged(mut response: Response, if_none_match: Option<Tags>) -> Response {
    if if_none_match
        .zip(response.headers().get(header::ETAG))
        .is_some_and(|(tags, etag)| tags.contain(etag.to_str().unwrap_or_default()))
    {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        *response.body_mut() = Body::empty();
    }
    response
}
