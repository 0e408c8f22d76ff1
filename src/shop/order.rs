//! An order's life, and the scarce things that it holds: stock, a code use and a balance.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::balance::{self, Balance, Movement};
use super::cart::Cart;
use super::catalog::Product;
use super::customer::{check_purchase_limits, use_code};
use super::discount::CodeUses;
use super::event::{Event, OrderEvent};
use super::ledger::{Access, Ledger, Need, Ruling, Stop};
use super::record::Entity;
use super::refusal::Refusal;
use super::stock::{self, Stock};
use super::values::{
    Attributes, BalanceId, CartId, Code, Currency, CustomerId, HoldSeconds, Money, Name, OrderId,
    Sku, Time, Token,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = OrderStatus)]
pub enum Status {
    Pending,
    Confirmed,
    Cancelled,
    Expired,
}

impl Status {
    pub const ALL: [Self; 4] = [Self::Pending, Self::Confirmed, Self::Cancelled, Self::Expired];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Confirmed => "confirmed",
            Self::Cancelled => "cancelled",
            Self::Expired => "expired",
        }
    }

    /// Whether an order in this state counts against stock and limits.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Pending | Self::Confirmed)
    }

    pub fn is_unpaid(self) -> bool {
        matches!(self, Self::Pending | Self::Expired)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub status: Status,
    pub terms: Terms,
    /// The cart that was checked out, and its version then.
    pub cart: Option<(CartId, i64)>,
    pub balance_used: Money,
    /// For each line, whether its units were taken from a stock record.
    pub tracked: Vec<bool>,
    /// The receipt of the request that made it.
    pub receipt: Option<Token>,
    pub created_at: Time,
    pub expires_at: Time,
}

/// What was agreed. It never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub customer: Option<CustomerId>,
    pub currency: Currency,
    pub attributes: Attributes,
    pub lines: Vec<OrderLine>,
    pub discount_code: Option<Code>,
    pub tax: Money,
    pub shipping: Money,
    pub balance: Option<BalanceId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderLine {
    pub sku: Sku,
    pub variant: Token,
    pub name: Name,
    pub attributes: Attributes,
    pub quantity: i64,
    pub unit_price: Money,
    pub discount: Money,
}

impl Terms {
    /// Renaming a product must not cancel an order that is being paid for.
    pub fn is_same_checkout(&self, other: &Self) -> bool {
        let unnamed = |terms: &Self| {
            let mut terms = terms.clone();
            terms.customer = terms.customer.map(|customer| customer.canonical());
            terms.lines.iter_mut().for_each(|line| line.name = Name::stored(""));
            terms
        };
        unnamed(self) == unnamed(other)
    }

    pub fn subtotal(&self) -> Money {
        self.lines.iter().map(|line| line.quantity * line.unit_price).sum()
    }

    pub fn discount(&self) -> Money {
        self.lines.iter().map(|line| line.discount).sum()
    }

    pub fn total(&self) -> Money {
        self.subtotal() - self.discount() + self.tax + self.shipping
    }

    /// The locks on all that an order with these terms holds.
    pub fn locks(&self) -> impl Iterator<Item = Need> {
        let stock = self.lines.iter().map(|line| Stock::key(&line.sku));
        stock
            .chain(self.discount_code.as_ref().map(CodeUses::key))
            .chain(self.balance.as_ref().map(Balance::key))
            .map(|key| (key, Access::Locked))
    }
}

pub fn units_by_sku<'a>(lines: impl Iterator<Item = &'a OrderLine>) -> BTreeMap<&'a Sku, i64> {
    let mut units = BTreeMap::new();
    for line in lines {
        *units.entry(&line.sku).or_default() += line.quantity;
    }
    units
}

/// How long a pending order holds its stock.
pub fn hold(seconds: Option<HoldSeconds>) -> Duration {
    Duration::from_secs(seconds.map_or(15 * 60, HoldSeconds::get) as u64)
}

impl Order {
    /// The cart's order if it is pending, or has expired and may still be paid late.
    pub fn unpaid_for(
        ledger: &Ledger,
        cart: &Cart,
        access: Access,
    ) -> Ruling<Option<(OrderId, Arc<Self>)>> {
        let Some(id) = &cart.last_order else { return Ok(None) };
        let order = ledger.get::<Self>(id, access)?.filter(|order| order.status.is_unpaid());
        Ok(order.map(|order| (id.clone(), order)))
    }

    pub fn pending_for(
        ledger: &Ledger,
        cart: &Cart,
        access: Access,
    ) -> Ruling<Option<(OrderId, Arc<Self>)>> {
        let unpaid = Self::unpaid_for(ledger, cart, access)?;
        Ok(unpaid.filter(|(_, order)| order.status == Status::Pending))
    }

