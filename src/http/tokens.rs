//! The tokens that shoppers hold: ours for guests, and the shop's own JWTs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_lc_rs::hmac;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header, Validation};
use parking_lot::RwLock;
use serde_json::Value;

use super::auth::unauthorized;
use super::problem::{Answer, Problem, RequestError};
use super::shopper::Shopper;
use crate::json::{Json, may_hide_json};
use crate::outbound;
use crate::values::{CartId, Group, Token, digest};

/// Signs and checks guest tokens. A token is the cart's id and a signature, so nothing is stored.
pub struct Guests(Vec<hmac::Key>);

impl Guests {
    pub fn new(secrets: &[String]) -> Self {
        Self(
            secrets
                .iter()
                .map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()))
                .collect(),
        )
    }

    pub fn issue(&self) -> Option<(CartId, String)> {
        let id = format!("{}{:032x}", CartId::GUEST_PREFIX, rand::random::<u128>());
        let token =
            format!("{id}.{}", const_hex::encode(hmac::sign(self.0.first()?, id.as_bytes())));
        Some((CartId::stored(id), token))
    }

    pub fn verify(&self, token: &str) -> Option<CartId> {
        let (id, signature) =
            token.split_once('.').filter(|(id, _)| id.starts_with(CartId::GUEST_PREFIX))?;
        let signature: [u8; 32] = const_hex::decode_to_array(signature).ok()?;
        self.0
            .iter()
            .any(|key| hmac::verify(key, id.as_bytes(), &signature).is_ok())
            .then(|| CartId::stored(id))
    }
}

pub struct JwtConfig {
    pub jwks_url: Option<reqwest::Url>,
    pub secrets: Vec<String>,
    pub issuer: String,
    pub audience: String,
    /// The claim that must be `audience`, or list it.
    pub audience_claim: String,
    /// The claim that names the cart.
    pub cart_claim: String,
    /// The claim that names the customer group, if one does.
    pub group_claim: Option<String>,
}

const LEEWAY_SECONDS: u64 = 5;
/// How long a token is taken on trust once it was checked, and a key once it was fetched.
const RECHECK_AFTER: Duration = Duration::from_secs(60);
/// Tokens with made-up key ids must not turn into a flood of fetches.
const FETCH_AT_MOST_EVERY: Duration = Duration::from_secs(2);
const FETCH_DEADLINE: Duration = Duration::from_secs(3);

pub struct Jwts {
    config: JwtConfig,
    secrets: Vec<DecodingKey>,
    client: reqwest::Client,
    key_set: RwLock<Option<Arc<KeySet>>>,
    last_fetch: tokio::sync::Mutex<Option<Instant>>,
    /// A signature takes far longer to check than a cart takes to read.
    verified: quick_cache::sync::Cache<Token, (Shopper, Instant)>,
}

struct KeySet {
    keys: Vec<(Option<String>, DecodingKey)>,
    fetched_at: Instant,
}

impl Jwts {
    pub fn new(config: JwtConfig) -> anyhow::Result<Self> {
        Ok(Self {
            secrets: config
                .secrets
                .iter()
                .map(|secret| DecodingKey::from_secret(secret.as_bytes()))
                .collect::<Result<_, _>>()?,
            client: outbound::client(FETCH_DEADLINE).build()?,
            key_set: RwLock::default(),
            last_fetch: Default::default(),
            verified: quick_cache::sync::Cache::new(100_000),
            config,
        })
    }

    pub async fn verify(&self, token: &str) -> Answer<Shopper> {
        let token_digest = digest(&[token.as_bytes()]);
        if let Some((shopper, _)) =
            self.verified.get(&token_digest).filter(|(_, until)| Instant::now() < *until)
        {
            return Ok(shopper);
        }
        let claims = Box::pin(self.claims(token)).await?;
        let name = &self.config.cart_claim;
        let cart = claims
            .get(name)
            .map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        let cart = CartId::parse(&cart.filter(|_| !claims[name].is_null()).unwrap_or_default())
            .map_err(|rule| {
                unauthorized(format!("the token's \"{name}\" must name a cart, and {rule}"))
            })?;
        let shopper = Shopper { cart, group: self.group(&claims)? };
        let seconds_left = (claims["exp"].as_f64().unwrap_or_default() as u64)
            .saturating_sub(jsonwebtoken::get_current_timestamp());
        self.verified.insert(
            token_digest,
            (
                shopper.clone(),
                Instant::now() + RECHECK_AFTER.min(Duration::from_secs(seconds_left)),
            ),
        );
        Ok(shopper)
    }

    pub fn names_groups(&self) -> bool {
        self.config.group_claim.is_some()
    }

    /// Of a list, the first.
    fn group(&self, claims: &Value) -> Answer<Option<Group>> {
        let Some(name) = &self.config.group_claim else { return Ok(None) };
        let claim = if claims[name].is_array() { &claims[name][0] } else { &claims[name] };
        if claim.is_null() || claim == "" {
            return Ok(None);
        }
        Group::parse(claim.as_str().unwrap_or_default()).map(Some).map_err(|rule| {
            unauthorized(format!("the token's \"{name}\" must name a group, and {rule}"))
        })
    }

