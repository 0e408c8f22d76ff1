//! The settings, and the checks that they pass before anything starts.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, value_parser};
use ipnet::IpNet;
use rustix::process::{Resource, Rlimit};

use crate::cache::Cache;
use crate::engine::{self, Engine};
use crate::http::{self, JwtConfig};
use crate::jobs::{Chores, webhook::Webhook};
use crate::store::Store;
use crate::values::{Country, Currency};

const MIN_KEY_BYTES: usize = 16;
const MIN_JWT_SECRET_BYTES: usize = 32;

#[derive(Args)]
#[command(next_help_heading = "Servers")]
pub struct Servers {
    /// mysql://user:password@host:3306/database, with ?ssl-mode=VERIFY_IDENTITY for TLS
    #[arg(long, env = "CARTD_MYSQL_URL", hide_env_values = true)]
    pub mysql_url: String,
    /// redis://host:6379, redis+sentinel://host:port,host:port/name or
    /// redis+cluster://host:port,host:port, with rediss for TLS
    #[arg(long, env = "CARTD_REDIS_URL", hide_env_values = true)]
    pub redis_url: String,
    /// A PEM file with the authority that signed MySQL's certificate. It turns TLS on
    #[arg(long, env = "CARTD_MYSQL_CA")]
    pub mysql_ca: Option<PathBuf>,
    /// A PEM file with the authority that signed Redis's certificate
    #[arg(long, env = "CARTD_REDIS_CA")]
    pub redis_ca: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Shop")]
pub struct Shop {
    /// The currency of new carts, and of imported prices that name none
    #[arg(long, env = "CARTD_CURRENCY", default_value = "USD", value_parser = Currency::parse)]
    currency: Currency,
    /// The destination of a cart that has not set one, such as DE
    #[arg(long, env = "CARTD_COUNTRY")]
    pub country: Option<String>,
    /// How long a cart lies idle before it is erased
    #[arg(long, env = "CARTD_CART_TTL", default_value = "30d", value_parser = duration)]
    cart_ttl: Duration,
    /// How many transactions of cart writes run at once, and how many of orders
    #[arg(long, env = "CARTD_WRITE_LANES", default_value_t = 2, value_parser = value_parser!(u8).range(1..=8))]
    write_lanes: u8,
    /// The most memory for this instance's copy of the catalog. A million plain products fit in 384
    #[arg(long, env = "CARTD_CATALOG_MB", default_value_t = 384, value_parser = value_parser!(u16).range(1..))]
    catalog_mb: u16,
}

impl Servers {
    /// `role` tells this process from others on the same host.
    pub fn engine(&self, shop: Shop, role: &str) -> Result<Arc<Engine>> {
        let read = |path: &PathBuf| {
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        // The driver reads this one itself, with an error that does not name the file.
        self.mysql_ca.as_ref().map(read).transpose()?;
        let store = Store::new(&self.mysql_url, self.mysql_ca.as_deref())?;
        let cache = Cache::new(&self.redis_url, self.redis_ca.as_ref().map(read).transpose()?)?;
        let country = given(&shop.country).map(Country::parse).transpose();
        let country = country.map_err(|rule| anyhow!("CARTD_COUNTRY: {rule}"))?;
        let instance = format!("{}:{role}", gethostname::gethostname().display());
        Ok(Engine::new(
            store,
            cache,
            engine::Config {
                currency: shop.currency,
                country,
                cart_ttl: shop.cart_ttl,
                instance,
                write_lanes: shop.write_lanes.into(),
                catalog_bytes: u64::from(shop.catalog_mb) << 20,
            },
        ))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Service")]
pub struct Service {
    #[arg(long, env = "CARTD_LISTEN", default_value = "127.0.0.1:8080")]
    pub listen: SocketAddr,
    /// Opens /v1. To rotate any key or secret, give the new and the old with a comma between
    #[arg(
        long,
        env = "CARTD_API_KEY",
        hide_env_values = true,
        default_value = "",
        hide_default_value = true
    )]
    pub api_key: String,
    /// Opens /admin and /metrics
    #[arg(
        long,
        env = "CARTD_ADMIN_KEY",
        hide_env_values = true,
        default_value = "",
        hide_default_value = true
    )]
    pub admin_key: String,
    /// Signs the tokens of guest carts. Without it there are none
    #[arg(
        long,
        env = "CARTD_GUEST_SECRET",
        hide_env_values = true,
        default_value = "",
        hide_default_value = true
    )]
    pub guest_secret: String,

    /// Where the keys that sign shoppers' JWTs are published
    #[arg(long, env = "CARTD_JWKS_URL", hide_env_values = true)]
    jwks_url: Option<String>,
    /// The secret that signs shoppers' JWTs, if it is shared
    #[arg(
        long,
        env = "CARTD_JWT_SECRET",
        hide_env_values = true,
        default_value = "",
        hide_default_value = true
    )]
    jwt_secret: String,
    /// The "iss" that a JWT must have
    #[arg(long, env = "CARTD_JWT_ISSUER")]
    jwt_issuer: Option<String>,
    /// The audience that a JWT must have
    #[arg(long, env = "CARTD_JWT_AUDIENCE")]
    jwt_audience: Option<String>,
    /// The claim that holds the audience, such as "client_id" for Cognito or "azp" for Clerk
    #[arg(long, env = "CARTD_JWT_AUDIENCE_CLAIM", default_value = "aud")]
    jwt_audience_claim: String,
    /// The claim that names a shopper's cart
    #[arg(long, env = "CARTD_JWT_CART_CLAIM", default_value = "sub")]
    jwt_cart_claim: String,
    /// The claim that names a shopper's customer group
    #[arg(long, env = "CARTD_JWT_GROUP_CLAIM")]
    jwt_group_claim: Option<String>,

    /// The origins whose pages may call /v1, such as https://shop.example, with commas between
    #[arg(long, env = "CARTD_CORS_ORIGINS", default_value = "", hide_default_value = true)]
    cors_origins: String,
    /// The networks whose X-Forwarded-For is believed, with commas between
    #[arg(
        long,
        env = "CARTD_TRUSTED_PROXIES",
        default_value = "127.0.0.0/8,::1/128,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,fc00::/7"
    )]
    trusted_proxies: String,
    /// Requests a minute for each shopper
    #[arg(long, env = "CARTD_SHOPPER_RATE", default_value_t = 600, value_parser = value_parser!(u32).range(1..))]
    shopper_rate: u32,
    /// New guest carts a minute for each client address
    #[arg(long, env = "CARTD_GUEST_RATE", default_value_t = 60, value_parser = value_parser!(u32).range(1..))]
    guest_rate: u32,
    /// Wrong discount codes a minute for each cart and each shopper's address
    #[arg(long, env = "CARTD_WRONG_CODE_RATE", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    wrong_code_rate: u32,
    /// Past this many connections, /v1 answers 503
    #[arg(long, env = "CARTD_MAX_CONNECTIONS", default_value_t = 10_000, value_parser = value_parser!(u32).range(1..))]
    max_connections: u32,
    /// How long to wait for a request's head, for its body, and between requests
    #[arg(long, env = "CARTD_READ_TIMEOUT", default_value = "15s", value_parser = duration)]
    read_timeout: Duration,

    /// How long a cart with lines lies idle before cart.abandoned
    #[arg(long, env = "CARTD_ABANDON_AFTER", default_value = "1h", value_parser = duration)]
    abandon_after: Duration,
    /// How long events are kept
    #[arg(long, env = "CARTD_EVENT_TTL", default_value = "30d", value_parser = duration)]
    event_ttl: Duration,
    /// Where each event is posted
    #[arg(long, env = "CARTD_WEBHOOK_URL", hide_env_values = true)]
    webhook_url: Option<String>,
    /// The types of event to post, such as order.*,stock.short. All if left out
    #[arg(long, env = "CARTD_WEBHOOK_EVENTS", default_value = "", hide_default_value = true)]
    webhook_events: String,
    /// Signs the webhooks: whsec_ and then base64
    #[arg(
        long,
        env = "CARTD_WEBHOOK_SECRET",
        hide_env_values = true,
        default_value = "",
        hide_default_value = true
    )]
    webhook_secret: String,
}

