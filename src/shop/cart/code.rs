//! The discount code on a cart.

use super::Cart;
use super::access;
use crate::ledger::Access;
use crate::shop::catalog::discount;
use crate::shop::records::{Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::{CartId, Code};

/// Puts a code on a cart, or takes it off. Only an order uses it up.
pub fn set(ledger: &mut Ledger, id: &CartId, typed: Option<&Code>) -> Ruling {
    let cart = access::get(ledger, id, Access::Locked)?;
    let find = |typed| discount::find_valid(ledger, typed, &cart.currency, Access::Cached);
    let found = typed.map(find).transpose()?;
    if let Some((code, Some(max_uses))) = &found
        && is_used_up_for(ledger, &cart, code, *max_uses)?
    {
        return Err(Refusal::DiscountUsedUp { discount_code: code.clone() }.into());
    }
    access::save(
        ledger,
        id,
        Cart { discount_code: found.map(|(code, _)| code), ..Cart::clone(&cart) },
    )
}

/// The use that the cart's own pending order holds does not count against it.
pub fn is_used_up_for(ledger: &Ledger, cart: &Cart, code: &Code, max_uses: i64) -> Ruling<bool> {
    let holds_one = access::pending_order(ledger, cart, Access::Cached)?
        .is_some_and(|(_, order)| order.discount_code.as_ref() == Some(code));
    Ok(discount::uses(ledger, code, Access::Cached)? - i64::from(holds_one) >= max_uses)
}
