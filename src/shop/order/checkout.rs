//! Turns a cart, or a list of items, into a pending order.

use std::borrow::Cow;

use serde::Deserialize;
use utoipa::ToSchema;

use super::own_tax::TaxInput;
use super::{Order, OrderDiscount, OrderLine, Status, reservation, status};
use crate::ledger::{Access, Entity};
use crate::pricing::{Discount, Product, Quote};
use crate::shop::balance::{Balance, change as balance_change};
use crate::shop::cart::priced::{PricedCart, PricedLine, SeenCart, rule_needs};
use crate::shop::cart::{Cart, access};
use crate::shop::discount::{IssuedCode, uses};
use crate::shop::quote::Basket;
use crate::shop::records::{Ledger, Need, Ruling, Stop};
use crate::shop::refusal::Refusal;
use crate::shop::stock::{Stock, change as stock_change};
use crate::values::{
    Amount, Attributes, BalanceId, CartId, CustomerId, HoldSeconds, Money, Name, OrderId, Sku, Time,
};

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"customer": "u42"}))]
pub struct Checkout {
    /// Whose limits the order counts against. If left out, the cart's customer, or else the cart's
    /// id unless it is a guest's.
    pub customer: Option<CustomerId>,
    pub tax: Option<TaxInput>,
    /// It takes the place of the computed shipping.
    pub shipping: Option<Amount>,
    /// A balance to spend, as far as it reaches.
    pub balance: Option<BalanceId>,
    /// 900 if left out.
    pub hold_seconds: Option<HoldSeconds>,
    /// They join the cart's on the order, and win over those. No shopper can set them.
    #[serde(default)]
    pub attributes: Attributes,
}

/// What an order takes and is priced from. Asking at once keeps the shared rows locked for less time.
fn goods_needs<'a>(
    skus: impl Iterator<Item = &'a Sku>,
    checkout: &Checkout,
) -> impl Iterator<Item = Need> {
    skus.flat_map(|sku| [(Stock::key(sku), Access::Locked), (Product::key(sku), Access::Fresh)])
        .chain(checkout.balance.as_ref().map(|id| (Balance::key(id), Access::Locked)))
}

pub fn buy_now_needs(basket: &Basket, checkout: &Checkout) -> Vec<Need> {
    let codes = basket.codes.iter().flat_map(|code| {
        [(IssuedCode::key(code), Access::Locked), (Discount::key(code), Access::Fresh)]
    });
    goods_needs(basket.items.iter().map(|item| &item.sku), checkout).chain(codes).collect()
}

/// The catalog's copy tells which of the codes have a limit, and so a row to lock.
fn cart_needs(ledger: &Ledger, cart: &Cart, checkout: &Checkout) -> Vec<Need> {
    let mut needs: Vec<_> = goods_needs(cart.skus(), checkout).chain(rule_needs()).collect();
    needs.extend(cart.last_order.as_ref().map(|id| (Order::key(id), Access::Locked)));
    for code in cart.codes() {
        let discount =
            ledger.get(&code.discount, Access::Cached).ok().flatten().unwrap_or_default();
        needs.extend(uses::locks(&code.discount, &discount, Some(&code.code), None));
        needs.push((Discount::key(&code.discount), Access::Fresh));
    }
    needs
}

