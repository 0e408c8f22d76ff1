//! `Prefer: wait` (RFC 7240) on a read of a cart.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::Response;

use super::etag::{self, Tags};
use super::problem::{Answer, RequestError};
use super::{App, respond};
use crate::shop::cart::priced::PricedCart;
use crate::values::CartId;

pub const PREFER: HeaderName = HeaderName::from_static("prefer");
pub const PREFERENCE_APPLIED: HeaderName = HeaderName::from_static("preference-applied");
const MAX_SECONDS: u64 = 55;

/// As the RFC asks, a preference that makes no sense is ignored.
pub fn preferred_wait(headers: &HeaderMap) -> Option<Duration> {
    let lines = headers.get_all(PREFER).iter().filter_map(|line| line.to_str().ok());
    let mut pairs = lines
        .flat_map(|line| line.split(','))
        .filter_map(|one| one.split(';').next()?.split_once('='));
    let (_, seconds) = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case("wait"))?;
    let seconds: u64 = seconds.trim().trim_matches('"').parse().ok()?;
    Some(Duration::from_secs(seconds.min(MAX_SECONDS)))
}

/// Answers with the cart once it has none of `tags`, or else with `unchanged`.
pub async fn wait_for_change(
    app: App,
    id: CartId,
    tags: Tags,
    wait: Duration,
    unchanged: Response,
) -> Answer {
    let _place = app.waiting_places.try_acquire().map_err(|_| RequestError::Overloaded)?;
    let is_known =
        |cart: &PricedCart| tags.contain(&cart.rendered.get_or_init(|| etag::render(cart)).1);
    let mut response = tokio::select! {
        (result, source) = app.engine.read_when_changed(&id, is_known) => respond::found(result, source),
        () = tokio::time::sleep(wait) => unchanged,
        () = app.stopping.cancelled() => unchanged,
    };
    let applied =
        HeaderValue::try_from(format!("wait={}", wait.as_secs())).expect("it is plain text");
    response.headers_mut().insert(PREFERENCE_APPLIED, applied);
    Ok(response)
}
