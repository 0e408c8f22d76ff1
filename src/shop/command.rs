//! Every change that can be asked for, and the rule that carries each out.

use std::sync::Arc;

use super::balance::{Balance, change::BalanceAdjustment};
use super::cart::Cart;
use super::cart::code;
use super::cart::edit::{self, Action};
use super::cart::erase::{self, IdleRules};
use super::cart::merge::{self, Strategy};
use super::cart::priced::{PricedCart, SeenCart};
use super::catalog::listing::{self, Listing};
use super::catalog::product::{self, ProductInput};
use super::catalog::revision;
use super::catalog::shipping::{self, ShippingMethodInput};
use super::catalog::tax::{self, TaxZoneInput};
use super::discount::change::{self as discount, DiscountInput};
use super::discount::issue::{self, IssueInput};
use super::discount::{IssuedCode, uses};
use super::job::{Job, JobKind, start, start::JobInput};
use super::order::Order;
use super::order::checkout::{self, Checkout, Placed};
use super::order::status::{self, IfStatus};
use super::quote::Basket;
use super::receipt::Receipt;
use super::records::{Key, Ledger, Need, Ruling};
use super::stock::{Stock, change::StockInput};
use super::subject::{Resource, Subject};
use crate::ledger::{Access, Entity};
use crate::pricing::{Discount, Product, ShippingMethod, TaxZone};
use crate::shop::balance::change as balance_change;
use crate::shop::stock::change as stock_change;
use crate::values::{BalanceId, CartId, Code, Delta, HoldSeconds, OrderId, RuleId, Sku, Token};

#[derive(Clone, Debug)]
pub enum Command {
    Cart {
        id: CartId,
        seen: Option<Arc<dyn SeenCart>>,
        change: CartChange,
    },
    Checkout {
        id: CartId,
        seen: Option<Arc<dyn SeenCart>>,
        checkout: Box<Checkout>,
    },
    BuyNow(Box<(Basket, Checkout)>),
    Order(OrderId, OrderChange),
    PutProduct(Sku, Box<ProductInput>),
    WithdrawProduct(Sku),
    Import(Box<Listing>),
    SetStock(Sku, StockInput),
    AdjustStock(Sku, Delta),
    UntrackStock(Sku),
    PutDiscount(Code, Box<DiscountInput>),
    WithdrawDiscount(Code),
    IssueCodes(Code, IssueInput),
    RevokeCode {
        discount: Code,
        code: Code,
    },
    /// Adds the appended uses of a discount to its count.
    CountUses(Code),
    PutShippingMethod(RuleId, Box<ShippingMethodInput>),
    WithdrawShippingMethod(RuleId),
    PutTaxZone(RuleId, Box<TaxZoneInput>),
    WithdrawTaxZone(RuleId),
    AdjustBalance(BalanceId, BalanceAdjustment),
    StartJob(JobKind, JobInput),
    TidyCart(CartId, IdleRules),
    ForgetReceipt(Token),
    /// Replaces the cached copy of a record with what MySQL holds.
    Refresh(Key),
    /// Has every instance read the catalog afresh, once whoever has locked these rows has committed.
    ResetCatalog(Vec<Key>),
}

#[derive(Clone, Debug)]
pub enum CartChange {
    Edit(Vec<Action>),
    SetDiscount(Option<Code>),
    Merge { from: CartId, strategy: Strategy },
    Erase,
}

#[derive(Clone, Copy, Debug)]
pub enum OrderChange {
    Confirm,
    Cancel(Option<IfStatus>),
    Extend(Option<HoldSeconds>),
    Expire,
}

