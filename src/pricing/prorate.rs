//! Splits an amount so that the parts add up exactly.

use crate::values::Money;

/// Splits `amount` in proportion to `weights`. The largest remainders get the odd units, and of
/// equal ones the earlier. If all weights are 0, they count as equal.
pub fn prorate(amount: Money, weights: &[Money]) -> Vec<Money> {
    let whole: i128 = weights.iter().map(|weight| i128::from(*weight)).sum();
    if whole == 0 && !weights.is_empty() {
        return prorate(amount, &vec![1; weights.len()]);
    }
    let split = |(place, weight): (usize, &Money)| {
        let exact = i128::from(*weight) * i128::from(amount);
        let share = exact / whole;
        (share as Money, (share * whole - exact, place))
    };
    let (mut shares, mut by_remainder): (Vec<_>, Vec<_>) =
        weights.iter().enumerate().map(split).unzip();
    let odd_units = (amount - shares.iter().sum::<Money>()) as usize;
    if (1..shares.len()).contains(&odd_units) {
        by_remainder.select_nth_unstable(odd_units);
        by_remainder[..odd_units].iter().for_each(|(_, place)| shares[*place] += 1);
    }
    shares
}
