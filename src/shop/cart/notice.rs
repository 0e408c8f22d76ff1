//! What a shopper should be told about their cart.

use serde::Serialize;
use utoipa::ToSchema;

use super::Line;
use crate::values::{Code, Currency, LineId, Money, Sku};

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum Notice {
    PriceChanged {
        line_id: LineId,
        sku: Sku,
        previous_price: i64,
        unit_price: i64,
    },
    Unavailable {
        line_id: LineId,
        sku: Sku,
    },
    /// The cart has more of this SKU than is left for it.
    InsufficientStock {
        line_id: LineId,
        sku: Sku,
        available: i64,
    },
    /// Price rises took this line past the largest total, so it is left out.
    TotalTooLarge {
        line_id: LineId,
        sku: Sku,
    },
    DiscountUnavailable {
        discount_code: Code,
        reason: &'static str,
    },
    /// A merge found this line in both carts.
    LinesCombined {
        line_id: LineId,
        sku: Sku,
        quantity: i64,
    },
    /// A merge cut this line to what is in stock or allowed.
    QuantityReduced {
        line_id: LineId,
        sku: Sku,
        requested: i64,
        quantity: i64,
    },
    /// A merge priced the source's lines in the target's currency.
    CurrencyChanged {
        previous_currency: Currency,
        currency: Currency,
    },
    /// A merge kept the target's discount code or attributes over the source's.
    NotCarriedOver {
        field: &'static str,
    },
}

impl Notice {
    /// `PriceChanged`, if `unit_price` is not the price at which the shopper took the line.
    pub fn of_price(line: &Line, unit_price: Money) -> Option<Self> {
        let previous_price = line.price_seen.filter(|seen| *seen != unit_price)?;
        Some(Self::PriceChanged {
            line_id: line.id(),
            sku: line.sku.clone(),
            previous_price,
            unit_price,
        })
    }
}
