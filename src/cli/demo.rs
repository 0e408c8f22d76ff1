//! The shop that `cartd dev` starts with.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use crate::engine::Engine;
use crate::jobs::bulk::Bulk;
use crate::shop::catalog::{shipping::ShippingMethodInput, tax::TaxZoneInput};
use crate::shop::command::Command;
use crate::shop::discount::change::DiscountInput;
use crate::values::{Code, Currency, RuleId};
use crate::{jobs, sheet};

/// The demo's carts have this destination unless `CARTD_COUNTRY` gives another. It has no tax there.
pub const COUNTRY: &str = "US";

#[derive(Deserialize)]
struct Rules {
    discounts: BTreeMap<Code, Box<DiscountInput>>,
    shipping_methods: BTreeMap<RuleId, Box<ShippingMethodInput>>,
    tax_zones: BTreeMap<RuleId, Box<TaxZoneInput>>,
}

/// It has the same numbers of minor units, whatever the shop's currency is.
pub async fn load(engine: &Arc<Engine>) -> Result<()> {
    let own = &engine.config.currency;
    let mut sheet = sheet::read(include_bytes!("demo.csv"), &Currency::stored("USD"), &[])?;
    for (_, listing) in &mut sheet.listings {
        listing.prices.iter_mut().for_each(|(currency, _)| currency.clone_from(own));
        listing.sales.iter_mut().for_each(|(currency, _)| currency.clone_from(own));
    }
    jobs::import::import(Bulk::begin(engine, false, None).await?, sheet, None, drop).await?;

    let rules: Rules = serde_json::from_str(&include_str!("demo.json").replace("USD", own))?;
    let commands = (rules.discounts.into_iter().map(|(id, rule)| Command::PutDiscount(id, rule)))
        .chain(
            rules
                .shipping_methods
                .into_iter()
                .map(|(id, rule)| Command::PutShippingMethod(id, rule)),
        )
        .chain(rules.tax_zones.into_iter().map(|(id, rule)| Command::PutTaxZone(id, rule)));
    Ok(engine.carry_out(commands.collect()).await?)
}
