//! Prices a list of items: pure functions on plain data. Reads, writes, orders and quotes all use
//! `quote`, which goes from unit prices to discounts to shipping to tax.
//!
//! Nothing here looks at single units, so a line of 100,000 costs what a line of 3 does.

mod automatic;
mod buy_get;
mod conditions;
mod discount;
mod item_discounts;
mod lines;
mod order_discounts;
mod product;
mod prorate;
mod selection;
mod shipping;
mod tax;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use automatic::AutomaticDiscounts;
pub use conditions::{Minimum, Missing, Reason};
pub use discount::{Buy, BuyGet, Discount, Get, Gift, Selector, Target, Trigger};
pub use product::{PriceRule, Product};
pub use prorate::prorate;
pub use shipping::{ShippingMethod, ShippingMethods, ShippingOption, ShippingRate};
pub use tax::{OwnTax, TaxRate, TaxTotal, TaxZone, TaxZones, spread_tax};

use self::conditions::Eligible;
use self::lines::Lines;
use crate::values::{
    Code, Currency, Destination, Group, MAX_MONEY, Money, Percent, RuleId, Sku, Time,
};

#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub sku: &'a Sku,
    /// Tells apart the lines of one SKU.
    pub variant: &'a str,
    pub quantity: i64,
    /// Over all the lines.
    pub units_of_sku: i64,
    /// The backend's price for this line, which takes the place of the product's.
    pub own_price: Option<Money>,
    pub product: Option<&'a Product>,
}

/// Who buys, where to, and when.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub now: Time,
    pub currency: &'a Currency,
    pub group: Option<&'a Group>,
    pub destination: Option<&'a Destination>,
    pub shipping_method: Option<&'a RuleId>,
    /// The backend's amounts, which take the place of the computed ones.
    pub own_shipping: Option<Money>,
    pub own_tax: Option<&'a OwnTax>,
}

/// A discount that may apply: one that is automatic, or that a code on the cart stands for.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub id: Code,
    pub discount: Arc<Discount>,
    pub code: Option<Code>,
    /// What stands in its way that only other orders can tell, such as that it is used up.
    pub obstacle: Option<Reason>,
    pub gift_product: Option<Arc<Product>>,
    /// The units of its gift that are left beside the cart's own lines. `None` if there is no end to them.
    pub gift_stock: Option<i64>,
}

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub discounts: &'a [Candidate],
    pub shipping: Option<&'a ShippingMethods>,
    pub tax: Option<&'a TaxZones>,
}

#[derive(Clone, Debug, Default)]
pub struct Quote {
    /// One for each item.
    pub lines: Vec<QuotedLine>,
    /// The lines that add themselves, each with the place of its discount among the candidates.
    pub gifts: Vec<(usize, QuotedLine)>,
    /// For each candidate, what it took off, or why it did not apply.
    pub verdicts: Vec<Result<Money, Reason>>,
    pub subtotal: Money,
    /// Off the goods.
    pub discount: Money,
    /// After its own discount.
    pub shipping: Money,
    pub shipping_method: Option<RuleId>,
    pub shipping_options: Vec<ShippingOption>,
    /// The shop has shipping methods, the goods need one, and none serves them.
    pub lacks_shipping: bool,
    pub tax: Money,
    pub tax_included: bool,
    pub taxes: Vec<TaxTotal>,
    /// The shop has tax zones, and there is no country to find one by.
    pub lacks_destination: bool,
    /// The next time at which the clock alone may change any of this.
    pub holds_until: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QuotedLine {
    /// `None` if it is not for sale.
    pub unit_price: Option<Money>,
    /// The product's usual price, if that is higher.
    pub regular_price: Option<Money>,
    /// Before discounts. `None` if the line is left out: it is not for sale, or would take the
    /// subtotal past `MAX_MONEY`.
    pub cost: Option<Money>,
    pub discounts: Vec<Share>,
    pub tax: Money,
    pub tax_rate: Option<Percent>,
}

/// What one discount takes off one line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = LineDiscount)]
pub struct Share {
    pub id: Code,
    pub amount: i64,
}

/// What the candidate at one place takes off the line at one place in `Lines`.
#[derive(Clone, Copy)]
struct Saving {
    candidate: usize,
    line: usize,
    amount: Money,
}

impl Candidate {
    pub fn new(id: Code, discount: Arc<Discount>, code: Option<Code>) -> Self {
        Self { id, discount, code, obstacle: None, gift_product: None, gift_stock: None }
    }

    /// Whether its gift, if it has one, is there once other discounts have `given` units of it away.
    pub fn has_its_gift(&self, given: i64, now: Time) -> bool {
        self.discount.gift.as_ref().is_none_or(|gift| {
            self.gift_product.as_ref().is_some_and(|product| product.is_for_sale(now))
                && self.gift_stock.is_none_or(|left| given + gift.quantity.get() <= left)
        })
    }

