//! What callers are shown. A read and the answer to a write come from the same code.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::balance::Balance;
use super::cart::{Cart, line_id};
use super::catalog::Product;
use super::discount::{self, CodeUses, Discount};
use super::job::{Job, JobKind};
use super::ledger::{Access, Ledger, Ruling};
use super::listing::Imported;
use super::order::{Order, Status};
use super::pricing::{ItemView, PricedCart, Rendered};
use super::record::{Entity, Key};
use super::refusal::Refusal;
use super::stock::Stock;
use super::values::{
    Attributes, BalanceId, CartId, Code, Currency, CustomerId, Name, OrderId, Sku, Time,
};

/// Something that can be shown.
#[derive(Clone, Debug)]
pub enum Subject {
    Cart(CartId),
    Product(Sku),
    Stock(Sku),
    Discount(Code),
    Balance(BalanceId),
    Order(OrderId),
    Job(JobKind),
}

#[derive(Debug)]
pub enum Resource {
    Nothing,
    Cart(PricedCart),
    RenderedCart(Rendered),
    Product(ProductView),
    Stock(Sku, Stock),
    Discount(Box<DiscountView>),
    Balance(Arc<Balance>),
    Order(OrderId, Arc<Order>),
    Job(Arc<Job>),
    Imported(Imported),
}

impl Subject {
    /// The record that is read first. For a product that is its stock: the rest is in the catalog.
    pub fn key(&self) -> Key {
        match self {
            Self::Cart(id) => Cart::key(id),
            Self::Product(sku) | Self::Stock(sku) => Stock::key(sku),
            Self::Discount(code) => CodeUses::key(code),
            Self::Balance(id) => Balance::key(id),
            Self::Order(id) => Order::key(id),
            Self::Job(kind) => Job::key(&kind.id()),
        }
    }

    pub fn show(&self, ledger: &Ledger) -> Ruling<Resource> {
        fn found<T: Entity>(ledger: &Ledger, id: &T::Id, resource: &'static str) -> Ruling<Arc<T>> {
            Ok(ledger.get(id, Access::Cached)?.ok_or(Refusal::not_found(resource))?)
        }
        Ok(match self {
            Self::Cart(id) => Resource::Cart(PricedCart::get_whole(ledger, id, Access::Cached)?),
            Self::Product(sku) => {
                let product = found::<Product>(ledger, sku, "product")?;
                if product.withdrawn {
                    return Err(Refusal::not_found("product").into());
                }
                let stock = ledger.get::<Stock>(sku, Access::Cached)?;
                Resource::Product(ProductView::new(sku, &product, stock.as_deref()))
            }
            Self::Stock(sku) => Resource::Stock(sku.clone(), *found(ledger, sku, "stock record")?),
            Self::Discount(code) => {
                let code = &discount::resolve(ledger, code, Access::Cached)?;
                let discount = found::<Discount>(ledger, code, "discount code")?;
                if discount.withdrawn {
                    return Err(Refusal::not_found("discount code").into());
                }
                let uses = CodeUses::get(ledger, code, Access::Cached)?;
                Resource::Discount(Box::new(DiscountView::new(code, &discount, uses)))
            }
            Self::Balance(id) => Resource::Balance(found(ledger, id, "balance")?),
            Self::Order(id) => Resource::Order(id.clone(), found(ledger, id, "order")?),
            Self::Job(kind) => {
                Resource::Job(found(ledger, &kind.id(), "run: none has been started")?)
            }
        })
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
        let terms = &order.terms;
        let items = terms.lines.iter().map(|line| ItemView {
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
            customer: terms.customer.as_ref(),
            cart_id: order.cart.as_ref().map(|(id, _)| id),
            cart_version: order.cart.as_ref().map(|(_, version)| *version),
            currency: &terms.currency,
            attributes: &terms.attributes,
            items: items.collect(),
            subtotal: terms.subtotal(),
            discount_code: terms.discount_code.as_ref(),
            discount: terms.discount(),
            tax: terms.tax,
            shipping: terms.shipping,
            total: terms.total(),
            balance: terms.balance.as_ref(),
            balance_used: order.balance_used,
            due: order.due(),
            created_at: order.created_at,
            expires_at: order.expires_at,
        }
    }
}
