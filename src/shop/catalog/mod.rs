//! Products, shipping methods and tax zones, and the revision under which instances keep a copy of
//! them and of the discounts.

pub mod listing;
pub mod product;
pub mod revision;
pub mod shipping;
pub mod tax;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ledger::Entity;
pub use crate::pricing::Product;
use crate::shop::records::{CatalogCopy, Key, Kind, Ledger, Record};
use crate::shop::refusal::Refusal;
use crate::values::{Time, Token};

/// The id of each of the catalog's lists.
pub const WHOLE_LIST: Token = Token::const_new("all");

/// Counts the changes to the catalog.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub revision: i64,
    /// The last revision that may have changed anything without saying what.
    pub reset_revision: i64,
}

impl Catalog {
    pub const ID: Token = Token::const_new("catalog");
}

/// A `stored` list as this batch leaves it, without the record `except`.
pub fn others_in_list<'a, T: Entity<Record = Record>>(
    ledger: &'a Ledger,
    stored: &'a [(T::Id, Arc<T>)],
    except: &str,
    is_listed: impl Fn(&T) -> bool,
) -> BTreeMap<&'a str, &'a T> {
    let changed = T::KIND.list().into_iter().flat_map(|list| ledger.changed_in::<T>(&list));
    let mut others: BTreeMap<_, _> = stored.iter().map(|(id, record)| (&**id, &**record)).collect();
    others.extend(changed.map(|(id, _, record)| (id, record)));
    others.retain(|id, record| *id != except && is_listed(record));
    others
}

/// The list in `copy` that may have the record under `key`. Most discounts are codes, and putting
/// one of those must not have every instance read all the automatic ones again.
pub fn list_with(copy: &CatalogCopy, key: &Key) -> Option<Key> {
    key.kind.list().filter(|list| match copy.get(list) {
        Some(Some(Record::AutomaticDiscounts(automatic))) => {
            automatic.all.binary_search_by(|(id, _)| (**id).cmp(&*key.id)).is_ok()
        }
        Some(None) => key.kind != Kind::Discount,
        _ => true,
    })
}

pub fn check_period(starts_at: Option<Time>, ends_at: Option<Time>) -> Result<(), Refusal> {
    let is_backwards = starts_at.zip(ends_at).is_some_and(|(start, end)| end <= start);
    Refusal::unless(!is_backwards, "ends_at must be after starts_at")
}