fn duration(text: &str) -> Result<Duration> {
    const LONGEST: Duration = Duration::from_secs(50 * 365 * 24 * 3600);
    let duration = humantime::parse_duration(text)?;
    ensure!(
        (Duration::from_secs(1)..=LONGEST).contains(&duration),
        "it must be from a second to 50 years"
    );
    Ok(duration)
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn secrets(name: &str, text: &str, min_bytes: usize) -> Result<Vec<String>> {
    const ADVICE: &str = "make one with: openssl rand -hex 24";
    for secret in list(text) {
        let letters: String = secret.to_lowercase().matches(char::is_alphabetic).collect();
        ensure!(!letters.contains("changeme"), "{name} is still the example: {ADVICE}");
        ensure!(
            secret.len() >= min_bytes,
            "{name} is shorter than {min_bytes} characters: {ADVICE}"
        );
    }
    Ok(list(text).map(Into::into).collect())
}

fn keys(name: &str, text: &str) -> Result<Vec<String>> {
    let keys = secrets(name, text, MIN_KEY_BYTES)?;
    ensure!(!keys.is_empty(), "{name} is not set: make one with: openssl rand -hex 24");
    ensure!(
        keys.concat().bytes().all(|byte| byte.is_ascii_graphic()),
        "{name} must be ASCII with no spaces, to fit in a header"
    );
    Ok(keys)
}

/// An empty setting is one that is not set.
fn given(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().filter(|text| !text.is_empty())
}

fn web_url(name: &str, text: &str) -> Result<reqwest::Url> {
    let url = reqwest::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.with_context(|| format!("{name} must be a URL that starts with https:// or http://"))
}

/// Raises the limit on open files as far as it goes, and keeps the connections inside it.
fn fit_connections(wanted: u32) -> usize {
    const OTHER_FILES: u64 = 512;
    let Rlimit { current, maximum } = rustix::process::getrlimit(Resource::Nofile);
    let needed = u64::from(wanted) + OTHER_FILES;
    let target = maximum.unwrap_or(needed).min(needed).max(current.unwrap_or(needed));
    let raised =
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: Some(target), maximum });
    let files = if raised.is_ok() { target } else { current.unwrap_or(needed) };
    let connections = files.min(needed).saturating_sub(OTHER_FILES).max(1);
    if connections < wanted.into() {
        tracing::warn!(connections, "the limit on open files is below CARTD_MAX_CONNECTIONS");
    }
    connections as usize
}

