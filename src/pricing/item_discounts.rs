//! Gives each unit at most one `items` discount.
//!
//! Each line first has its best plain discount. Then the buy-gets are tried, the one that adds most
//! first, and each takes units only if that saves more than their plain discounts do.

use std::cmp::Reverse;

use super::buy_get::Pool;
use super::conditions::Eligible;
use super::discount::Reduction;
use super::lines::Lines;
use super::{Saving, Target};

/// A line's best discount of those that are no buy-get, and that discount's place among the candidates.
pub type Plain = Option<(Reduction, usize)>;

pub fn best(eligible: &[Eligible<'_>], lines: &Lines<'_>) -> Vec<Saving> {
    let for_items = eligible.iter().filter(|one| {
        one.candidate.discount.target == Target::Items && one.candidate.discount.gift.is_none()
    });
    let (buy_gets, others): (Vec<_>, Vec<_>) =
        for_items.partition(|one| one.candidate.discount.buy_get.is_some());
    if buy_gets.is_empty() && others.is_empty() {
        return Vec::new();
    }
    let plain = best_plain(&others, lines);
    let (mut savings, mut units_left) = (Vec::new(), lines.quantities.clone());
    if !buy_gets.is_empty() {
        units_left = Pool::new(lines, &plain).share_out(&buy_gets, &mut savings);
    }
    for (line, plain) in plain.into_iter().enumerate() {
        let Some((reduction, candidate)) = plain else { continue };
        let amount = reduction.of_units(lines[line].unit_price, units_left[line]);
        savings.push(Saving { candidate, line, amount });
    }
    savings
}

/// A line's best is its largest percentage or its largest amount, so each kind is dealt out from
/// the largest down, and no discount looks at a line that has a larger one.
fn best_plain(discounts: &[&Eligible<'_>], lines: &Lines<'_>) -> Vec<Plain> {
    let (mut percentages, mut amounts) = (Vec::new(), Vec::new());
    for (rank, one) in discounts.iter().enumerate() {
        match one.reduction {
            Reduction::Percent(percent) => percentages.push((Reverse(percent.millionths()), rank)),
            Reduction::Amount(amount) => amounts.push((Reverse(amount), rank)),
        }
    }
    let mut best = vec![None; lines.len()];
    for mut of_one_kind in [percentages, amounts] {
        of_one_kind.sort_unstable();
        let mut undealt = lines.all.clone();
        for (_, rank) in of_one_kind {
            let dealt = &discounts[rank].selected & &undealt;
            undealt -= &dealt;
            for line in dealt.lines() {
                let saving = discounts[rank].reduction.exactly(lines[line].unit_price);
                best[line] = best[line].max(Some((saving, Reverse(rank))));
            }
        }
    }
    let plain = |(_, Reverse(rank)): (i64, Reverse<usize>)| {
        (discounts[rank].reduction, discounts[rank].place)
    };
    best.into_iter().map(|best| best.map(plain)).collect()
}
