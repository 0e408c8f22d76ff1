//! Gift cards and store credit.

pub mod change;

use serde::Serialize;
use utoipa::ToSchema;

use crate::values::{BalanceId, Currency, Money, OrderId};

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Balance {
    pub amount: i64,
    pub currency: Currency,
}

/// One change to a balance. A balance is always the sum of its movements.
#[derive(Clone, Debug, PartialEq)]
pub struct Movement {
    pub balance: BalanceId,
    pub delta: Money,
    /// The order that spent or returned it. An adjustment has none.
    pub order: Option<OrderId>,
}