impl Command {
    /// What is known to be needed before anything is loaded. It only saves round trips: a rule
    /// asks for whatever else it needs.
    pub fn needs(&self) -> Vec<Need> {
        let lock = |key| (key, Access::Locked);
        let look = |key| (key, Access::Fresh);
        let catalog = || lock(revision::key());
        match self {
            Self::Cart { id, change, .. } => {
                let mut needs = vec![lock(Cart::key(id))];
                match change {
                    CartChange::Edit(actions) => needs.extend(edit::needs(actions)),
                    CartChange::Merge { from, .. } => needs.push(lock(Cart::key(from))),
                    CartChange::SetDiscount(code) => {
                        needs.extend(code.iter().map(IssuedCode::key).map(look))
                    }
                    CartChange::Erase => {}
                }
                needs
            }
            Self::Checkout { id, .. } | Self::TidyCart(id, _) => vec![lock(Cart::key(id))],
            Self::BuyNow(order) => checkout::buy_now_needs(&order.0, &order.1),
            Self::Order(id, _) => vec![lock(Order::key(id))],
            Self::PutProduct(sku, _) | Self::WithdrawProduct(sku) => {
                vec![catalog(), lock(Product::key(sku)), look(Stock::key(sku))]
            }
            Self::Import(listing) => {
                vec![lock(Product::key(&listing.sku)), look(Stock::key(&listing.sku))]
            }
            Self::SetStock(sku, _) => vec![lock(Stock::key(sku)), look(Product::key(sku))],
            Self::AdjustStock(sku, _) | Self::UntrackStock(sku) => vec![lock(Stock::key(sku))],
            Self::PutDiscount(code, _) | Self::WithdrawDiscount(code) => {
                let own = [catalog(), lock(Discount::key(code)), look(IssuedCode::key(code))];
                own.into_iter().chain(uses::count_needs(code)).collect()
            }
            Self::IssueCodes(id, input) => input.needs().chain([look(Discount::key(id))]).collect(),
            Self::RevokeCode { code, .. } => vec![lock(IssuedCode::key(code))],
            Self::CountUses(id) => uses::count_needs(id).into(),
            Self::PutShippingMethod(id, _) | Self::WithdrawShippingMethod(id) => {
                vec![catalog(), lock(ShippingMethod::key(id))]
            }
            Self::PutTaxZone(id, _) | Self::WithdrawTaxZone(id) => {
                vec![catalog(), lock(TaxZone::key(id))]
            }
            Self::AdjustBalance(id, _) => vec![lock(Balance::key(id))],
            Self::StartJob(kind, _) => vec![lock(Job::key(&kind.id()))],
            Self::ForgetReceipt(key) => vec![lock(Receipt::key(key))],
            Self::Refresh(key) => vec![lock(key.clone())],
            Self::ResetCatalog(keys) => keys.iter().cloned().map(lock).chain([catalog()]).collect(),
        }
    }

    /// Whether it may lock a row that many shoppers want. It only helps to form batches.
    pub fn may_lock_shared_rows(&self) -> bool {
        match self {
            Self::Refresh(key) => key.kind.is_shared(),
            Self::Cart { .. }
            | Self::Order(_, OrderChange::Extend(_))
            | Self::AdjustBalance(..)
            | Self::StartJob(..)
            | Self::TidyCart(..)
            | Self::ForgetReceipt(_) => false,
            _ => true,
        }
    }