/// Completes the cart from locked rows for the discounts that it would use if none had run out,
/// and from plain reads for the others. Any of those that it comes to use are locked as they are taken.
fn check_supply(ledger: &Ledger, priced: &mut PricedCart) -> Ruling {
    let mut needs: Vec<_> = priced.related_keys().map(|key| (key, Access::Fresh)).collect();
    for (_, one) in priced.scarce().filter(|(place, _)| priced.quote().verdicts[*place].is_ok()) {
        needs.extend(uses::locks(&one.id, &one.discount, one.code.as_ref(), priced.buyer.as_ref()));
        needs
            .extend(one.discount.gift.as_ref().map(|gift| (Stock::key(&gift.sku), Access::Locked)));
    }
    ledger.require(needs)?;
    priced.check_supply(ledger)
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
    ledger.require(cart_needs(ledger, &cart, checkout))?;
    let mut priced = PricedCart::get(ledger, id, Access::Fresh)?;
    // Another customer may get other discounts, and the shopper has seen those of the cart's own.
    if let Some(customer) = checkout.customer.as_ref().filter(|_| seen.is_none()) {
        priced.buyer =
            Some(customer.clone()).filter(|customer| !CartId::stored(&**customer).is_guests());
    }
    check_supply(ledger, &mut priced)?;
    // The order goes ahead without a code that has lapsed only if the shopper has seen that.
    match seen {
        Some(seen) => priced.check_seen(seen)?,
        None => check_codes(&priced)?,
    }
    let mut order = order_from(ledger, &priced, checkout)?;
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
    let placed = place(ledger, order).map_err(|stop| match stop {
        // The cart shows an automatic discount that its own customer has, and the checkout's has not.
        Stop::Refused(Refusal::DiscountUsedUp { discount_code })
            if checkout.customer.is_some() && !cart.codes().iter().any(|there| there.code == discount_code) =>
        {
            let reason = "is used up for this customer: name them with set_customer, and show the cart again";
            Refusal::DiscountUnavailable { discount_code, reason }.into()
        }
        other => other,
    })?;
    access::set_last_order(ledger, id, Some(placed.id.clone()))?;
    // Each read of the cart shows its order, so that is worth caching at once.
    ledger.touch(&Order::key(&placed.id))?;
    Ok(placed)
}

pub fn buy_now(ledger: &mut Ledger, basket: &Basket, checkout: &Checkout) -> Ruling<Placed> {
    let mut cart = basket.empty_cart(ledger);
    basket.put_into(ledger, &mut cart, Access::Fresh, ledger.now)?;
    let mut priced =
        PricedCart::new(ledger, CartId::stored(""), cart.into(), Access::Fresh, ledger.now)?;
    // Stock is checked as it is taken, so only discounts call for a look at the supply.
    if priced.scarce().next().is_some() {
        check_supply(ledger, &mut priced)?;
    }
    check_codes(&priced)?;
    let order = order_from(ledger, &priced, checkout)?;
    // A cart shows that it has fallen back on another method. Here nobody would see it.
    let is_passed_over = |(wanted, used)| wanted != used;
    if basket
        .shipping_method
        .as_ref()
        .zip(order.shipping_method.as_ref())
        .is_some_and(is_passed_over)
    {
        return Err(Refusal::NoShipping.into());
    }
    place(ledger, order)
}

fn check_codes(priced: &PricedCart) -> Result<(), Refusal> {
    let mut codes = priced.candidates.iter().map_while(|one| one.code.as_ref()).enumerate();
    let lapsed = codes
        .find_map(|(place, code)| Refusal::for_code(code, priced.quote().verdicts[place].err()?));
    lapsed.map_or(Ok(()), Err)
}

/// The cart's quote with the checkout's own amounts, if all of it can be bought.
fn final_quote<'a>(priced: &'a PricedCart, checkout: &Checkout) -> Result<Cow<'a, Quote>, Refusal> {
    let cart = &priced.cart;
    if cart.lines.is_empty() {
        return Err(Refusal::CartEmpty);
    }
    for (line, product) in cart.lines.iter().zip(&priced.products) {
        line.check_for_sale(product.as_deref(), &cart.currency, priced.now)?;
    }
    let own_tax = checkout.tax.as_ref().map(|tax| tax.for_cart(cart)).transpose()?;
    let quote = match (checkout.shipping.map(Amount::get), own_tax) {
        (None, None) => Cow::Borrowed(priced.quote()),
        (shipping, tax) => Cow::Owned(priced.quote_with(shipping, tax.as_ref())),
    };
    if quote.exceeds_max_total() {
        Err(Refusal::total_too_large())
    } else if quote.lacks_destination {
        Err(Refusal::DestinationRequired)
    } else if quote.lacks_shipping {
        Err(Refusal::NoShipping)
    } else {
        Ok(quote)
    }
}

