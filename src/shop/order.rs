//! An order's life, and the scarce things that it holds: stock, a code use and a balance.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::balance::{self, Balance, Movement};
use super::cart::Cart;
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
}

#[derive(Clone, Debug, PartialEq)]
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
#[derive(Clone, Debug, PartialEq)]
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

#[derive(Clone, Debug, PartialEq)]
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
    pub fn last_for(
        ledger: &Ledger,
        cart: &Cart,
        access: Access,
    ) -> Ruling<Option<(OrderId, Arc<Self>)>> {
        let Some(id) = &cart.last_order else { return Ok(None) };
        Ok(ledger.get::<Self>(id, access)?.map(|order| (id.clone(), order)))
    }

    pub fn pending_for(
        ledger: &Ledger,
        cart: &Cart,
        access: Access,
    ) -> Ruling<Option<(OrderId, Arc<Self>)>> {
        let last = Self::last_for(ledger, cart, access)?;
        Ok(last.filter(|(_, order)| order.status == Status::Pending))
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
        check_purchase_limits(ledger, &self.terms)?;
        if let Some(code) = &self.terms.discount_code {
            use_code(ledger, code, self.terms.customer.as_ref())?;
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
        if cart.discount_code == self.terms.discount_code {
            cart.discount_code = None;
        }
        cart.save(ledger, id, &before);
        Ok(())
    }
}

pub fn confirm(ledger: &mut Ledger, id: &OrderId) -> Ruling {
    let mut order = Order::locked(ledger, id)?;
    match order.status {
        Status::Confirmed => return Ok(()),
        Status::Cancelled => return Err(Refusal::OrderCancelled.into()),
        Status::Pending => {}
        Status::Expired => order.take(ledger, id).map_err(|stop| match stop {
            Stop::Refused(cause) => Refusal::RefundRequired { cause: cause.to_string() }.into(),
            needs => needs,
        })?,
    }
    let units = order.tracked_units();
    let keys = units
        .keys()
        .map(|sku| Stock::key(sku))
        .chain(order.cart.as_ref().map(|(cart, _)| Cart::key(cart)));
    ledger.require(keys.map(|key| (key, Access::Locked)))?;
    for (sku, units) in units {
        stock::shift(ledger, sku, -units, -units)?;
    }
    order.leave_cart(ledger)?;
    order.enter(ledger, id, Status::Confirmed);
    Ok(())
}

pub fn cancel(ledger: &mut Ledger, id: &OrderId) -> Ruling {
    let order = Order::locked(ledger, id)?;
    if order.status.is_live() {
        order.give_back(ledger, id)?;
    }
    if order.status != Status::Cancelled {
        order.enter(ledger, id, Status::Cancelled);
    }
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
