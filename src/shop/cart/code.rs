//! The discount codes on a cart. Only an order uses one up.

use super::{Cart, CartCode, MAX_CODES, access, supply};
use crate::ledger::Access;
use crate::pricing::Candidate;
use crate::shop::discount::code;
use crate::shop::records::{Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::{CartId, Code};

/// Makes a code the cart's only one, or takes all off.
pub fn set(ledger: &mut Ledger, id: &CartId, typed: Option<&Code>) -> Ruling {
    let mut cart = Cart::clone(&*access::get(ledger, id, Access::Locked)?);
    cart.set_codes(Vec::new());
    typed.map_or(Ok(()), |typed| add(ledger, &mut cart, typed))?;
    access::save(ledger, id, cart)
}

/// Refuses a code that has lapsed or run out. One whose conditions are not met yet may wait on the cart.
pub fn add(ledger: &Ledger, cart: &mut Cart, typed: &Code) -> Ruling {
    let found = code::find(ledger, typed, Access::Cached)?;
    if !cart.codes().contains(&found) {
        let candidate = to_candidate(ledger, found.clone(), Access::Cached)?;
        let pending = access::pending_order(ledger, cart, Access::Cached)?;
        let lapse = match candidate.discount.check_valid(&cart.currency, ledger.now) {
            Ok(()) => supply::obstacle(ledger, &candidate, None, &pending)?,
            Err(reason) => Some(reason),
        };
        lapse.and_then(|reason| Refusal::for_code(&found.code, reason)).map_or(Ok(()), Err)?;
    }
    push(cart, found)
}

pub fn push(cart: &mut Cart, code: CartCode) -> Ruling {
    let mut codes = cart.codes();
    if !codes.contains(&code) {
        if codes.len() >= MAX_CODES {
            return Err(Refusal::limit("the codes on a cart", MAX_CODES as i64).into());
        }
        codes.push(code);
        cart.set_codes(codes);
    }
    Ok(())
}

pub fn remove(cart: &mut Cart, typed: &Code) {
    let mut codes = cart.codes();
    let looks_the_same =
        |there: &CartCode| there.code.dotless_spellings() == typed.dotless_spellings();
    let exact = codes.iter().position(|there| there.code == *typed);
    if let Some(place) = exact.or_else(|| codes.iter().position(looks_the_same)) {
        codes.remove(place);
        cart.set_codes(codes);
    }
}

pub fn to_candidate(ledger: &Ledger, code: CartCode, access: Access) -> Ruling<Candidate> {
    let withdrawn = || crate::pricing::Discount { withdrawn: true, ..Default::default() }.into();
    let discount = code::discount_of(ledger, &code, access)?.unwrap_or_else(withdrawn);
    Ok(Candidate::new(code.discount, discount, Some(code.code)))
}
