//! Erases a customer. If it is cut short, running it again does the rest.

use std::sync::Arc;

use crate::engine::{Engine, Error, Result};
use crate::shop::command::{Command, OrderChange};
use crate::shop::records::{Key, Kind};
use crate::store::{epoch::State, erasure::Traces};
use crate::values::{CartId, CustomerId, OrderId};

const COMMANDS_AT_ONCE: usize = 256;
const KEYS_PER_SCAN: usize = 5000;

pub async fn erase_customer(engine: &Arc<Engine>, customer: &CustomerId) -> Result<()> {
    let traces = engine.store.session().await?.find_traces(customer).await?;
    // So that a repeat can find the rest, each thing goes before the one that it was found through.
    erase_from_the_rest(engine, customer, &traces).await?;
    let is_them = |name: &&CustomerId| name.canonical() == customer.canonical();
    let anonymize = |id: &OrderId| Command::Order(id.clone(), OrderChange::Anonymize);
    let steps: [Vec<_>; 4] = [
        traces.unnamed_orders.iter().map(anonymize).collect(),
        traces.carts.iter().cloned().map(Command::ForgetCart).collect(),
        traces.orders.iter().map(anonymize).collect(),
        traces.names.iter().filter(is_them).cloned().map(Command::ForgetCustomer).collect(),
    ];
    for commands in steps.iter().flat_map(|step| step.chunks(COMMANDS_AT_ONCE)) {
        engine.carry_out(commands.to_vec()).await?;
    }
    // Their orders may have had more events meanwhile.
    erase_from_the_rest(engine, customer, &traces).await?;
    erase_keys(engine, customer, &traces).await
}

async fn erase_from_the_rest(
    engine: &Engine,
    customer: &CustomerId,
    traces: &Traces,
) -> Result<()> {
    let mut session = engine.store.write_session().await?;
    session.erase_from_events(customer, traces).await?;
    Ok(session.erase_from_jobs(traces).await?)
}

/// An entry that says that there is no such cart still has the cart's id in its name.
async fn erase_keys(engine: &Engine, customer: &CustomerId, traces: &Traces) -> Result<()> {
    let Some(lease) = engine.lease() else {
        return match engine.epoch().await?.state {
            State::On => Err(Error::Unavailable("this instance does not reach Redis".into())),
            State::Draining | State::Off => Ok(()),
        };
    };
    let is_theirs = |key: &Key| {
        let name = key.id.split(' ').next().unwrap_or_default();
        matches!(key.kind, Kind::Cart | Kind::CustomerUses)
            && (CustomerId::stored(name).canonical() == customer.canonical()
                || traces.carts.contains(&CartId::stored(name)))
    };
    let mut scan = lease.space.scan(KEYS_PER_SCAN);
    while let Some(mut keys) = scan.next().await? {
        keys.retain(is_theirs);
        lease.space.remove(&keys).await?;
    }
    Ok(())
}
