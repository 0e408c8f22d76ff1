//! The body of a write, read within limits of size, time and memory, and its Idempotency-Key.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::FromRequest;
use axum::http::HeaderName;
use axum::http::request::Parts;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::App;
use super::auth::Caller;
use super::body_budget::{FREE_BYTES, Share};
use super::problem::{Answer, Problem, RequestError};
use crate::json::Json;
use crate::shop::{command::Command, request::Idempotency, request::Request};
use crate::values::{Token, digest};

pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

const MAX_JSON_BYTES: usize = 1 << 20;
const MAX_KEY_BYTES: usize = 255;

/// No body at all is the same as `{}`.
pub struct Write<T>(pub T, pub Ticket);

/// What a write carries beside its content.
pub struct Ticket {
    /// The key as it was sent, and a digest of the request.
    idempotency: Option<(Vec<u8>, Token)>,
    _memory: Option<Share>,
}

impl Ticket {
    /// `content` is only looked at if there is a key.
    pub fn new<C: AsRef<[u8]>>(parts: &Parts, content: impl FnOnce() -> C) -> Answer<Self> {
        let idempotency = match parts.headers.get(IDEMPOTENCY_KEY) {
            None => None,
            Some(key) if (1..=MAX_KEY_BYTES).contains(&key.len()) => {
                let target = parts.uri.path_and_query().map_or("", |target| target.as_str());
                let fingerprint = digest(&[
                    parts.method.as_str().as_bytes(),
                    target.as_bytes(),
                    content().as_ref(),
                ]);
                Some((key.as_bytes().to_vec(), fingerprint))
            }
            Some(_) => {
                return Err(Problem::invalid(format!(
                    "an Idempotency-Key is 1 to {MAX_KEY_BYTES} bytes"
                )));
            }
        };
        Ok(Self { idempotency, _memory: None })
    }

    /// Each caller has keys of their own, so a shopper cannot use up the backend's or another's.
    pub fn idempotency(&self, caller: &Caller) -> Option<Idempotency> {
        let (role, name) = match caller {
            Caller::Backend => ("backend", ""),
            Caller::Admin => ("admin", ""),
            Caller::Shopper(shopper) => ("shopper", &*shopper.cart),
        };
        self.idempotency.as_ref().map(|(key, fingerprint)| Idempotency {
            key: digest(&[role.as_bytes(), name.as_bytes(), key]),
            fingerprint: fingerprint.clone(),
        })
    }

    pub fn request(&self, caller: &Caller, command: Command) -> Request {
        Request::new(command, self.idempotency(caller))
    }
}

pub fn check_stated_size(body: &Body, limit_bytes: usize) -> Answer<()> {
    match body.size_hint().lower() > limit_bytes as u64 {
        true => Err(RequestError::BodyTooLarge { limit_bytes }.into()),
        false => Ok(()),
    }
}

/// `grow` is told the size so far each time that it grows.
pub async fn read(
    mut body: Body,
    limit_bytes: usize,
    patience: Duration,
    mut grow: impl FnMut(usize),
) -> Answer<Vec<u8>> {
    let too_large = || RequestError::BodyTooLarge { limit_bytes }.into();
    check_stated_size(&body, limit_bytes)?;
    let collect = async {
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| Problem::invalid("the body was cut short"))?;
            let data = frame.data_ref().map_or(&[][..], |data| data);
            if bytes.len() + data.len() > limit_bytes {
                return Err(too_large());
            }
            grow(bytes.len() + data.len());
            bytes.extend_from_slice(data);
        }
        Ok(bytes)
    };
    tokio::time::timeout(patience, collect).await.map_err(|_| RequestError::RequestTimeout)?
}

/// Reads a JSON body, which counts against the budget unless it is known to be small.
async fn read_within_budget(app: App, body: Body) -> Answer<(Vec<u8>, Option<Share>)> {
    let timeout = app.config.read_timeout;
    if body.size_hint().upper().is_some_and(|size| size <= FREE_BYTES as u64) {
        return Ok((read(body, MAX_JSON_BYTES, timeout, drop).await?, None));
    }
    let mut share = app.body_budget.share();
    let evicted = share.evicted.clone();
    let reading = read(body, MAX_JSON_BYTES, timeout, |size| share.grow_to(size));
    let bytes = Box::pin(evicted.run_until_cancelled(reading)).await.transpose()?;
    Ok((bytes.filter(|_| share.settle()).ok_or(RequestError::Overloaded)?, Some(share)))
}

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Answer<T> {
    // serde would take an array for a struct's fields in order.
    if json.starts_with(b"{")
        && let Ok(value) = serde_json::from_slice(json)
    {
        return Ok(value);
    }
    let Json(value) = serde_json::from_slice(json)
        .map_err(|error| RequestError::InvalidJson { reason: error.to_string() })?;
    if !value.is_object() {
        return Err(Problem::invalid("the body must be a JSON object"));
    }
    // Again, slowly, to learn which field it was.
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json))
        .map_err(|error| Problem::invalid(format!("{:.500}", error.to_string())))
}

/// A retry is the same request however its JSON is spaced or ordered.
pub fn canonical(json: &[u8]) -> String {
    let Json(mut value) = serde_json::from_slice(json).unwrap_or_default();
    value.sort_all_objects();
    value.to_string()
}

impl<T: DeserializeOwned> FromRequest<App> for Write<T> {
    type Rejection = Problem;

    async fn from_request(request: axum::extract::Request, app: &App) -> Answer<Self> {
        let (app, (parts, body)) = (*app, request.into_parts());
        let (bytes, memory) = read_within_budget(app, body).await?;
        let json = Some(bytes.trim_ascii()).filter(|json| !json.is_empty()).unwrap_or(b"{}");
        let value = parse(json)?;
        Ok(Self(value, Ticket { _memory: memory, ..Ticket::new(&parts, || canonical(json))? }))
    }
}

/// For a write that takes no fields.
impl FromRequest<App> for Ticket {
    type Rejection = Problem;

    async fn from_request(request: axum::extract::Request, app: &App) -> Answer<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct NoFields {}
        Ok(Write::<NoFields>::from_request(request, app).await?.1)
    }
}
