//! Sends each event to the shop, in order and at least once, signed as Standard Webhooks.

use std::time::{Duration, Instant};

use crate::engine::{Engine, Result};
use crate::outbound;
use crate::retry::Backoff;
use crate::shop::event::Event;
use crate::store::events::NumberedEvent;
use crate::values::digest;

const RETRY: Backoff =
    Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(20) };
const DEADLINE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(200);
const PAGE: usize = 500;

pub struct Webhook {
    url: reqwest::Url,
    /// Each signs, so that a receiver can move from one secret to the next at its own pace.
    signers: Vec<standardwebhooks::Webhook>,
    client: reqwest::Client,
    /// The types of event that are sent.
    types: Vec<String>,
}

impl Webhook {
    /// Each of `wanted` is a type, or the start of some, as in `order.*`. With none, all are sent.
    pub fn new(
        url: reqwest::Url,
        secrets: &[&str],
        wanted: &[&str],
    ) -> std::result::Result<Self, String> {
        let fits = |name: &str, pattern: &str| {
            pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
        };
        if let Some(unknown) =
            wanted.iter().find(|pattern| !Event::types().any(|name| fits(&name, pattern)))
        {
            let known = Vec::from_iter(Event::types()).join(", ");
            return Err(format!("CARTD_WEBHOOK_EVENTS has {unknown}, and the types are {known}"));
        }
        let types = Event::types()
            .filter(|name| wanted.is_empty() || wanted.iter().any(|pattern| fits(name, pattern)));
        let types = types.collect();
        let signers = secrets.iter().map(|secret| {
            let base64 = secret.trim_start_matches("whsec_").trim_end_matches('=');
            standardwebhooks::Webhook::new(secret).ok().filter(|_| base64.len() * 3 / 4 >= 24)
        });
        let signers = signers.collect::<Option<Vec<_>>>().filter(|signers| !signers.is_empty());
        let signers = signers.ok_or(
            "CARTD_WEBHOOK_SECRET must be whsec_ and then at least 24 random bytes in base64",
        )?;
        let client = outbound::client(DEADLINE).redirect(reqwest::redirect::Policy::none()).build();
        Ok(Self { url, signers, types, client: client.map_err(|error| error.to_string())? })
    }

    async fn send(&self, event: &NumberedEvent) -> std::result::Result<(), String> {
        let body = serde_json::to_vec(event).map_err(|error| error.to_string())?;
        // Not the event's number alone, which starts again if the database is restored.
        let id = format!("evt_{}_{}", event.id, digest(&[&body]));
        let now = jiff::Timestamp::now().as_second();
        let signatures: Vec<_> =
            self.signers.iter().filter_map(|signer| signer.sign(&id, now, &body).ok()).collect();
        let request = self
            .client
            .post(self.url.clone())
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", now)
            .header("webhook-signature", signatures.join(" "))
            .body(body);
        let status = request.send().await.map_err(outbound::explain)?.status();
        if status.is_success() { Ok(()) } else { Err(format!("the receiver answered {status}")) }
    }
}

pub async fn deliver_events(engine: &Engine, webhook: &Webhook) -> Result<()> {
    loop {
        let cursors = engine.store.session().await?.event_cursors().await?;
        let (events, last) =
            super::feed::events(engine, Some(cursors.delivered.max(cursors.deleted)), PAGE).await?;
        if events.is_empty() {
            tokio::time::sleep(POLL).await;
        }
        let mut marked_at = Instant::now();
        for event in &events {
            let mut failures = 0;
            while webhook.types.contains(&event.r#type)
                && let Err(error) = webhook.send(event).await
            {
                tracing::warn!(event = event.id, error, "a webhook failed, and will be sent again");
                engine.metrics.webhook_failures.inc();
                failures += 1;
                RETRY.wait(failures).await;
            }
            if event.id == last || marked_at.elapsed() > POLL {
                engine.store.session().await?.mark_delivered(event.id).await?;
                marked_at = Instant::now();
            }
        }
    }
}
