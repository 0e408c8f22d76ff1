//! What a shopper should be told about their cart.

use serde::Serialize;
use utoipa::ToSchema;

use super::Line;
use super::priced::PricedCart;
use crate::pricing::{Quote, Reason};
use crate::values::{Code, Currency, LineId, Money, RuleId, Sku};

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
    /// The cart has earned a gift that has run out or is not for sale.
    GiftUnavailable {
        discount: Code,
        sku: Sku,
    },
    /// The chosen method does not serve the cart, which has the cheapest one in its place.
    ShippingMethodUnavailable {
        shipping_method: RuleId,
    },
    /// No shipping method serves the cart, so it cannot be checked out.
    NoShipping,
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

    pub fn all(priced: &PricedCart, quote: &Quote) -> Vec<Self> {
        let lines = &priced.cart.lines;
        let of_price = lines.iter().zip(&quote.lines).filter_map(|(line, quoted)| {
            match (quoted.unit_price, quoted.cost) {
                (None, _) => Some(Self::Unavailable { line_id: line.id(), sku: line.sku.clone() }),
                (_, None) => {
                    Some(Self::TotalTooLarge { line_id: line.id(), sku: line.sku.clone() })
                }
                (Some(unit_price), _) => Self::of_price(line, unit_price),
            }
        });
        let for_sale =
            priced.supply.shortages.iter().filter(|(place, _)| quote.lines[*place].cost.is_some());
        let of_stock = for_sale.map(|&(place, available)| {
            let (line_id, sku) = (lines[place].id(), lines[place].sku.clone());
            Self::InsufficientStock { line_id, sku, available }
        });
        let of_discounts =
            priced.candidates.iter().zip(&quote.verdicts).filter_map(|(one, verdict)| {
                Some(match verdict.err()? {
                    Reason::GiftUnavailable => Self::GiftUnavailable {
                        discount: one.id.clone(),
                        sku: one.discount.gift.clone()?.sku,
                    },
                    other => Self::DiscountUnavailable {
                        discount_code: one.code.clone()?,
                        reason: other.as_lapse()?,
                    },
                })
            });
        let passed_over = priced
            .cart
            .shipping_method
            .clone()
            .filter(|wanted| quote.shipping_method.as_ref().is_some_and(|used| used != wanted));
        (of_price.chain(of_stock).chain(of_discounts))
            .chain(
                passed_over
                    .map(|shipping_method| Self::ShippingMethodUnavailable { shipping_method }),
            )
            .chain(quote.lacks_shipping.then_some(Self::NoShipping))
            .collect()
    }
}
