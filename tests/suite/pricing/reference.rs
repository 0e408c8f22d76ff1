//! The manual's rules for a quote, done slowly: a list with an entry for each unit, and no index,
//! shortcut or arithmetic of the product's own.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cartd::pricing::{Candidate, Product, Selector, Target};
use cartd::values::{Money, Sku};

use super::properties::{Case, usd};

const MILLION: i64 = 1_000_000;

struct Line<'a> {
    place: usize,
    sku: &'a Sku,
    product: &'a Product,
    price: Money,
}

struct Cart<'a> {
    lines: Vec<Line<'a>>,
    /// The line of each unit, the cheapest first.
    units: Vec<usize>,
}

fn divide(amount: i64, by: i64) -> i64 {
    amount / by + i64::from(amount % by * 2 >= by)
}

fn spread(amount: Money, weights: &[Money]) -> Vec<Money> {
    let weights = if weights.iter().all(|weight| *weight == 0) {
        vec![1; weights.len()]
    } else {
        weights.to_vec()
    };
    let whole: i64 = weights.iter().sum();
    let mut shares: Vec<_> = weights.iter().map(|weight| weight * amount / whole).collect();
    while shares.iter().sum::<i64>() < amount {
        let owed = |place: &usize| Reverse(weights[*place] * amount - shares[*place] * whole);
        let most_owed = (0..shares.len()).min_by_key(owed).unwrap();
        shares[most_owed] += 1;
    }
    shares
}

/// What it takes off one amount, in millionths.
fn exact(one: &Candidate, amount: Money) -> i64 {
    let fixed = || one.discount.amount_off.get(&usd()).unwrap().min(amount) * MILLION;
    one.discount.percent().map_or_else(fixed, |percent| percent.millionths() * amount)
}

fn off(one: &Candidate, amount: Money) -> Money {
    divide(exact(one, amount), MILLION)
}

