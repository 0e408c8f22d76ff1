//! Every change that can be asked for, and the receipts that make a retry count once.

use compact_str::format_compact;

use super::balance::{self, Balance, BalanceAdjustment};
use super::cart::{self, Cart, IdleRules};
use super::catalog::{self, Catalog, Product, ProductInput};
use super::checkout::{self, Basket, Checkout, Placed};
use super::discount::{self, CodeUses, Discount, DiscountInput};
use super::edit::{self, Action};
use super::job::{self, Job, JobInput, JobKind};
use super::ledger::{Access, Ledger, Need, Ruling, Stop};
use super::listing::{self, Listing};
use super::merge::{self, Strategy};
use super::order::{self, IfStatus, Order};
use super::pricing::{PricedCart, Tags};
use super::record::{Entity, Key};
use super::refusal::Refusal;
use super::stock::{self, Stock, StockInput};
use super::values::{BalanceId, CartId, Code, Delta, HoldSeconds, OrderId, Sku, Token};
use super::view::{Resource, Subject};

#[derive(Clone, Debug)]
pub enum Command {
    Cart {
        id: CartId,
        if_match: Option<Tags>,
        change: CartChange,
    },
    Checkout {
        id: CartId,
        if_match: Option<Tags>,
        checkout: Box<Checkout>,
    },
    BuyNow(Box<(Basket, Checkout)>),
    Order(OrderId, OrderChange),
    PutProduct(Sku, ProductInput),
    WithdrawProduct(Sku),
    Import(Box<Listing>),
    SetStock(Sku, StockInput),
    AdjustStock(Sku, Delta),
    UntrackStock(Sku),
    PutDiscount(Code, Box<DiscountInput>),
    WithdrawDiscount(Code),
    AdjustBalance(BalanceId, BalanceAdjustment),
    StartJob(JobKind, JobInput),
    TidyCart(CartId, IdleRules),
    ForgetReceipt(Token),
    /// Replaces the cached copy of a record with what MySQL holds.
    Refresh(Key),
    /// Has every instance read the catalog afresh, once whoever holds these rows has committed.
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

/// A command, and the caller's name for this one use of it.
#[derive(Clone, Debug)]
pub struct Request {
    pub command: Command,
    pub idempotency: Option<Idempotency>,
}

#[derive(Clone, Debug)]
pub struct Idempotency {
    /// A digest of the key and of whose it is.
    pub key: Token,
    /// A digest of the request.
    pub fingerprint: Token,
}

impl Idempotency {
    /// For one part of a request that takes many transactions, so that each part counts once.
    pub fn part(&self, number: u64) -> Self {
        Self {
            key: format_compact!("{:.14}{number:08x}", self.key),
            fingerprint: self.fingerprint.clone(),
        }
    }
}

/// Proof that a request was carried out.
#[derive(Clone, Debug, PartialEq)]
pub struct Receipt {
    pub fingerprint: Token,
    pub order: Option<OrderId>,
    pub created: bool,
}

#[derive(Debug)]
pub struct Outcome {
    pub resource: Resource,
    /// Whether the request made a new order.
    pub created: bool,
    pub replayed: bool,
}

impl From<Command> for Request {
    fn from(command: Command) -> Self {
        Self { command, idempotency: None }
    }
}

impl Request {
    /// What is known to be needed before anything is loaded. It only saves round trips: a rule
    /// asks for whatever else it needs.
    pub fn needs(&self) -> Vec<Need> {
        let lock = |key| (key, Access::Locked);
        let look = |key| (key, Access::Fresh);
        let catalog = || lock(Catalog::only_key());
        let mut needs = match &self.command {
            Command::Cart { id, change, .. } => {
                let mut needs = vec![lock(Cart::key(id))];
                match change {
                    CartChange::Edit(actions) => needs.extend(edit::stock_needs(actions)),
                    CartChange::Merge { from, .. } => needs.push(lock(Cart::key(from))),
                    CartChange::SetDiscount(_) | CartChange::Erase => {}
                }
                needs
            }
            Command::Checkout { id, .. } | Command::TidyCart(id, _) => vec![lock(Cart::key(id))],
            Command::BuyNow(order) => order.0.needs(&order.1).collect(),
            Command::Order(id, _) => vec![lock(Order::key(id))],
            Command::PutProduct(sku, _) | Command::WithdrawProduct(sku) => {
                vec![catalog(), lock(Product::key(sku)), look(Stock::key(sku))]
            }
            Command::Import(listing) => {
                vec![lock(Product::key(&listing.sku)), look(Stock::key(&listing.sku))]
            }
            Command::SetStock(sku, _) => vec![lock(Stock::key(sku)), look(Product::key(sku))],
            Command::AdjustStock(sku, _) | Command::UntrackStock(sku) => {
                vec![lock(Stock::key(sku))]
            }
            Command::PutDiscount(code, _) | Command::WithdrawDiscount(code) => {
                vec![catalog(), lock(Discount::key(code)), look(CodeUses::key(code))]
            }
            Command::AdjustBalance(id, _) => vec![lock(Balance::key(id))],
            Command::StartJob(kind, _) => vec![lock(Job::key(&kind.id()))],
            Command::ForgetReceipt(key) => vec![lock(Receipt::key(key))],
            Command::Refresh(key) => vec![lock(key.clone())],
            Command::ResetCatalog(keys) => {
                keys.iter().cloned().map(lock).chain([catalog()]).collect()
            }
        };
        needs.extend(self.idempotency.as_ref().map(|given| lock(Receipt::key(&given.key))));
        needs
    }

