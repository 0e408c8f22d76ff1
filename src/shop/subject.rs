//! What can be shown to a caller. A read and the answer to a write come from the same code.

use std::sync::Arc;

use super::balance::Balance;
use super::cart::{Cart, priced::PricedCart};
use super::catalog::{listing::Imported, revision};
use super::discount::{IssuedCode, UseCount, code};
use super::job::{Job, JobKind};
use super::order::{Order, refund::Refund};
use super::quote::QuoteRequest;
use super::receipt::Receipt;
use super::records::{CatalogEntry, Key, Ledger, Record, Ruling};
use super::refusal::Refusal;
use super::stock::Stock;
use crate::ledger::{Access, Entity};
use crate::pricing::{Discount, Product, ShippingMethod, TaxZone};
use crate::values::{BalanceId, CartId, Code, OrderId, RuleId, Sku, Time, Token};

/// Something that can be shown.
#[derive(Clone, Debug)]
pub enum Subject {
    Cart(CartId),
    Product(Sku),
    Stock(Sku),
    Discount(Code),
    IssuedCode(Code),
    ShippingMethod(RuleId),
    TaxZone(RuleId),
    Quote(Arc<QuoteRequest>),
    Balance(BalanceId),
    Order(OrderId),
    /// With its number.
    Refund(OrderId, i64),
    Job(JobKind),
    /// Whether an Idempotency-Key has been used.
    Receipt(Token),
}

#[derive(Debug)]
pub enum Resource {
    Nothing,
    Cart(Arc<PricedCart>),
    Quote(Arc<PricedCart>),
    /// With the time at which it was read.
    Product(Sku, Arc<Product>, Option<Arc<Stock>>, Time),
    Stock(Sku, Stock),
    /// With its number of uses.
    Discount(Code, Arc<Discount>, i64),
    IssuedCode(Code, Arc<IssuedCode>),
    /// Codes that have just been issued, and the secret that those that were made up come from.
    Codes {
        seed: Token,
        codes: Vec<Code>,
    },
    ShippingMethod(RuleId, Arc<ShippingMethod>),
    TaxZone(RuleId, Arc<TaxZone>),
    Balance(Arc<Balance>),
    /// With its refunds. One that SQL has deleted is `None`.
    Order(OrderId, Arc<Order>, Vec<Option<Arc<Refund>>>),
    Refund(i64, Arc<Refund>, Arc<Order>),
    Job(Arc<Job>),
    Imported {
        imported: Imported,
        is_stock_left_alone: bool,
    },
}

impl Subject {
    /// The record that is read first. For a product that is its stock: the rest is in the catalog.
    pub fn key(&self) -> Key {
        match self {
            Self::Cart(id) => Cart::key(id),
            Self::Product(sku) | Self::Stock(sku) => Stock::key(sku),
            Self::Discount(id) => UseCount::key(id),
            Self::IssuedCode(code) => IssuedCode::key(code),
            Self::Quote(request) => request.cart.as_ref().map_or_else(revision::key, Cart::key),
            Self::ShippingMethod(_) | Self::TaxZone(_) => revision::key(),
            Self::Balance(id) => Balance::key(id),
            Self::Order(id) | Self::Refund(id, _) => Order::key(id),
            Self::Job(kind) => Job::key(&kind.id()),
            Self::Receipt(key) => Receipt::key(key),
        }
    }

    pub fn show(&self, ledger: &Ledger) -> Ruling<Resource> {
        Ok(match self {
            Self::Cart(id) => {
                Resource::Cart(PricedCart::get_whole(ledger, id, Access::Cached)?.into())
            }
            Self::Quote(request) => Resource::Quote(request.price(ledger)?.into()),
            Self::Product(sku) => {
                let product = listed(ledger, sku, "product")?;
                Resource::Product(
                    sku.clone(),
                    product,
                    ledger.get(sku, Access::Cached)?,
                    ledger.now,
                )
            }
            Self::Stock(sku) => Resource::Stock(sku.clone(), *found(ledger, sku, "stock record")?),
            Self::Discount(typed) => {
                let id = code::resolve(ledger, typed, Access::Cached)?;
                let discount = listed(ledger, &id, "discount")?;
                let count = ledger.get::<UseCount>(&id, Access::Cached)?;
                Resource::Discount(
                    id,
                    discount,
                    count.map_or(0, |count| count.counted + count.uncounted),
                )
            }
            Self::IssuedCode(code) => {
                Resource::IssuedCode(code.clone(), found(ledger, code, "issued code")?)
            }
            Self::ShippingMethod(id) => {
                let method = listed(ledger, id, "shipping method")?;
                Resource::ShippingMethod(id.clone(), method)
            }
            Self::TaxZone(id) => Resource::TaxZone(id.clone(), listed(ledger, id, "tax zone")?),
            Self::Balance(id) => Resource::Balance(found(ledger, id, "balance")?),
            Self::Order(id) => {
                let order = found(ledger, id, "order")?;
                let refunds = Refund::all_of(ledger, id, &order)?;
                Resource::Order(id.clone(), order, refunds)
            }
            Self::Refund(id, number) => {
                let refund = found(ledger, &Refund::id(id, *number), "refund")?;
                Resource::Refund(*number, refund, found(ledger, id, "order")?)
            }
            Self::Receipt(key) => {
                found::<Receipt>(ledger, key, "receipt").map(|_| Resource::Nothing)?
            }
            Self::Job(kind) => {
                Resource::Job(found(ledger, &kind.id(), "run: none has been started")?)
            }
        })
    }
}

fn found<T: Entity<Record = Record>>(
    ledger: &Ledger,
    id: &T::Id,
    resource: &'static str,
) -> Ruling<Arc<T>> {
    Ok(ledger.get(id, Access::Cached)?.ok_or(Refusal::not_found(resource))?)
}

/// As `found`, for a record of the catalog, which is not there once it is withdrawn.
fn listed<T: CatalogEntry>(ledger: &Ledger, id: &T::Id, resource: &'static str) -> Ruling<Arc<T>> {
    let entry = ledger.get::<T>(id, Access::Cached)?.filter(|entry| !entry.is_withdrawn());
    Ok(entry.ok_or(Refusal::not_found(resource))?)
}