impl Cart<'_> {
    fn selects(&self, selector: &Selector, line: usize) -> bool {
        let Line { sku, product, price, .. } = self.lines[line];
        let has_tag = |tags: &std::collections::BTreeSet<_>| {
            product.tags.iter().any(|tag| tags.contains(tag))
        };
        let is_named = selector.skus.iter().any(|skus| skus.contains(sku))
            || selector.tags.iter().any(has_tag);
        let is_excepted = selector.except_skus.contains(sku)
            || has_tag(&selector.except_tags)
            || selector.except_on_sale && price < product.prices[0].amount;
        (is_named || selector.skus.is_none() && selector.tags.is_none()) && !is_excepted
    }

    fn price(&self, unit: usize) -> Money {
        self.lines[self.units[unit]].price
    }

    fn qualifies(&self, one: &Candidate) -> bool {
        let selected: Vec<_> = (0..self.units.len())
            .filter(|unit| self.selects(&one.discount.products, self.units[*unit]))
            .collect();
        let subtotal: Money = selected.iter().map(|unit| self.price(*unit)).sum();
        selected.len() as i64 >= one.discount.min_quantity.unwrap_or(1)
            && one.discount.min_subtotal.values().all(|least| subtotal >= least.get())
    }

    /// The units of `pool` that a buy-get takes, and what it saves.
    fn deal(&self, one: &Candidate, pool: &[usize], plain: &[i64]) -> Option<(Vec<usize>, Money)> {
        let terms = one.discount.buy_get.as_ref().unwrap();
        let (buy, get) = (terms.buy.quantity.get() as usize, terms.get.quantity.get() as usize);
        let earns = |unit: &usize| {
            self.selects(
                terms.buy.products.as_ref().unwrap_or(&one.discount.products),
                self.units[*unit],
            )
        };
        let most = terms.max_times.map_or(pool.len(), |times| times.get() as usize);
        (1..=most).rev().find_map(|times| {
            let mut discounted = Vec::new();
            let earners_left = |taken: &[usize]| {
                Vec::from_iter(
                    pool.iter().copied().filter(|unit| earns(unit) && !taken.contains(unit)),
                )
            };
            if earners_left(&[]).len() < times * buy {
                return None;
            }
            for unit in
                pool.iter().filter(|unit| self.selects(&one.discount.products, self.units[**unit]))
            {
                discounted.push(*unit);
                if discounted.len() > times * get || earners_left(&discounted).len() < times * buy {
                    discounted.pop();
                }
            }
            let mut earners = earners_left(&discounted);
            earners.sort_by_key(|unit| (plain[self.units[*unit]], Reverse(self.units[*unit])));
            let saving =
                divide(discounted.iter().map(|unit| exact(one, self.price(*unit))).sum(), MILLION);
            (discounted.len() > (times - 1) * get)
                .then(|| ([&discounted, &earners[..times * buy]].concat(), saving))
        })
    }

    fn costs(&self, units: &[usize]) -> Vec<Money> {
        let mut costs = vec![0; self.lines.len()];
        units.iter().for_each(|unit| costs[self.units[*unit]] += self.price(*unit));
        costs
    }

    /// What is left of each line after the `items` discounts.
    fn after_items(&self, discounts: &[&Candidate]) -> Vec<Money> {
        let (buy_gets, others): (Vec<&Candidate>, Vec<_>) =
            discounts.iter().partition(|one| one.discount.buy_get.is_some());
        let best = |line: usize| {
            let selecting = others.iter().filter(|one| self.selects(&one.discount.products, line));
            selecting.map(|one| exact(one, self.lines[line].price)).max().unwrap_or(0)
        };
        let plain: Vec<_> = (0..self.lines.len()).map(best).collect();
        let plain_savings = |pool: &[usize]| -> Vec<Money> {
            let count = |line| pool.iter().filter(|unit| self.units[**unit] == line).count() as i64;
            (0..plain.len()).map(|line| divide(plain[line] * count(line), MILLION)).collect()
        };
        let without = |pool: &[usize], taken: &[usize]| {
            Vec::from_iter(pool.iter().copied().filter(|unit| !taken.contains(unit)))
        };
        let best_deal = |one: &Candidate, pool: &[usize]| {
            let terms = one.discount.buy_get.as_ref().unwrap();
            let (buy, get) = (terms.buy.quantity.get(), terms.get.quantity.get());
            let gains = |unit: &usize| {
                exact(one, self.price(*unit)) * get >= plain[self.units[*unit]] * (buy + get)
            };
            let pools = [pool.to_vec(), pool.iter().copied().filter(gains).collect()];
            let deals = pools.into_iter().filter_map(|some| self.deal(one, &some, &plain)).map(
                |(taken, saving)| {
                    let [before, after] = [pool, &without(pool, &taken)]
                        .map(|pool| plain_savings(pool).iter().sum::<Money>());
                    (saving + after - before, taken, saving)
                },
            );
            deals.min_by_key(|(gain, ..)| Reverse(*gain)).filter(|(gain, ..)| *gain > 0)
        };
        let mut pool: Vec<_> = (0..self.units.len()).collect();
        let mut left = self.costs(&pool);
        let mut ranked: Vec<_> =
            buy_gets.into_iter().filter_map(|one| Some((best_deal(one, &pool)?.0, one))).collect();
        ranked.sort_by_key(|(gain, _)| Reverse(*gain));
        for (_, one) in ranked {
            let Some((_, taken, saving)) = best_deal(one, &pool) else { continue };
            left.iter_mut()
                .zip(spread(saving, &self.costs(&taken)))
                .for_each(|(left, share)| *left -= share);
            pool = without(&pool, &taken);
        }
        left.iter().zip(plain_savings(&pool)).map(|(left, saving)| left - saving).collect()
    }

    fn after_order_discount(&self, one: &Candidate, left: &[Money]) -> Vec<Money> {
        let base =
            |line: usize| if self.selects(&one.discount.products, line) { left[line] } else { 0 };
        let bases: Vec<_> = (0..left.len()).map(base).collect();
        left.iter()
            .zip(spread(off(one, bases.iter().sum()), &bases))
            .map(|(left, share)| left - share)
            .collect()
    }

    fn after_discounts(&self, eligible: &[&Candidate]) -> Vec<Money> {
        let sum = |left: &Vec<Money>| left.iter().sum::<Money>();
        let those = |wanted: &dyn Fn(&Candidate) -> bool| {
            Vec::from_iter(
                eligible.iter().copied().filter(|one| one.discount.gift.is_none() && wanted(one)),
            )
        };
        let after_items = self.after_items(&those(&|one| one.discount.target == Target::Items));
        let codes = those(&|one| one.discount.stacks && one.code.is_some());
        let chain = |automatic: Option<&Candidate>| {
            let mut chain: Vec<_> = automatic.into_iter().chain(codes.iter().copied()).collect();
            chain.sort_by_key(|one| one.discount.percent().is_none());
            chain
                .into_iter()
                .fold(after_items.clone(), |left, one| self.after_order_discount(one, &left))
        };
        let finalists = [true, false].into_iter().filter_map(|is_percent| {
            let of_kind = those(&|one| {
                one.discount.stacks
                    && one.code.is_none()
                    && one.discount.percent().is_some() == is_percent
            });
            of_kind.into_iter().min_by_key(|one| sum(&self.after_order_discount(one, &after_items)))
        });
        let stacked =
            finalists.map(|one| chain(Some(one))).min_by_key(sum).unwrap_or_else(|| chain(None));
        let costs = self.costs(&Vec::from_iter(0..self.units.len()));
        let alone = those(&|one| one.discount.target == Target::Order && !one.discount.stacks);
        [stacked]
            .into_iter()
            .chain(alone.into_iter().map(|one| self.after_order_discount(one, &costs)))
            .min_by_key(sum)
            .unwrap()
    }

    fn tax(&self, case: &Case, left: &[Money], shipping: Money) -> Money {
        let Some(zone) = &case.zone else { return 0 };
        let rate = |is_reduced: bool| zone.rates[usize::from(!is_reduced)].rate.millionths();
        let tax = |rate: i64, amount: Money| {
            divide(amount * rate, MILLION + if zone.included { rate } else { 0 })
        };
        let by_rate = |amounts: &[Money]| {
            let mut sums = BTreeMap::<_, Money>::new();
            for (line, amount) in self.lines.iter().zip(amounts) {
                *sums.entry(Reverse(rate(line.product.tax_class.is_some()))).or_default() += amount;
            }
            sums
        };
        let mut bases = by_rate(left);
        match zone.shipping.as_deref() {
            Some("none") => {}
            Some(_) => *bases.entry(Reverse(rate(true))).or_default() += shipping,
            None => {
                let costs = self.costs(&Vec::from_iter(0..self.units.len()));
                let goods = by_rate(if left.iter().all(|left| *left == 0) { &costs } else { left });
                let net = |(rate, amount): (Reverse<i64>, Money)| {
                    amount - if zone.included { tax(rate.0, amount) } else { 0 }
                };
                let shares = spread(shipping, &Vec::from_iter(goods.into_iter().map(net)));
                bases.values_mut().zip(shares).for_each(|(base, share)| *base += share);
            }
        }
        bases.into_iter().map(|(rate, amount)| tax(rate.0, amount)).sum()
    }
}

