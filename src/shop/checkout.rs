//! Turns a cart, or a list of items, into a pending order.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use super::balance::{self, Balance};
use super::cart::Cart;
use super::catalog::Product;
use super::discount::{self, CodeUses, Discount};
use super::edit::{self, Item};
use super::ledger::{Access, Ledger, Need, Ruling, Stop};
use super::order::{self, Order, OrderLine, Status, Terms};
use super::pricing::{PricedCart, Tags};
use super::record::Entity;
use super::refusal::Refusal;
use super::stock::{self, Stock};
use super::values::{
    Amount, Attributes, BalanceId, CartId, Code, Currency, CustomerId, HoldSeconds, MAX_MONEY,
    Money, Name, OrderId, Sku, Token,
};

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"customer": "u42", "tax": 200, "shipping": 495}))]
pub struct Checkout {
    /// Whose limits the order counts against. If left out, the cart's id, unless it is a guest's.
    pub customer: Option<CustomerId>,
    pub tax: Option<Amount>,
    pub shipping: Option<Amount>,
    /// A balance to spend, as far as it reaches.
    pub balance: Option<BalanceId>,
    /// 900 if left out.
    pub hold_seconds: Option<HoldSeconds>,
}

/// The items of an order that has no cart.
#[derive(Clone, Debug)]
pub struct Basket {
    pub items: Vec<Item>,
    pub discount_code: Option<Code>,
    pub currency: Option<Currency>,
    pub attributes: Attributes,
}

impl Basket {
    pub fn needs(&self, checkout: &Checkout) -> impl Iterator<Item = Need> {
        needs(self.items.iter().map(|item| &item.sku), self.discount_code.as_ref(), checkout)
    }
}

/// What an order takes and is priced from. Asking at once keeps the shared rows locked for less time.
fn needs<'a>(
    skus: impl Iterator<Item = &'a Sku>,
    code: Option<&Code>,
    checkout: &Checkout,
) -> impl Iterator<Item = Need> {
    let goods = skus.map(|sku| (Stock::key(sku), Product::key(sku)));
    goods
        .chain(code.map(|code| (CodeUses::key(code), Discount::key(code))))
        .flat_map(|(taken, read)| [(taken, Access::Locked), (read, Access::Fresh)])
        .chain(checkout.balance.as_ref().map(|id| (Balance::key(id), Access::Locked)))
}

pub struct Placed {
    pub id: OrderId,
    /// Not so when the same checkout already had a pending order.
    pub is_new: bool,
}

pub fn check_out(
    ledger: &mut Ledger,
    id: &CartId,
    checkout: &Checkout,
    if_match: Option<&Tags>,
    receipt: Option<&Token>,
) -> Ruling<Placed> {
    let cart = Cart::get(ledger, id, Access::Locked)?;
    let last_order = cart.last_order.as_ref().map(|id| (Order::key(id), Access::Locked));
    ledger.require(needs(cart.skus(), cart.discount_code.as_ref(), checkout).chain(last_order))?;
    if let Some(tags) = if_match {
        tags.check(ledger, id, Access::Fresh)?;
    }
    let priced = PricedCart::get_whole(ledger, id, Access::Fresh)?;
    // Only a matching tag shows that the shopper has seen the price without the code.
    if let (Err(reason), Some(code)) = (priced.reduction(0), &cart.discount_code)
        && if_match.is_none_or(Tags::is_wildcard)
    {
        let discount_code = code.clone();
        return Err(Stop::Refused(match reason {
            discount::USED_UP => Refusal::DiscountUsedUp { discount_code },
            _ => Refusal::DiscountUnavailable { discount_code, reason },
        }));
    }
    let mut terms = terms(&priced, checkout)?;
    terms.customer.get_or_insert_with(|| CustomerId::stored(&**id));

    if let Some((pending_id, pending)) = Order::pending_for(ledger, &cart, Access::Locked)? {
        if pending.expires_at <= ledger.now {
            order::expire(ledger, &pending_id)?;
        } else if pending.terms.is_same_checkout(&terms)
            && pending.balance_used == balance_to_use(ledger, &terms, pending.balance_used)?
        {
            for (sku, units) in pending.tracked_units() {
                stock::missing_from_shelf(ledger, sku, units)?.map_or(Ok(()), Err)?;
            }
            if checkout.hold_seconds.is_some() {
                order::extend(ledger, &pending_id, checkout.hold_seconds)?;
            }
            return Ok(Placed { id: pending_id, is_new: false });
        } else {
            order::cancel(ledger, &pending_id, None)?;
        }
    }
    let placed = place(ledger, terms, Some((id.clone(), cart.version)), checkout, receipt)?;
    Cart::set_last_order(ledger, id, Some(placed.id.clone()))?;
    // Each read of the cart shows its order, so that is worth caching at once.
    ledger.touch(&Order::key(&placed.id))?;
    Ok(placed)
}

