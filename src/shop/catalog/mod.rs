//! Products and discount codes, and the revision under which instances keep a copy of them.

pub mod discount;
pub mod listing;
pub mod product;
pub mod revision;

use serde::{Deserialize, Serialize};

use crate::shop::refusal::Refusal;
use crate::values::{Amounts, Code, Currency, Money, Name, Sku, Token};

/// Counts the changes to products and discounts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub revision: i64,
    /// The last revision that may have changed anything without saying what.
    pub reset_revision: i64,
}

impl Catalog {
    pub const ID: Token = Token::const_new("catalog");
}

#[derive(Clone, Debug, PartialEq)]
pub struct Product {
    pub name: Name,
    pub prices: Amounts,
    pub limit_per_customer: Option<i64>,
    /// A withdrawn product keeps its row, so that carts can still name it.
    pub withdrawn: bool,
    pub revision: i64,
}

impl Product {
    /// What one unit of `sku` sells for, or why it cannot be bought.
    pub fn price(product: Option<&Self>, sku: &Sku, currency: &Currency) -> Result<Money, Refusal> {
        match product {
            None => Err(Refusal::UnknownSku { sku: sku.clone() }),
            Some(product) if product.withdrawn => {
                Err(Refusal::ProductUnavailable { sku: sku.clone() })
            }
            Some(product) => product
                .prices
                .get(currency)
                .ok_or_else(|| Refusal::NoPrice { sku: sku.clone(), currency: currency.clone() }),
        }
    }
}

/// The pending and confirmed orders that used a code. It is a record of its own because it changes
/// with every order, and the catalog's revision must not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CodeUses {
    pub uses: i64,
}

/// The stored code that has a given dotless spelling.
#[derive(Clone, Debug, PartialEq)]
pub struct Spellings(pub Code);
