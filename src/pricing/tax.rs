//! Tax on what is left after the discounts. It is rounded once for each rate and then spread over
//! the lines, as EN 16931 has it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::lines::Lines;
use super::{Context, Quote, prorate};
use crate::values::{Country, Destination, Money, Percent, Region, RuleId, TaxClass};

#[derive(Clone, Debug, PartialEq)]
pub struct TaxZone {
    pub countries: BTreeSet<Country>,
    /// Empty for the whole of each country.
    pub regions: BTreeSet<Region>,
    /// Whether prices and shipping already hold the tax.
    pub included: bool,
    pub rates: Vec<TaxRate>,
    /// The class of shipping, or `UNTAXED`. Without one, shipping is taxed as the goods are.
    pub shipping: Option<TaxClass>,
    pub withdrawn: bool,
    pub revision: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaxRate {
    pub class: TaxClass,
    pub rate: Percent,
}

/// All of the shop's, by id.
#[derive(Debug, PartialEq)]
pub struct TaxZones {
    pub all: Vec<(RuleId, Arc<TaxZone>)>,
    by_country: foldhash::HashMap<Country, Vec<Arc<TaxZone>>>,
}

/// The tax at one rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaxTotal {
    pub rate: Percent,
    /// What it is a tax on, without the tax.
    pub net: i64,
    pub amount: i64,
}

/// A tax that the backend has worked out. It goes on top of the prices.
#[derive(Clone, Debug)]
pub enum OwnTax {
    Total(Money),
    /// One amount for each item.
    ByLine {
        lines: Vec<Money>,
        shipping: Money,
    },
}

impl TaxZone {
    pub const UNTAXED: &str = "none";

    pub fn rate_named(&self, class: &TaxClass) -> Option<Percent> {
        self.rates.iter().find(|rate| rate.class == *class).map(|rate| rate.rate)
    }

    fn rate(&self, class: Option<&TaxClass>) -> Percent {
        let standard = || self.rate_named(&TaxClass::STANDARD);
        class.and_then(|class| self.rate_named(class)).or_else(standard).unwrap_or_default()
    }

    fn tax_on(&self, amount: Money, rate: Percent) -> TaxTotal {
        let tax = if self.included { rate.within(amount) } else { rate.of(amount) };
        TaxTotal { rate, net: if self.included { amount - tax } else { amount }, amount: tax }
    }

    /// A place that both zones claim, with neither being the more exact.
    pub fn tie_with(&self, other: &Self) -> Option<Destination> {
        let country = self.countries.intersection(&other.countries).next()?.clone();
        let region = self.regions.intersection(&other.regions).next().cloned();
        let are_whole_countries = self.regions.is_empty() && other.regions.is_empty();
        (region.is_some() || are_whole_countries).then_some(Destination { country, region })
    }
}

impl TaxZones {
    pub fn new(all: Vec<(RuleId, Arc<TaxZone>)>) -> Self {
        let mut by_country = foldhash::HashMap::<_, Vec<_>>::default();
        for (_, zone) in &all {
            for country in &zone.countries {
                by_country.entry(country.clone()).or_default().push(zone.clone());
            }
        }
        Self { all, by_country }
    }

    fn find(&self, Destination { country, region }: &Destination) -> Option<&TaxZone> {
        let zones = self.by_country.get(country)?;
        let has_region =
            |zone: &&Arc<TaxZone>| region.iter().any(|region| zone.regions.contains(region));
        let whole_country = || zones.iter().find(|zone| zone.regions.is_empty());
        zones.iter().find(has_region).or_else(whole_country).map(|zone| &**zone)
    }
}

/// Spreads a tax that was given as one amount over lines with these `totals`. If they are all free,
/// it can only be the tax on shipping, and no line gets any.
pub fn spread_tax(tax: Money, totals: &[Money]) -> Vec<Money> {
    prorate(if totals.iter().any(|total| *total > 0) { tax } else { 0 }, totals)
}

pub(super) fn apply(
    quote: &mut Quote,
    lines: &Lines<'_>,
    context: &Context<'_>,
    zones: Option<&TaxZones>,
) {
    let totals = || lines.iter().map(|line| quote.lines[line.place].total()).collect::<Vec<_>>();
    match (context.own_tax, zones, context.destination) {
        (Some(OwnTax::Total(tax)), ..) => {
            for (line, share) in lines.iter().zip(spread_tax(*tax, &totals())) {
                quote.lines[line.place].tax = share;
            }
            quote.tax = *tax;
        }
        (Some(OwnTax::ByLine { lines: taxes, shipping }), ..) => {
            quote.lines.iter_mut().zip(taxes).for_each(|(line, tax)| line.tax = *tax);
            quote.tax = taxes.iter().sum::<Money>() + shipping;
        }
        (None, Some(zones), Some(destination)) => {
            if let Some(zone) = zones.find(destination) {
                let totals = totals();
                apply_zone(quote, lines, &totals, zone);
            }
        }
        (None, zones, _) => quote.lacks_destination = zones.is_some(),
    }
}

/// What is taxed at one rate.
#[derive(Default)]
struct Base {
    /// Places in `Lines`.
    lines: Vec<usize>,
    goods: Money,
    shipping: Money,
}

fn apply_zone(quote: &mut Quote, lines: &Lines<'_>, totals: &[Money], zone: &TaxZone) {
    let mut bases = BTreeMap::<_, Base>::new();
    for (place, line) in lines.iter().enumerate() {
        let base = bases.entry(Reverse(zone.rate(line.product.tax_class.as_ref()))).or_default();
        base.lines.push(place);
        base.goods += totals[place];
    }
    match &zone.shipping {
        Some(class) if **class == *TaxZone::UNTAXED => {}
        Some(class) => {
            bases.entry(Reverse(zone.rate(Some(class)))).or_default().shipping = quote.shipping
        }
        None => {
            let are_free = totals.iter().all(|total| *total == 0);
            let weight = |(Reverse(rate), base): (&Reverse<Percent>, &Base)| {
                let undiscounted = || base.lines.iter().map(|line| lines.costs[*line]).sum();
                zone.tax_on(if are_free { undiscounted() } else { base.goods }, *rate).net
            };
            let shares = prorate(quote.shipping, &bases.iter().map(weight).collect::<Vec<_>>());
            bases.values_mut().zip(shares).for_each(|(base, share)| base.shipping = share);
        }
    }
    quote.tax_included = zone.included;
    for (Reverse(rate), base) in bases {
        let total = zone.tax_on(base.goods + base.shipping, rate);
        let parts: Vec<_> =
            base.lines.iter().map(|line| totals[*line]).chain([base.shipping]).collect();
        for (line, share) in base.lines.iter().zip(prorate(total.amount, &parts)) {
            let line = &mut quote.lines[lines[*line].place];
            (line.tax, line.tax_rate) = (share, Some(rate));
        }
        quote.tax += total.amount;
        quote.taxes.extend((base.goods + base.shipping > 0).then_some(total));
    }
}
