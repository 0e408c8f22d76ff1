//! "Buy two, get one": which units are discounted, and which earn that.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::conditions::Eligible;
use super::discount::Reduction;
use super::item_discounts::Plain;
use super::lines::{Line, Lines};
use super::selection::{Selection, Sums};
use super::{BuyGet, Saving, prorate};
use crate::values::{Limit, Money};

/// How many more units a buy-get needs before it gives anything. `None` for other discounts.
pub fn missing_units(one: &Eligible<'_>, units: &Sums) -> Option<i64> {
    let to_buy = one.candidate.discount.buy_get.as_ref()?.buy.quantity.get();
    let [discountable, earning, either] = count(&one.selected, one.earning.as_ref(), units);
    Some(((to_buy - earning).max(0) + (1 - discountable).max(0)).max(to_buy + 1 - either))
}

/// The units that can be discounted, those that can earn, and those that can do either.
fn count(selected: &Selection, earning: Option<&Selection>, units: &Sums) -> [i64; 3] {
    let discountable = units.over(selected);
    earning.map_or([discountable; 3], |earning| {
        let can_earn = units.over(earning);
        [discountable, can_earn, discountable + can_earn - units.over(&(selected & earning))]
    })
}

/// The units that no buy-get has taken yet.
pub struct Pool<'a> {
    lines: &'a [Line<'a>],
    plain: &'a [Plain],
    units: Vec<i64>,
    sums: Sums,
    /// What one unit of each line saves by its plain discount, in millionths.
    plain_per_unit: Vec<i64>,
    /// What all of each line's units in the pool save by it.
    plain_savings: Vec<Money>,
    /// The order in which units earn: those that give up least, and then the dearest.
    earners: Vec<usize>,
    /// For each kind of deal, the lines that do better by it than by their plain discount.
    gaining: HashMap<(Kind, i64, i64), Selection>,
}

/// A reduction, in a form that can be compared.
type Kind = (bool, i64);

/// One way to apply a buy-get.
struct Deal {
    /// The units of each line that it takes, discounted or earning.
    taken: Vec<i64>,
    saving: Money,
    /// The saving, less what the units that it takes would have saved anyway.
    gain: Money,
}

impl<'a> Pool<'a> {
    pub fn new(lines: &'a Lines<'_>, plain: &'a [Plain]) -> Self {
        let per_unit = |(line, plain): (usize, &Plain)| {
            plain.map_or(0, |(reduction, _)| reduction.exactly(lines[line].unit_price))
        };
        let plain_per_unit: Vec<_> = plain.iter().enumerate().map(per_unit).collect();
        let mut earners: Vec<_> = (0..lines.len()).collect();
        earners.sort_unstable_by_key(|line| (plain_per_unit[*line], Reverse(*line)));
        let mut pool = Self {
            lines,
            plain,
            units: lines.quantities.clone(),
            sums: Sums::new(&lines.quantities),
            plain_per_unit,
            plain_savings: Vec::new(),
            earners,
            gaining: HashMap::default(),
        };
        pool.plain_savings =
            (0..lines.len()).map(|line| pool.plain_saving(line, pool.units[line])).collect();
        pool
    }