    /// Returns what the caller is answered with, and whether that has just been created.
    pub fn run(&self, ledger: &mut Ledger) -> Ruling<(Resource, bool)> {
        let show_order =
            |ledger: &Ledger, Placed { id, is_new }| Ok((Subject::Order(id).show(ledger)?, is_new));
        match self {
            Self::Cart { id, seen, change } => {
                if let Some(seen) = seen {
                    ledger.lock::<Cart>(id)?;
                    PricedCart::get_whole(ledger, id, Access::Cached)?.check_seen(&**seen)?;
                }
                return Ok((change.run(ledger, id)?, false));
            }
            Self::Checkout { id, seen, checkout } => {
                let placed = checkout::check_out(ledger, id, checkout, seen.as_deref())?;
                return show_order(ledger, placed);
            }
            Self::BuyNow(order) => {
                let placed = checkout::buy_now(ledger, &order.0, &order.1)?;
                return show_order(ledger, placed);
            }
            Self::Order(id, OrderChange::Confirm) => status::confirm(ledger, id)?,
            Self::Order(id, OrderChange::Cancel(condition)) => {
                status::cancel(ledger, id, *condition)?
            }
            Self::Order(id, OrderChange::Extend(seconds)) => status::extend(ledger, id, *seconds)?,
            Self::Order(id, OrderChange::Expire) => status::expire(ledger, id)?,
            Self::PutProduct(sku, input) => product::put(ledger, sku, input)?,
            Self::WithdrawProduct(sku) => revision::withdraw::<Product>(ledger, sku, "product")?,
            Self::Import(row) => {
                return Ok((Resource::Imported(listing::import(ledger, row)?), false));
            }
            Self::SetStock(sku, input) => stock_change::set(ledger, sku, input)?,
            Self::AdjustStock(sku, delta) => stock_change::adjust(ledger, sku, *delta)?,
            Self::UntrackStock(sku) => stock_change::untrack(ledger, sku)?,
            Self::PutDiscount(code, input) => discount::put(ledger, code, input)?,
            Self::WithdrawDiscount(code) => discount::withdraw(ledger, code)?,
            Self::IssueCodes(id, input) => return Ok((issue::issue(ledger, id, input)?, true)),
            Self::RevokeCode { discount, code } => issue::revoke(ledger, discount, code)?,
            Self::CountUses(id) => _ = uses::settle(ledger, id)?,
            Self::PutShippingMethod(id, input) => shipping::put(ledger, id, input)?,
            Self::WithdrawShippingMethod(id) => {
                revision::withdraw::<ShippingMethod>(ledger, id, "shipping method")?
            }
            Self::PutTaxZone(id, input) => tax::put(ledger, id, input)?,
            Self::WithdrawTaxZone(id) => revision::withdraw::<TaxZone>(ledger, id, "tax zone")?,
            Self::AdjustBalance(id, adjustment) => balance_change::adjust(ledger, id, adjustment)?,
            Self::StartJob(kind, input) => start::start(ledger, *kind, input)?,
            Self::TidyCart(id, rules) => erase::tidy(ledger, id, *rules)?,
            Self::ForgetReceipt(key) => ledger.remove(&ledger.lock::<Receipt>(key)?),
            Self::Refresh(key) => ledger.touch(key)?,
            Self::ResetCatalog(keys) => {
                ledger.require(keys.iter().map(|key| (key.clone(), Access::Locked)))?;
                revision::advance(ledger, true)?;
            }
        }
        Ok((self.subject().map_or(Ok(Resource::Nothing), |subject| subject.show(ledger))?, false))
    }

    /// The answer to a repeat of the request that left this receipt. `None` if it has no body.
    pub fn show_again(&self, ledger: &Ledger, receipt: &Receipt) -> Option<Ruling<Resource>> {
        if let (Self::IssueCodes(_, input), Some(seed)) = (self, &receipt.detail) {
            return Some(Ok(input.codes_from(seed.clone())));
        }
        let subject = receipt.order_id.clone().map(Subject::Order).or_else(|| self.subject())?;
        Some(subject.show(ledger))
    }

    /// What the caller is answered with, where that is known beforehand.
    pub fn subject(&self) -> Option<Subject> {
        match self {
            Self::Cart { change: CartChange::Erase, .. } | Self::Order(_, OrderChange::Expire) => {
                None
            }
            Self::Cart { id, .. } => Some(Subject::Cart(id.clone())),
            Self::Order(id, _) => Some(Subject::Order(id.clone())),
            Self::PutProduct(sku, _) => Some(Subject::Product(sku.clone())),
            Self::SetStock(sku, _) | Self::AdjustStock(sku, _) => Some(Subject::Stock(sku.clone())),
            Self::PutDiscount(code, _) => Some(Subject::Discount(code.clone())),
            Self::PutShippingMethod(id, _) => Some(Subject::ShippingMethod(id.clone())),
            Self::PutTaxZone(id, _) => Some(Subject::TaxZone(id.clone())),
            Self::AdjustBalance(id, _) => Some(Subject::Balance(id.clone())),
            Self::StartJob(kind, _) => Some(Subject::Job(*kind)),
            _ => None,
        }
    }
}

impl CartChange {
    fn run(&self, ledger: &mut Ledger, id: &CartId) -> Ruling<Resource> {
        let remarks = match self {
            Self::Edit(actions) => {
                return Ok(Resource::Cart(edit::edit(ledger, id, actions)?.into()));
            }
            Self::Erase => return erase::erase(ledger, id).map(|()| Resource::Nothing),
            Self::SetDiscount(typed) => {
                code::set(ledger, id, typed.as_ref()).map(|()| Vec::new())?
            }
            Self::Merge { from, strategy } => merge::merge(ledger, id, from, *strategy)?,
        };
        let mut cart = PricedCart::get(ledger, id, Access::Cached)?;
        cart.remarks = remarks;
        Ok(Resource::Cart(cart.into()))
    }
}
