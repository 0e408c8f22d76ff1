//! Turns what the engine gives into responses.

use axum::body::Body;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use super::etag::Tags;
use super::problem::{Answer, Problem, RequestError};
use super::views::Shown;
use super::{App, etag};
use crate::engine::{self, Source};
use crate::shop::{request::Outcome, subject::Resource, subject::Subject};

pub const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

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
    let (body, etag) = match resource {
        _ if status == StatusCode::NO_CONTENT => return status.into_response(),
        Resource::Cart(cart) => cart.rendered.get_or_init(|| etag::render(&cart)).clone(),
        other => return json(status, &Shown(other)),
    };
    let mut response = with_body(status, body);
    let etag = HeaderValue::from_str(&etag).expect("it is hex digits in quotes");
    response.headers_mut().insert(header::ETAG, etag);
    response
}

pub fn mark_replay(mut response: Response, replayed: bool) -> Response {
    if replayed {
        response.headers_mut().insert(REPLAYED, HeaderValue::from_static("true"));
    }
    response
}

/// `status` gives way to 201 if something new was made.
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

pub fn found(result: engine::Result<Resource>, source: Source) -> Response {
    let response = result.map(|found| resource(StatusCode::OK, found)).map_err(Problem::from);
    mark_source(response.into_response(), source)
}

pub async fn read(app: App, subject: Subject) -> Answer {
    let (result, source) = app.engine.read(subject).await;
    Ok(found(result, source))
}

pub fn unless_unchanged(mut response: Response, if_none_match: Option<&Tags>) -> Response {
    if if_none_match
        .zip(response.headers().get(header::ETAG))
        .is_some_and(|(tags, etag)| tags.contain(etag.to_str().unwrap_or_default()))
    {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        *response.body_mut() = Body::empty();
    }
    response
}

/// Runs a request of many transactions in a task of its own, so that it goes on if the caller hangs up.
pub async fn to_the_end(work: impl Future<Output = Answer> + Send + 'static) -> Answer {
    tokio::spawn(work).await.map_err(|panic| Problem::because(RequestError::Internal, panic))?
}

/// For an error that has stopped such a request part way.
pub fn cut_short(error: engine::Error) -> Problem {
    Problem::because(RequestError::OutcomeUnknown, error)
}
