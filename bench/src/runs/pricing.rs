//! What promotions, shipping and tax cost.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};
use cartd::pricing::{
    AutomaticDiscounts, Candidate, Context, Discount, Item, Product, Rules, quote,
};
use cartd::shop::discount::change::DiscountInput;
use cartd::values::{Code, Currency, Name, Price, Sku, Tag, Time};
use serde_json::{Value, json};

use super::headline::{Work, one_round};
use super::{CONNECTIONS, RIVAL, interleaved, paired_ratio};
use crate::report::{figure, median_by, row, table, times};
use crate::shop::{self, PRODUCTS, USUAL};
use crate::stage::{Contender, Stage};
use crate::{Options, rules};

const DISCOUNTS: usize = 500;

/// A design, and the start of the ids of the discounts that are on for it.
type Side = (Contender, &'static str);

pub async fn run(options: &Options) -> Result<()> {
    table("Pricing alone, on one core", &["", "µs"]);
    let site_wide = |n| {
        let mut discount = rules::discount(n, PRODUCTS);
        discount["products"].take();
        discount
    };
    let usual = |n| rules::discount(n, PRODUCTS);
    for (name, lines, units, count, discount) in [
        ("5 lines, 500 discounts", 5, 3, 500, &usual as &dyn Fn(usize) -> Value),
        ("5 lines of 100,000 units, 500 discounts", 5, 100_000, 500, &usual),
        ("500 lines, 1,000 discounts", 500, 3, 1000, &usual),
        ("500 lines, 1,000 discounts that each select every line", 500, 3, 1000, &site_wide),
    ] {
        if options.wants(name) {
            row(name, &[figure(micros_to_price(options, lines, units, (0..count).map(discount))?)]);
        }
    }

    let mut stage = Stage::start(&[]).await?;
    stage.settings.push(("CARTD_COUNTRY", "DE".into()));
    shop::seed_products(&stage, PRODUCTS).await?;
    for contender in [None, RIVAL] {
        USUAL.seed(&stage, contender).await?;
    }
    rules::put_discounts(&stage, "USUAL", (0..DISCOUNTS).map(usual)).await?;
    let elsewhere = |n| json!({"trigger": "automatic", "percent_off": 5, "products": {"tags": [format!("other-{n}")]}});
    rules::put_discounts(&stage, "OTHER", (0..DISCOUNTS).map(elsewhere)).await?;
    rules::put_discounts(
        &stage,
        "SITE",
        [json!({"trigger": "automatic", "percent_off": 10})].into_iter(),
    )
    .await?;

    table("Beside the same shop with no rules", &["", "With /s", "Without /s", "Ratio"]);
    for (name, work, discounts) in [
        ("Adds, 500 discounts that select nothing", Work::Adds, "OTHER"),
        ("Orders on 1,000 SKUs, a site-wide discount", Work::SpreadOrders, "SITE"),
    ] {
        compare(&stage, options, name, work, [(None, discounts), (None, "NONE")]).await?;
    }
    rules::put_shipping_and_tax(&stage).await?;
    table(
        "500 discounts, shipping and VAT, beside the rival with none",
        &["", "cartd /s", "Rival /s", "Ratio"],
    );
    for (name, work) in [
        ("Priced reads", Work::Reads),
        ("Priced mixed traffic", Work::Mixed),
        ("Priced adds", Work::Adds),
    ] {
        compare(&stage, options, name, work, [(None, "USUAL"), (RIVAL, "USUAL")]).await?;
    }
    if options.wants("issued") {
        issue_a_million(&stage).await?;
    }
    Ok(())
}

async fn compare(
    stage: &Stage,
    options: &Options,
    name: &str,
    work: Work,
    sides: [Side; 2],
) -> Result<()> {
    if !options.wants(name) {
        return Ok(());
    }
    let runs = interleaved(options, &sides, async |(contender, discounts), round| {
        stage
            .seed(&format!("UPDATE discounts SET withdrawn = code NOT LIKE '{discounts}-%'"))
            .await?;
        Ok(one_round(stage, options, contender, CONNECTIONS, work, round).await?.0.rate())
    })
    .await?;
    let [first, second] = [0, 1].map(|side| figure(median_by(runs[side].clone(), |rate| *rate)));
    row(name, &[first, second, times(paired_ratio(&runs[0], &runs[1], |rate| *rate))]);
    Ok(())
}

async fn issue_a_million(stage: &Stage) -> Result<()> {
    table("Issued codes", &["", "Seconds", "Peak MB"]);
    let (server, began) = (stage.serve(None).await?, Instant::now());
    server
        .call("PUT", "/admin/discounts/MAIL", json!({"trigger": "issued", "percent_off": 10}))
        .await?;
    for (name, requests) in [("The first 100,000", 10), ("A million", 90)] {
        for _ in 0..requests {
            server.call("POST", "/admin/discounts/MAIL/codes", json!({"count": 10_000})).await?;
        }
        row(name, &[began.elapsed().as_secs_f64(), server.peak_megabytes()].map(figure));
    }
    Ok(())
}

/// The median time to find the discounts that a cart may meet, and to quote it.
fn micros_to_price(
    options: &Options,
    lines: usize,
    units: i64,
    discounts: impl Iterator<Item = Value>,
) -> Result<f64> {
    let currency = Currency::stored("USD");
    let product = |n: usize| Product {
        prices: vec![Price { currency: currency.clone(), amount: 500 + (n as i64 * 37) % 5000 }]
            .into(),
        tags: rules::tags(n).map(Tag::stored).into(),
        ..Product::named(Name::stored("Product"))
    };
    let products: Vec<_> = (0..lines)
        .map(|line| line * 131 % PRODUCTS)
        .map(|n| (Sku::stored(format!("sku-{n}")), product(n)))
        .collect();
    let items: Vec<_> = (products.iter())
        .map(|(sku, product)| Item {
            sku,
            variant: "",
            quantity: units,
            units_of_sku: units,
            own_price: None,
            product: Some(product),
        })
        .collect();
    let parse = |(n, input): (usize, Value)| {
        let discount =
            serde_json::from_value::<DiscountInput>(input)?.to_discount(&Discount::default());
        Ok((Code::stored(format!("D{n:04}")), discount.into()))
    };
    let index = AutomaticDiscounts::new(discounts.enumerate().map(parse).collect::<Result<_>>()?);
    let context = Context {
        now: Time(0),
        currency: &currency,
        group: None,
        destination: None,
        shipping_method: None,
        own_shipping: None,
        own_tax: None,
    };
    let (began, mut runs) = (Instant::now(), Vec::new());
    while began.elapsed() < options.length() {
        let start = Instant::now();
        let found = index.selecting(products.iter().map(|(sku, product)| (sku, product)));
        let discounts: Vec<_> = found
            .map(|(id, discount)| Candidate::new(id.clone(), discount.clone(), None))
            .collect();
        let quote = quote(
            black_box(&items),
            &context,
            &Rules { discounts: &discounts, shipping: None, tax: None },
        );
        ensure!(quote.discount > 0, "no discount applied");
        drop((quote, discounts));
        runs.push(start.elapsed().as_secs_f64() * 1e6);
    }
    Ok(median_by(runs, |micros| *micros))
}
