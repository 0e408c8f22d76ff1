//! Carts and quotes, and the lines that orders share with them.

use serde::Serialize;
use utoipa::ToSchema;

use super::{AppliedDiscount, CodeView, Offer, is_false};
use crate::pricing::{Share, ShippingOption, TaxTotal};
use crate::shop::cart::{notice::Notice, priced::PricedCart};
use crate::shop::order::OrderDiscount;
use crate::values::{
    Attributes, CartId, Code, Currency, CustomerId, Destination, Group, LineId, OrderId, Percent,
    RuleId, Sku, Time,
};

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Cart)]
pub struct CartView<'a> {
    id: &'a CartId,
    /// Each request that changes the cart adds 1.
    version: i64,
    attributes: &'a Attributes,
    #[serde(flatten)]
    pub prices: Prices<'a>,
    /// The order that this cart was checked out into, while it waits to be paid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_order: Option<PendingOrder>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PendingOrder {
    id: OrderId,
    total: i64,
    expires_at: Time,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Quote)]
pub struct QuoteView<'a> {
    #[serde(flatten)]
    prices: Prices<'a>,
    /// When the clock alone may next change these amounts. Null if it never will.
    #[schema(required)]
    holds_until: Option<Time>,
}

/// What a cart and a quote both show.
#[derive(Debug, Serialize, ToSchema)]
pub struct Prices<'a> {
    currency: &'a Currency,
    #[serde(skip_serializing_if = "Option::is_none")]
    customer: Option<&'a CustomerId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<&'a Group>,
    #[serde(skip_serializing_if = "Option::is_none")]
    destination: Option<&'a Destination>,
    pub items: Vec<ItemView<'a>>,
    subtotal: i64,
    /// The first of `codes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    discount_code: Option<&'a Code>,
    /// The sum over the lines.
    discount: i64,
    /// After its own discount.
    shipping: i64,
    tax: i64,
    tax_included: bool,
    /// `subtotal` less `discount` plus `shipping`, and plus `tax` unless that is included.
    total: i64,
    discounts: Vec<AppliedDiscount>,
    taxes: &'a [TaxTotal],
    #[schema(required)]
    shipping_method: Option<&'a RuleId>,
    /// The cheapest first.
    shipping_options: &'a [ShippingOption],
    codes: Vec<CodeView<'a>>,
    offers: Vec<Offer<'a>>,
    pub notices: Vec<Notice>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Line)]
pub struct ItemView<'a> {
    pub id: LineId,
    pub sku: &'a Sku,
    pub name: &'a str,
    pub attributes: &'a Attributes,
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    #[schema(required = false)]
    pub details: &'a Attributes,
    pub quantity: i64,
    pub unit_price: i64,
    /// The product's usual price, if that is higher.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regular_price: Option<i64>,
    /// The sum of `discounts`.
    pub discount: i64,
    pub discounts: &'a [Share],
    /// After the discount, and before any tax that is added.
    pub total: i64,
    pub tax: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tax_rate: Option<Percent>,
    /// Present on the lines of an order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refunded_quantity: Option<i64>,
    /// Present on a line that a discount has added.
    #[serde(skip_serializing_if = "is_false")]
    #[schema(required = false)]
    pub gift: bool,
    /// Present on a line that cannot be bought and is left out of the total.
    #[serde(skip_serializing_if = "is_false")]
    #[schema(required = false)]
    pub unavailable: bool,
}

impl<'a> Prices<'a> {
    fn new(priced: &'a PricedCart) -> Self {
        let (cart, quote) = (&priced.cart, priced.quote());
        let items = priced.lines(quote).map(|line| ItemView {
            id: line.id(),
            sku: line.sku,
            name: line.name(),
            attributes: line.attributes,
            details: line.details(),
            quantity: line.quantity,
            unit_price: line.unit_price,
            regular_price: line.quoted.regular_price,
            discount: line.quoted.discount(),
            discounts: &line.quoted.discounts,
            total: line.quoted.total(),
            tax: line.quoted.tax,
            tax_rate: line.quoted.tax_rate,
            refunded_quantity: None,
            gift: line.is_gift,
            unavailable: line.quoted.cost.is_none(),
        });
        let verdicts = || priced.candidates.iter().zip(&quote.verdicts);
        Self {
            currency: &cart.currency,
            customer: cart.customer.as_ref(),
            group: cart.group(),
            destination: priced.destination.as_ref(),
            items: items.collect(),
            subtotal: quote.subtotal,
            discount_code: cart.discount_code.as_ref(),
            discount: quote.discount,
            shipping: quote.shipping,
            tax: quote.tax,
            tax_included: quote.tax_included,
            total: quote.total(),
            discounts: OrderDiscount::all_in(priced, quote).map(Into::into).collect(),
            taxes: &quote.taxes,
            shipping_method: quote.shipping_method.as_ref(),
            shipping_options: &quote.shipping_options,
            codes: verdicts()
                .map_while(|(one, verdict)| Some(CodeView::new(one.code.as_ref()?, verdict.err())))
                .collect(),
            offers: verdicts()
                .filter_map(|(one, verdict)| Offer::new(one, verdict.err()?, priced.now))
                .collect(),
            notices: Notice::all(priced, quote),
        }
    }
}

impl<'a> CartView<'a> {
    pub fn new(priced: &'a PricedCart) -> Self {
        Self {
            id: &priced.id,
            version: priced.cart.version,
            attributes: &priced.cart.attributes,
            prices: Prices::new(priced),
            pending_order: priced.supply.pending_order.as_ref().map(|(id, order)| PendingOrder {
                id: id.clone(),
                total: order.total(),
                expires_at: order.expires_at,
            }),
        }
    }
}

impl<'a> QuoteView<'a> {
    pub fn new(priced: &'a PricedCart) -> Self {
        Self { prices: Prices::new(priced), holds_until: priced.quote().holds_until }
    }
}