    /// Applies the buy-gets that are worth it. Returns the units of each line that none has taken.
    pub fn share_out(mut self, buy_gets: &[&Eligible<'_>], savings: &mut Vec<Saving>) -> Vec<i64> {
        let mut by_gain: Vec<_> =
            buy_gets.iter().map(|one| (self.best_deal(one).map(|deal| deal.gain), one)).collect();
        by_gain.sort_by_key(|(gain, _)| Reverse(*gain));
        for (_, one) in by_gain.into_iter().filter(|(gain, _)| gain.is_some()) {
            let Some(Deal { taken, saving, .. }) = self.best_deal(one) else { continue };
            let taken: Vec<_> =
                taken.into_iter().enumerate().filter(|(_, units)| *units > 0).collect();
            // Over the earning units too, so that returning one of them does not leave a free one.
            let costs: Vec<_> =
                taken.iter().map(|(line, units)| self.lines[*line].unit_price * units).collect();
            for ((line, units), amount) in taken.into_iter().zip(prorate(saving, &costs)) {
                self.units[line] -= units;
                self.plain_savings[line] = self.plain_saving(line, self.units[line]);
                savings.push(Saving { candidate: one.place, line, amount });
            }
            self.sums = Sums::new(&self.units);
        }
        self.units
    }

    fn plain_saving(&self, line: usize, units: i64) -> Money {
        let unit_price = self.lines[line].unit_price;
        self.plain[line].map_or(0, |(reduction, _)| reduction.of_units(unit_price, units))
    }

    /// On all the lines that it selects, or only on those that have no better plain discount:
    /// half-price jackets must not spoil three for two on socks. `None` if neither gains anything.
    fn best_deal(&mut self, one: &Eligible<'_>) -> Option<Deal> {
        let terms = one.candidate.discount.buy_get.as_ref()?;
        let on_all = self.deal(terms, one.reduction, &one.selected, one.earning.as_ref())?;
        let gaining = self.gaining(terms, one.reduction);
        let (selected, earning) =
            (&one.selected & gaining, one.earning.as_ref().map(|all| all & gaining));
        let on_some = (selected != one.selected || earning != one.earning)
            .then(|| self.deal(terms, one.reduction, &selected, earning.as_ref()));
        let on_some = on_some.flatten().filter(|deal| deal.gain > on_all.gain);
        Some(on_some.unwrap_or(on_all)).filter(|deal| deal.gain > 0)
    }

    fn gaining(&mut self, terms: &BuyGet, reduction: Reduction) -> &Selection {
        let (to_buy, to_get) = (terms.buy.quantity.get(), terms.get.quantity.get());
        let kind = match reduction {
            Reduction::Percent(percent) => (true, percent.millionths()),
            Reduction::Amount(amount) => (false, amount),
        };
        self.gaining.entry((kind, to_buy, to_get)).or_insert_with(|| {
            Selection::matching(self.lines.len(), |line| {
                let by_deal = i128::from(reduction.exactly(self.lines[line].unit_price));
                let by_plain = i128::from(self.plain_per_unit[line]);
                by_deal * i128::from(to_get) >= by_plain * i128::from(to_buy + to_get)
            })
        })
    }

    /// As many times as the units allow. The last time may discount fewer units than `get` has.
    fn deal(
        &self,
        terms: &BuyGet,
        reduction: Reduction,
        selected: &Selection,
        earning: Option<&Selection>,
    ) -> Option<Deal> {
        let (to_buy, to_get) = (terms.buy.quantity.get(), terms.get.quantity.get());
        let [discountable, can_earn, either] = count(selected, earning, &self.sums);
        let earning = earning.unwrap_or(selected);
        // Each time must have at least one unit to discount.
        let times = (can_earn / to_buy)
            .min((discountable + to_get - 1) / to_get)
            .min((either + to_get - 1) / (to_buy + to_get))
            .min(terms.max_times.map_or(i64::MAX, Limit::get));
        if times == 0 {
            return None;
        }
        let mut to_earn = times * to_buy;
        let mut to_discount = (times * to_get).min(discountable).min(either - to_earn);
        let mut spare_earners = can_earn - to_earn;
        let (mut taken, mut discounted, mut forgone) = (vec![0; self.units.len()], 0, 0);
        let mut take = |line: usize, wanted: i64| {
            let units = wanted.min(self.units[line] - taken[line]);
            if units > 0 && self.plain_savings[line] > 0 {
                let saving_after = |taken| match self.units[line] - taken {
                    0 => 0,
                    _ if taken == 0 => self.plain_savings[line],
                    left => self.plain_saving(line, left),
                };
                forgone += saving_after(taken[line]) - saving_after(taken[line] + units);
            }
            taken[line] += units;
            units
        };
        for line in selected.lines() {
            let could_earn = earning.contains(line);
            let units =
                take(line, if could_earn { to_discount.min(spare_earners) } else { to_discount });
            spare_earners -= if could_earn { units } else { 0 };
            to_discount -= units;
            let unit_price = self.lines[line].unit_price;
            discounted += units
                * match reduction {
                    Reduction::Percent(_) => unit_price,
                    Reduction::Amount(_) => reduction.of(unit_price),
                };
            if to_discount == 0 {
                break;
            }
        }
        for line in self.earners.iter().filter(|line| earning.contains(**line)) {
            to_earn -= take(*line, to_earn);
            if to_earn == 0 {
                break;
            }
        }
        let saving = match reduction {
            Reduction::Percent(percent) => percent.of(discounted),
            Reduction::Amount(_) => discounted,
        };
        Some(Deal { taken, saving, gain: saving - forgone })
    }
}
