//! An order.

pub mod checkout;
pub mod erase;
pub mod limits;
pub mod own_tax;
pub mod refund;
pub mod reservation;
pub mod status;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};
use utoipa::ToSchema;

use crate::pricing::{Quote, Share, Target, TaxTotal, spread_tax};
use crate::shop::cart::priced::PricedCart;
use crate::shop::event::{Event, OrderEvent};
use crate::values::{
    Attributes, BalanceId, CartId, Code, Currency, CustomerId, Destination, Group, Money, Name,
    OrderId, Percent, RuleId, Sku, Time, Token,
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
    pub customer_group: Option<Group>,
    pub destination: Option<Destination>,
    /// The first code that applied.
    pub discount_code: Option<Code>,
    pub discounts: Vec<OrderDiscount>,
    pub shipping_method: Option<RuleId>,
    /// After its own discount.
    pub shipping: Money,
    pub tax: Money,
    /// The part of `tax` that is on no line.
    pub shipping_tax: Money,
    pub tax_included: bool,
    pub taxes: Vec<TaxTotal>,
    pub balance_id: Option<BalanceId>,
    pub balance_used: Money,
    /// How many refunds it has, and their sums.
    pub refund_count: i64,
    pub refunded: Money,
    pub refunded_shipping: Money,
    pub refunded_to_balance: Money,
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
    pub regular_price: Option<Money>,
    pub details: Attributes,
    pub discount: Money,
    pub discounts: Vec<Share>,
    pub tax: Money,
    pub tax_rate: Option<Percent>,
    pub gift: bool,
    pub refunded_quantity: i64,
    /// Whether its units were taken from a stock record.
    pub tracked: bool,
}

/// A discount that an order has used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderDiscount {
    pub id: Code,
    /// `None` for an automatic one.
    pub code: Option<Code>,
    pub title: Option<Name>,
    pub target: Target,
    pub amount: Money,
    /// Whether it is in the buyer's `CustomerUses`.
    pub counted_for_customer: bool,
}

impl OrderDiscount {
    /// Those of the cart's candidates that apply.
    pub fn all_in<'a>(priced: &'a PricedCart, quote: &'a Quote) -> impl Iterator<Item = Self> {
        priced.candidates.iter().zip(&quote.verdicts).filter_map(|(one, verdict)| {
            verdict.ok().map(|amount| Self {
                id: one.id.clone(),
                code: one.code.clone(),
                title: one.discount.title.clone(),
                target: one.discount.target,
                amount,
                counted_for_customer: false,
            })
        })
    }

    pub fn issued_code(&self) -> Option<&Code> {
        self.code.as_ref().filter(|code| **code != self.id)
    }
}

impl OrderLine {
    /// After discounts.
    pub fn total(&self) -> Money {
        self.quantity * self.unit_price - self.discount
    }
}

/// Without the units that have been refunded.
pub fn units_by_sku<'a>(lines: impl Iterator<Item = &'a OrderLine>) -> BTreeMap<&'a Sku, i64> {
    let mut units = BTreeMap::new();
    for line in lines {
        *units.entry(&line.sku).or_default() += line.quantity - line.refunded_quantity;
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
        self.subtotal() - self.discount()
            + self.shipping
            + if self.tax_included { 0 } else { self.tax }
    }

    fn taxes_add_up(&self) -> bool {
        self.lines.iter().map(|line| line.tax).sum::<Money>() + self.shipping_tax == self.tax
    }

    /// Release 0.1.0 stored one code and one tax for a whole order. This works out the rest.
    pub fn with_breakdown(mut self) -> Self {
        // Apart from the rest, because a change to the order stores its own row and not its lines.
        for line in
            self.lines.iter_mut().filter(|line| line.discount > 0 && line.discounts.is_empty())
        {
            line.discounts
                .extend(self.discount_code.clone().map(|id| Share { id, amount: line.discount }));
        }
        if let Some(id) = self.discount_code.clone().filter(|_| self.discounts.is_empty()) {
            let (code, target, amount) = (Some(id.clone()), Target::Order, self.discount());
            self.discounts = vec![OrderDiscount {
                id,
                code,
                title: None,
                target,
                amount,
                counted_for_customer: false,
            }];
        }
        if !self.taxes_add_up() {
            let totals: Vec<_> = self.lines.iter().map(|line| line.total().max(0)).collect();
            let shares = spread_tax(self.tax, &totals);
            self.shipping_tax = self.tax - shares.iter().sum::<Money>();
            self.lines.iter_mut().zip(shares).for_each(|(line, share)| line.tax = share);
        }
        self
    }

    /// What is left to charge.
    pub fn due(&self) -> Money {
        if self.status == Status::Cancelled { 0 } else { self.total() - self.balance_used }
    }

    pub fn adds_up(&self) -> bool {
        self.taxes_add_up()
            && (0..=self.total()).contains(&self.balance_used)
            && self
                .lines
                .iter()
                .all(|line| (0..=line.quantity * line.unit_price).contains(&line.discount))
    }

    pub fn line_at(&self, position: i64) -> Option<&OrderLine> {
        self.lines
            .binary_search_by_key(&position, |line| line.position)
            .ok()
            .map(|place| &self.lines[place])
    }

    pub fn refunds_fit(&self) -> bool {
        (0..=self.balance_used).contains(&self.refunded_to_balance)
            && self.refunded - self.refunded_to_balance <= self.total() - self.balance_used
            && self.lines.iter().all(|line| line.refunded_quantity <= line.quantity)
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

    pub fn event_data(&self, id: &OrderId) -> OrderEvent {
        OrderEvent {
            order_id: id.clone(),
            customer: self.customer.clone(),
            total: self.total(),
            currency: self.currency.clone(),
        }
    }

    /// The event that says that the order has just entered its status.
    pub fn event(&self, id: &OrderId) -> Event {
        let data = self.event_data(id);
        match self.status {
            Status::Pending => Event::OrderCreated(data),
            Status::Confirmed => Event::OrderConfirmed(data),
            Status::Cancelled => Event::OrderCancelled(data),
            Status::Expired => Event::OrderExpired(data),
        }
    }
}
