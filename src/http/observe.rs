//! Gives each request an id, counts it, and logs it.

use std::time::Instant;

use axum::http::{HeaderName, HeaderValue, Method, Request};
use axum::response::Response;
use compact_str::CompactString;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::problem::ForLog;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

#[derive(Clone, Copy, PartialEq)]
pub enum Area {
    Read,
    /// A read that may wait for a change, and whose time says nothing about speed.
    Wait,
    CartWrite,
    OrderWrite,
    /// The admin routes, the health checks and the console, which are served even under overload.
    Operations,
}

const AREA_NAMES: [&str; 5] = ["read", "wait", "cart_write", "order_write", "operations"];
const STATUS_NAMES: [&str; 4] = ["2xx", "3xx", "4xx", "5xx"];

pub struct Traffic {
    /// By area and by class of status. They are looked up once, so that a request takes no lock for it.
    requests: [[Counter; 4]; 5],
    durations: [Histogram; 5],
    pub connections: Gauge,
}

impl Traffic {
    pub fn new(registry: &mut Registry) -> Self {
        let requests = Family::<[(&str, &str); 2], Counter>::default();
        let durations =
            Family::<[(&str, &str); 1], _, fn() -> Histogram>::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.000_25, 2.0, 16))
            });
        let traffic = Self {
            requests: AREA_NAMES.map(|area| {
                STATUS_NAMES.map(|status| {
                    requests.get_or_create_owned(&[("area", area), ("status", status)])
                })
            }),
            durations: AREA_NAMES.map(|area| durations.get_or_create_owned(&[("area", area)])),
            connections: Gauge::default(),
        };
        registry.register("requests", "Requests that were answered", requests);
        registry.register(
            "request_duration_seconds",
            "From a request's head to its answer",
            durations,
        );
        registry.register("connections", "Open client connections", traffic.connections.clone());
        traffic
    }
}

/// A request that is being served. It holds copies, so that the buffer it came in can be freed.
pub struct Visit {
    pub area: Area,
    began: Instant,
    method: Method,
    path: CompactString,
    id: Option<CompactString>,
    trace_id: Option<CompactString>,
}

fn is_plain(id: &str) -> bool {
    id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._:@-".contains(&byte))
}

/// The trace id of a W3C `traceparent`.
fn trace_id(traceparent: &HeaderValue) -> Option<&str> {
    let id = traceparent.to_str().ok()?.split('-').nth(1)?;
    (id.len() == 32 && u128::from_str_radix(id, 16).is_ok_and(|id| id != 0)).then_some(id)
}

impl Visit {
    pub fn begin<B>(request: &Request<B>) -> Self {
        let path = request.uri().path();
        let area = match path.strip_prefix("/v1/") {
            None => Area::Operations,
            Some(_)
                if request.method().is_safe()
                    && super::live::preferred_wait(request.headers()).is_some() =>
            {
                Area::Wait
            }
            Some(_) if request.method().is_safe() || path == "/v1/quotes" => Area::Read,
            Some(rest) if rest.starts_with("orders") || rest.ends_with("/checkout") => {
                Area::OrderWrite
            }
            Some(_) => Area::CartWrite,
        };
        let id = request.headers().get(REQUEST_ID).and_then(|id| id.to_str().ok());
        Self {
            area,
            began: Instant::now(),
            method: request.method().clone(),
            path: path.into(),
            id: id.filter(|id| (1..=128).contains(&id.len()) && is_plain(id)).map(Into::into),
            trace_id: request.headers().get("traceparent").and_then(trace_id).map(Into::into),
        }
    }

    pub fn end(self, traffic: &Traffic, response: &mut Response) {
        let (status, seconds) = (response.status().as_u16(), self.began.elapsed().as_secs_f64());
        traffic.requests[self.area as usize][usize::from(status / 100).clamp(2, 5) - 2].inc();
        traffic.durations[self.area as usize].observe(seconds);

        let trace_id = self.trace_id.as_deref();
        let id = self.id.as_deref().or(trace_id).and_then(|id| HeaderValue::from_str(id).ok());
        let id = id.unwrap_or_else(|| rand::random::<u64>().into());
        // The query is left out, and the path is still escaped, so nothing private or unsafe is logged.
        let (request_id, method, path) =
            (id.to_str().unwrap_or_default(), self.method.as_str(), self.path.as_str());
        match response.extensions().get() {
            Some(ForLog(error)) => tracing::warn!(
                request_id,
                trace_id,
                method,
                path,
                status,
                seconds,
                error,
                "request failed"
            ),
            None => tracing::debug!(request_id, trace_id, method, path, status, seconds, "request"),
        }
        response.headers_mut().insert(REQUEST_ID, id);
    }
}
