//! Quantities and money.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};
use utoipa::openapi::schema::{ObjectBuilder, Type};

use super::Currency;
use crate::json::Json;

/// An amount in the currency's minor unit.
pub type Money = i64;

/// The largest integer that JavaScript holds exactly.
pub const MAX_MONEY: Money = (1 << 53) - 1;

macro_rules! number_type {
    ($name:ident, $what:literal, $min:expr, $max:expr) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
        pub struct $name(i64);

        impl $name {
            pub const MIN: i64 = $min;
            pub const MAX: i64 = $max;

            pub fn new(number: i64) -> Result<Self, String> {
                if (Self::MIN..=Self::MAX).contains(&number) {
                    Ok(Self(number))
                } else {
                    Err(Self::refuse(number))
                }
            }

            /// Skips the check: what MySQL holds is the truth, even if it was typed by hand.
            pub fn stored(number: i64) -> Self {
                Self(number)
            }

            pub fn get(self) -> i64 {
                self.0
            }

            fn refuse(given: impl fmt::Display) -> String {
                format!(
                    "{} is a whole number from {} to {}, not {given:.40}",
                    $what,
                    Self::MIN,
                    Self::MAX
                )
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let Json(given) = Json::deserialize(input)?;
                given
                    .as_i64()
                    .map_or_else(|| Err(Self::refuse(given.to_string())), Self::new)
                    .map_err(de::Error::custom)
            }
        }

        schema!(
            $name,
            ObjectBuilder::new()
                .schema_type(Type::Integer)
                .minimum(Some::<i64>($min))
                .maximum(Some::<i64>($max))
        );
    };
}

number_type!(Quantity, "a quantity", 1, 100_000);
number_type!(QuantityOrZero, "a quantity", 0, Quantity::MAX);
number_type!(Amount, "an amount", 0, 100_000_000_000);
number_type!(Units, "a stock level", -Units::MAX, 1_000_000_000_000);
number_type!(Delta, "a delta", -Delta::MAX, 1_000_000_000_000);
number_type!(Limit, "a limit", 1, 1_000_000_000);
number_type!(Grams, "a weight in grams", 0, 1_000_000_000);
number_type!(CodeCount, "a count of codes", 1, 10_000);
number_type!(HoldSeconds, "a hold in seconds", 1, 30 * 24 * 3600);

/// An amount for each currency, as an operator gives it.
pub type AmountMap = BTreeMap<Currency, Amount>;

#[derive(Clone, Debug, PartialEq)]
pub struct Price {
    pub currency: Currency,
    pub amount: Money,
}

/// An amount for each currency. It is a slice, because an instance may hold a million of these.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amounts(Box<[Price]>);

impl Amounts {
    pub fn get(&self, currency: &Currency) -> Option<Money> {
        self.iter().find(|price| price.currency == *currency).map(|price| price.amount)
    }

    pub fn to_map(&self) -> BTreeMap<Currency, Money> {
        self.iter().map(|price| (price.currency.clone(), price.amount)).collect()
    }

    /// With `given` added, or in the place of what is there for the same currencies.
    pub fn with<'a>(&self, given: impl IntoIterator<Item = (&'a Currency, &'a Amount)>) -> Self {
        let mut all = self.to_map();
        all.extend(given.into_iter().map(|(currency, amount)| (currency.clone(), amount.get())));
        Self(all.into_iter().map(|(currency, amount)| Price { currency, amount }).collect())
    }
}

/// The prices must be in the order of their currencies.
impl From<Vec<Price>> for Amounts {
    fn from(prices: Vec<Price>) -> Self {
        Self(prices.into())
    }
}

impl std::ops::Deref for Amounts {
    type Target = [Price];

    fn deref(&self) -> &[Price] {
        &self.0
    }
}
