//! Puts the `order` discounts that stack on top of the `items` ones, and lets that compete with
//! each that does not stack.

use std::cmp::Reverse;

use super::conditions::Eligible;
use super::discount::Reduction;
use super::lines::Lines;
use super::selection::Sums;
use super::{Saving, Target, prorate};
use crate::values::Money;

/// The savings of the winning combination, and the candidates that have won even if they save nothing.
pub fn best(
    eligible: &[Eligible<'_>],
    lines: &Lines<'_>,
    on_items: Vec<Saving>,
) -> (Option<usize>, Vec<Saving>) {
    let for_order = eligible.iter().filter(|one| {
        one.candidate.discount.target == Target::Order && one.candidate.discount.gift.is_none()
    });
    let (stacking, alone): (Vec<_>, Vec<_>) =
        for_order.partition(|one| one.candidate.discount.stacks);
    let combined = if stacking.is_empty() { on_items } else { stack(&stacking, lines, on_items) };
    let combined_saving = total(&combined);
    // A code for 0 off still marks the order as its own, if that costs the shopper nothing.
    let wins = |(one, saving): &(&Eligible<'_>, Money)| {
        *saving > combined_saving || (combined_saving == 0 && one.candidate.code.is_some())
    };
    match strongest(alone.into_iter(), &lines.costs).filter(wins) {
        Some((one, _)) => {
            let mut savings = Vec::new();
            take_off(one, &mut lines.costs.clone(), &mut savings);
            (Some(one.place), savings)
        }
        None => (None, combined),
    }
}

fn total(savings: &[Saving]) -> Money {
    savings.iter().map(|saving| saving.amount).sum()
}

fn is_amount(one: &Eligible<'_>) -> bool {
    matches!(one.reduction, Reduction::Amount(_))
}

/// The first of those that take most off these `costs`, and what it takes.
fn strongest<'a, 'b>(
    discounts: impl Iterator<Item = &'a Eligible<'b>>,
    costs: &[Money],
) -> Option<(&'a Eligible<'b>, Money)> {
    let mut sums = None;
    let savings = discounts.map(|one| {
        (one, one.reduction.of(sums.get_or_insert_with(|| Sums::new(costs)).over(&one.selected)))
    });
    savings.min_by_key(|(_, saving)| Reverse(*saving))
}

/// Every code and the best automatic one, percentages before amounts, each on what is left.
fn stack(stacking: &[&Eligible<'_>], lines: &Lines<'_>, on_items: Vec<Saving>) -> Vec<Saving> {
    let mut left = lines.costs.clone();
    on_items.iter().for_each(|saving| left[saving.line] -= saving.amount);
    let (automatic, codes) =
        stacking.split_at(stacking.partition_point(|one| one.candidate.code.is_none()));
    // Beside a code, the percentage and the amount that are best alone need not rank the same.
    let finalists = [false, true].map(|amounts| {
        let of_kind = automatic.iter().copied().filter(|one| is_amount(one) == amounts);
        strongest(of_kind, &left).map(|(one, _)| one)
    });
    let with = |automatic: Option<&Eligible<'_>>| {
        let mut chain: Vec<_> = automatic.into_iter().chain(codes.iter().copied()).collect();
        chain.sort_by_key(|one| is_amount(one));
        let (mut left, mut savings) = (left.clone(), on_items.clone());
        chain.into_iter().for_each(|one| take_off(one, &mut left, &mut savings));
        savings
    };
    let chains = finalists.into_iter().flatten().map(|finalist| with(Some(finalist)));
    chains.min_by_key(|savings| Reverse(total(savings))).unwrap_or_else(|| with(None))
}

fn take_off(one: &Eligible<'_>, left: &mut [Money], savings: &mut Vec<Saving>) {
    let costs: Vec<_> = one.selected.lines().map(|line| left[line]).collect();
    let shares = prorate(one.reduction.of(costs.iter().sum()), &costs);
    for (line, amount) in one.selected.lines().zip(shares) {
        left[line] -= amount;
        savings.push(Saving { candidate: one.place, line, amount });
    }
}
