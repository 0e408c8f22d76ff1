//! What is stored under an Idempotency-Key.

use crate::values::{OrderId, Token};

/// Proof that a request was carried out.
#[derive(Clone, Debug, PartialEq)]
pub struct Receipt {
    pub fingerprint: Token,
    pub order_id: Option<OrderId>,
    pub created: bool,
    /// What else it takes to give the same answer again.
    pub detail: Option<Token>,
}