    /// What is left to charge.
    pub fn due(&self) -> Money {
        if self.status == Status::Cancelled { 0 } else { self.terms.total() - self.balance_used }
    }

    /// Whose limits the order counts against. A guest cart's own id is nobody.
    fn buyer(&self) -> Option<CustomerId> {
        let is_guest_cart =
            |customer: &CustomerId| self.cart.is_some() && CartId::stored(&**customer).is_guests();
        self.terms.customer.clone().filter(|customer| !is_guest_cart(customer))
    }

    pub fn tracked_units(&self) -> BTreeMap<&Sku, i64> {
        let lines = self.terms.lines.iter().zip(&self.tracked);
        units_by_sku(lines.filter(|(_, tracked)| **tracked).map(|(line, _)| line))
    }

    /// Takes all that the order needs to be live.
    pub fn take(&mut self, ledger: &mut Ledger, id: &OrderId) -> Ruling {
        ledger.require(self.terms.locks())?;
        let tracked = units_by_sku(self.terms.lines.iter())
            .into_iter()
            .map(|(sku, units)| Ok((sku, stock::reserve(ledger, sku, units)?)))
            .collect::<Ruling<BTreeMap<_, _>>>()?;
        self.tracked = self.terms.lines.iter().map(|line| tracked[&line.sku]).collect();
        let buyer = self.buyer();
        check_purchase_limits(ledger, &self.terms, buyer.as_ref())?;
        if let Some(code) = &self.terms.discount_code {
            use_code(ledger, code, buyer.as_ref())?;
        }
        self.move_balance(ledger, id, -self.balance_used)
    }

    fn give_back(&self, ledger: &mut Ledger, id: &OrderId) -> Ruling {
        ledger.require(self.terms.locks())?;
        for (sku, units) in self.tracked_units() {
            match self.status {
                Status::Confirmed => stock::shift(ledger, sku, units, 0)?,
                _ => stock::shift(ledger, sku, 0, -units)?,
            }
        }
        if let Some(code) = &self.terms.discount_code {
            let uses = CodeUses::get(ledger, code, Access::Locked)?;
            ledger.put(code, CodeUses((uses - 1).max(0)));
        }
        self.move_balance(ledger, id, self.balance_used)
    }

    fn move_balance(&self, ledger: &mut Ledger, id: &OrderId, delta: Money) -> Ruling {
        let Some(balance) = self.terms.balance.clone().filter(|_| delta != 0) else {
            return Ok(());
        };
        balance::apply(
            ledger,
            Movement { balance, delta, order: Some(id.clone()) },
            &self.terms.currency,
        )
    }

    /// The event that says that the order has just entered its status.
    pub fn event(&self, id: &OrderId) -> Event {
        let data = OrderEvent {
            order_id: id.clone(),
            customer: self.terms.customer.clone(),
            total: self.terms.total(),
            currency: self.terms.currency.clone(),
        };
        match self.status {
            Status::Pending => Event::OrderCreated(data),
            Status::Confirmed => Event::OrderConfirmed(data),
            Status::Cancelled => Event::OrderCancelled(data),
            Status::Expired => Event::OrderExpired(data),
        }
    }

    fn enter(mut self, ledger: &mut Ledger, id: &OrderId, status: Status) {
        self.status = status;
        ledger.events.push(self.event(id));
        ledger.put(id, self);
    }

    fn locked(ledger: &Ledger, id: &OrderId) -> Ruling<Self> {
        let order = ledger.lock::<Self>(id)?.ok_or(Refusal::not_found("order"))?;
        Ok(Self::clone(&order))
    }

    /// Takes what was ordered out of its cart, and leaves what has been added since.
    fn leave_cart(&self, ledger: &mut Ledger) -> Ruling {
        let Some((id, _)) = &self.cart else { return Ok(()) };
        let before = Cart::get(ledger, id, Access::Locked)?;
        let mut cart = Cart::clone(&before);
        let ordered: BTreeMap<_, _> = self
            .terms
            .lines
            .iter()
            .map(|line| ((&line.sku, &line.variant), line.quantity))
            .collect();
        for line in &mut cart.lines {
            line.quantity -= ordered.get(&(&line.sku, &line.variant)).unwrap_or(&0);
        }
        cart.lines.retain(|line| line.quantity > 0);
        if cart.lines.is_empty() || cart.discount_code == self.terms.discount_code {
            cart.discount_code = None;
        }
        if cart.lines.is_empty() {
            cart.attributes = Attributes::default();
        }
        cart.save(ledger, id, &before);
        Ok(())
    }

    /// Whether the order's cart names it as the one that may yet be paid.
    fn is_its_carts_order(&self, ledger: &Ledger, id: &OrderId) -> Ruling<bool> {
        let Some((cart, _)) = &self.cart else { return Ok(false) };
        Ok(Cart::get(ledger, cart, Access::Locked)?.last_order.as_ref() == Some(id))
    }

