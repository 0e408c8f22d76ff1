//! The things that are stored, and their names.

use std::ops::Deref;
use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::balance::Balance;
use super::cart::Cart;
use super::catalog::{Catalog, Product};
use super::command::Receipt;
use super::customer::{Customer, Purchases};
use super::discount::{CodeUses, Discount, Spellings};
use super::job::Job;
use super::order::Order;
use super::stock::Stock;
use super::values::{BalanceId, CartId, Code, CustomerId, OrderId, Sku, Token};

/// Names one record. Keys sort in the order in which their rows are locked and written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    pub id: CompactString,
}

pub trait Entity: Sized + PartialEq + 'static {
    const KIND: Kind;
    type Id: Deref<Target = str>;

    fn into_record(self) -> Record;
    fn from_record(record: &Record) -> Option<&Arc<Self>>;

    fn key(id: &Self::Id) -> Key {
        Key { kind: Self::KIND, id: id.deref().into() }
    }
}

macro_rules! records {
    ($($(#[$attribute:meta])* $name:ident by $id:ty,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($name,)*
        }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$name,)*];
        }

        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Record {
            $($(#[$attribute])* $name(Arc<$name>),)*
            /// A stored record with a value that this build does not know, and why.
            #[serde(skip)]
            Unreadable(Arc<str>),
        }

        $(impl Entity for $name {
            const KIND: Kind = Kind::$name;
            type Id = $id;

            fn into_record(self) -> Record {
                Record::$name(Arc::new(self))
            }

            fn from_record(record: &Record) -> Option<&Arc<Self>> {
                match record {
                    Record::$name(entity) => Some(entity),
                    _ => None,
                }
            }
        })*
    };
}

// The kinds that Redis holds come first: serde numbers variants wrongly after a skipped one.
records! {
    Cart by CartId,
    Stock by Sku,
    Catalog by Token,
    CodeUses by Code,
    Order by OrderId,
    #[serde(skip)] Product by Sku,
    #[serde(skip)] Discount by Code,
    #[serde(skip)] Spellings by Code,
    #[serde(skip)] Customer by CustomerId,
    #[serde(skip)] Purchases by CustomerId,
    #[serde(skip)] Balance by BalanceId,
    #[serde(skip)] Job by Token,
    #[serde(skip)] Receipt by Token,
}

impl Kind {
    /// Whether Redis holds these records.
    pub fn is_cached(self) -> bool {
        matches!(self, Kind::Cart | Kind::Stock | Kind::Catalog | Kind::CodeUses | Kind::Order)
    }

    /// Whether many shoppers' writes lock the same one of these rows.
    pub fn is_shared(self) -> bool {
        matches!(self, Kind::Stock | Kind::CodeUses | Kind::Catalog)
    }

    /// Whether each instance keeps a copy of these records, under the catalog's revision.
    pub fn is_in_catalog(self) -> bool {
        matches!(self, Kind::Product | Kind::Discount)
    }
}

impl Record {
    /// Roughly how many rows of a hundred bytes this is, to keep batches and copies bounded.
    pub fn weight(&self) -> usize {
        match self {
            Record::Cart(cart) => 1 + cart.lines.len() + cart.attribute_bytes() / 100,
            Record::Order(order) => order.terms.lines.iter().fold(1, |weight, line| {
                weight + 1 + (line.name.len() + line.attributes.bytes()) / 100
            }),
            Record::Product(product) => 1 + product.prices.len() + product.name.len() / 100,
            Record::Purchases(purchases) => 1 + purchases.0.len(),
            _ => 1,
        }
    }
}
