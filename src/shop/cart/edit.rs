//! The changes that a shopper makes to a cart.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use super::access;
use super::notice::Notice;
use super::priced::PricedCart;
use super::{Cart, Line, MAX_LINES};
use crate::ledger::{Access, Entity};
use crate::shop::catalog::Product;
use crate::shop::records::{Ledger, Need, Ruling};
use crate::shop::refusal::Refusal;
use crate::shop::stock::Stock;
use crate::values::{Attributes, CartId, Currency, LineId, Quantity, QuantityOrZero, Sku};

pub const MAX_ACTIONS: usize = 1000;

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"sku": "mug", "quantity": 2}))]
pub struct Item {
    pub sku: Sku,
    pub quantity: Quantity,
    #[serde(default)]
    pub attributes: Attributes,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    Add {
        sku: Sku,
        quantity: Quantity,
        #[serde(default)]
        attributes: Attributes,
    },
    SetQuantity {
        line_id: LineId,
        quantity: QuantityOrZero,
    },
    Remove {
        line_id: LineId,
    },
    Clear {},
    SetAttributes {
        attributes: Attributes,
    },
    SetCurrency {
        currency: Currency,
    },
}

impl From<Item> for Action {
    fn from(Item { sku, quantity, attributes }: Item) -> Self {
        Action::Add { sku, quantity, attributes }
    }
}

fn added_skus(actions: &[Action]) -> impl Iterator<Item = &Sku> {
    actions.iter().filter_map(|action| match action {
        Action::Add { sku, .. } => Some(sku),
        _ => None,
    })
}

/// Adding reserves nothing, so it only looks at the stock and leaves its lock to the buyers.
pub fn stock_needs(actions: &[Action]) -> impl Iterator<Item = Need> {
    added_skus(actions).map(|sku| (Stock::key(sku), Access::Fresh))
}

pub fn edit(ledger: &mut Ledger, id: &CartId, actions: &[Action]) -> Ruling<PricedCart> {
    let before = access::get(ledger, id, Access::Locked)?;
    // One action finds what it lacks soon enough, and each look-up counts on this path.
    if !matches!(actions, [Action::Add { .. }]) {
        let skus = added_skus(actions).chain(before.skus());
        ledger.require(skus.map(|sku| (Product::key(sku), Access::Cached)))?;
        ledger.effort += actions.len() * before.lines.len() / 20;
    }
    let mut cart = Cart::clone(&before);
    let mut remarks = Vec::new();
    for action in actions {
        apply(ledger, &mut cart, action, &mut remarks)?;
    }

    // Only growth is checked, so that a line that has become too much never blocks another edit.
    let mut grown = grown_skus(&before, &cart);
    grown.sort_unstable();
    grown.dedup();
    ledger.require(grown.iter().map(|sku| (Stock::key(sku), Access::Fresh)))?;
    for sku in &grown {
        let wanted = cart.units_of(sku);
        if wanted > before.units_of(sku)
            && let Some(cap) = Cap::exceeded(ledger, &[&cart], sku, wanted)?
        {
            return Err(cap.refusal.into());
        }
    }
    cart.check_attribute_bytes(before.attribute_bytes())?;
    let may_cost_more = !grown.is_empty() || cart.currency != before.currency;
    access::save(ledger, id, cart)?;
    let priced = PricedCart { remarks, ..PricedCart::get(ledger, id, Access::Cached)? };
    if may_cost_more && priced.quote().exceeds_max_total() {
        return Err(Refusal::total_too_large().into());
    }
    Ok(priced)
}

/// The SKUs of the lines that are new or larger.
fn grown_skus(before: &Cart, after: &Cart) -> Vec<Sku> {
    let grown = |line: &&Line| {
        let same_place = before.lines.partition_point(|old| old.position < line.position);
        before.lines[same_place..]
            .iter()
            .take_while(|old| old.position == line.position)
            .find(|old| old.is(&line.sku, &line.variant))
            .is_none_or(|old| old.quantity < line.quantity)
    };
    after.lines.iter().filter(grown).map(|line| line.sku.clone()).collect()
}

/// The most units of one SKU that a cart may hold.
pub struct Cap {
    pub units: i64,
    pub refusal: Refusal,
}

