//! A command with its Idempotency-Key, which makes a retry count once.

use compact_str::format_compact;

use super::command::Command;
use super::receipt::Receipt;
use super::records::{Key, Ledger, Need, Record, Ruling, Stop};
use super::refusal::Refusal;
use super::subject::Resource;
use crate::ledger::{Access, Entity};
use crate::values::Token;

/// A command, and the caller's name for this one use of it.
#[derive(Clone, Debug)]
pub struct Request {
    pub command: Command,
    pub idempotency: Option<Idempotency>,
    /// What its rule asked to have loaded outside the transaction.
    pub brought: Option<(Key, Record)>,
    /// Drawn once, so that deciding it again makes an order with the same id.
    pub random: u64,
}

#[derive(Clone, Debug)]
pub struct Idempotency {
    /// A digest of the key and of whose it is.
    pub key: Token,
    /// A digest of the request.
    pub fingerprint: Token,
}

impl Idempotency {
    /// For one part of a request that takes many transactions, so that each part counts once.
    pub fn part(&self, number: u64) -> Self {
        Self {
            key: format_compact!("{:.14}{number:08x}", self.key),
            fingerprint: self.fingerprint.clone(),
        }
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub resource: Resource,
    /// Whether the request made something new, such as an order.
    pub created: bool,
    pub replayed: bool,
}

impl From<Command> for Request {
    fn from(command: Command) -> Self {
        Self::new(command, None)
    }
}

impl Request {
    pub fn new(command: Command, idempotency: Option<Idempotency>) -> Self {
        Self { command, idempotency, brought: None, random: rand::random() }
    }

    pub fn needs(&self) -> Vec<Need> {
        let mut needs = self.command.needs();
        needs.extend(
            self.idempotency.as_ref().map(|given| (Receipt::key(&given.key), Access::Locked)),
        );
        needs
    }

    /// Carries the request out on the ledger, wholly or not at all.
    pub fn decide(&self, ledger: &mut Ledger) -> Ruling<Outcome> {
        ledger.random = self.random;
        if let Some((key, record)) = self.brought.clone() {
            ledger.load(key, Access::Fresh, Some(record));
        }
        let run = |ledger: &mut Ledger| {
            let (resource, created) = self.command.run(ledger)?;
            Ok(Outcome { resource, created, replayed: false })
        };
        ledger.atomically(|ledger| {
            let Some(Idempotency { key, fingerprint }) = &self.idempotency else {
                return run(ledger);
            };
            let locked = ledger.lock::<Receipt>(key)?;
            match &locked.record {
                Some(receipt) if receipt.fingerprint == *fingerprint => {
                    return self.replay(ledger, receipt);
                }
                Some(_) => return Err(Refusal::IdempotencyKeyReused.into()),
                None => {}
            }
            let outcome = run(ledger)?;
            let (order_id, detail) = match &outcome.resource {
                Resource::Order(id, ..) => (Some(id.clone()), None),
                Resource::Refund(number, ..) => (None, Some(format_compact!("{number}"))),
                Resource::Codes { seed, .. } => (None, Some(seed.clone())),
                _ => (None, None),
            };
            let (fingerprint, created) = (fingerprint.clone(), outcome.created);
            ledger.put(&locked, Receipt { fingerprint, order_id, created, detail });
            Ok(outcome)
        })
    }

    fn replay(&self, ledger: &Ledger, receipt: &Receipt) -> Ruling<Outcome> {
        let resource = match self.command.show_again(ledger, receipt) {
            // The request did succeed, even if what it made has since been withdrawn.
            None | Some(Err(Stop::Refused(_))) => Resource::Nothing,
            Some(shown) => shown?,
        };
        Ok(Outcome { resource, created: receipt.created, replayed: true })
    }
}
