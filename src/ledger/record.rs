//! What the ledger needs to know about the records that it holds.

use std::fmt::Debug;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;

use crate::values::Token;

/// Names one record. Keys sort in the order in which their rows are locked and written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key<Kind> {
    pub kind: Kind,
    pub id: Token,
}

pub type KeyOf<R> = Key<<R as AnyRecord>::Kind>;

/// A record of any kind.
pub trait AnyRecord: Clone + PartialEq + Debug {
    type Kind: Copy + Ord + Hash + Debug;
    /// A reason for which a rule says no.
    type Refusal: Debug;
    /// A row that is only ever appended, such as an event.
    type Entry: Debug;

    /// Roughly how many rows of a hundred bytes this is, to keep batches and copies bounded.
    fn weight(&self) -> usize;
    /// Whether each instance keeps a copy of the records of this kind.
    fn is_copied(kind: Self::Kind) -> bool;
    /// The key of a view that lists this record among others.
    fn listed_in(&self) -> Option<KeyOf<Self>>;
    /// Why this build cannot use what is stored.
    fn unreadable(&self) -> Option<&str>;
    /// What must hold of every change to it.
    fn check_invariants(&self, before: Option<&Self>) -> Result<(), &'static str>;
}

/// A record of one kind.
pub trait Entity: Sized + PartialEq + 'static {
    type Record: AnyRecord;
    type Id: Deref<Target = str>;
    const KIND: <Self::Record as AnyRecord>::Kind;

    fn into_record(self) -> Self::Record;
    fn from_record(record: &Self::Record) -> Option<&Arc<Self>>;

    fn key(id: &Self::Id) -> KeyOf<Self::Record> {
        Key { kind: Self::KIND, id: id.deref().into() }
    }
}