pub fn buy_now(
    ledger: &mut Ledger,
    basket: &Basket,
    checkout: &Checkout,
    receipt: Option<&Token>,
) -> Ruling<Placed> {
    ledger.require(basket.needs(checkout))?;
    let mut cart = Cart::empty(basket.currency.as_ref().unwrap_or(&ledger.currency).clone());
    for item in &basket.items {
        edit::add(ledger, &mut cart, &item.sku, item.quantity, &item.attributes)?;
    }
    if let Some(typed) = &basket.discount_code {
        let code = discount::resolve(ledger, typed, Access::Fresh)?;
        discount::check_valid(ledger, &code, &cart.currency, Access::Fresh)?;
        cart.discount_code = Some(code);
    }
    cart.attributes = basket.attributes.clone();
    cart.check_attribute_bytes(0)?;
    let priced = PricedCart::new(ledger, CartId::stored(""), Arc::new(cart), Access::Fresh)?;
    place(ledger, terms(&priced, checkout)?, None, checkout, receipt)
}

/// Fixes the prices, if every line can be bought.
fn terms(priced: &PricedCart, checkout: &Checkout) -> Result<Terms, Refusal> {
    let cart = &priced.cart;
    if cart.lines.is_empty() {
        return Err(Refusal::CartEmpty);
    }
    priced.prices().try_for_each(|(_, price)| price.map(drop))?;
    let lines = cart.lines.iter().zip(priced.view().items).map(|(line, item)| OrderLine {
        sku: line.sku.clone(),
        variant: line.variant.clone(),
        name: Name::stored(item.name),
        attributes: line.attributes.clone(),
        quantity: line.quantity,
        unit_price: item.unit_price,
        discount: item.discount,
    });
    let terms = Terms {
        customer: checkout.customer.clone(),
        currency: cart.currency.clone(),
        attributes: cart.attributes.clone(),
        lines: lines.collect(),
        discount_code: cart.discount_code.clone().filter(|_| priced.reduction(0).is_ok()),
        tax: checkout.tax.map_or(0, Amount::get),
        shipping: checkout.shipping.map_or(0, Amount::get),
        balance: checkout.balance.clone(),
    };
    if priced.exceeds_max_total() || terms.total() > MAX_MONEY {
        return Err(Refusal::total_too_large());
    }
    Ok(terms)
}

/// `held` is what the cart's own pending order has taken from the balance.
fn balance_to_use(ledger: &Ledger, terms: &Terms, held: Money) -> Ruling<Money> {
    let Some(id) = &terms.balance else { return Ok(0) };
    let amount = balance::amount(ledger, id, &terms.currency)?;
    let amount = amount.ok_or_else(|| Refusal::UnknownBalance { balance: id.clone() })?;
    Ok(terms.total().min(amount + held))
}

fn place(
    ledger: &mut Ledger,
    terms: Terms,
    cart: Option<(CartId, i64)>,
    checkout: &Checkout,
    receipt: Option<&Token>,
) -> Ruling<Placed> {
    ledger.require(terms.locks())?;
    let balance_used = balance_to_use(ledger, &terms, 0)?;
    let id = OrderId::new(ledger.now, rand::random());
    let mut order = Order {
        status: Status::Pending,
        terms,
        cart,
        balance_used,
        tracked: Vec::new(),
        receipt: receipt.cloned(),
        created_at: ledger.now,
        expires_at: ledger.now.plus(order::hold(checkout.hold_seconds)),
    };
    // Announced first, so that the feed has the order before the stock that it depletes.
    ledger.events.push(order.event(&id));
    order.take(ledger, &id)?;
    ledger.create(&id, order);
    Ok(Placed { id, is_new: true })
}
