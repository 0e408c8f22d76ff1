//! The console's static files. They hold no data: the page asks for the admin key.

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;

use super::auth::Admin;
use super::{App, respond};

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
    let mut router = Router::new().route("/console", get(async || Redirect::permanent("console/")));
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

/// The demo shop plays the backend, so under `cartd dev` an operator may have the API key.
async fn demo_key(State(app): State<App>, _: Admin) -> impl IntoResponse {
    respond::json(StatusCode::OK, &serde_json::json!({ "api_key": app.config.api_keys[0] }))
}