    async fn claims(&self, token: &str) -> Answer<Value> {
        let header =
            header_of(token).ok_or_else(|| unauthorized("this is not a valid key or token"))?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.config.issuer]);
        validation.validate_aud = false;
        validation.set_required_spec_claims(&["exp", "iss"]);
        validation.validate_nbf = true;
        validation.leeway = LEEWAY_SECONDS;

        // The token picks the algorithm, so a published key must never be used as a secret.
        let key_set;
        let keys: Vec<_> = if header.alg.family() == AlgorithmFamily::Hmac {
            self.secrets.iter().collect()
        } else {
            key_set = self.key_set_for(&header).await?;
            key_set.iter().flat_map(|key_set| key_set.matching(&header)).collect()
        };
        let mut reason = "no known key signed it".to_owned();
        for key in keys {
            use jsonwebtoken::errors::ErrorKind;
            reason = match jsonwebtoken::decode::<Json>(token, key, &validation)
                .map_err(jsonwebtoken::errors::Error::into_kind)
            {
                Ok(decoded) => match self.wrong_audience(&decoded.claims.0) {
                    Some(reason) => reason,
                    None => return Ok(decoded.claims.0),
                },
                Err(ErrorKind::ExpiredSignature) => "it has expired".into(),
                Err(ErrorKind::ImmatureSignature) => "its time has not begun".into(),
                Err(ErrorKind::InvalidIssuer) => "it is from another issuer".into(),
                Err(ErrorKind::MissingRequiredClaim(claim)) => format!("it has no \"{claim}\""),
                Err(_) => reason,
            };
        }
        Err(unauthorized(format!("the token is refused: {reason}")))
    }

    fn wrong_audience(&self, claims: &Value) -> Option<String> {
        let JwtConfig { audience, audience_claim, .. } = &self.config;
        match &claims[audience_claim] {
            Value::Null => Some(format!("it has no \"{audience_claim}\"")),
            Value::String(named) if named == audience => None,
            Value::Array(listed) if listed.iter().any(|named| named == audience) => None,
            _ => Some("it is for another audience".into()),
        }
    }

    /// Fetches the keys again if they are old or lack the token's. If that fails, the old ones serve.
    async fn key_set_for(&self, header: &Header) -> Answer<Option<Arc<KeySet>>> {
        let Some(url) = &self.config.jwks_url else { return Ok(None) };
        let known = || self.key_set.read().clone();
        let with_key = known().filter(|key_set| key_set.matching(header).next().is_some());
        let mut last_fetch = match with_key {
            Some(key_set) if key_set.fetched_at.elapsed() < RECHECK_AFTER => {
                return Ok(Some(key_set));
            }
            Some(key_set) => match self.last_fetch.try_lock() {
                Ok(last_fetch) => last_fetch,
                Err(_) => return Ok(Some(key_set)),
            },
            None => self.last_fetch.lock().await,
        };
        if last_fetch.is_none_or(|at| at.elapsed() >= FETCH_AT_MOST_EVERY) {
            match self.fetch(url).await {
                Ok(key_set) => *self.key_set.write() = Some(Arc::new(key_set)),
                Err(error) => {
                    tracing::warn!(
                        error = outbound::explain(error),
                        "cannot fetch the keys at CARTD_JWKS_URL"
                    )
                }
            }
            *last_fetch = Some(Instant::now());
        }
        known().map(Some).ok_or_else(|| {
            Problem::because(RequestError::ServiceUnavailable, "no keys from CARTD_JWKS_URL yet")
        })
    }

    async fn fetch(&self, url: &reqwest::Url) -> reqwest::Result<KeySet> {
        #[derive(serde::Deserialize)]
        struct Published {
            keys: Vec<Value>,
        }
        let published: Published =
            self.client.get(url.clone()).send().await?.error_for_status()?.json().await?;
        // Key by key, so that one of a kind we do not know spoils no other.
        let keys = published.keys.into_iter().filter_map(|key| {
            let key: Jwk = serde_json::from_value(key).ok()?;
            Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?))
        });
        Ok(KeySet { keys: keys.collect(), fetched_at: Instant::now() })
    }
}

/// The library reads the fields that it does not know as `Value`, before it checks the signature.
fn header_of(token: &str) -> Option<Header> {
    let json = URL_SAFE_NO_PAD.decode(token.split('.').next()?).ok()?;
    serde_json::from_str(str::from_utf8(&json).ok().filter(|json| !may_hide_json(json))?).ok()
}

impl KeySet {
    fn matching<'a>(&'a self, header: &'a Header) -> impl Iterator<Item = &'a DecodingKey> {
        self.keys
            .iter()
            .filter(|(id, _)| header.kid.is_none() || *id == header.kid)
            .map(|(_, key)| key)
    }
}
