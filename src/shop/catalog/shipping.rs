//! Putting a shipping method.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{WHOLE_LIST, others_in_list, revision};
use crate::ledger::Access;
use crate::pricing::{ShippingMethod, ShippingMethods, ShippingRate};
use crate::shop::records::{Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::{Amount, Country, Currency, Grams, Name, RuleId};

const MAX_METHODS: usize = 200;
const MAX_RATES: usize = 100;

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({
    "name": "Post", "countries": ["US"], "free_above": {"USD": 5000},
    "rates": [{"currency": "USD", "amount": 495, "up_to_grams": 2000}, {"currency": "USD", "amount": 995}]
}))]
pub struct ShippingMethodInput {
    pub name: Name,
    /// Everywhere, if left out.
    pub countries: Option<BTreeSet<Country>>,
    /// The lightest bracket that fits applies.
    #[schema(min_items = 1, max_items = 100)]
    pub rates: Vec<ShippingRateInput>,
    /// It is free once the goods cost this much after discounts.
    pub free_above: Option<BTreeMap<Currency, Amount>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ShippingRate)]
pub struct ShippingRateInput {
    pub currency: Currency,
    pub amount: Amount,
    /// For any weight, if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub up_to_grams: Option<Grams>,
}

impl From<&ShippingRate> for ShippingRateInput {
    fn from(rate: &ShippingRate) -> Self {
        let (currency, amount) = (rate.currency.clone(), Amount::stored(rate.amount));
        Self { currency, amount, up_to_grams: rate.up_to_grams.map(Grams::stored) }
    }
}

impl ShippingMethodInput {
    fn check(&self) -> Result<(), Refusal> {
        Refusal::unless(
            self.countries.as_ref().is_none_or(|all| !all.is_empty()),
            "countries: name at least one, or leave it out for everywhere",
        )?;
        let has_rates = (1..=MAX_RATES).contains(&self.rates.len());
        Refusal::unless(has_rates, format!("rates: a shipping method has 1 to {MAX_RATES}"))?;
        let mut brackets = BTreeSet::new();
        for (place, rate) in self.rates.iter().enumerate() {
            let is_new = brackets.insert((&rate.currency, rate.up_to_grams.map(Grams::get)));
            Refusal::unless(
                is_new,
                format!("rates[{place}]: another has this currency and up_to_grams"),
            )?;
        }
        self.free_above.iter().flat_map(BTreeMap::keys).try_for_each(|currency| {
            let has_rate = self.rates.iter().any(|rate| rate.currency == *currency);
            Refusal::unless(has_rate, format!("free_above: rates has none in {currency}"))
        })
    }
}

pub fn put(ledger: &mut Ledger, id: &RuleId, input: &ShippingMethodInput) -> Ruling {
    input.check()?;
    let stored = ledger.get::<ShippingMethods>(&WHOLE_LIST, Access::Fresh)?;
    let stored = stored.as_ref().map_or(&[][..], |list| &list.0);
    if others_in_list(ledger, stored, id, |method| !method.withdrawn).len() >= MAX_METHODS {
        return Err(Refusal::limit("shipping methods", MAX_METHODS as i64).into());
    }
    let rate = |(rate, position): (&ShippingRateInput, i64)| ShippingRate {
        position,
        currency: rate.currency.clone(),
        amount: rate.amount.get(),
        up_to_grams: rate.up_to_grams.map(Grams::get),
    };
    let method = ShippingMethod {
        name: input.name.clone(),
        countries: input.countries.clone().unwrap_or_default(),
        rates: input.rates.iter().zip(0..).map(rate).collect(),
        free_above: input.free_above.clone().unwrap_or_default(),
        withdrawn: false,
        revision: 0,
    };
    revision::save(ledger, &ledger.lock(id)?, method).map(drop)
}

pub fn check_exists(ledger: &Ledger, id: Option<&RuleId>) -> Ruling {
    let Some(id) = id else { return Ok(()) };
    let methods = ledger.get::<ShippingMethods>(&WHOLE_LIST, Access::Cached)?;
    if methods.is_some_and(|methods| methods.0.iter().any(|(known, _)| known == id)) {
        Ok(())
    } else {
        Err(Refusal::UnknownShippingMethod { shipping_method: id.clone() }.into())
    }
}
