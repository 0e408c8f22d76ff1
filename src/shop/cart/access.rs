//! Loading and saving a cart, and finding its order.

use std::sync::Arc;

use super::{Cart, CartCode};
use crate::ledger::{Access, Entity};
use crate::shop::discount::IssuedCode;
use crate::shop::order::{Order, Status};
use crate::shop::records::{Key, Ledger, Ruling};
use crate::shop::stock::Stock;
use crate::values::{CartId, OrderId};

/// The cart, which is empty if it was never written.
pub fn get(ledger: &Ledger, id: &CartId, access: Access) -> Ruling<Arc<Cart>> {
    let stored = ledger.get::<Cart>(id, access)?;
    Ok(stored.unwrap_or_else(|| Arc::new(Cart::empty(ledger.currency.clone()))))
}

/// Stores `cart` as the next version, unless nothing changed. Only `set_last_order` changes its order.
pub fn save(ledger: &mut Ledger, id: &CartId, mut cart: Cart) -> Ruling {
    let before = get(ledger, id, Access::Locked)?;
    (cart.last_order, cart.updated_at) = (before.last_order.clone(), before.updated_at);
    if cart != *before {
        let version = cart.version + 1;
        ledger.put(
            &ledger.lock(id)?,
            Cart { version, updated_at: ledger.now, abandoned: false, ..cart },
        );
    }
    Ok(())
}

/// The shopper has not changed the cart, so its version stays.
pub fn set_last_order(ledger: &mut Ledger, id: &CartId, order: Option<OrderId>) -> Ruling {
    let (locked, cart) = (ledger.lock::<Cart>(id)?, get(ledger, id, Access::Locked)?);
    if cart.version == 0 && order.is_none() {
        // It had been erased, and was kept only to name its order.
        ledger.remove(&locked);
    } else {
        // A cart with a new order is in use, so it is not idle.
        let updated_at = if order.is_some() { ledger.now } else { cart.updated_at };
        ledger.put(&locked, Cart { last_order: order, updated_at, ..Cart::clone(&cart) });
    }
    Ok(())
}

/// The records that showing this cart takes, as far as the cart alone tells.
pub fn related_keys(cart: &Cart) -> impl Iterator<Item = Key> {
    let issued = cart.codes().into_iter().filter(CartCode::is_issued);
    (cart.skus().map(Stock::key))
        .chain(cart.last_order.as_ref().map(Order::key))
        .chain(issued.map(|issued| IssuedCode::key(&issued.code)))
}

pub type CartOrder = Option<(OrderId, Arc<Order>)>;

/// The cart's order if it is pending, or has expired and may still be paid late.
pub fn unpaid_order(ledger: &Ledger, cart: &Cart, access: Access) -> Ruling<CartOrder> {
    let Some(id) = &cart.last_order else { return Ok(None) };
    let order = ledger.get::<Order>(id, access)?.filter(|order| order.status.is_unpaid());
    Ok(order.map(|order| (id.clone(), order)))
}

pub fn pending_order(ledger: &Ledger, cart: &Cart, access: Access) -> Ruling<CartOrder> {
    Ok(unpaid_order(ledger, cart, access)?.filter(|(_, order)| order.status == Status::Pending))
}
