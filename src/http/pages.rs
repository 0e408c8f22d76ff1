//! The static files of the console and the API reference. They hold no data.

use axum::Router;
use axum::http::header;
use axum::response::Redirect;
use axum::routing::get;

use super::App;

/// Nothing inline runs, so text from a shop's data cannot become a script even by mistake.
const POLICY: &str =
    "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; form-action 'none'";

/// Serves the named files of `$folder` under `$prefix`.
macro_rules! files {
    ($prefix:literal from $folder:literal: $($name:literal)*) => {
        $crate::http::pages::serve($prefix, &[$(($name, include_str!(concat!($folder, "/", $name)))),*])
    };
}
pub(super) use files;

pub fn routes() -> Router<App> {
    let console = files!("console" from "console":
        "index.html" "console.css" "actions.js" "api.js" "balances.js" "cache.js" "customers.js"
        "discounts.js" "dom.js" "editor.js" "fields.js" "loading.js" "main.js" "orders.js"
        "overview.js" "prices.js" "products.js" "shipping-and-tax.js");
    let client = files!("js" from "../../clients/js":
        "index.js" "backend.js" "connection.js" "money.js" "notices.js" "shopper.js");
    console
        .merge(client)
        .merge(files!("docs" from "reference": "index.html" "main.js" "reference.css"))
}

pub fn serve(prefix: &'static str, files: &[(&str, &'static str)]) -> Router<App> {
    let mut router = Router::new();
    for (name, text) in files.iter().copied() {
        let (name, media_type) = match name.rsplit('.').next() {
            Some("html") => ("", "text/html; charset=utf-8"),
            Some("css") => (name, "text/css; charset=utf-8"),
            _ => (name, "text/javascript; charset=utf-8"),
        };
        let headers = [
            (header::CONTENT_TYPE, media_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router = router.route(&format!("/{prefix}/{name}"), get(async move || (headers, text)));
        if name.is_empty() {
            router = router.route(
                &format!("/{prefix}"),
                get(async move || Redirect::permanent(&format!("{prefix}/"))),
            );
        }
    }
    router
}