/// A pending order with the quote's amounts. It has taken nothing yet.
fn order_from(ledger: &Ledger, priced: &PricedCart, checkout: &Checkout) -> Ruling<Order> {
    let (cart, quote) = (&priced.cart, final_quote(priced, checkout)?);
    let line = |(line, position): (PricedLine<'_>, i64)| OrderLine {
        position,
        sku: line.sku.clone(),
        name: Name::stored(line.name()),
        attributes: line.attributes.clone(),
        details: line.details().clone(),
        quantity: line.quantity,
        unit_price: line.unit_price,
        regular_price: line.quoted.regular_price,
        discount: line.quoted.discount(),
        discounts: line.quoted.discounts.clone(),
        tax: line.quoted.tax,
        tax_rate: line.quoted.tax_rate,
        gift: line.is_gift,
        refunded_quantity: 0,
        tracked: false,
        variant: line.variant,
    };
    let lines: Vec<_> = priced.lines(&quote).zip(0..).map(line).collect();
    let discounts: Vec<_> = OrderDiscount::all_in(priced, &quote).collect();
    let mut attributes = cart.attributes.clone();
    attributes.0.extend(checkout.attributes.0.clone());
    Ok(Order {
        status: Status::Pending,
        created_at: ledger.now,
        expires_at: reservation::end(ledger, checkout.hold_seconds),
        cart_id: None,
        cart_version: None,
        customer: checkout.customer.clone().or_else(|| cart.customer.clone()),
        customer_group: cart.group().cloned(),
        destination: priced.destination.clone(),
        currency: cart.currency.clone(),
        attributes,
        discount_code: discounts.iter().find_map(|used| used.code.clone()),
        shipping_method: quote.shipping_method.clone(),
        shipping: quote.shipping,
        tax: quote.tax,
        shipping_tax: quote.tax - lines.iter().map(|line| line.tax).sum::<Money>(),
        tax_included: quote.tax_included,
        taxes: quote.taxes.clone(),
        balance_id: checkout.balance.clone(),
        balance_used: quote.total().min(spendable(ledger, priced, checkout)?),
        refund_count: 0,
        refunded: 0,
        refunded_shipping: 0,
        refunded_to_balance: 0,
        lines,
        discounts,
    })
}

/// What the checkout's balance holds, with what the cart's own pending order has taken from it.
fn spendable(ledger: &Ledger, priced: &PricedCart, checkout: &Checkout) -> Ruling<Money> {
    let Some(id) = &checkout.balance else { return Ok(0) };
    let amount = balance_change::amount(ledger, id, &priced.cart.currency)?;
    let amount = amount.ok_or_else(|| Refusal::UnknownBalance { balance: id.clone() })?;
    balance_change::check_spendable(ledger, id)?;
    let own =
        priced.supply.pending_order.iter().find(|(_, order)| order.balance_id.as_ref() == Some(id));
    Ok(amount + own.map_or(0, |(_, order)| order.balance_used))
}

/// Leaves out what the shopper does not pay for: renaming a product must not cancel their order.
fn is_same_checkout(pending: &Order, new: &Order) -> bool {
    let terms = |order: &Order| {
        let mut terms =
            Order { cart_version: None, created_at: Time(0), expires_at: Time(0), ..order.clone() };
        terms.customer = terms.customer.map(|customer| customer.canonical());
        for line in &mut terms.lines {
            (line.name, line.details) = (Name::stored(""), Attributes::default());
            (line.regular_price, line.tracked) = (None, false);
        }
        for used in &mut terms.discounts {
            (used.title, used.counted_for_customer) = (None, false);
        }
        terms
    };
    terms(pending) == terms(new)
}

fn place(ledger: &mut Ledger, mut order: Order) -> Ruling<Placed> {
    let id = OrderId::new(ledger.now, ledger.random);
    // Announced first, so that the feed has the order before the stock that it depletes.
    ledger.append(order.event(&id));
    reservation::take(ledger, &id, &mut order)?;
    let locked = ledger.lock_new(&id);
    ledger.put(&locked, order);
    Ok(Placed { id, is_new: true })
}
