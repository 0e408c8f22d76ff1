//! Discounts: putting them, their codes, and counting their uses.

pub mod change;
pub mod code;
pub mod issue;
pub mod uses;

use compact_str::format_compact;
use serde::{Deserialize, Serialize};

use crate::values::{Code, CustomerId, OrderId, Token};

/// The pending and confirmed orders that used a discount, but for the `UseChange`s that have yet to
/// be added. It is a record of its own because orders change it, and must not move the catalog's revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CodeUses {
    pub uses: i64,
}

/// Uses of a discount that has no `max_uses`. These are only appended, so no order waits for another.
#[derive(Clone, Debug, PartialEq)]
pub struct UseChange {
    pub discount: Code,
    pub delta: i64,
    /// The revision whose limits the order went by. The transaction starts again if there is a newer one.
    pub if_revision: Option<i64>,
}

/// A discount's `CodeUses` and the sum of its `UseChange`s, read at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UseCount {
    pub counted: i64,
    pub uncounted: i64,
}

/// One customer's uses of an automatic discount that is limited for each customer. Reads need
/// this: a shopper cannot take such a discount off, so the cart must know whether it applies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CustomerUses {
    pub uses: i64,
}

impl CustomerUses {
    /// A customer's id has no space.
    pub fn id(customer: &CustomerId, discount: &Code) -> Token {
        format_compact!("{} {discount}", customer.canonical())
    }
}

/// A code that is good once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IssuedCode {
    pub discount: Code,
    /// The pending or confirmed order that has used it.
    pub order_id: Option<OrderId>,
}

/// The stored code that has a given dotless spelling.
#[derive(Clone, Debug, PartialEq)]
pub struct Spellings(pub Code);
