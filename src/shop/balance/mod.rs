//! Gift cards and store credit.

pub mod change;

use serde::Serialize;
use utoipa::ToSchema;

use crate::values::{BalanceId, Currency, Money, OrderId, Time};

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Balance {
    pub amount: i64,
    pub currency: Currency,
    /// From then on, no order can spend it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// Present while no order can spend it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub frozen: bool,
}

/// One change to a balance. A balance is always the sum of its movements.
#[derive(Clone, Debug, PartialEq)]
pub struct Movement {
    pub balance: BalanceId,
    pub delta: Money,
    /// The order that spent or returned it. An adjustment has none.
    pub order: Option<OrderId>,
}
