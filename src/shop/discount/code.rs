//! Finds the discount that a typed code stands for.

use std::sync::Arc;

use super::{IssuedCode, Spellings};
use crate::ledger::Access;
use crate::pricing::{Discount, Trigger};
use crate::shop::cart::CartCode;
use crate::shop::records::{Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::Code;

/// The id that someone means by `typed`: that one if it exists, or else one that looks the same.
pub fn resolve(ledger: &Ledger, typed: &Code, access: Access) -> Ruling<Code> {
    if ledger.get::<Discount>(typed, access)?.is_some_and(|discount| !discount.withdrawn) {
        return Ok(typed.clone());
    }
    let found = ledger.get_each::<Spellings>(typed.dotless_spellings().iter(), Access::Fresh)?;
    Ok(found.iter().flatten().next().map_or(typed, |found| &found.0).clone())
}

/// The id that an operator means. An exact match wins even if it is withdrawn, or a repeated
/// `DELETE` would go on to one that looks the same.
pub fn resolve_to_change(ledger: &Ledger, typed: &Code, access: Access) -> Ruling<Code> {
    match ledger.get::<Discount>(typed, access)? {
        Some(_) => Ok(typed.clone()),
        None => resolve(ledger, typed, access),
    }
}

/// Issued codes are looked for first, or each would leave a "no such discount" in the catalog's copy.
pub fn find(ledger: &Ledger, typed: &Code, access: Access) -> Ruling<CartCode> {
    let found = match ledger.get::<IssuedCode>(typed, access)? {
        Some(issued) => CartCode { code: typed.clone(), discount: issued.discount.clone() },
        None => CartCode::plain(resolve(ledger, typed, access)?),
    };
    match discount_of(ledger, &found, access)? {
        Some(_) => Ok(found),
        None => Err(Refusal::UnknownDiscount { discount_code: typed.clone() }.into()),
    }
}

/// `None` if the discount has been withdrawn, or is not to be had by such a code.
pub fn discount_of(
    ledger: &Ledger,
    code: &CartCode,
    access: Access,
) -> Ruling<Option<Arc<Discount>>> {
    let trigger = if code.is_issued() { Trigger::Issued } else { Trigger::Code };
    let discount = ledger.get::<Discount>(&code.discount, access)?;
    Ok(discount.filter(|discount| !discount.withdrawn && discount.triggered_by == trigger))
}