    /// Carries the request out on the ledger, wholly or not at all.
    pub fn decide(&self, ledger: &mut Ledger) -> Ruling<Outcome> {
        ledger.atomically(|ledger| {
            let Some(Idempotency { key, fingerprint }) = &self.idempotency else {
                return self.command.run(ledger, None);
            };
            if let Some(receipt) = ledger.lock::<Receipt>(key)? {
                if receipt.fingerprint != *fingerprint {
                    return Err(Refusal::IdempotencyKeyReused.into());
                }
                return self.command.replay(ledger, &receipt);
            }
            let outcome = self.command.run(ledger, Some(key))?;
            let order = match &outcome.resource {
                Resource::Order(id, _) => Some(id.clone()),
                _ => None,
            };
            ledger.put(
                key,
                Receipt { fingerprint: fingerprint.clone(), order, created: outcome.created },
            );
            Ok(outcome)
        })
    }
}

impl Command {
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

    fn run(&self, ledger: &mut Ledger, receipt: Option<&Token>) -> Ruling<Outcome> {
        let outcome = |resource, created| Ok(Outcome { resource, created, replayed: false });
        let placed = |ledger: &Ledger, Placed { id, is_new }| {
            outcome(Subject::Order(id).show(ledger)?, is_new)
        };
        match self {
            Self::Cart { id, if_match, change } => {
                if let Some(tags) = if_match {
                    tags.check(ledger, id, Access::Cached)?;
                }
                let remarks = match change {
                    CartChange::Edit(actions) => {
                        return outcome(Resource::Cart(edit::edit(ledger, id, actions)?), false);
                    }
                    CartChange::Erase => {
                        return cart::erase(ledger, id).and(outcome(Resource::Nothing, false));
                    }
                    CartChange::SetDiscount(code) => {
                        discount::set_on_cart(ledger, id, code.as_ref()).map(|()| Vec::new())?
                    }
                    CartChange::Merge { from, strategy } => {
                        merge::merge(ledger, id, from, *strategy)?
                    }
                };
                let cart = PricedCart { remarks, ..PricedCart::get(ledger, id, Access::Cached)? };
                return outcome(Resource::Cart(cart), false);
            }
            Self::Checkout { id, if_match, checkout } => {
                let order = checkout::check_out(ledger, id, checkout, if_match.as_ref(), receipt)?;
                return placed(ledger, order);
            }
            Self::BuyNow(order) => {
                let order = checkout::buy_now(ledger, &order.0, &order.1, receipt)?;
                return placed(ledger, order);
            }
            Self::Order(id, OrderChange::Confirm) => order::confirm(ledger, id)?,
            Self::Order(id, OrderChange::Cancel(condition)) => {
                order::cancel(ledger, id, *condition)?
            }
            Self::Order(id, OrderChange::Extend(seconds)) => order::extend(ledger, id, *seconds)?,
            Self::Order(id, OrderChange::Expire) => order::expire(ledger, id)?,
            Self::PutProduct(sku, input) => catalog::put_product(ledger, sku, input)?,
            Self::WithdrawProduct(sku) => catalog::withdraw_product(ledger, sku)?,
            Self::Import(listing) => {
                return outcome(Resource::Imported(listing::import(ledger, listing)?), false);
            }
            Self::SetStock(sku, input) => stock::set(ledger, sku, input)?,
            Self::AdjustStock(sku, delta) => stock::adjust(ledger, sku, *delta)?,
            Self::UntrackStock(sku) => stock::untrack(ledger, sku)?,
            Self::PutDiscount(code, input) => discount::put(ledger, code, input)?,
            Self::WithdrawDiscount(code) => discount::withdraw(ledger, code)?,
            Self::AdjustBalance(id, adjustment) => balance::adjust(ledger, id, adjustment)?,
            Self::StartJob(kind, input) => job::start(ledger, *kind, input)?,
            Self::TidyCart(id, rules) => cart::tidy(ledger, id, *rules)?,
            Self::ForgetReceipt(key) => ledger.remove::<Receipt>(key)?,
            Self::Refresh(key) => ledger.touch(key)?,
            Self::ResetCatalog(keys) => {
                ledger.require(keys.iter().map(|key| (key.clone(), Access::Locked)))?;
                Catalog::reset(ledger)?;
            }
        }
        outcome(
            self.subject().map_or(Ok(Resource::Nothing), |subject| subject.show(ledger))?,
            false,
        )
    }

    fn replay(&self, ledger: &Ledger, receipt: &Receipt) -> Ruling<Outcome> {
        let subject = receipt.order.clone().map(Subject::Order).or_else(|| self.subject());
        let resource = match subject.map(|subject| subject.show(ledger)) {
            // The request did succeed, even if what it made has since been withdrawn.
            None | Some(Err(Stop::Refused(_))) => Resource::Nothing,
            Some(shown) => shown?,
        };
        Ok(Outcome { resource, created: receipt.created, replayed: true })
    }

    /// What the caller is answered with, where that is known beforehand.
    fn subject(&self) -> Option<Subject> {
        match self {
            Self::Cart { change: CartChange::Erase, .. } | Self::Order(_, OrderChange::Expire) => {
                None
            }
            Self::Cart { id, .. } => Some(Subject::Cart(id.clone())),
            Self::Order(id, _) => Some(Subject::Order(id.clone())),
            Self::PutProduct(sku, _) => Some(Subject::Product(sku.clone())),
            Self::SetStock(sku, _) | Self::AdjustStock(sku, _) => Some(Subject::Stock(sku.clone())),
            Self::PutDiscount(code, _) => Some(Subject::Discount(code.clone())),
            Self::AdjustBalance(id, _) => Some(Subject::Balance(id.clone())),
            Self::StartJob(kind, _) => Some(Subject::Job(*kind)),
            _ => None,
        }
    }
}
