//! Loads a cart from the system that a shop is leaving.

use std::time::Duration;

use serde::Deserialize;
use utoipa::ToSchema;

use super::edit::{self, Item};
use super::{Cart, MAX_LINES, price_seen};
use crate::ledger::Access;
use crate::pricing::Product;
use crate::shop::records::{Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::{Attributes, CartId, Currency, MAX_MONEY, Money, Time};

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MovedCart {
    pub id: CartId,
    #[schema(min_items = 1, max_items = 500)]
    pub items: Vec<Item>,
    /// When the shopper last changed it. Now, if left out.
    pub updated_at: Option<Time>,
    pub currency: Option<Currency>,
    #[serde(default)]
    pub attributes: Attributes,
}

/// A line that is short of stock or no longer for sale is loaded, and the cart's notices say so.
pub fn move_in(ledger: &mut Ledger, moved: &MovedCart, cart_ttl: Duration) -> Ruling {
    let has_items = (1..=MAX_LINES).contains(&moved.items.len());
    Refusal::unless(has_items, format_args!("items: give 1 to {MAX_LINES}"))?;
    let locked = ledger.lock::<Cart>(&moved.id)?;
    if locked.record.is_some() {
        return Err(Refusal::CartExists.into());
    }
    let updated_at = moved.updated_at.map_or(ledger.now, |time| time.min(ledger.now));
    if updated_at.plus(cart_ttl) <= ledger.now {
        return Err(Refusal::CartTooOld.into());
    }
    let empty = Cart::empty(moved.currency.as_ref().unwrap_or(&ledger.currency).clone());
    // Marked as reported, so that only idleness after the shopper's next change sends `cart.abandoned`.
    let mut cart = Cart {
        version: 1,
        updated_at,
        abandoned: true,
        attributes: moved.attributes.clone(),
        ..empty.clone()
    };
    let products =
        ledger.get_each::<Product>(moved.items.iter().map(|item| &item.sku), Access::Cached)?;
    for (item, product) in moved.items.iter().zip(products) {
        product.ok_or_else(|| Refusal::UnknownSku { sku: item.sku.clone() })?;
        edit::join(&mut cart, item.clone().into())?;
    }
    cart.check_attribute_bytes(0)?;
    price_seen::update(ledger, &empty, &mut cart)?;
    let costs = cart
        .lines
        .iter()
        .filter_map(|line| Some(line.own_price.or(line.price_seen)?.saturating_mul(line.quantity)));
    if costs.fold(0, Money::saturating_add) > MAX_MONEY {
        return Err(Refusal::total_too_large().into());
    }
    ledger.put(&locked, cart);
    Ok(())
}
