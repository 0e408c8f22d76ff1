//! An order, and its refunds.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::{AppliedDiscount, CodeView, ItemView};
use crate::pricing::TaxTotal;
use crate::shop::cart::line_id;
use crate::shop::order::{Order, Status, refund::Refund};
use crate::values::{
    Attributes, BalanceId, CartId, Code, Currency, CustomerId, Destination, Group, LineId, OrderId,
    Remark, RuleId, Time,
};

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Order)]
pub struct OrderView<'a> {
    id: &'a OrderId,
    status: Status,
    customer: Option<&'a CustomerId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<&'a Group>,
    #[serde(skip_serializing_if = "Option::is_none")]
    destination: Option<&'a Destination>,
    cart_id: Option<&'a CartId>,
    cart_version: Option<i64>,
    currency: &'a Currency,
    attributes: &'a Attributes,
    items: Vec<ItemView<'a>>,
    subtotal: i64,
    /// The first of `codes`.
    discount_code: Option<&'a Code>,
    discount: i64,
    shipping: i64,
    tax: i64,
    tax_included: bool,
    total: i64,
    discounts: Vec<AppliedDiscount>,
    /// Empty if the backend gave the tax.
    taxes: &'a [TaxTotal],
    shipping_method: Option<&'a RuleId>,
    /// Those that applied.
    codes: Vec<CodeView<'a>>,
    balance: Option<&'a BalanceId>,
    balance_used: i64,
    /// What is left to charge, or was charged. It is 0 once the order is cancelled.
    due: i64,
    /// The sum of `refunds`.
    refunded: i64,
    refunds: Vec<RefundView<'a>>,
    created_at: Time,
    /// When the hold runs out, or ran out. It means nothing once the order is confirmed.
    expires_at: Time,
}

impl<'a> OrderView<'a> {
    pub fn new(id: &'a OrderId, order: &'a Order, refunds: &'a [Option<Arc<Refund>>]) -> Self {
        let items = order.lines.iter().map(|line| ItemView {
            id: line_id(&line.sku, &line.variant),
            sku: &line.sku,
            name: &line.name,
            attributes: &line.attributes,
            details: &line.details,
            quantity: line.quantity,
            unit_price: line.unit_price,
            regular_price: line.regular_price,
            discount: line.discount,
            discounts: &line.discounts,
            total: line.total(),
            tax: line.tax,
            tax_rate: line.tax_rate,
            refunded_quantity: Some(line.refunded_quantity),
            gift: line.gift,
            unavailable: false,
        });
        let codes = order.discounts.iter().filter_map(|used| used.code.as_ref());
        Self {
            id,
            status: order.status,
            customer: order.customer.as_ref(),
            group: order.customer_group.as_ref(),
            destination: order.destination.as_ref(),
            cart_id: order.cart_id.as_ref(),
            cart_version: order.cart_version,
            currency: &order.currency,
            attributes: &order.attributes,
            items: items.collect(),
            subtotal: order.subtotal(),
            discount_code: order.discount_code.as_ref(),
            discount: order.discount(),
            shipping: order.shipping,
            tax: order.tax,
            tax_included: order.tax_included,
            total: order.total(),
            discounts: order.discounts.iter().cloned().map(Into::into).collect(),
            taxes: &order.taxes,
            shipping_method: order.shipping_method.as_ref(),
            codes: codes.map(|code| CodeView::new(code, None)).collect(),
            balance: order.balance_id.as_ref(),
            balance_used: order.balance_used,
            due: order.due(),
            refunded: order.refunded,
            refunds: (refunds.iter().zip(1..))
                .filter_map(|(refund, number)| {
                    Some(RefundView::new(Some(number), refund.as_ref()?, order))
                })
                .collect(),
            created_at: order.created_at,
            expires_at: order.expires_at,
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Refund)]
pub struct RefundView<'a> {
    /// Null in a dry run.
    #[schema(required)]
    id: Option<String>,
    /// With its shipping and its tax. It is `to_payment` plus `to_balance`.
    amount: i64,
    tax: i64,
    shipping: i64,
    /// For the backend to send through its payment provider.
    to_payment: i64,
    to_balance: i64,
    items: Vec<RefundedLine>,
    reason: Option<&'a Remark>,
    created_at: Time,
}

#[derive(Debug, Serialize, ToSchema)]
struct RefundedLine {
    line_id: LineId,
    quantity: i64,
    restock: bool,
}

impl<'a> RefundView<'a> {
    pub fn new(number: Option<i64>, refund: &'a Refund, order: &Order) -> Self {
        let items = refund.items.iter().filter_map(|item| {
            let line = order.line_at(item.line)?;
            Some(RefundedLine {
                line_id: line_id(&line.sku, &line.variant),
                quantity: item.quantity,
                restock: item.restock,
            })
        });
        Self {
            id: number.map(|number| Refund::id(&refund.order_id, number).into()),
            amount: refund.amount,
            tax: refund.tax,
            shipping: refund.shipping,
            to_payment: refund.to_payment(),
            to_balance: refund.to_balance,
            items: items.collect(),
            reason: refund.reason.as_ref(),
            created_at: refund.created_at,
        }
    }
}