    fn let_go_of_cart(&self, ledger: &mut Ledger, id: &OrderId) -> Ruling {
        match &self.cart {
            Some((cart, _)) if self.is_its_carts_order(ledger, id)? => {
                Cart::set_last_order(ledger, cart, None)
            }
            _ => Ok(()),
        }
    }

    fn lock_cart_and(&self, ledger: &Ledger, more: impl Iterator<Item = Need>) -> Ruling {
        let cart = self.cart.as_ref().map(|(cart, _)| (Cart::key(cart), Access::Locked));
        ledger.require(more.chain(cart))
    }

    /// For a payment that has come after the hold ran out.
    fn take_again(&mut self, ledger: &mut Ledger, id: &OrderId) -> Ruling {
        // The cart's lines may have gone into a later order, and must not be bought twice.
        if self.cart.is_some() && !self.is_its_carts_order(ledger, id)? {
            return Err(refund_required("another order has replaced it, or its cart is gone"));
        }
        let skus = || self.terms.lines.iter().map(|line| &line.sku);
        for (sku, product) in skus().zip(ledger.get_each::<Product>(skus(), Access::Fresh)?) {
            if product.is_none_or(|product| product.withdrawn) {
                return Err(refund_required(Refusal::ProductUnavailable { sku: sku.clone() }));
            }
        }
        self.take(ledger, id).map_err(|stop| match stop {
            Stop::Refused(cause) => refund_required(cause),
            other => other,
        })
    }
}

fn refund_required(cause: impl ToString) -> Stop {
    Refusal::RefundRequired { cause: cause.to_string() }.into()
}

pub fn confirm(ledger: &mut Ledger, id: &OrderId) -> Ruling {
    let mut order = Order::locked(ledger, id)?;
    match order.status {
        Status::Confirmed => return Ok(()),
        Status::Cancelled => return Err(Refusal::OrderCancelled.into()),
        Status::Pending => {}
        Status::Expired => order.take_again(ledger, id)?,
    }
    let units = order.tracked_units();
    order.lock_cart_and(ledger, units.keys().map(|sku| (Stock::key(sku), Access::Locked)))?;
    // Release 0.1.0 could leave a cart with two pending orders.
    if let Some((cart, _)) = &order.cart
        && ledger.lock::<Cart>(cart)?.is_some()
        && !order.is_its_carts_order(ledger, id)?
    {
        return Err(refund_required("another order has replaced it"));
    }
    for (sku, units) in units {
        if let Some(missing) = stock::missing_from_shelf(ledger, sku, units)? {
            return Err(refund_required(missing));
        }
        stock::shift(ledger, sku, -units, -units)?;
    }
    order.leave_cart(ledger)?;
    order.let_go_of_cart(ledger, id)?;
    order.enter(ledger, id, Status::Confirmed);
    Ok(())
}

/// A condition on a cancel, so that a late "payment failed" cannot undo an order that was paid.
#[derive(Clone, Copy, Debug, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IfStatus {
    /// An expired order meets this too.
    Pending,
}

pub fn cancel(ledger: &mut Ledger, id: &OrderId, condition: Option<IfStatus>) -> Ruling {
    let order = Order::locked(ledger, id)?;
    if condition.is_some() && !order.status.is_unpaid() {
        return Err(Refusal::OrderNotPending { order_status: order.status }.into());
    }
    if order.status == Status::Cancelled {
        return Ok(());
    }
    order.lock_cart_and(ledger, order.terms.locks().filter(|_| order.status.is_live()))?;
    if order.status.is_live() {
        order.give_back(ledger, id)?;
    }
    order.let_go_of_cart(ledger, id)?;
    order.enter(ledger, id, Status::Cancelled);
    Ok(())
}

/// Releases the order if its hold has run out.
pub fn expire(ledger: &mut Ledger, id: &OrderId) -> Ruling {
    let order = Order::locked(ledger, id)?;
    if order.status == Status::Pending && order.expires_at <= ledger.now {
        order.give_back(ledger, id)?;
        order.enter(ledger, id, Status::Expired);
    }
    Ok(())
}

/// Counts from now and never shortens, so that repeats do not add up.
pub fn extend(ledger: &mut Ledger, id: &OrderId, seconds: Option<HoldSeconds>) -> Ruling {
    let mut order = Order::locked(ledger, id)?;
    if order.status != Status::Pending {
        return Err(Refusal::OrderNotPending { order_status: order.status }.into());
    }
    order.expires_at = order.expires_at.max(ledger.now.plus(hold(seconds)));
    ledger.put(id, order);
    Ok(())
}