    pub fn issued_code(&self) -> Option<&Code> {
        self.code.as_ref().filter(|code| **code != self.id)
    }
}

impl Item<'_> {
    /// `None` if it is not for sale.
    pub fn unit_price(&self, context: &Context<'_>) -> Option<Money> {
        let product = self.product.filter(|product| product.is_for_sale(context.now))?;
        self.own_price.or_else(|| {
            product.unit_price(self.units_of_sku, context.currency, context.group, context.now)
        })
    }
}

pub fn quote(items: &[Item<'_>], context: &Context<'_>, rules: &Rules<'_>) -> Quote {
    let mut quote = Quote::default();
    quote.lines =
        items.iter().map(|item| quote.count_in(item, item.unit_price(context), context)).collect();
    quote.holds_until = next_change(items, rules, context.now);
    if rules.discounts.is_empty() && rules.shipping.is_none() && rules.tax.is_none() {
        // A shop with no rules pays nothing for them.
        quote.shipping = context.own_shipping.unwrap_or(0);
        if context.own_tax.is_none() {
            return quote;
        }
    }
    let lines = Lines::new(items, &quote.lines);
    let (eligible, verdicts) = conditions::sift(rules.discounts, &lines, context);
    quote.verdicts = verdicts;

    let on_items = item_discounts::best(&eligible, &lines);
    let (winners, savings) = order_discounts::best(&eligible, &lines, on_items);
    winners.into_iter().for_each(|candidate| quote.verdicts[candidate] = Ok(0));
    for Saving { candidate, line, amount } in savings.into_iter().filter(|saving| saving.amount > 0)
    {
        let id = rules.discounts[candidate].id.clone();
        quote.lines[lines[line].place].discounts.push(Share { id, amount });
        quote.verdicts[candidate] = Ok(quote.verdicts[candidate].unwrap_or(0) + amount);
        quote.discount += amount;
    }
    shipping::apply(&mut quote, &lines, &eligible, context, rules.shipping);
    tax::apply(&mut quote, &lines, context, rules.tax);
    quote.add_gifts(&eligible, context);
    quote
}

fn next_change(items: &[Item<'_>], rules: &Rules<'_>, now: Time) -> Option<Time> {
    let gifts = rules.discounts.iter().filter_map(|candidate| candidate.gift_product.as_deref());
    let products = items.iter().filter_map(|item| item.product).chain(gifts);
    let discounts = rules.discounts.iter().map(|candidate| &candidate.discount);
    (products.flat_map(Product::times))
        .chain(discounts.flat_map(|discount| [discount.starts_at, discount.ends_at]).flatten())
        .filter(|time| *time > now)
        .min()
}

impl Quote {
    /// Starts a line, and adds it to the subtotal.
    fn count_in(
        &mut self,
        item: &Item<'_>,
        unit_price: Option<Money>,
        context: &Context<'_>,
    ) -> QuotedLine {
        let cost = unit_price.and_then(|price| price.checked_mul(item.quantity));
        let cost = cost.filter(|cost| *cost <= MAX_MONEY - self.subtotal);
        self.subtotal += cost.unwrap_or(0);
        let usual = item.product.and_then(|product| product.prices.get(context.currency));
        let regular_price = usual.filter(|usual| unit_price.is_some_and(|price| price < *usual));
        QuotedLine { unit_price, regular_price, cost, ..QuotedLine::default() }
    }

    fn add_gifts(&mut self, eligible: &[Eligible<'_>], context: &Context<'_>) {
        let mut given = foldhash::HashMap::<&Sku, i64>::default();
        for Eligible { place, candidate, .. } in eligible {
            let Some(Gift { sku, quantity }) = &candidate.discount.gift else { continue };
            let (quantity, given) = (quantity.get(), given.entry(sku).or_default());
            let product = candidate.gift_product.as_deref();
            let item = Item {
                sku,
                variant: "",
                quantity,
                units_of_sku: quantity,
                own_price: None,
                product,
            };
            let is_there = candidate.has_its_gift(*given, context.now);
            // It costs nothing, so it needs no price in this currency.
            let unit_price = is_there.then(|| item.unit_price(context).unwrap_or(0));
            let mut line = self.count_in(&item, unit_price, context);
            self.verdicts[*place] = line.cost.ok_or(Reason::GiftUnavailable);
            if let Some(amount) = line.cost {
                *given += quantity;
                self.discount += amount;
                line.discounts.push(Share { id: candidate.id.clone(), amount });
                self.gifts.push((*place, line));
            }
        }
    }

    pub fn total(&self) -> Money {
        self.subtotal - self.discount + self.shipping + if self.tax_included { 0 } else { self.tax }
    }

    pub fn exceeds_max_total(&self) -> bool {
        self.total() > MAX_MONEY
            || self.lines.iter().any(|line| line.unit_price.is_some() && line.cost.is_none())
    }
}

impl QuotedLine {
    pub fn discount(&self) -> Money {
        self.discounts.iter().map(|share| share.amount).sum()
    }

    pub fn total(&self) -> Money {
        self.cost.unwrap_or(0) - self.discount()
    }
}
