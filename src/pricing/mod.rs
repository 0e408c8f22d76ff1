//! Prices a list of items: pure functions on plain data. Reads, writes and orders all use `quote`.

mod discount;

pub use discount::{CodeProblem, Discount, prorate};

use crate::values::{Currency, MAX_MONEY, Money, Time};

pub struct Item {
    pub quantity: i64,
    /// `None` if it is not for sale.
    pub unit_price: Option<Money>,
}

/// The discount code that the shopper has entered.
pub struct EnteredCode<'a> {
    /// `None` if there is no such code any more.
    pub discount: Option<&'a Discount>,
    pub is_used_up: bool,
}

#[derive(Debug)]
pub struct Quote {
    /// One for each item.
    pub lines: Vec<QuotedLine>,
    pub subtotal: Money,
    pub discount: Money,
    pub code_problem: Option<CodeProblem>,
}

#[derive(Debug)]
pub struct QuotedLine {
    pub unit_price: Option<Money>,
    /// Before the discount. `None` if the line is left out: it is not for sale, or would take the
    /// subtotal past `MAX_MONEY`.
    pub cost: Option<Money>,
    pub discount: Money,
}

pub fn quote(
    items: impl Iterator<Item = Item>,
    code: Option<EnteredCode<'_>>,
    currency: &Currency,
    now: Time,
) -> Quote {
    let mut subtotal = 0;
    let price = |Item { quantity, unit_price }| {
        let cost = unit_price.and_then(|price| price.checked_mul(quantity));
        let cost = cost.filter(|cost| *cost <= MAX_MONEY - subtotal);
        subtotal += cost.unwrap_or(0);
        QuotedLine { unit_price, cost, discount: 0 }
    };
    let mut lines: Vec<_> = items.map(price).collect();

    let reduction = code.map_or(Ok(0), |EnteredCode { discount, is_used_up }| {
        let amount = discount.ok_or(CodeProblem::Withdrawn)?.reduction(subtotal, currency, now)?;
        if is_used_up { Err(CodeProblem::UsedUp) } else { Ok(amount) }
    });
    let discount = reduction.unwrap_or(0);
    if discount > 0 {
        let costs: Vec<_> = lines.iter().map(|line| line.cost.unwrap_or(0)).collect();
        lines
            .iter_mut()
            .zip(prorate(discount, &costs))
            .for_each(|(line, share)| line.discount = share);
    }
    Quote { lines, subtotal, discount, code_problem: reduction.err() }
}

impl Quote {
    pub fn exceeds_max_total(&self) -> bool {
        self.lines.iter().any(|line| line.unit_price.is_some() && line.cost.is_none())
    }
}