impl Service {
    pub fn check(&self, demo: bool) -> Result<(http::Config, Chores)> {
        let (api_keys, admin_keys) =
            (keys("CARTD_API_KEY", &self.api_key)?, keys("CARTD_ADMIN_KEY", &self.admin_key)?);
        ensure!(
            !api_keys.iter().any(|key| admin_keys.contains(key)),
            "CARTD_API_KEY and CARTD_ADMIN_KEY must differ"
        );
        let origin = |text| {
            Ok(web_url("each of CARTD_CORS_ORIGINS", text)?
                .origin()
                .ascii_serialization()
                .try_into()?)
        };
        let network = |text: &str| {
            let network =
                text.parse().or_else(|_| text.parse::<std::net::IpAddr>().map(IpNet::from));
            network.map_err(|_| {
                anyhow!("CARTD_TRUSTED_PROXIES has {text}, which is not an address or a network")
            })
        };
        let config = http::Config {
            api_keys,
            admin_keys,
            guest_secrets: secrets("CARTD_GUEST_SECRET", &self.guest_secret, MIN_KEY_BYTES)?,
            jwt: self.jwt()?,
            cors_origins: list(&self.cors_origins).map(origin).collect::<Result<_>>()?,
            trusted_proxies: list(&self.trusted_proxies).map(network).collect::<Result<_>>()?,
            shopper_requests_per_minute: self.shopper_rate,
            guest_carts_per_minute: self.guest_rate,
            wrong_codes_per_minute: self.wrong_code_rate,
            max_connections: fit_connections(self.max_connections),
            read_timeout: self.read_timeout.min(Duration::from_secs(24 * 3600)),
            has_webhook: given(&self.webhook_url).is_some(),
            demo,
        };
        let webhook = given(&self.webhook_url).map(|url| {
            let [secrets, types] =
                [&self.webhook_secret, &self.webhook_events].map(|text| Vec::from_iter(list(text)));
            Webhook::new(web_url("CARTD_WEBHOOK_URL", url)?, &secrets, &types)
                .map_err(anyhow::Error::msg)
        });
        Ok((
            config,
            Chores {
                abandon_after: self.abandon_after,
                keep_events: self.event_ttl,
                webhook: webhook.transpose()?,
            },
        ))
    }

    fn jwt(&self) -> Result<Option<JwtConfig>> {
        let secrets = secrets("CARTD_JWT_SECRET", &self.jwt_secret, MIN_JWT_SECRET_BYTES)?;
        let jwks_url =
            given(&self.jwks_url).map(|url| web_url("CARTD_JWKS_URL", url)).transpose()?;
        match (
            jwks_url.is_some() || !secrets.is_empty(),
            given(&self.jwt_issuer),
            given(&self.jwt_audience),
        ) {
            (false, None, None) => Ok(None),
            (true, Some(issuer), Some(audience)) => Ok(Some(JwtConfig {
                jwks_url,
                secrets,
                issuer: issuer.into(),
                audience: audience.into(),
                audience_claim: self.jwt_audience_claim.clone(),
                cart_claim: self.jwt_cart_claim.clone(),
                group_claim: given(&self.jwt_group_claim).map(Into::into),
            })),
            _ => bail!(
                "JWTs need CARTD_JWT_ISSUER, CARTD_JWT_AUDIENCE, and CARTD_JWKS_URL or CARTD_JWT_SECRET"
            ),
        }
    }
}
