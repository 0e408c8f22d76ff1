//! Rate limits, counted by each instance for itself.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use ipnet::IpNet;

use super::App;
use super::problem::{Answer, Problem, RequestError};

const WINDOW_NANOS: u64 = 60_000_000_000;

/// A leaky bucket for each name, in bounded memory. Unlike the usual limiters it can give a
/// token back, so that guesses are counted before they run and only the wrong ones stay counted.
pub struct RateLimit {
    cost_nanos: u64,
    started: Instant,
    /// When each bucket will be empty again.
    empty_at: quick_cache::sync::Cache<String, Arc<AtomicU64>>,
}

impl RateLimit {
    pub fn per_minute(count: u32) -> Self {
        let cost_nanos = WINDOW_NANOS / u64::from(count.max(1));
        Self {
            cost_nanos,
            started: Instant::now(),
            empty_at: quick_cache::sync::Cache::new(100_000),
        }
    }

    pub fn spend(&self, name: &str, what: &'static str) -> Answer<()> {
        let Ok(bucket) = self
            .empty_at
            .get_or_insert_with(name, || Ok::<_, std::convert::Infallible>(Arc::default()));
        let now = self.started.elapsed().as_nanos() as u64;
        let fuller = |empty_at: u64| empty_at.max(now) + self.cost_nanos;
        match bucket.try_update(Relaxed, Relaxed, |empty_at| {
            Some(fuller(empty_at)).filter(|at| *at <= now + WINDOW_NANOS)
        }) {
            Ok(_) => Ok(()),
            Err(empty_at) => {
                let retry_after =
                    Duration::from_nanos(fuller(empty_at) - now - WINDOW_NANOS).as_secs() + 1;
                Err(RequestError::RateLimited { what, retry_after }.into())
            }
        }
    }

    pub fn refund(&self, name: &str) {
        if let Some(bucket) = self.empty_at.get(name) {
            let _ = bucket
                .try_update(Relaxed, Relaxed, |empty_at| empty_at.checked_sub(self.cost_nanos));
        }
    }
}

/// The address of the connection's other end.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

/// Names the network that a request came from. It has a space, so it is never a cart's id.
pub struct Client(pub String);

impl FromRequestParts<App> for Client {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Answer<Self> {
        let Peer(peer) = *parts.extensions.get().ok_or(RequestError::Internal)?;
        let network = client_network(peer, &parts.headers, &app.config.trusted_proxies);
        Ok(Self(format!("network {network}")))
    }
}

/// Each proxy appends the address that it saw. Anything before the first one that we do not trust
/// is the client's own word.
fn client_network(peer: IpAddr, headers: &HeaderMap, trusted: &[IpNet]) -> String {
    let lines = headers.get_all("x-forwarded-for").iter().rev();
    let mut hops =
        lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b',')).map_while(|hop| {
            let hop = str::from_utf8(hop).ok()?.trim();
            hop.parse().ok().or_else(|| hop.parse().ok().map(|address: SocketAddr| address.ip()))
        });
    let mut client = peer.to_canonical();
    while trusted.iter().any(|network| network.contains(&client))
        && let Some(hop) = hops.next()
    {
        client = hop.to_canonical();
    }
    match client {
        IpAddr::V4(address) => format!("{address}/32"),
        // One subscriber has a whole /64.
        IpAddr::V6(address) => format!("{}/64", Ipv6Addr::from_bits(address.to_bits() >> 64 << 64)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_trusted_proxies_are_believed() {
        let trusted = ["10.0.0.0/8".parse().unwrap()];
        for (peer, forwarded, client) in [
            ("203.0.113.9", "198.51.100.1", "203.0.113.9/32"),
            ("10.0.0.1", "198.51.100.1, 203.0.113.9", "203.0.113.9/32"),
            ("10.0.0.1", "made up, 203.0.113.9:4711, 10.0.0.2", "203.0.113.9/32"),
            ("::ffff:10.0.0.1", "2001:db8:1:2:3::4", "2001:db8:1:2::/64"),
            ("10.0.0.1", "203.0.113.9, nonsense", "10.0.0.1/32"),
        ] {
            let headers = HeaderMap::from_iter([(
                "x-forwarded-for".parse().unwrap(),
                forwarded.parse().unwrap(),
            )]);
            assert_eq!(
                client_network(peer.parse().unwrap(), &headers, &trusted),
                client,
                "{forwarded}"
            );
        }
    }
}
