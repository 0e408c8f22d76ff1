//! Every change that can be asked for, and the rule that carries each out.

use std::sync::Arc;
use std::time::Duration;

use super::balance::{Balance, change::BalanceAdjustment, change::BalanceTerms};
use super::cart::Cart;
use super::cart::code;
use super::cart::edit::{self, Action};
use super::cart::erase::{self, IdleRules};
use super::cart::merge::{self, Strategy};
use super::cart::move_in::{self, MovedCart};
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
use super::order::checkout::{self, Checkout, Placed};
use super::order::limits::Customer;
use super::order::refund::{self, RefundInput};
use super::order::status::{self, IfStatus};
use super::order::{self, Order};
use super::quote::Basket;
use super::receipt::Receipt;
use super::records::{Key, Kind, Ledger, Need, Ruling};
use super::stock::Stock;
use super::stock::count::{self, StockAdjustment, StockInput};
use super::subject::{Resource, Subject};
use crate::ledger::{Access, Entity};
use crate::pricing::{Discount, Product, ShippingMethod, TaxZone};
use crate::shop::balance::change as balance_change;
use crate::shop::stock::change as stock_change;
use crate::values::{
    BalanceId, CartId, Code, CustomerId, HoldSeconds, OrderId, RuleId, Sku, Time, Token,
};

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
    Refund(OrderId, RefundInput),
    /// With how long a cart may lie idle.
    MoveIn(Box<MovedCart>, Duration),
    /// Removes a cart even if it has an order that may yet be paid.
    ForgetCart(CartId),
    ForgetCustomer(CustomerId),
    PutProduct(Sku, Box<ProductInput>),
    WithdrawProduct(Sku),
    /// With the time at which its stock was counted.
    Import(Box<Listing>, Option<Time>),
    SetStock(Sku, StockInput),
    AdjustStock(Sku, StockAdjustment),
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
    SetBalanceTerms(BalanceId, BalanceTerms),
    StartJob(JobKind, JobInput),
    TidyCart(CartId, IdleRules),
    ForgetReceipt(Token),
    /// Replaces the cached copy of a record with what MySQL holds.
    Refresh(Key),
    /// Has every instance read the catalog afresh, once whoever has locked these rows has committed.
    ResetCatalog(Vec<Key>),
    /// Only uses an Idempotency-Key, for a request that takes many transactions.
    Nothing,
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
    Anonymize,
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
            Self::Checkout { id, .. } | Self::TidyCart(id, _) | Self::ForgetCart(id) => {
                vec![lock(Cart::key(id))]
            }
            Self::MoveIn(cart, _) => vec![lock(Cart::key(&cart.id))],
            Self::ForgetCustomer(id) => vec![lock(Customer::key(id))],
            Self::Nothing => Vec::new(),
            Self::BuyNow(order) => checkout::buy_now_needs(&order.0, &order.1),
            Self::Order(id, _) | Self::Refund(id, _) => vec![lock(Order::key(id))],
            Self::PutProduct(sku, _) | Self::WithdrawProduct(sku) => {
                vec![catalog(), lock(Product::key(sku)), look(Stock::key(sku))]
            }
            Self::Import(listing, _) => {
                vec![lock(Product::key(&listing.sku)), look(Stock::key(&listing.sku))]
            }
            Self::SetStock(sku, _) | Self::AdjustStock(sku, _) | Self::UntrackStock(sku) => {
                vec![lock(Stock::key(sku))]
            }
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
            Self::AdjustBalance(id, _) | Self::SetBalanceTerms(id, _) => {
                vec![lock(Balance::key(id))]
            }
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
            | Self::SetBalanceTerms(..)
            | Self::MoveIn(..)
            | Self::ForgetCart(_)
            | Self::ForgetCustomer(_)
            | Self::Nothing
            | Self::StartJob(..)
            | Self::TidyCart(..)
            | Self::ForgetReceipt(_) => false,
            _ => true,
        }
    }

    /// These write mostly rows of their own, and decide the same way each time from the same records.
    pub fn is_about_an_order(&self) -> bool {
        matches!(self, Self::Checkout { .. } | Self::BuyNow(_) | Self::Order(..))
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
            Self::Order(id, OrderChange::Anonymize) => order::erase::anonymize(ledger, id)?,
            Self::Refund(id, input) => {
                let number = refund::refund(ledger, id, input)?;
                return Ok((Subject::Refund(id.clone(), number).show(ledger)?, true));
            }
            Self::MoveIn(cart, cart_ttl) => move_in::move_in(ledger, cart, *cart_ttl)?,
            Self::ForgetCart(id) => ledger.remove(&ledger.lock::<Cart>(id)?),
            Self::ForgetCustomer(id) => ledger.remove(&ledger.lock::<Customer>(id)?),
            Self::Nothing => {}
            Self::Import(row, counted_at) => {
                let (imported, is_stock_left_alone) = listing::import(ledger, row, *counted_at)?;
                return Ok((Resource::Imported { imported, is_stock_left_alone }, false));
            }
            Self::SetStock(sku, input) => count::set(ledger, sku, input)?,
            Self::AdjustStock(sku, input) => count::adjust(ledger, sku, input)?,
            Self::UntrackStock(sku) => count::untrack(ledger, sku)?,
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
            Self::SetBalanceTerms(id, terms) => balance_change::set_terms(ledger, id, terms)?,
            Self::StartJob(kind, input) => start::start(ledger, *kind, input)?,
            Self::TidyCart(id, rules) => erase::tidy(ledger, id, *rules)?,
            Self::ForgetReceipt(key) => ledger.remove(&ledger.lock::<Receipt>(key)?),
            Self::Refresh(key) => {
                ledger.touch(key)?;
                if key.kind == Kind::Stock {
                    stock_change::catch_up(ledger, &Sku::stored(key.id.clone()))?;
                }
            }
            Self::ResetCatalog(keys) => {
                ledger.require(keys.iter().map(|key| (key.clone(), Access::Locked)))?;
                revision::advance(ledger, true)?;
            }
        }
        Ok((self.subject().map_or(Ok(Resource::Nothing), |subject| subject.show(ledger))?, false))
    }

    /// The answer to a repeat of the request that left this receipt. `None` if it has no body.
    pub fn show_again(&self, ledger: &Ledger, receipt: &Receipt) -> Option<Ruling<Resource>> {
        let subject = match (self, &receipt.detail) {
            (Self::IssueCodes(_, input), Some(seed)) => {
                return Some(Ok(input.codes_from(seed.clone())));
            }
            (Self::Refund(id, _), Some(number)) => {
                Subject::Refund(id.clone(), number.parse().ok()?)
            }
            _ => receipt.order_id.clone().map(Subject::Order).or_else(|| self.subject())?,
        };
        Some(subject.show(ledger))
    }

    /// What the caller is answered with, where that is known beforehand.
    pub fn subject(&self) -> Option<Subject> {
        match self {
            Self::Cart { change: CartChange::Erase, .. }
            | Self::Order(_, OrderChange::Expire | OrderChange::Anonymize) => None,
            Self::Cart { id, .. } => Some(Subject::Cart(id.clone())),
            Self::Order(id, _) => Some(Subject::Order(id.clone())),
            Self::PutProduct(sku, _) => Some(Subject::Product(sku.clone())),
            Self::SetStock(sku, _) | Self::AdjustStock(sku, _) => Some(Subject::Stock(sku.clone())),
            Self::PutDiscount(code, _) => Some(Subject::Discount(code.clone())),
            Self::PutShippingMethod(id, _) => Some(Subject::ShippingMethod(id.clone())),
            Self::PutTaxZone(id, _) => Some(Subject::TaxZone(id.clone())),
            Self::AdjustBalance(id, _) | Self::SetBalanceTerms(id, _) => {
                Some(Subject::Balance(id.clone()))
            }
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
