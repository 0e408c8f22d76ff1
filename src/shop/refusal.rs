//! Every reason for which the shop says no. A variant's name is the `code` that callers see.

use serde::Serialize;
use utoipa::ToSchema;

use super::order::Status;
use crate::pricing::Reason;
use crate::values::{BalanceId, Code, Currency, LineId, MAX_MONEY, Money, RuleId, Sku, Time};

#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, ToSchema)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum Refusal {
    #[error("{reason}")]
    Invalid {
        #[serde(skip)]
        reason: String,
    },
    #[error("there is no such {resource}")]
    NotFound { resource: &'static str },
    #[error("the cart has no line {line_id}")]
    LineNotFound { line_id: LineId },
    #[error("no product has the SKU \"{sku}\"")]
    UnknownSku { sku: Sku },
    #[error("\"{sku}\" has been withdrawn")]
    ProductUnavailable { sku: Sku },
    #[error("\"{sku}\" is on sale from {sells_from}")]
    NotYetOnSale { sku: Sku, sells_from: Time },
    #[error("\"{sku}\" has no price in {currency}")]
    NoPrice { sku: Sku, currency: Currency },
    #[error("\"{sku}\" has {available} left")]
    OutOfStock { sku: Sku, available: i64 },
    #[error("the limit on {limited} is {limit}")]
    LimitExceeded {
        limited: &'static str,
        limit: i64,
        #[serde(skip_serializing_if = "Option::is_none")]
        sku: Option<Sku>,
    },
    #[error("the cart has changed since the ETag in If-Match was given")]
    PreconditionFailed,
    #[error("this Idempotency-Key was used for another request")]
    IdempotencyKeyReused,
    #[error("the cart is empty")]
    CartEmpty,
    #[error("this order is limited for each customer, so it needs a \"customer\"")]
    CustomerRequired,
    #[error("there is no discount code {discount_code}")]
    UnknownDiscount { discount_code: Code },
    #[error("the discount code {discount_code} {reason}")]
    DiscountUnavailable { discount_code: Code, reason: &'static str },
    #[error("the discount code {discount_code} has been used as often as it may be")]
    DiscountUsedUp { discount_code: Code },
    #[error("there is no shipping method {shipping_method}")]
    UnknownShippingMethod { shipping_method: RuleId },
    #[error(
        "no shipping method, or not the one that was asked for, takes these goods to this destination"
    )]
    NoShipping,
    #[error("the tax depends on the country, so this order needs a destination")]
    DestinationRequired,
    #[error("there is no balance {balance}")]
    UnknownBalance { balance: BalanceId },
    #[error("the balance is in {currency}")]
    CurrencyMismatch { currency: Currency },
    #[error("the balance {reason}")]
    BalanceUnavailable { reason: &'static str },
    #[error("the balance holds only {amount}")]
    InsufficientBalance { amount: Money },
    #[error("the stock on hand is not the one in if_on_hand")]
    StockChanged { on_hand: Option<i64> },
    #[error(
        "stock cannot go below 0 without backorders, or be untracked while pending orders hold some ({reserved} now)"
    )]
    StockBelowReserved { reserved: i64 },
    #[error("the stock has a later count, from {counted_at}")]
    StaleCount { counted_at: Time },
    #[error("the order is {order_status}, and only a confirmed one can be refunded")]
    OrderNotConfirmed { order_status: Status },
    #[error("only {left} of {} can still be refunded", line_id.as_ref().map_or("the shipping".into(), |id| format!("the line {id}")))]
    RefundTooLarge {
        #[serde(skip_serializing_if = "Option::is_none")]
        line_id: Option<LineId>,
        left: i64,
    },
    #[error("the shop has a cart with this id, which stays as it is")]
    CartExists,
    #[error("the cart has been idle for longer than CARTD_CART_TTL, so it would be erased at once")]
    CartTooOld,
    #[error("the order is {order_status}, not pending")]
    OrderNotPending { order_status: Status },
    #[error("the order was cancelled: refund any payment")]
    OrderCancelled,
    #[error("the order cannot be confirmed, because {cause}: refund the payment")]
    RefundRequired { cause: String },
    #[error("one is running already: wait for it to end")]
    JobRunning,
}

impl Refusal {
    pub fn invalid(reason: impl Into<String>) -> Self {
        Self::Invalid { reason: reason.into() }
    }

    pub fn not_found(resource: &'static str) -> Self {
        Self::NotFound { resource }
    }

    pub fn limit(limited: &'static str, limit: i64) -> Self {
        Self::LimitExceeded { limited, limit, sku: None }
    }

    pub fn sku_limit(limited: &'static str, limit: i64, sku: &Sku) -> Self {
        Self::LimitExceeded { limited, limit, sku: Some(sku.clone()) }
    }

    /// `None` if the reason leaves the code on a cart, and lets the checkout go ahead without it.
    pub fn for_code(code: &Code, reason: Reason) -> Option<Self> {
        let discount_code = code.clone();
        Some(match reason {
            Reason::UsedUp => Self::DiscountUsedUp { discount_code },
            _ => Self::DiscountUnavailable { discount_code, reason: reason.as_lapse()? },
        })
    }

    /// Refuses input unless it `makes_sense`.
    pub fn unless(makes_sense: bool, reason: impl ToString) -> Result<(), Self> {
        if makes_sense { Ok(()) } else { Err(Self::invalid(reason.to_string())) }
    }

    pub fn total_too_large() -> Self {
        Self::limit("a total", MAX_MONEY)
    }
}
