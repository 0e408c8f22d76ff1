//! Putting a tax zone.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use utoipa::ToSchema;

use super::{WHOLE_LIST, others_in_list, revision};
use crate::ledger::Access;
use crate::pricing::{TaxRate, TaxZone, TaxZones};
use crate::shop::records::{Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::{Country, Percent, Region, RuleId, TaxClass};

const MAX_ZONES: usize = 1000;
const MAX_CLASSES: usize = 50;
const MAX_REGIONS: usize = 500;

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"countries": ["DE"], "included": true, "rates": {"standard": 19, "reduced": 7}}))]
pub struct TaxZoneInput {
    #[schema(min_items = 1)]
    pub countries: BTreeSet<Country>,
    /// A zone with regions beats one without.
    pub regions: Option<BTreeSet<Region>>,
    /// Whether prices and shipping already hold the tax.
    pub included: bool,
    /// For each tax class. `standard` is needed, and stands in for the classes that are left out.
    pub rates: BTreeMap<TaxClass, Percent>,
    /// The class of shipping, or `none`. If left out, shipping is taxed in proportion to the goods.
    pub shipping: Option<TaxClass>,
}

impl TaxZoneInput {
    fn check(&self) -> Result<(), Refusal> {
        let untaxed = TaxClass::stored(TaxZone::UNTAXED);
        Refusal::unless(!self.countries.is_empty(), "countries: name at least one")?;
        Refusal::unless(
            self.regions.as_ref().is_none_or(|all| (1..=MAX_REGIONS).contains(&all.len())),
            format!("regions: name 1 to {MAX_REGIONS}, or leave it out for whole countries"),
        )?;
        Refusal::unless(self.rates.contains_key(&TaxClass::STANDARD), "rates: it needs standard")?;
        Refusal::unless(self.rates.len() <= MAX_CLASSES, format!("rates: at most {MAX_CLASSES}"))?;
        Refusal::unless(
            !self.rates.contains_key(&untaxed),
            "rates: none is the word for untaxed shipping, so call this class zero",
        )?;
        Refusal::unless(
            self.shipping.iter().all(|class| *class == untaxed || self.rates.contains_key(class)),
            "shipping: it must be none, or a class in rates",
        )
    }
}

pub fn put(ledger: &mut Ledger, id: &RuleId, input: &TaxZoneInput) -> Ruling {
    input.check()?;
    let zone = TaxZone {
        countries: input.countries.clone(),
        regions: input.regions.clone().unwrap_or_default(),
        included: input.included,
        rates: input
            .rates
            .clone()
            .into_iter()
            .map(|(class, rate)| TaxRate { class, rate })
            .collect(),
        shipping: input.shipping.clone(),
        withdrawn: false,
        revision: 0,
    };
    let stored = ledger.get::<TaxZones>(&WHOLE_LIST, Access::Fresh)?;
    let stored = stored.as_ref().map_or(&[][..], |list| &list.all);
    let others = others_in_list(ledger, stored, id, |zone| !zone.withdrawn);
    if others.len() >= MAX_ZONES {
        return Err(Refusal::limit("tax zones", MAX_ZONES as i64).into());
    }
    if let Some((other, place)) =
        others.iter().find_map(|(id, other)| Some((id, zone.tie_with(other)?)))
    {
        let reason =
            format!("the tax zone {other} covers {place} too: take it out of one of the two");
        return Err(Refusal::invalid(reason).into());
    }
    revision::save(ledger, &ledger.lock(id)?, zone).map(drop)
}

/// A class that no zone names is most likely mistyped, and would be taxed at the standard rate.
pub fn check_class(ledger: &Ledger, class: &TaxClass) -> Ruling {
    let zones = ledger.get::<TaxZones>(&WHOLE_LIST, Access::Cached)?;
    let is_named =
        |zones: &TaxZones| zones.all.iter().any(|(_, zone)| zone.rate_named(class).is_some());
    if zones.is_some_and(|zones| !is_named(&zones)) {
        let reason = format!("tax_class: no tax zone has a rate for \"{class}\"");
        return Err(Refusal::invalid(reason).into());
    }
    Ok(())
}
