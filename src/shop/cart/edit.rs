//! The changes that a shopper makes to a cart.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use super::notice::Notice;
use super::priced::PricedCart;
use super::{Cart, Line, MAX_LINES, access, code, price_seen};
use crate::ledger::{Access, Entity};
use crate::shop::catalog::{Product, product::check_for_sale, shipping};
use crate::shop::discount::IssuedCode;
use crate::shop::records::{Ledger, Need, Ruling};
use crate::shop::refusal::Refusal;
use crate::shop::stock::Stock;
use crate::values::{
    Amount, Attributes, CartId, Code, Currency, CustomerId, Destination, Group, LineId, Quantity,
    QuantityOrZero, RuleId, Sku, Time,
};

pub const MAX_ACTIONS: usize = 1000;

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"sku": "mug", "quantity": 2}))]
pub struct Item {
    pub sku: Sku,
    pub quantity: Quantity,
    #[serde(default)]
    pub attributes: Attributes,
    /// A price for this line alone, which only the backend may give.
    pub unit_price: Option<Amount>,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    Add {
        sku: Sku,
        quantity: Quantity,
        #[serde(default)]
        attributes: Attributes,
        /// For the backend only.
        unit_price: Option<Amount>,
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
    /// Null goes back to the shop's default.
    SetDestination {
        #[serde(deserialize_with = "Option::deserialize")]
        #[schema(required)]
        destination: Option<Destination>,
    },
    /// Null goes back to the cheapest.
    SetShippingMethod {
        #[serde(deserialize_with = "Option::deserialize")]
        #[schema(required)]
        shipping_method: Option<RuleId>,
    },
    /// For the backend only. It replaces both, so a group that is left out is taken away.
    SetCustomer {
        #[serde(deserialize_with = "Option::deserialize")]
        #[schema(required)]
        customer: Option<CustomerId>,
        group: Option<Group>,
    },
    AddCode {
        code: Code,
    },
    RemoveCode {
        code: Code,
    },
    /// No caller can send this. It comes from the shopper's token.
    #[serde(skip)]
    SetTokenGroup(Option<Group>),
}

impl Action {
    pub fn is_for_backend_only(&self) -> bool {
        matches!(self, Self::Add { unit_price: Some(_), .. } | Self::SetCustomer { .. })
    }
}

impl From<Item> for Action {
    fn from(Item { sku, quantity, attributes, unit_price }: Item) -> Self {
        Action::Add { sku, quantity, attributes, unit_price }
    }
}

fn added_skus(actions: &[Action]) -> impl Iterator<Item = &Sku> {
    actions.iter().filter_map(|action| match action {
        Action::Add { sku, .. } => Some(sku),
        _ => None,
    })
}

/// Adding reserves nothing, so it only looks at the stock and leaves its lock to the buyers.
pub fn needs(actions: &[Action]) -> impl Iterator<Item = Need> {
    actions.iter().filter_map(|action| match action {
        Action::Add { sku, .. } => Some((Stock::key(sku), Access::Fresh)),
        Action::AddCode { code } => Some((IssuedCode::key(code), Access::Fresh)),
        _ => None,
    })
}

pub fn edit(ledger: &mut Ledger, id: &CartId, actions: &[Action]) -> Ruling<PricedCart> {
    let before = access::get(ledger, id, Access::Locked)?;
    // One action finds what it lacks soon enough, and each look-up counts on this path.
    if !matches!(actions, [Action::Add { .. }]) {
        let skus = added_skus(actions).chain(before.skus());
        ledger.require(skus.map(|sku| (Product::key(sku), Access::Cached)))?;
        // Each action may search the lines, and 500 steps of that take as long as writing a row.
        ledger.effort += actions.len() * before.lines.len() / 500;
    }
    let mut cart = Cart::clone(&before);
    let mut remarks = Vec::new();
    for action in actions {
        apply(ledger, &before, &mut cart, action, &mut remarks)?;
    }
    price_seen::update(ledger, &before, &mut cart)?;

    // Only growth is checked, so that a line that has become too much never blocks another edit.
    let mut grown = grown_skus(&before, &cart);
    grown.sort_unstable();
    grown.dedup();
    ledger.require(grown.iter().map(|(sku, _)| (Stock::key(sku), Access::Fresh)))?;
    for (sku, wanted) in &grown {
        if let Some(cap) = Cap::exceeded(ledger, &[&cart], sku, *wanted)?
            && *wanted > before.units_of(sku)
        {
            return Err(cap.refusal.into());
        }
    }
    cart.check_attribute_bytes(before.attribute_bytes())?;
    let may_cost_more = !grown.is_empty() || cart.currency != before.currency;
    access::save(ledger, id, cart)?;
    let mut priced = PricedCart::get(ledger, id, Access::Cached)?;
    priced.remarks = remarks;
    if may_cost_more && priced.exceeds_max_subtotal() {
        return Err(Refusal::total_too_large().into());
    }
    Ok(priced)
}

/// The SKUs of the lines that are new or larger, each with its units over all lines.
fn grown_skus(before: &Cart, after: &Cart) -> Vec<(Sku, i64)> {
    let grown = |(line, _): &(&Line, _)| {
        let same_place = before.lines.partition_point(|old| old.position < line.position);
        before.lines[same_place..]
            .iter()
            .take_while(|old| old.position == line.position)
            .find(|old| old.is(&line.sku, &line.variant))
            .is_none_or(|old| old.quantity < line.quantity)
    };
    let lines = after.lines.iter().zip(after.units_of_each_sku());
    lines.filter(grown).map(|(_, (sku, units))| (sku.clone(), units)).collect()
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

impl From<Item> for Line {
    fn from(Item { sku, quantity, attributes, unit_price }: Item) -> Self {
        let (quantity, own_price) = (quantity.get(), unit_price.map(Amount::get));
        let variant = Line::variant_of(&attributes, own_price);
        Line { sku, variant, attributes, quantity, own_price, price_seen: None, position: 0 }
    }
}

pub fn add(ledger: &Ledger, cart: &mut Cart, item: Item, now: Time) -> Ruling {
    let new = Line::from(item);
    new.check_for_sale(product(ledger, &new.sku)?.as_deref(), &cart.currency, now)?;
    join(cart, new)
}

/// Adds to the line of this SKU, these attributes and this own price, or starts that line.
pub fn join(cart: &mut Cart, new: Line) -> Ruling {
    if let Some(line) = cart.lines.iter_mut().find(|line| line.is(&new.sku, &new.variant)) {
        // An add may come from anywhere in the shop, so it does not show that a new price was seen.
        line.quantity += new.quantity;
        if line.quantity > Quantity::MAX {
            return Err(
                Refusal::sku_limit("the quantity of a line", Quantity::MAX, &new.sku).into()
            );
        }
    } else if cart.lines.len() >= MAX_LINES {
        return Err(Refusal::limit("the lines of a cart", MAX_LINES as i64).into());
    } else {
        cart.push(new);
    }
    Ok(())
}

fn apply(
    ledger: &Ledger,
    before: &Cart,
    cart: &mut Cart,
    action: &Action,
    remarks: &mut Vec<Notice>,
) -> Ruling {
    match action.clone() {
        Action::Add { sku, quantity, attributes, unit_price } => {
            add(ledger, cart, Item { sku, quantity, attributes, unit_price }, ledger.now)?
        }
        Action::SetQuantity { line_id, quantity } if quantity.get() > 0 => {
            let line = cart.lines.iter_mut().find(|line| line.id() == line_id);
            let line = line.ok_or(Refusal::LineNotFound { line_id })?;
            let (product, grows) = (product(ledger, &line.sku)?, quantity.get() > line.quantity);
            match line.check_for_sale(product.as_deref(), &cart.currency, ledger.now) {
                Ok(()) => {
                    // This clears the notice, so whoever asks for more is told one last time.
                    let item = line.to_item(product.as_deref(), before.units_of(&line.sku));
                    let price = item.unit_price(&before.context(ledger.now)).filter(|_| grows);
                    remarks.extend(price.and_then(|price| Notice::of_price(line, price)));
                    line.price_seen = None;
                }
                Err(refusal) if grows => return Err(refusal.into()),
                Err(_) => {}
            }
            line.quantity = quantity.get();
        }
        Action::SetQuantity { line_id, .. } | Action::Remove { line_id } => {
            cart.lines.retain(|line| line.id() != line_id);
        }
        Action::Clear {} => cart.lines.clear(),
        Action::SetAttributes { attributes } => cart.attributes = attributes,
        Action::SetCurrency { currency } if currency == cart.currency => {}
        Action::SetCurrency { currency } => set_currency(ledger, cart, currency)?,
        Action::SetDestination { destination } => cart.destination = destination,
        Action::SetShippingMethod { shipping_method } => {
            shipping::check_exists(ledger, shipping_method.as_ref())?;
            cart.shipping_method = shipping_method;
        }
        Action::SetCustomer { customer, group } => {
            (cart.customer, cart.customer_group) = (customer, group)
        }
        Action::AddCode { code } => code::add(ledger, cart, &code)?,
        Action::RemoveCode { code } => code::remove(cart, &code),
        Action::SetTokenGroup(group) => cart.token_group = group,
    }
    Ok(())
}

fn set_currency(ledger: &Ledger, cart: &mut Cart, currency: Currency) -> Ruling {
    for line in &mut cart.lines {
        // The backend's price is an amount of the old currency.
        if line.own_price.is_some() {
            return Err(Refusal::NoPrice { sku: line.sku.clone(), currency }.into());
        }
        let product = product(ledger, &line.sku)?;
        let check =
            |currency| check_for_sale(product.as_deref(), &line.sku, Some(currency), ledger.now);
        if check(&cart.currency).is_ok() {
            check(&currency)?;
        }
        line.price_seen = None;
    }
    cart.currency = currency;
    Ok(())
}
