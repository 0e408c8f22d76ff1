//! An order, and the records that limits for each customer are checked against.

pub mod checkout;
pub mod limits;
pub mod reservation;
pub mod status;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};
use utoipa::ToSchema;

use crate::shop::event::{Event, OrderEvent};
use crate::values::{
    Attributes, BalanceId, CartId, Code, Currency, CustomerId, Money, Name, OrderId, Sku, Time,
    Token,
};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = OrderStatus)]
pub enum Status {
    Pending,
    Confirmed,
    Cancelled,
    Expired,
}

impl Status {
    /// Whether an order in this state counts against stock and limits.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Pending | Self::Confirmed)
    }

    pub fn is_unpaid(self) -> bool {
        matches!(self, Self::Pending | Self::Expired)
    }
}

/// Its lines and amounts are fixed at checkout, and it is never priced again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub status: Status,
    pub created_at: Time,
    pub expires_at: Time,
    /// The cart that was checked out, and its version then.
    pub cart_id: Option<CartId>,
    pub cart_version: Option<i64>,
    pub customer: Option<CustomerId>,
    pub currency: Currency,
    pub attributes: Attributes,
    pub lines: Vec<OrderLine>,
    pub discount_code: Option<Code>,
    pub tax: Money,
    pub shipping: Money,
    /// For those who query the table. `total()` also follows amounts that were edited by hand.
    pub total: Money,
    pub balance_id: Option<BalanceId>,
    pub balance_used: Money,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderLine {
    pub position: i64,
    pub sku: Sku,
    pub variant: Token,
    pub name: Name,
    pub attributes: Attributes,
    pub quantity: i64,
    pub unit_price: Money,
    pub discount: Money,
    /// Whether its units were taken from a stock record.
    pub tracked: bool,
}

pub fn units_by_sku<'a>(lines: impl Iterator<Item = &'a OrderLine>) -> BTreeMap<&'a Sku, i64> {
    let mut units = BTreeMap::new();
    for line in lines {
        *units.entry(&line.sku).or_default() += line.quantity;
    }
    units
}

impl Order {
    pub fn subtotal(&self) -> Money {
        self.lines.iter().map(|line| line.quantity * line.unit_price).sum()
    }

    pub fn discount(&self) -> Money {
        self.lines.iter().map(|line| line.discount).sum()
    }

    pub fn total(&self) -> Money {
        self.subtotal() - self.discount() + self.tax + self.shipping
    }

    /// What is left to charge.
    pub fn due(&self) -> Money {
        if self.status == Status::Cancelled { 0 } else { self.total() - self.balance_used }
    }

    pub fn adds_up(&self) -> bool {
        self.total == self.total()
            && (0..=self.total).contains(&self.balance_used)
            && self
                .lines
                .iter()
                .all(|line| (0..=line.quantity * line.unit_price).contains(&line.discount))
    }

    pub fn tracked_units(&self) -> BTreeMap<&Sku, i64> {
        units_by_sku(self.lines.iter().filter(|line| line.tracked))
    }

    /// Whose limits the order counts against. A guest cart's own id is nobody.
    pub fn buyer(&self) -> Option<CustomerId> {
        let is_guest_cart = |customer: &CustomerId| {
            self.cart_id.is_some() && CartId::stored(&**customer).is_guests()
        };
        self.customer.clone().filter(|customer| !is_guest_cart(customer))
    }

    /// The event that says that the order has just entered its status.
    pub fn event(&self, id: &OrderId) -> Event {
        let data = OrderEvent {
            order_id: id.clone(),
            customer: self.customer.clone(),
            total: self.total(),
            currency: self.currency.clone(),
        };
        match self.status {
            Status::Pending => Event::OrderCreated(data),
            Status::Confirmed => Event::OrderConfirmed(data),
            Status::Cancelled => Event::OrderCancelled(data),
            Status::Expired => Event::OrderExpired(data),
        }
    }
}

/// A customer's row, whose lock lets their limits be checked one order at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Customer {}

/// The lines of a customer's live orders.
#[derive(Clone, Debug, PartialEq)]
pub struct Purchases(pub Vec<Purchase>);

#[derive(Clone, Debug, PartialEq)]
pub struct Purchase {
    pub order: OrderId,
    pub discount_code: Option<Code>,
    pub sku: Sku,
    pub quantity: i64,
}
