//! Erasing a cart, on request or because it is idle.

use std::time::Duration;

use super::Cart;
use super::access;
use crate::ledger::Access;
use crate::shop::event::Event;
use crate::shop::records::{Ledger, Ruling};
use crate::values::CartId;

/// How long a cart may lie untouched.
#[derive(Clone, Copy, Debug)]
pub struct IdleRules {
    pub abandon_after: Duration,
    pub expire_after: Duration,
}

/// An order that may yet be paid stays the cart's, so that the next checkout replaces it.
pub fn erase(ledger: &mut Ledger, id: &CartId) -> Ruling {
    let cart = access::get(ledger, id, Access::Locked)?;
    let unpaid = access::unpaid_order(ledger, &cart, Access::Locked)?;
    ledger.remove(&ledger.lock::<Cart>(id)?);
    access::set_last_order(ledger, id, unpaid.map(|(id, _)| id))
}

/// Reports or erases a cart if it has been idle for long enough. One that is being paid for is not idle.
pub fn tidy(ledger: &mut Ledger, id: &CartId, rules: IdleRules) -> Ruling {
    let Some(cart) = ledger.lock::<Cart>(id)?.record else { return Ok(()) };
    if access::pending_order(ledger, &cart, Access::Fresh)?.is_some() {
        return Ok(());
    }
    let now = ledger.now;
    if cart.updated_at.plus(rules.abandon_after) <= now && !cart.abandoned && !cart.lines.is_empty()
    {
        ledger.append(Event::CartAbandoned { cart_id: id.clone(), version: cart.version });
        ledger.put(&ledger.lock(id)?, Cart { abandoned: true, ..Cart::clone(&cart) });
    }
    if cart.updated_at.plus(rules.expire_after) <= now {
        ledger.remove(&ledger.lock::<Cart>(id)?);
    }
    Ok(())
}