/// The total of each line, the shipping and the tax.
pub fn price(case: &Case) -> (Vec<Money>, Money, Money) {
    let line = |(place, (product, ..)): (usize, &(usize, String, i64))| {
        let units: i64 =
            case.lines.iter().filter(|line| line.0 == *product).map(|line| line.2).sum();
        let (sku, product) = &case.products[*product];
        let tiers = product
            .price_rules
            .iter()
            .filter(|rule| rule.min_quantity <= Some(units))
            .map(|rule| rule.amount);
        Line { place, sku, product, price: tiers.chain([product.prices[0].amount]).min().unwrap() }
    };
    let mut lines: Vec<_> = case.lines.iter().enumerate().map(line).collect();
    lines.sort_by_key(|line| (line.price, line.sku, &case.lines[line.place].1));
    let units = lines
        .iter()
        .enumerate()
        .flat_map(|(n, line)| vec![n; case.lines[line.place].2 as usize])
        .collect();
    let cart = Cart { lines, units };

    let mut eligible: Vec<_> = case.discounts.iter().filter(|one| cart.qualifies(one)).collect();
    eligible.sort_by_key(|one| (one.code.is_some(), &one.id));
    let left = cart.after_discounts(&eligible);

    let is_parcel = cart.lines.iter().any(|line| !line.product.digital);
    let postage = case
        .postage
        .filter(|(_, free_above)| is_parcel && left.iter().sum::<Money>() < *free_above);
    let postage = postage.map_or(0, |(amount, _)| amount);
    let on_shipping = eligible.iter().filter(|one| one.discount.target == Target::Shipping);
    let shipping = postage - on_shipping.map(|one| off(one, postage)).max().unwrap_or(0);

    let mut totals = vec![0; left.len()];
    cart.lines.iter().zip(&left).for_each(|(line, left)| totals[line.place] = *left);
    (totals, shipping, cart.tax(case, &left, shipping))
}
