//! Keeps track of the price at which the shopper took each line, for the notice `price_changed`.

use super::Cart;
use crate::ledger::Access;
use crate::pricing::Product;
use crate::shop::records::{Ledger, Ruling};

/// Gives the lines that have no `price_seen` today's price. A price that the edit itself moves, as
/// with a quantity that reaches a tier, is no news either, unless the line had news already.
pub fn update(ledger: &Ledger, before: &Cart, cart: &mut Cart) -> Ruling {
    let products = ledger.get_each::<Product>(cart.skus(), Access::Cached)?;
    let has_rules = products.iter().flatten().any(|product| !product.price_rules.is_empty());
    if !has_rules && cart.lines.iter().all(|line| line.price_seen.is_some()) {
        return Ok(());
    }
    let units_before: foldhash::HashMap<_, _> = before.units_of_each_sku().collect();
    let (then, now) = (before.context(ledger.now), cart.context(ledger.now));
    let lines = cart.lines.iter().zip(&products).zip(cart.units_of_each_sku());
    let seen: Vec<_> = lines
        .map(|((line, product), (sku, units))| {
            let price =
                |units, context| line.to_item(product.as_deref(), units).unit_price(context);
            let price_before = price(*units_before.get(sku).unwrap_or(&units), &then);
            let news = line.price_seen.filter(|seen| Some(*seen) != price_before);
            news.or_else(|| price(units, &now)).or(line.price_seen)
        })
        .collect();
    cart.lines.iter_mut().zip(seen).for_each(|(line, seen)| line.price_seen = seen);
    Ok(())
}
