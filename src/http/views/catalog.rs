//! Products, stock, shipping methods and tax zones.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use utoipa::ToSchema;

use super::is_false;
use crate::pricing::{PriceRule, Product, ShippingMethod, TaxZone};
use crate::shop::catalog::{product::PriceRuleInput, shipping::ShippingRateInput};
use crate::shop::stock::Stock;
use crate::values::{
    Amount, Attributes, Country, Currency, Group, Name, Percent, Region, RuleId, Sku, Tag,
    TaxClass, Time,
};

/// Who a product is shown to.
#[derive(Clone, Copy)]
pub enum Audience<'a> {
    Operator,
    /// They see the price rules that are open to them now, and no others.
    Shopper(Option<&'a Group>),
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Product)]
pub struct ProductView<'a> {
    sku: &'a Sku,
    name: &'a Name,
    prices: BTreeMap<Currency, i64>,
    /// What one unit costs now, in the currencies in which that is below `prices`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(required = false)]
    sale_prices: BTreeMap<Currency, i64>,
    /// Outside `/admin`, only those that are open to this shopper now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    price_rules: Vec<PriceRuleInput>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    #[schema(required = false)]
    tags: &'a [Tag],
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    #[schema(required = false)]
    details: &'a Attributes,
    #[serde(skip_serializing_if = "Option::is_none")]
    tax_class: Option<&'a TaxClass>,
    #[serde(skip_serializing_if = "Option::is_none")]
    grams: Option<i64>,
    #[serde(skip_serializing_if = "is_false")]
    #[schema(required = false)]
    digital: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    sells_from: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit_per_customer: Option<i64>,
    /// The units left, or null if stock is not tracked.
    #[schema(required)]
    available: Option<i64>,
    /// Whether it can be ordered when none are left.
    backorder: bool,
}

impl<'a> ProductView<'a> {
    pub fn new(
        sku: &'a Sku,
        product: &'a Product,
        stock: Option<&Stock>,
        now: Time,
        audience: Audience<'_>,
    ) -> Self {
        let group = if let Audience::Shopper(group) = audience { group } else { None };
        let is_shown = |rule: &&PriceRule| {
            matches!(audience, Audience::Operator) || rule.is_open_to(group, now)
        };
        let on_sale = product.prices.iter().filter_map(|regular| {
            let price = product.unit_price(1, &regular.currency, group, now)?;
            (price < regular.amount).then(|| (regular.currency.clone(), price))
        });
        Self {
            sku,
            name: &product.name,
            prices: product.prices.to_map(),
            sale_prices: on_sale.collect(),
            price_rules: product.price_rules.iter().filter(is_shown).map(Into::into).collect(),
            tags: &product.tags,
            details: &product.details,
            tax_class: product.tax_class.as_ref(),
            grams: Some(product.grams).filter(|grams| *grams > 0),
            digital: product.digital,
            sells_from: product.sells_from,
            limit_per_customer: product.limit_per_customer,
            available: stock.map(Stock::left),
            backorder: stock.is_some_and(|stock| stock.backorder),
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Stock)]
pub struct StockView<'a> {
    sku: &'a Sku,
    on_hand: i64,
    reserved: i64,
    /// Below zero when more has been backordered than there is.
    available: i64,
    backorder: bool,
}

impl<'a> StockView<'a> {
    pub fn new(sku: &'a Sku, stock: &Stock) -> Self {
        let Stock { on_hand, reserved, backorder, .. } = *stock;
        Self { sku, on_hand, reserved, available: stock.available(), backorder }
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = ShippingMethod)]
pub struct ShippingMethodView<'a> {
    id: &'a RuleId,
    name: Name,
    /// Null for everywhere.
    countries: Option<BTreeSet<Country>>,
    rates: Vec<ShippingRateInput>,
    free_above: Option<BTreeMap<Currency, Amount>>,
}

impl<'a> ShippingMethodView<'a> {
    pub fn new(id: &'a RuleId, method: &ShippingMethod) -> Self {
        Self {
            id,
            name: method.name.clone(),
            countries: Some(method.countries.clone()).filter(|all| !all.is_empty()),
            rates: method.rates.iter().map(Into::into).collect(),
            free_above: Some(method.free_above.clone()).filter(|all| !all.is_empty()),
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = TaxZone)]
pub struct TaxZoneView<'a> {
    id: &'a RuleId,
    countries: &'a BTreeSet<Country>,
    regions: Option<&'a BTreeSet<Region>>,
    included: bool,
    rates: BTreeMap<TaxClass, Percent>,
    shipping: Option<&'a TaxClass>,
}

impl<'a> TaxZoneView<'a> {
    pub fn new(id: &'a RuleId, zone: &'a TaxZone) -> Self {
        Self {
            id,
            countries: &zone.countries,
            regions: Some(&zone.regions).filter(|all| !all.is_empty()),
            included: zone.included,
            rates: zone.rates.iter().map(|rate| (rate.class.clone(), rate.rate)).collect(),
            shipping: zone.shipping.as_ref(),
        }
    }
}
