//! What can be shown to a caller. A read and the answer to a write come from the same code.

use std::sync::Arc;

use super::balance::Balance;
use super::cart::{Cart, priced::PricedCart};
use super::catalog::{CodeUses, Product, discount, listing::Imported};
use super::job::{Job, JobKind};
use super::order::Order;
use super::receipt::Receipt;
use super::records::{Key, Ledger, Record, Ruling};
use super::refusal::Refusal;
use super::stock::Stock;
use crate::ledger::{Access, Entity};
use crate::pricing::Discount;
use crate::values::{BalanceId, CartId, Code, OrderId, Sku, Token};

/// Something that can be shown.
#[derive(Clone, Debug)]
pub enum Subject {
    Cart(CartId),
    Product(Sku),
    Stock(Sku),
    Discount(Code),
    Balance(BalanceId),
    Order(OrderId),
    Job(JobKind),
    /// Whether an Idempotency-Key has been used.
    Receipt(Token),
}

#[derive(Debug)]
pub enum Resource {
    Nothing,
    Cart(Arc<PricedCart>),
    Product(Sku, Arc<Product>, Option<Arc<Stock>>),
    Stock(Sku, Stock),
    /// With its number of uses.
    Discount(Code, Arc<Discount>, i64),
    Balance(Arc<Balance>),
    Order(OrderId, Arc<Order>),
    Job(Arc<Job>),
    Imported(Imported),
}

impl Subject {
    /// The record that is read first. For a product that is its stock: the rest is in the catalog.
    pub fn key(&self) -> Key {
        match self {
            Self::Cart(id) => Cart::key(id),
            Self::Product(sku) | Self::Stock(sku) => Stock::key(sku),
            Self::Discount(code) => CodeUses::key(code),
            Self::Balance(id) => Balance::key(id),
            Self::Order(id) => Order::key(id),
            Self::Job(kind) => Job::key(&kind.id()),
            Self::Receipt(key) => Receipt::key(key),
        }
    }

    pub fn show(&self, ledger: &Ledger) -> Ruling<Resource> {
        fn found<T: Entity<Record = Record>>(
            ledger: &Ledger,
            id: &T::Id,
            resource: &'static str,
        ) -> Ruling<Arc<T>> {
            Ok(ledger.get(id, Access::Cached)?.ok_or(Refusal::not_found(resource))?)
        }
        Ok(match self {
            Self::Cart(id) => {
                Resource::Cart(PricedCart::get_whole(ledger, id, Access::Cached)?.into())
            }
            Self::Product(sku) => {
                let product = found::<Product>(ledger, sku, "product")?;
                if product.withdrawn {
                    return Err(Refusal::not_found("product").into());
                }
                let stock = ledger.get::<Stock>(sku, Access::Cached)?;
                Resource::Product(sku.clone(), product, stock)
            }
            Self::Stock(sku) => Resource::Stock(sku.clone(), *found(ledger, sku, "stock record")?),
            Self::Discount(code) => {
                let code = &discount::resolve(ledger, code, Access::Cached)?;
                let discount = found::<Discount>(ledger, code, "discount code")?;
                if discount.withdrawn {
                    return Err(Refusal::not_found("discount code").into());
                }
                let uses = discount::uses(ledger, code, Access::Cached)?;
                Resource::Discount(code.clone(), discount, uses)
            }
            Self::Balance(id) => Resource::Balance(found(ledger, id, "balance")?),
            Self::Order(id) => Resource::Order(id.clone(), found(ledger, id, "order")?),
            Self::Receipt(key) => {
                found::<Receipt>(ledger, key, "receipt").map(|_| Resource::Nothing)?
            }
            Self::Job(kind) => {
                Resource::Job(found(ledger, &kind.id(), "run: none has been started")?)
            }
        })
    }
}
