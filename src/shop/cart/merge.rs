//! Moves one cart into another at login. It cuts what does not fit, and never refuses.

use serde::Deserialize;
use utoipa::ToSchema;

use super::access::{self, CartOrder};
use super::edit::Cap;
use super::notice::Notice;
use super::{Cart, Line, MAX_ATTRIBUTE_BYTES, MAX_LINES, price_seen};
use crate::ledger::{Access, Entity};
use crate::shop::catalog::Product;
use crate::shop::order::{Order, Status, status};
use crate::shop::records::{Ledger, Ruling};
use crate::shop::stock::Stock;
use crate::values::{CartId, Quantity};

/// The quantity of a line that is in both carts. Except with `overwrite`, every other line is kept.
#[derive(Clone, Copy, Debug, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    #[default]
    Larger,
    Sum,
    /// The source's.
    Replace,
    /// The target's.
    Keep,
    /// A source that has lines takes the target's place whole, with its codes, attributes and currency.
    Overwrite,
}

impl Strategy {
    fn combine(self, target: i64, source: i64) -> i64 {
        match self {
            Self::Larger => target.max(source),
            Self::Sum => target + source,
            Self::Replace | Self::Overwrite => source,
            Self::Keep => target,
        }
    }
}

pub fn merge(
    ledger: &mut Ledger,
    into: &CartId,
    from: &CartId,
    strategy: Strategy,
) -> Ruling<Vec<Notice>> {
    let before = access::get(ledger, into, Access::Locked)?;
    let source = access::get(ledger, from, Access::Locked)?;
    let mut notices = Vec::new();
    if into == from {
        return Ok(notices);
    }
    ledger.require(
        source.skus().flat_map(|sku| {
            [(Product::key(sku), Access::Cached), (Stock::key(sku), Access::Fresh)]
        }),
    )?;

    let mut cart = Cart::clone(&before);
    if !source.lines.is_empty() {
        if matches!(strategy, Strategy::Overwrite) {
            (cart.lines, cart.attributes) = Default::default();
            cart.set_codes(Vec::new());
        }
        if cart.lines.is_empty() {
            cart.currency = source.currency.clone();
        } else if cart.currency != source.currency {
            let (previous_currency, currency) = (source.currency.clone(), cart.currency.clone());
            notices.push(Notice::CurrencyChanged { previous_currency, currency });
        }
    }
    if cart.discount_code.is_none() {
        cart.set_codes(source.codes());
    } else if !source.codes().iter().all(|code| cart.codes().contains(code)) {
        notices.push(Notice::NotCarriedOver { field: "discount_code" });
    }
    // What the shopper has just chosen as a guest is newer than what their own cart remembers.
    // The customer and the group are the target's alone.
    cart.destination = source.destination.clone().or(cart.destination);
    cart.shipping_method = source.shipping_method.clone().or(cart.shipping_method);
    let mut attributes = source.attributes.clone();
    attributes.0.extend(cart.attributes.0.clone());
    if attributes.is_within_limits() {
        cart.attributes = attributes;
    }
    if source.attributes.0.iter().any(|(key, value)| cart.attributes.0.get(key) != Some(value)) {
        notices.push(Notice::NotCarriedOver { field: "attributes" });
    }
    let unpaid = keep_one_order(ledger, [&before, &source])?;
    let mut bytes = cart.attribute_bytes();
    for line in &source.lines {
        let is_same_currency = source.currency == cart.currency;
        if line.own_price.is_some() && !is_same_currency {
            let (line_id, sku, requested) = (line.id(), line.sku.clone(), line.quantity);
            notices.push(Notice::QuantityReduced { line_id, sku, requested, quantity: 0 });
            continue;
        }
        // Only a price that had changed in the source is news in the target.
        let product = ledger.get::<Product>(&line.sku, Access::Cached)?;
        let item = line.to_item(product.as_deref(), source.units_of(&line.sku));
        let price = item.unit_price(&source.context(ledger.now));
        let price_seen = line.price_seen.filter(|seen| is_same_currency && Some(*seen) != price);
        let line = Line { price_seen, ..line.clone() };
        move_line(
            ledger,
            &[&before, &source],
            &mut cart,
            &mut bytes,
            line,
            strategy,
            &mut notices,
        )?;
    }

    price_seen::update(ledger, &before, &mut cart)?;
    access::save(ledger, into, cart)?;
    let emptied = Cart {
        lines: Vec::new(),
        discount_code: None,
        codes: Vec::new(),
        destination: None,
        shipping_method: None,
        attributes: Default::default(),
        ..Cart::clone(&source)
    };
    access::save(ledger, from, emptied)?;
    access::set_last_order(ledger, from, None)?;
    // An order that may yet be paid follows its lines, so that it takes them out when it is.
    if let Some((id, order)) = &unpaid
        && source.last_order.as_ref() == Some(id)
    {
        let version = access::get(ledger, into, Access::Locked)?.version;
        let (cart_id, cart_version) = (Some(into.clone()), Some(version));
        ledger.put(&ledger.lock(id)?, Order { cart_id, cart_version, ..Order::clone(order) });
        access::set_last_order(ledger, into, Some(id.clone()))?;
    }
    Ok(notices)
}

/// A cart has one order that may yet be paid. Of two, the one that stays is the one that is pending,
/// or else the newer, which the shopper is most likely paying for.
fn keep_one_order(ledger: &mut Ledger, carts: [&Cart; 2]) -> Ruling<CartOrder> {
    let mut unpaid = Vec::new();
    for cart in carts {
        unpaid.extend(access::unpaid_order(ledger, cart, Access::Locked)?);
    }
    unpaid.sort_by_key(|(_, order)| (order.status == Status::Pending, order.created_at));
    let kept = unpaid.pop();
    if let Some((id, _)) = unpaid.pop().filter(|(_, order)| order.status == Status::Pending) {
        status::cancel(ledger, &id, None)?;
    }
    Ok(kept)
}

fn move_line(
    ledger: &Ledger,
    both: &[&Cart],
    cart: &mut Cart,
    attribute_bytes: &mut usize,
    line: Line,
    strategy: Strategy,
    notices: &mut Vec<Notice>,
) -> Ruling {
    let place = cart.lines.iter().position(|there| there.is(&line.sku, &line.variant));
    let held = place.map(|place| cart.lines[place].quantity);
    let requested = held.map_or(line.quantity, |held| strategy.combine(held, line.quantity));
    let in_other_lines = cart.units_of(&line.sku) - held.unwrap_or(0);
    let has_room = place.is_some()
        || (cart.lines.len() < MAX_LINES
            && *attribute_bytes + line.attributes.bytes() <= MAX_ATTRIBUTE_BYTES);

    let mut quantity = if has_room { requested.min(Quantity::MAX) } else { 0 };
    if let Some(cap) = Cap::exceeded(ledger, both, &line.sku, in_other_lines + quantity)? {
        quantity = (cap.units - in_other_lines).max(0);
    }
    let (line_id, sku) = (line.id(), line.sku.clone());
    if quantity < requested {
        notices.push(Notice::QuantityReduced { line_id, sku, requested, quantity });
    } else if held.is_some() {
        notices.push(Notice::LinesCombined { line_id, sku, quantity });
    }
    match (place, quantity) {
        (None, 0) => {}
        (None, _) => {
            *attribute_bytes += line.attributes.bytes();
            cart.push(Line { quantity, ..line });
        }
        (Some(place), 0) => *attribute_bytes -= cart.lines.remove(place).attributes.bytes(),
        (Some(place), _) => cart.lines[place].quantity = quantity,
    }
    Ok(())
}
