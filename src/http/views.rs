//! Products, stock, discounts, carts and orders, in the form that callers see.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use crate::pricing::Discount;
use crate::shop::cart::{line_id, notice::Notice, priced::PricedCart};
use crate::shop::catalog::Product;
use crate::shop::order::{Order, Status};
use crate::shop::stock::Stock;
use crate::shop::subject::Resource;
use crate::values::{
    Attributes, BalanceId, CartId, Code, Currency, CustomerId, LineId, Name, OrderId, Sku, Time,
};

/// Any resource, as its view.
pub struct Shown(pub Resource);

impl Serialize for Shown {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Resource::Cart(cart) => CartView::new(cart).serialize(output),
            Resource::Product(sku, product, stock) => {
                ProductView::new(sku, product, stock.as_deref()).serialize(output)
            }
            Resource::Stock(sku, stock) => StockView::new(sku, stock).serialize(output),
            Resource::Discount(code, discount, uses) => {
                DiscountView::new(code, discount, *uses).serialize(output)
            }
            Resource::Balance(balance) => balance.serialize(output),
            Resource::Order(id, order) => OrderView::new(id, order).serialize(output),
            Resource::Job(job) => job.serialize(output),
            Resource::Nothing | Resource::Imported(_) => serde_json::Map::new().serialize(output),
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PendingOrder {
    id: OrderId,
    total: i64,
    expires_at: Time,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Cart)]
pub struct CartView<'a> {
    pub id: &'a CartId,
    /// Each request that changes the cart adds 1.
    pub version: i64,
    pub currency: &'a Currency,
    pub attributes: &'a Attributes,
    pub items: Vec<ItemView<'a>>,
    pub subtotal: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discount_code: Option<&'a Code>,
    pub discount: i64,
    pub total: i64,
    pub notices: Vec<Notice>,
    /// The order that this cart was checked out into, while it waits to be paid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_order: Option<PendingOrder>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Line)]
pub struct ItemView<'a> {
    pub id: LineId,
    pub sku: &'a Sku,
    pub name: &'a str,
    pub attributes: &'a Attributes,
    pub quantity: i64,
    pub unit_price: i64,
    /// This line's share of the discount.
    pub discount: i64,
    /// After the discount.
    pub total: i64,
    /// Present on a line that cannot be bought and is left out of the total.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub unavailable: bool,
}

impl<'a> CartView<'a> {
    pub fn new(priced: &'a PricedCart) -> Self {
        let (cart, quote) = (&priced.cart, priced.quote());
        let items =
            cart.lines.iter().zip(&quote.lines).enumerate().map(|(place, (line, quoted))| {
                ItemView {
                    id: line.id(),
                    sku: &line.sku,
                    name: priced.name_of_line(place),
                    attributes: &line.attributes,
                    quantity: line.quantity,
                    unit_price: quoted.unit_price.or(line.price_seen).unwrap_or(0),
                    discount: quoted.discount,
                    total: quoted.cost.unwrap_or(0) - quoted.discount,
                    unavailable: quoted.cost.is_none(),
                }
            });
        Self {
            id: &priced.id,
            version: cart.version,
            currency: &cart.currency,
            attributes: &cart.attributes,
            items: items.collect(),
            subtotal: quote.subtotal,
            discount_code: cart.discount_code.as_ref(),
            discount: quote.discount,
            total: quote.subtotal - quote.discount,
            notices: priced.notices(&quote),
            pending_order: priced.supply.pending_order.as_ref().map(|(id, order)| PendingOrder {
                id: id.clone(),
                total: order.total(),
                expires_at: order.expires_at,
            }),
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Product)]
pub struct ProductView {
    pub sku: Sku,
    pub name: Name,
    pub prices: BTreeMap<Currency, i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_per_customer: Option<i64>,
    /// The units left, or null if stock is not tracked.
    #[schema(required)]
    pub available: Option<i64>,
    /// Whether it can be ordered when none are left.
    pub backorder: bool,
}

impl ProductView {
    pub fn new(sku: &Sku, product: &Product, stock: Option<&Stock>) -> Self {
        Self {
            sku: sku.clone(),
            name: product.name.clone(),
            prices: product.prices.to_map(),
            limit_per_customer: product.limit_per_customer,
            available: stock.map(Stock::left),
            backorder: stock.is_some_and(|stock| stock.backorder),
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Stock)]
pub struct StockView<'a> {
    sku: &'a Sku,
    on_hand: i64,
    reserved: i64,
    /// Below zero when more has been backordered than there is.
    available: i64,
    backorder: bool,
}

impl<'a> StockView<'a> {
    pub fn new(sku: &'a Sku, stock: &Stock) -> Self {
        Self {
            sku,
            on_hand: stock.on_hand,
            reserved: stock.reserved,
            available: stock.available(),
            backorder: stock.backorder,
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Discount)]
pub struct DiscountView {
    code: Code,
    percent_off: Option<i64>,
    amount_off: Option<BTreeMap<Currency, i64>>,
    max_uses: Option<i64>,
    max_uses_per_customer: Option<i64>,
    starts_at: Option<Time>,
    ends_at: Option<Time>,
    /// The pending and confirmed orders that used it.
    uses: i64,
}

impl DiscountView {
    fn new(code: &Code, discount: &Discount, uses: i64) -> Self {
        Self {
            code: code.clone(),
            percent_off: discount.percent_off,
            amount_off: discount.percent_off.is_none().then(|| discount.amount_off.to_map()),
            max_uses: discount.max_uses,
            max_uses_per_customer: discount.max_uses_per_customer,
            starts_at: discount.starts_at,
            ends_at: discount.ends_at,
            uses,
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Order)]
pub struct OrderView<'a> {
    id: &'a OrderId,
    status: Status,
    customer: Option<&'a CustomerId>,
    cart_id: Option<&'a CartId>,
    cart_version: Option<i64>,
    currency: &'a Currency,
    attributes: &'a Attributes,
    items: Vec<ItemView<'a>>,
    subtotal: i64,
    discount_code: Option<&'a Code>,
    discount: i64,
    tax: i64,
    shipping: i64,
    total: i64,
    balance: Option<&'a BalanceId>,
    balance_used: i64,
    /// What is left to charge, or was charged. It is 0 once the order is cancelled.
    due: i64,
    created_at: Time,
    /// When the hold runs out, or ran out. It means nothing once the order is confirmed.
    expires_at: Time,
}

impl<'a> OrderView<'a> {
    pub fn new(id: &'a OrderId, order: &'a Order) -> Self {
        let items = order.lines.iter().map(|line| ItemView {
            id: line_id(&line.sku, &line.variant),
            sku: &line.sku,
            name: &line.name,
            attributes: &line.attributes,
            quantity: line.quantity,
            unit_price: line.unit_price,
            discount: line.discount,
            total: line.quantity * line.unit_price - line.discount,
            unavailable: false,
        });
        Self {
            id,
            status: order.status,
            customer: order.customer.as_ref(),
            cart_id: order.cart_id.as_ref(),
            cart_version: order.cart_version,
            currency: &order.currency,
            attributes: &order.attributes,
            items: items.collect(),
            subtotal: order.subtotal(),
            discount_code: order.discount_code.as_ref(),
            discount: order.discount(),
            tax: order.tax,
            shipping: order.shipping,
            total: order.total(),
            balance: order.balance_id.as_ref(),
            balance_used: order.balance_used,
            due: order.due(),
            created_at: order.created_at,
            expires_at: order.expires_at,
        }
    }
}
