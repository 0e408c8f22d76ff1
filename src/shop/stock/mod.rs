//! Stock levels. A product with no stock record is untracked, and never runs out.

pub mod change;
pub mod count;
pub mod history;

use serde::{Deserialize, Serialize};

use crate::shop::refusal::Refusal;
use crate::values::{Sku, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stock {
    /// Not yet sold, the reserved units included.
    pub on_hand: i64,
    /// Held by pending orders.
    pub reserved: i64,
    /// Whether it sells on below zero.
    pub backorder: bool,
    /// The number of its last movement, and what was on hand after that.
    pub last_movement: i64,
    pub recorded_on_hand: Option<i64>,
    /// When the last count was taken.
    pub counted_at: Option<Time>,
    /// The last figure that an import set.
    pub imported_on_hand: Option<i64>,
    pub sold_since_import: bool,
}

impl Stock {
    pub fn available(&self) -> i64 {
        self.on_hand - self.reserved
    }

    /// What a refusal says is left.
    pub fn left(&self) -> i64 {
        self.available().max(0)
    }

    pub fn can_supply(&self, units: i64) -> bool {
        self.backorder || units <= self.available()
    }

    /// What is left for a shopper whose own pending order holds `held` units, if that is under `units`.
    pub fn shortage(&self, units: i64, held: i64) -> Option<i64> {
        (!self.can_supply(units - held)).then(|| (self.available() + held).max(0))
    }

    pub fn check_supply(&self, sku: &Sku, units: i64) -> Result<(), Refusal> {
        if self.can_supply(units) {
            Ok(())
        } else {
            Err(Refusal::OutOfStock { sku: sku.clone(), available: self.left() })
        }
    }
}
