//! What the calls that cartd makes to the shop's own servers have in common.

use std::time::Duration;

/// Some firewalls block a request that has no User-Agent.
pub fn client(timeout: Duration) -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("cartd/", env!("CARGO_PKG_VERSION")))
        .timeout(timeout)
}

/// Why a call failed, down to its first cause. The URL is left out, because it may hold a secret.
pub fn explain(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::new(error.without_url()))
}
