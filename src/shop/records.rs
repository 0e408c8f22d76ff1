//! The one list of the kinds of record, and the ledger's types for them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::balance::{Balance, Movement};
use super::cart::Cart;
use super::catalog::{Catalog, WHOLE_LIST};
use super::discount::{CodeUses, CustomerUses, IssuedCode, Spellings, UseChange, UseCount};
use super::event::Event;
use super::job::Job;
use super::order::Order;
use super::order::limits::{Customer, History, Purchases};
use super::order::refund::Refund;
use super::receipt::Receipt;
use super::refusal::Refusal;
use super::stock::Stock;
use super::stock::history::{MovedByOrders, StockMovement};
use crate::ledger::{self, AnyRecord, Entity};
use crate::pricing::{
    AutomaticDiscounts, Discount, Product, ShippingMethod, ShippingMethods, TaxZone, TaxZones,
};
use crate::values::{BalanceId, CartId, Code, CustomerId, OrderId, RuleId, Sku, Token};

/// Hands the list to another macro. `store` takes it too, so a kind with no tables does not compile.
///
/// Each kind is a type, the type of its id, and whether many shoppers' writes lock the same row.
/// Rows are locked in this order.
macro_rules! with_record_kinds {
    ($then:ident) => {
        $then! {
            // Cached in Redis. When one of these changes its shape, raise `cache::FORMAT`.
            redis {
                Cart by CartId, shared: false;
                Stock by Sku, shared: true;
                Catalog by Token, shared: true;
                CodeUses by Code, shared: true;
                Order by OrderId, shared: false;
                IssuedCode by Code, shared: false;
                CustomerUses by Token, shared: false;
            }
            // In each instance's copy of the catalog. Each has a `revision`, with the index `by_revision`.
            catalog {
                Product by Sku, shared: false;
                Discount by Code, shared: false;
                ShippingMethod by RuleId, shared: false;
                TaxZone by RuleId, shared: false;
            }
            // In that copy too. Each has all the records of one kind that a cart may meet unasked.
            lists {
                AutomaticDiscounts by Token, shared: false;
                ShippingMethods by Token, shared: false;
                TaxZones by Token, shared: false;
            }
            // In MySQL alone.
            mysql {
                Spellings by Code, shared: false;
                UseCount by Code, shared: false;
                Customer by CustomerId, shared: false;
                Purchases by CustomerId, shared: false;
                History by CustomerId, shared: false;
                MovedByOrders by Token, shared: false;
                Refund by Token, shared: false;
                Balance by BalanceId, shared: false;
                Job by Token, shared: false;
                Receipt by Token, shared: false;
            }
        }
    };
}
pub(crate) use with_record_kinds;

/// A record that says in which revision of the catalog it last changed.
pub trait CatalogEntry: Entity<Record = Record> + Clone {
    fn revision(&mut self) -> &mut i64;
    /// A withdrawn record keeps its row, by which other instances learn that it has gone.
    fn withdraw(&mut self);
    fn is_withdrawn(&self) -> bool;
}

