//! What a shop can hear about. An event is stored in the transaction that caused it.

use serde::Serialize;
use utoipa::ToSchema;

use crate::values::{CartId, Currency, CustomerId, OrderId, Sku};

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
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
    #[serde(rename = "stock.depleted")]
    StockDepleted { sku: Sku },
    /// A count has left fewer on hand than pending orders hold.
    #[serde(rename = "stock.short")]
    StockShort { sku: Sku, on_hand: i64, reserved: i64 },
    #[serde(rename = "cart.abandoned")]
    CartAbandoned { cart_id: CartId, version: i64 },
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct OrderEvent {
    pub order_id: OrderId,
    pub customer: Option<CustomerId>,
    pub total: i64,
    pub currency: Currency,
}
