//! Each resource in the form that callers see.

mod cart;
mod catalog;
mod discount;
mod order;

use serde::{Serialize, Serializer};

pub use self::{cart::*, catalog::*, discount::*, order::*};
use crate::shop::subject::Resource;

/// Any resource, as its view. A product is shown as an operator sees it.
pub struct Shown(pub Resource);

impl Serialize for Shown {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Resource::Cart(cart) => CartView::new(cart).serialize(output),
            Resource::Quote(priced) => QuoteView::new(priced).serialize(output),
            Resource::Product(sku, product, stock, now) => {
                ProductView::new(sku, product, stock.as_deref(), *now, Audience::Operator)
                    .serialize(output)
            }
            Resource::Stock(sku, stock) => StockView::new(sku, stock).serialize(output),
            Resource::Discount(id, discount, uses) => {
                DiscountView::new(id, discount, *uses).serialize(output)
            }
            Resource::IssuedCode(code, issued) => {
                IssuedCodeView::new(code, issued).serialize(output)
            }
            Resource::Codes { codes, .. } => IssuedCodes { codes }.serialize(output),
            Resource::ShippingMethod(id, method) => {
                ShippingMethodView::new(id, method).serialize(output)
            }
            Resource::TaxZone(id, zone) => TaxZoneView::new(id, zone).serialize(output),
            Resource::Balance(balance) => balance.serialize(output),
            Resource::Order(id, order, refunds) => {
                OrderView::new(id, order, refunds).serialize(output)
            }
            Resource::Refund(number, refund, order) => {
                RefundView::new(Some(*number), refund, order).serialize(output)
            }
            Resource::Job(job) => job.serialize(output),
            Resource::Nothing | Resource::Imported { .. } => {
                serde_json::Map::new().serialize(output)
            }
        }
    }
}

fn is_false(flag: &bool) -> bool {
    !flag
}