macro_rules! declare_records {
    (
        redis { $($cached:ident by $cached_id:ty, shared: $cached_sharing:literal;)* }
        catalog { $($copied:ident by $copied_id:ty, shared: $copied_sharing:literal;)* }
        lists { $($list:ident by $list_id:ty, shared: $list_sharing:literal;)* }
        mysql { $($other:ident by $other_id:ty, shared: $other_sharing:literal;)* }
    ) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Record {
            $($cached(Arc<$cached>),)*
            $(#[serde(skip)] $copied(Arc<$copied>),)*
            $(#[serde(skip)] $list(Arc<$list>),)*
            $(#[serde(skip)] $other(Arc<$other>),)*
            /// A stored record with a value that this build does not know, and why.
            #[serde(skip)]
            Unreadable(Arc<str>),
        }

        impl Kind {
            pub fn is_cached(self) -> bool {
                matches!(self, $(Self::$cached)|*)
            }

            pub fn is_in_catalog(self) -> bool {
                matches!(self, $(Self::$copied)|*)
            }

            pub fn is_copied(self) -> bool {
                matches!(self, $(Self::$copied)|* | $(Self::$list)|*)
            }
        }

        impl Record {
            /// Whether a record of the catalog has changed and kept its revision.
            fn hides_a_change_from(&self, before: &Self) -> bool {
                match (self, before) {
                    $((Self::$copied(new), Self::$copied(old)) => new.revision == old.revision && new != old,)*
                    _ => false,
                }
            }
        }

        $(impl CatalogEntry for $copied {
            fn revision(&mut self) -> &mut i64 {
                &mut self.revision
            }

            fn withdraw(&mut self) {
                self.withdrawn = true;
            }

            fn is_withdrawn(&self) -> bool {
                self.withdrawn
            }
        })*

        declare_records! {
            $($cached by $cached_id, shared: $cached_sharing;)*
            $($copied by $copied_id, shared: $copied_sharing;)*
            $($list by $list_id, shared: $list_sharing;)*
            $($other by $other_id, shared: $other_sharing;)*
        }
    };
    ($($name:ident by $id:ty, shared: $sharing:literal;)*) => {
        /// As text, it is the part of a Redis key that names the kind.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[strum(serialize_all = "snake_case")]
        pub enum Kind {
            $($name,)*
        }

        impl Kind {
            pub fn is_shared(self) -> bool {
                match self { $(Self::$name => $sharing,)* }
            }
        }

        $(impl Entity for $name {
            type Record = Record;
            type Id = $id;
            const KIND: Kind = Kind::$name;

            fn into_record(self) -> Record {
                Record::$name(Arc::new(self))
            }

            fn from_record(record: &Record) -> Option<&Arc<Self>> {
                if let Record::$name(entity) = record { Some(entity) } else { None }
            }
        })*
    };
}

with_record_kinds!(declare_records);

impl Kind {
    /// Whether it is right only if it was read after the lock on a shared row was taken.
    pub fn is_read_under_shared_lock(self) -> bool {
        matches!(self, Self::UseCount | Self::MovedByOrders)
    }

    /// The list that a change to a record of this kind may change.
    pub fn list(self) -> Option<Key> {
        let kind = match self {
            Self::Discount => Self::AutomaticDiscounts,
            Self::ShippingMethod => Self::ShippingMethods,
            Self::TaxZone => Self::TaxZones,
            _ => return None,
        };
        Some(Key { kind, id: WHOLE_LIST })
    }
}

pub type Key = ledger::Key<Kind>;
pub type Need = ledger::Need<Record>;
pub type Slot = ledger::Slot<Record>;
pub type Stop = ledger::Stop<Record>;
pub type Ledger = ledger::Ledger<Record>;
pub type CatalogCopy = ledger::CatalogCopy<Record>;
/// What a rule gives.
pub type Ruling<T = ()> = Result<T, Stop>;

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

#[derive(Debug)]
pub enum Appended {
    Event(Event),
    Movement(Movement),
    StockMovement(StockMovement),
    UseChange(UseChange),
}

impl From<Event> for Appended {
    fn from(event: Event) -> Self {
        Self::Event(event)
    }
}

impl AnyRecord for Record {
    type Kind = Kind;
    type Refusal = Refusal;
    type Entry = Appended;

    fn weight(&self) -> usize {
        match self {
            Self::Cart(cart) => 1 + cart.lines.len() + cart.attribute_bytes() / 100,
            Self::Order(order) => order.lines.iter().fold(1, |weight, line| {
                weight
                    + 1
                    + (line.name.len() + line.attributes.bytes() + line.details.bytes()) / 100
            }),
            Self::Product(product) => {
                let tags: usize = product.tags.iter().map(|tag| tag.len().max(24)).sum();
                let details =
                    product.details.bytes() + 500 * usize::from(!product.details.is_empty());
                let rows = 1 + product.prices.len() + product.price_rules.len();
                rows + (product.name.len() + tags + details) / 100
            }
            Self::Discount(discount) => {
                2 + discount.selectors().map(|one| one.size() / 4).sum::<usize>()
            }
            Self::Purchases(purchases) => 1 + purchases.units.len(),
            _ => 1,
        }
    }

    fn is_copied(kind: Kind) -> bool {
        kind.is_copied()
    }

    fn listed_in(&self) -> Option<Key> {
        match self {
            Self::Order(order) => Some(Purchases::key(&order.customer.as_ref()?.canonical())),
            Self::Discount(_) => Kind::Discount.list(),
            Self::ShippingMethod(_) => Kind::ShippingMethod.list(),
            Self::TaxZone(_) => Kind::TaxZone.list(),
            _ => None,
        }
    }

    fn unreadable(&self) -> Option<&str> {
        if let Self::Unreadable(why) = self { Some(why) } else { None }
    }

    fn check_invariants(&self, before: Option<&Self>) -> Result<(), &'static str> {
        let (holds, rule) = match (self, before) {
            (Self::Stock(stock), Some(Self::Stock(before))) => (
                stock.reserved <= before.reserved || stock.can_supply(0),
                "no more is reserved than there is",
            ),
            (Self::Balance(balance), _) => (balance.amount >= 0, "a balance is never negative"),
            (Self::Order(order), None) => (order.adds_up(), "an order's amounts add up"),
            (Self::Order(order), Some(Self::Order(before))) => (
                order.refund_count == before.refund_count || order.refunds_fit(),
                "no more is refunded than was paid",
            ),
            (_, Some(before)) => {
                (!self.hides_a_change_from(before), "a change to the catalog moves its revision")
            }
            _ => return Ok(()),
        };
        if holds { Ok(()) } else { Err(rule) }
    }
}
