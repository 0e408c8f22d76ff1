//! Turns a cart, or a list of items, into a pending order.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use super::reservation;
use super::status;
use super::{Order, OrderLine, Status};
use crate::ledger::{Access, Entity};
use crate::pricing::{Discount, Quote};
use crate::shop::balance::{Balance, change as balance_change};
use crate::shop::cart::{
    Cart, Line, access, edit, edit::Item, priced::PricedCart, priced::SeenCart,
};
use crate::shop::catalog::{CodeUses, Product, discount};
use crate::shop::records::{Ledger, Need, Ruling};
use crate::shop::refusal::Refusal;
use crate::shop::stock::{Stock, change as stock_change};
use crate::values::{
    Amount, Attributes, BalanceId, CartId, Code, Currency, CustomerId, HoldSeconds, MAX_MONEY,
    Money, Name, OrderId, Sku, Time,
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
    seen: Option<&dyn SeenCart>,
) -> Ruling<Placed> {
    let cart = access::get(ledger, id, Access::Locked)?;
    let last_order = cart.last_order.as_ref().map(|id| (Order::key(id), Access::Locked));
    ledger.require(needs(cart.skus(), cart.discount_code.as_ref(), checkout).chain(last_order))?;
    PricedCart::check_seen(ledger, id, seen, Access::Fresh)?;
    let priced = PricedCart::get_whole(ledger, id, Access::Fresh)?;
    let quote = priced.quote();
    // The order goes ahead without its code only if the shopper has seen the price without it.
    if let (Some(code), Some(problem), None) = (&cart.discount_code, quote.code_problem, seen) {
        return Err(Refusal::for_code(code.clone(), problem).into());
    }
    let mut order = order_from(ledger, &priced, &quote, checkout)?;
    (order.cart_id, order.cart_version) = (Some(id.clone()), Some(cart.version));
    order.customer.get_or_insert_with(|| CustomerId::stored(&**id));

    if let Some((pending_id, pending)) = &priced.supply.pending_order {
        if pending.expires_at <= ledger.now {
            status::expire(ledger, pending_id)?;
        } else if is_same_checkout(pending, &order) {
            for (sku, units) in pending.tracked_units() {
                stock_change::missing_from_shelf(ledger, sku, units)?.map_or(Ok(()), Err)?;
            }
            if checkout.hold_seconds.is_some() {
                status::extend(ledger, pending_id, checkout.hold_seconds)?;
            }
            return Ok(Placed { id: pending_id.clone(), is_new: false });
        } else {
            status::cancel(ledger, pending_id, None)?;
        }
    }
    let placed = place(ledger, order)?;
    access::set_last_order(ledger, id, Some(placed.id.clone()))?;
    // Each read of the cart shows its order, so that is worth caching at once.
    ledger.touch(&Order::key(&placed.id))?;
    Ok(placed)
}

pub fn buy_now(ledger: &mut Ledger, basket: &Basket, checkout: &Checkout) -> Ruling<Placed> {
    ledger.require(basket.needs(checkout))?;
    let mut cart = Cart::empty(basket.currency.as_ref().unwrap_or(&ledger.currency).clone());
    for item in &basket.items {
        edit::add(ledger, &mut cart, &item.sku, item.quantity, &item.attributes)?;
    }
    if let Some(typed) = &basket.discount_code {
        cart.discount_code =
            Some(discount::find_valid(ledger, typed, &cart.currency, Access::Fresh)?.0);
    }
    cart.attributes = basket.attributes.clone();
    cart.check_attribute_bytes(0)?;
    let priced = PricedCart::new(ledger, CartId::stored(""), Arc::new(cart), Access::Fresh)?;
    let order = order_from(ledger, &priced, &priced.quote(), checkout)?;
    place(ledger, order)
}

/// A pending order with the quote's amounts, if every line can be bought. It has taken nothing yet.
fn order_from(
    ledger: &Ledger,
    priced: &PricedCart,
    quote: &Quote,
    checkout: &Checkout,
) -> Ruling<Order> {
    let cart = &priced.cart;
    if cart.lines.is_empty() {
        return Err(Refusal::CartEmpty.into());
    }
    let line = |(place, (line, price)): (usize, (&Line, Result<Money, Refusal>))| {
        Ok(OrderLine {
            position: place as i64,
            sku: line.sku.clone(),
            variant: line.variant.clone(),
            name: Name::stored(priced.name_of_line(place)),
            attributes: line.attributes.clone(),
            quantity: line.quantity,
            unit_price: price?,
            discount: quote.lines[place].discount,
            tracked: false,
        })
    };
    let lines = priced.prices().enumerate().map(line).collect::<Ruling<_>>()?;
    let [tax, shipping] =
        [checkout.tax, checkout.shipping].map(|given| given.map_or(0, Amount::get));
    let total = quote.subtotal - quote.discount + tax + shipping;
    if quote.exceeds_max_total() || total > MAX_MONEY {
        return Err(Refusal::total_too_large().into());
    }
    Ok(Order {
        status: Status::Pending,
        created_at: ledger.now,
        expires_at: reservation::end(ledger, checkout.hold_seconds),
        cart_id: None,
        cart_version: None,
        customer: checkout.customer.clone(),
        currency: cart.currency.clone(),
        attributes: cart.attributes.clone(),
        lines,
        discount_code: cart.discount_code.clone().filter(|_| quote.code_problem.is_none()),
        tax,
        shipping,
        total,
        balance_id: checkout.balance.clone(),
        balance_used: total.min(spendable(ledger, priced, checkout)?),
    })
}

/// What the checkout's balance holds, with what the cart's own pending order has taken from it.
fn spendable(ledger: &Ledger, priced: &PricedCart, checkout: &Checkout) -> Ruling<Money> {
    let Some(id) = &checkout.balance else { return Ok(0) };
    let amount = balance_change::amount(ledger, id, &priced.cart.currency)?;
    let amount = amount.ok_or_else(|| Refusal::UnknownBalance { balance: id.clone() })?;
    let own =
        priced.supply.pending_order.iter().find(|(_, order)| order.balance_id.as_ref() == Some(id));
    Ok(amount + own.map_or(0, |(_, order)| order.balance_used))
}

/// Leaves out what the shopper does not pay for: renaming a product must not cancel their order.
fn is_same_checkout(pending: &Order, new: &Order) -> bool {
    let terms = |order: &Order| {
        let mut terms = Order {
            cart_version: None,
            total: 0,
            created_at: Time(0),
            expires_at: Time(0),
            ..order.clone()
        };
        terms.customer = terms.customer.map(|customer| customer.canonical());
        terms
            .lines
            .iter_mut()
            .for_each(|line| (line.name, line.tracked) = (Name::stored(""), false));
        terms
    };
    terms(pending) == terms(new)
}

fn place(ledger: &mut Ledger, mut order: Order) -> Ruling<Placed> {
    let id = OrderId::new(ledger.now, rand::random());
    // Announced first, so that the feed has the order before the stock that it depletes.
    ledger.append(order.event(&id));
    reservation::take(ledger, &id, &mut order)?;
    let locked = ledger.lock_new(&id);
    ledger.put(&locked, order);
    Ok(Placed { id, is_new: true })
}
