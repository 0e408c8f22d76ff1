//! What a shop can hear about. An event is stored in the transaction that caused it.

use serde::Serialize;
use utoipa::ToSchema;

use crate::values::{CartId, Currency, CustomerId, OrderId, Sku};

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[serde(tag = "type", content = "data")]
#[schema(as = EventBody)]
pub enum Event {
    #[serde(rename = "order.created")]
    OrderCreated(OrderEvent),
    #[serde(rename = "order.confirmed")]
    OrderConfirmed(OrderEvent),
    #[serde(rename = "order.cancelled")]
    OrderCancelled(OrderEvent),
    #[serde(rename = "order.expired")]
    OrderExpired(OrderEvent),
    #[serde(rename = "order.refunded")]
    OrderRefunded(RefundEvent),
    #[serde(rename = "stock.depleted")]
    StockDepleted { sku: Sku },
    /// A count has left fewer on hand than pending orders hold.
    #[serde(rename = "stock.short")]
    StockShort { sku: Sku, on_hand: i64, reserved: i64 },
    #[serde(rename = "cart.abandoned")]
    CartAbandoned {
        /// Null once its customer has been erased.
        #[schema(value_type = Option<CartId>, required)]
        cart_id: CartId,
        version: i64,
    },
}

impl Event {
    /// Each `type` that there is.
    pub fn types() -> impl Iterator<Item = String> {
        <Self as strum::VariantNames>::VARIANTS.iter().map(|name| name.replacen('_', ".", 1))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct RefundEvent {
    #[serde(flatten)]
    pub order: OrderEvent,
    pub refund_id: String,
    pub amount: i64,
    pub to_payment: i64,
    pub to_balance: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct OrderEvent {
    pub order_id: OrderId,
    pub customer: Option<CustomerId>,
    pub total: i64,
    pub currency: Currency,
}
