//! The HTTP API.

mod auth;
mod balances;
mod batch;
mod body;
mod body_budget;
mod cache;
mod carts;
mod catalog;
mod customers;
mod demo;
mod discounts;
mod etag;
mod events;
mod health;
mod import;
mod limits;
mod lists;
mod live;
mod observe;
mod openapi;
mod orders;
mod pages;
mod params;
mod problem;
mod products;
mod quotes;
mod respond;
mod server;
mod shipping_and_tax;
mod shopper;
mod stock;
mod tokens;
mod views;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderName, HeaderValue, Method, header};
use ipnet::IpNet;
use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tower_http::cors::CorsLayer;
use utoipa_axum::router::OpenApiRouter;
use utoipa_swagger_ui::SwaggerUi;

pub use server::serve;
pub use tokens::JwtConfig;

use crate::engine::Engine;
use limits::RateLimit;
use problem::{Problem, RequestError};

pub struct Config {
    pub api_keys: Vec<String>,
    pub admin_keys: Vec<String>,
    /// The first signs, and all verify.
    pub guest_secrets: Vec<String>,
    pub jwt: Option<JwtConfig>,
    pub cors_origins: Vec<HeaderValue>,
    pub trusted_proxies: Vec<IpNet>,
    pub shopper_requests_per_minute: u32,
    pub guest_carts_per_minute: u32,
    pub wrong_codes_per_minute: u32,
    pub max_connections: usize,
    pub read_timeout: Duration,
    pub has_webhook: bool,
    /// Whether it serves the demo shop.
    pub demo: bool,
}

/// What every handler shares. It lasts as long as the process, which saves each request a count.
type App = &'static Shared;

struct Shared {
    engine: Arc<Engine>,
    config: Config,
    guests: tokens::Guests,
    shoppers: Option<tokens::Jwts>,
    shopper_limit: RateLimit,
    guest_limit: RateLimit,
    wrong_code_limit: RateLimit,
    body_budget: body_budget::BodyBudget,
    import_slot: Semaphore,
    /// Bounds the memory of batches, and the connections of erasures. The others wait.
    bulk_slots: Semaphore,
    /// Reads that wait may take three quarters of the connections.
    waiting_places: Semaphore,
    stopping: CancellationToken,
    traffic: observe::Traffic,
    registry: Registry,
}

impl Shared {
    fn new(engine: Arc<Engine>, mut config: Config) -> anyhow::Result<App> {
        let mut registry = Registry::with_prefix("cartd");
        engine.metrics.register(&mut registry);
        let failures = engine.background.failures.clone();
        registry.register(
            "background_failures",
            "Rounds of background work that failed, by task",
            failures,
        );
        Ok(Box::leak(Box::new(Self {
            guests: tokens::Guests::new(&config.guest_secrets),
            shoppers: config.jwt.take().map(tokens::Jwts::new).transpose()?,
            shopper_limit: RateLimit::per_minute(config.shopper_requests_per_minute),
            guest_limit: RateLimit::per_minute(config.guest_carts_per_minute),
            wrong_code_limit: RateLimit::per_minute(config.wrong_codes_per_minute),
            body_budget: Default::default(),
            import_slot: Semaphore::new(1),
            bulk_slots: Semaphore::new(4),
            waiting_places: Semaphore::new(config.max_connections * 3 / 4),
            stopping: CancellationToken::new(),
            traffic: observe::Traffic::new(&mut registry),
            registry,
            engine,
            config,
        })))
    }
}

fn router(app: App) -> Router {
    let wrong_method = async || Problem::from(RequestError::MethodNotAllowed);
    let storefront = carts::routes()
        .merge(orders::routes())
        .merge(balances::storefront_routes())
        .merge(products::routes())
        .merge(quotes::storefront_routes());
    let (storefront, storefront_paths) = storefront.split_for_parts();
    // Before the layer, which must see a preflight although no route takes OPTIONS.
    let mut storefront = storefront.method_not_allowed_fallback(wrong_method);
    if !app.config.cors_origins.is_empty() {
        storefront = storefront.layer(cors(&app.config.cors_origins));
    }
    let (router, paths) = OpenApiRouter::with_openapi(storefront_paths)
        .merge(catalog::routes())
        .merge(stock::routes())
        .merge(discounts::routes())
        .merge(balances::admin_routes())
        .merge(orders::admin_routes())
        .merge(customers::routes())
        .merge(batch::routes())
        .merge(shipping_and_tax::routes())
        .merge(quotes::admin_routes())
        .merge(import::routes())
        .merge(lists::routes())
        .merge(events::routes())
        .merge(cache::routes())
        .merge(health::routes())
        .split_for_parts();
    router
        .merge(pages::routes())
        .merge(if app.config.demo { demo::routes() } else { Router::new() })
        .merge(SwaggerUi::new("/docs/files").url("/openapi.json", openapi::complete(paths)))
        .fallback(async || Problem::from(RequestError::NoSuchRoute))
        .method_not_allowed_fallback(wrong_method)
        .merge(storefront)
        .with_state(app)
}

fn cors(origins: &[HeaderValue]) -> CorsLayer {
    let named = HeaderName::from_static;
    CorsLayer::new()
        .allow_origin(origins.to_vec())
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE])
        .allow_headers([
            header::AUTHORIZATION,
            header::CONTENT_TYPE,
            header::IF_MATCH,
            header::IF_NONE_MATCH,
            body::IDEMPOTENCY_KEY,
            live::PREFER,
            observe::REQUEST_ID,
            named("traceparent"),
            named("tracestate"),
        ])
        .expose_headers([
            header::ETAG,
            header::RETRY_AFTER,
            header::CACHE_STATUS,
            respond::REPLAYED,
            live::PREFERENCE_APPLIED,
            observe::REQUEST_ID,
        ])
        .max_age(Duration::from_secs(7200))
}
