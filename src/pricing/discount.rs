//! What a discount code takes off, and how that is spread over the lines.

use crate::values::{Amounts, Currency, Money, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discount {
    /// If there is none, `amount_off` applies.
    pub percent_off: Option<i64>,
    pub amount_off: Amounts,
    pub max_uses: Option<i64>,
    pub max_uses_per_customer: Option<i64>,
    pub starts_at: Option<Time>,
    pub ends_at: Option<Time>,
    pub withdrawn: bool,
    pub revision: i64,
}

/// Why a code takes nothing off. As text, each follows the words "the discount code".
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
pub enum CodeProblem {
    #[strum(serialize = "has been withdrawn")]
    Withdrawn,
    #[strum(serialize = "has not started")]
    NotStarted,
    #[strum(serialize = "has ended")]
    Ended,
    #[strum(serialize = "is not valid in this currency")]
    WrongCurrency,
    #[strum(serialize = "has been used as often as it may be")]
    UsedUp,
}

impl Discount {
    /// What comes off `subtotal`. A percentage is rounded half up.
    pub fn reduction(
        &self,
        subtotal: Money,
        currency: &Currency,
        now: Time,
    ) -> Result<Money, CodeProblem> {
        if self.withdrawn {
            return Err(CodeProblem::Withdrawn);
        }
        if self.starts_at.is_some_and(|start| now < start) {
            return Err(CodeProblem::NotStarted);
        }
        if self.ends_at.is_some_and(|end| now >= end) {
            return Err(CodeProblem::Ended);
        }
        let amount = match self.percent_off {
            Some(percent) => (subtotal * percent + 50) / 100,
            None => self.amount_off.get(currency).ok_or(CodeProblem::WrongCurrency)?,
        };
        Ok(amount.min(subtotal))
    }
}

/// Splits `amount` in proportion to `costs`. The largest remainders get the odd units.
pub fn prorate(amount: Money, costs: &[Money]) -> Vec<Money> {
    let whole = costs.iter().map(|cost| i128::from(*cost)).sum::<i128>().max(1);
    let exact = |index: usize| i128::from(costs[index]) * i128::from(amount);
    let mut shares: Vec<Money> =
        (0..costs.len()).map(|index| (exact(index) / whole) as Money).collect();
    let odd_units = amount - shares.iter().sum::<Money>();
    let mut by_remainder: Vec<usize> = (0..costs.len()).collect();
    by_remainder.sort_by_cached_key(|index| std::cmp::Reverse(exact(*index) % whole));
    for index in by_remainder.into_iter().take(odd_units as usize) {
        shares[index] += 1;
    }
    shares
}
