//! The console's static files. They hold no data: the page asks for the admin key.

use axum::Router;

use super::App;

pub fn routes(_demo: bool) -> Router<App> {
    Router::new()
}
