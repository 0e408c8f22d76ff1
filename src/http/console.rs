//! The console's static files. They hold no data: the page asks for the admin key.

use std::collections::BTreeMap;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use iso_currency::IntoEnumIterator;

use super::auth::Admin;
use super::{App, respond};
use crate::values::Currency;

/// Nothing inline runs, so text from a shop's data cannot become a script even by mistake.
const POLICY: &str =
    "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; form-action 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! file {
    ($name:literal, $type:expr) => {
        (concat!("/console/", $name), $type, include_str!(concat!("console/", $name)))
    };
}

const FILES: [(&str, &str, &str); 9] = [
    ("/console/", "text/html; charset=utf-8", include_str!("console/index.html")),
    file!("console.css", "text/css; charset=utf-8"),
    file!("main.js", SCRIPT),
    file!("api.js", SCRIPT),
    file!("dom.js", SCRIPT),
    file!("overview.js", SCRIPT),
    file!("cache.js", SCRIPT),
    file!("lists.js", SCRIPT),
    file!("shop.js", SCRIPT),
];

pub fn routes(demo: bool) -> Router<App> {
    let mut router = Router::new()
        .route("/console", get(async || Redirect::permanent("console/")))
        .route("/console/exponents.json", get(exponents));
    for (path, media_type, text) in FILES {
        let headers = [
            (header::CONTENT_TYPE, media_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router = router.route(path, get(async move || (headers, text)));
    }
    if demo { router.route("/admin/demo", get(demo_key)) } else { router }
}

/// A browser's own idea of a currency's decimals is not always ISO's, which the amounts are in.
async fn exponents() -> impl IntoResponse {
    let codes = iso_currency::Currency::iter().map(|currency| currency.code());
    let exponents: BTreeMap<_, _> =
        codes.map(|code| (code, Currency::stored(code).exponent())).collect();
    respond::json(StatusCode::OK, &exponents)
}

/// The demo shop plays the backend, so under `cartd dev` an operator may have the API key.
async fn demo_key(State(app): State<App>, _: Admin) -> impl IntoResponse {
    respond::json(StatusCode::OK, &serde_json::json!({ "api_key": app.config.api_keys[0] }))
}