impl Cap {
    /// The lower of the purchase limit and the stock, if `wanted` is more than that.
    /// What the pending orders of the shopper's `carts` hold counts as in stock.
    pub fn exceeded(
        ledger: &Ledger,
        carts: &[&Cart],
        sku: &Sku,
        wanted: i64,
    ) -> Ruling<Option<Self>> {
        let limit = ledger
            .get::<Product>(sku, Access::Cached)?
            .and_then(|product| product.limit_per_customer);
        let allowed = limit.unwrap_or(i64::MAX).min(wanted);
        if let Some(stock) = ledger.get::<Stock>(sku, Access::Fresh)?
            && !stock.can_supply(allowed)
        {
            let held = carts.iter().map(|cart| held_for(ledger, cart, sku));
            if let Some(available) = stock.shortage(allowed, held.sum::<Ruling<i64>>()?) {
                let refusal = Refusal::OutOfStock { sku: sku.clone(), available };
                return Ok(Some(Self { units: available, refusal }));
            }
        }
        Ok((allowed < wanted).then(|| Self {
            units: allowed,
            refusal: Refusal::sku_limit("purchases by one customer", allowed, sku),
        }))
    }
}

fn held_for(ledger: &Ledger, cart: &Cart, sku: &Sku) -> Ruling<i64> {
    let pending = access::pending_order(ledger, cart, Access::Fresh)?;
    Ok(pending.and_then(|(_, order)| order.tracked_units().get(sku).copied()).unwrap_or(0))
}

fn product(ledger: &Ledger, sku: &Sku) -> Ruling<Option<Arc<Product>>> {
    ledger.get(sku, Access::Cached)
}

/// Adds to the line of this SKU and these attributes, or starts that line.
pub fn add(
    ledger: &Ledger,
    cart: &mut Cart,
    sku: &Sku,
    quantity: Quantity,
    attributes: &Attributes,
) -> Ruling {
    let price = Product::price(product(ledger, sku)?.as_deref(), sku, &cart.currency)?;
    let variant = Line::variant_of(attributes);
    if let Some(line) = cart.lines.iter_mut().find(|line| line.is(sku, &variant)) {
        line.quantity += quantity.get();
        // An add may come from anywhere in the shop, so it does not show that a new price was seen.
        line.price_seen.get_or_insert(price);
        if line.quantity > Quantity::MAX {
            return Err(Refusal::sku_limit("the quantity of a line", Quantity::MAX, sku).into());
        }
    } else if cart.lines.len() >= MAX_LINES {
        return Err(Refusal::limit("the lines of a cart", MAX_LINES as i64).into());
    } else {
        cart.push(Line {
            sku: sku.clone(),
            variant,
            attributes: attributes.clone(),
            quantity: quantity.get(),
            price_seen: Some(price),
            position: 0,
        });
    }
    Ok(())
}

fn apply(ledger: &Ledger, cart: &mut Cart, action: &Action, remarks: &mut Vec<Notice>) -> Ruling {
    match action {
        Action::Add { sku, quantity, attributes } => add(ledger, cart, sku, *quantity, attributes)?,
        Action::SetQuantity { line_id, quantity } if quantity.get() > 0 => {
            let line = cart.lines.iter_mut().find(|line| line.id() == *line_id);
            let line = line.ok_or_else(|| Refusal::LineNotFound { line_id: line_id.clone() })?;
            match Product::price(product(ledger, &line.sku)?.as_deref(), &line.sku, &cart.currency)
            {
                Ok(price) => {
                    // This clears the notice, so whoever asks for more is told one last time.
                    remarks.extend(
                        Notice::of_price(line, price).filter(|_| quantity.get() > line.quantity),
                    );
                    line.price_seen = Some(price);
                }
                Err(refusal) if quantity.get() > line.quantity => return Err(refusal.into()),
                Err(_) => {}
            }
            line.quantity = quantity.get();
        }
        Action::SetQuantity { line_id, .. } | Action::Remove { line_id } => {
            cart.lines.retain(|line| line.id() != *line_id);
        }
        Action::Clear {} => cart.lines.clear(),
        Action::SetAttributes { attributes } => cart.attributes = attributes.clone(),
        Action::SetCurrency { currency } if *currency == cart.currency => {}
        Action::SetCurrency { currency } => {
            for line in &mut cart.lines {
                let product = product(ledger, &line.sku)?;
                let price_in = |currency| Product::price(product.as_deref(), &line.sku, currency);
                line.price_seen = match price_in(currency) {
                    Err(refusal) if price_in(&cart.currency).is_ok() => return Err(refusal.into()),
                    price => price.ok(),
                };
            }
            cart.currency = currency.clone();
        }
    }
    Ok(())
}
