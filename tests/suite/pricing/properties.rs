//! What holds of every quote, over random carts and rules.

use std::sync::Arc;

use cartd::pricing::*;
use cartd::values::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use proptest::{collection::btree_set, collection::vec, option};

use super::reference;

#[derive(Clone, Debug)]
pub struct Case {
    pub products: Vec<(Sku, Product)>,
    /// A product's place, a variant and a quantity. No two have the same product and variant.
    pub lines: Vec<(usize, String, i64)>,
    pub discounts: Vec<Candidate>,
    pub postage: Option<(Money, Money)>,
    pub zone: Option<TaxZone>,
}

impl Case {
    pub fn quote(&self) -> Quote {
        let item = |(place, variant, quantity): &'_ (usize, String, i64)| {
            let units_of_sku =
                self.lines.iter().filter(|line| line.0 == *place).map(|line| line.2).sum();
            (*place, variant.clone(), *quantity, units_of_sku)
        };
        let lines: Vec<_> = self.lines.iter().map(item).collect();
        let items: Vec<_> = (lines.iter())
            .map(|(place, variant, quantity, units_of_sku)| {
                let (sku, product) = &self.products[*place];
                Item {
                    sku,
                    variant,
                    quantity: *quantity,
                    units_of_sku: *units_of_sku,
                    own_price: None,
                    product: Some(product),
                }
            })
            .collect();
        let method = |(amount, free_above)| ShippingMethod {
            name: Name::stored("Post"),
            countries: Default::default(),
            rates: vec![ShippingRate { position: 0, currency: usd(), amount, up_to_grams: None }],
            free_above: [(usd(), Amount::stored(free_above))].into(),
            withdrawn: false,
            revision: 0,
        };
        let shipping = self
            .postage
            .map(|postage| ShippingMethods(vec![(RuleId::stored("post"), method(postage).into())]));
        let tax = self
            .zone
            .clone()
            .map(|zone| TaxZones::new(vec![(RuleId::stored("zone"), zone.into())]));
        let context = Context {
            now: Time(0),
            currency: &usd(),
            group: None,
            destination: Some(&Destination::stored("DE")),
            shipping_method: None,
            own_shipping: None,
            own_tax: None,
        };
        quote(
            &items,
            &context,
            &Rules { discounts: &self.discounts, shipping: shipping.as_ref(), tax: tax.as_ref() },
        )
    }
}

pub fn usd() -> Currency {
    Currency::stored("USD")
}

fn amounts(amount: Money) -> Amounts {
    vec![Price { currency: usd(), amount }].into()
}

fn tags() -> impl Strategy<Value = std::collections::BTreeSet<Tag>> {
    btree_set((0..3).prop_map(|n| Tag::stored(format!("t{n}"))), 0..3)
}

fn percent() -> impl Strategy<Value = Percent> {
    prop::sample::select(&["100", "50", "33.3333", "19", "12.5", "7", "0.5"][..])
        .prop_map(|text| Percent::parse(text).unwrap())
}

fn product() -> impl Strategy<Value = Product> {
    let price = prop_oneof![0..4_i64, Just(500), 1..2000_i64];
    (price, option::weighted(0.3, (0..900_i64, 1..4_i64)), tags(), any::<[bool; 2]>()).prop_map(
        |(price, tier, tags, [is_reduced, digital])| Product {
            prices: amounts(price),
            price_rules: (tier.into_iter())
                .map(|(amount, least)| PriceRule {
                    currency: usd(),
                    position: 0,
                    amount,
                    starts_at: None,
                    ends_at: None,
                    min_quantity: Some(least),
                    customer_group: None,
                    imported: false,
                })
                .collect(),
            tags: tags.into_iter().collect(),
            tax_class: is_reduced.then(|| TaxClass::stored("reduced")),
            digital,
            ..Product::named(Name::stored("P"))
        },
    )
}

fn selector(products: usize) -> impl Strategy<Value = Selector> {
    let skus = || btree_set((0..products).prop_map(|n| Sku::stored(format!("s{n}"))), 0..3);
    let exceptions = option::weighted(0.3, (skus(), tags(), any::<bool>()));
    (option::weighted(0.3, skus()), option::weighted(0.4, tags()), exceptions).prop_map(
        |(skus, tags, exceptions)| {
            let (except_skus, except_tags, except_on_sale) = exceptions.unwrap_or_default();
            Selector { skus, tags, except_skus, except_tags, except_on_sale }
        },
    )
}

fn discount(products: usize) -> impl Strategy<Value = (Discount, bool)> {
    let buy_get = (
        1..4_i64,
        1..3_i64,
        option::weighted(0.4, selector(products)),
        option::weighted(0.3, 1..3_i64),
    );
    let minimums = (option::weighted(0.2, 0..3000_i64), option::weighted(0.2, 1..6_i64));
    (
        0..9,
        option::weighted(0.6, percent()),
        0..700_i64,
        selector(products),
        buy_get,
        minimums,
        any::<bool>(),
    )
        .prop_map(
            |(
                kind,
                percent,
                amount,
                products,
                (buy, get, to_buy, times),
                (subtotal, min_quantity),
                is_code,
            )| {
                let terms = BuyGet {
                    buy: Buy { quantity: Quantity::stored(buy), products: to_buy },
                    get: Get { quantity: Quantity::stored(get) },
                    max_times: times.map(Limit::stored),
                };
                let discount = Discount {
                    target: match kind {
                        0..4 => Target::Items,
                        8 => Target::Shipping,
                        _ => Target::Order,
                    },
                    buy_get: (kind < 2).then_some(terms),
                    stacks: matches!(kind, 4 | 5),
                    gift: (kind == 7 && is_code)
                        .then(|| Gift { sku: Sku::stored("gift"), quantity: Quantity::stored(2) }),
                    decimal_percent_off: percent,
                    amount_off: amounts(amount),
                    products,
                    min_subtotal: subtotal
                        .map(|least| (usd(), Amount::stored(least)))
                        .into_iter()
                        .collect(),
                    min_quantity,
                    ..Discount::default()
                };
                (discount, is_code)
            },
        )
}

fn zone() -> impl Strategy<Value = TaxZone> {
    (
        percent(),
        percent(),
        any::<bool>(),
        option::of(prop::sample::select(&["none", "reduced"][..])),
    )
        .prop_map(|(standard, reduced, included, shipping)| TaxZone {
            countries: [Country::stored("DE")].into(),
            regions: Default::default(),
            included,
            rates: vec![
                TaxRate { class: TaxClass::stored("reduced"), rate: reduced },
                TaxRate { class: TaxClass::STANDARD, rate: standard },
            ],
            shipping: shipping.map(TaxClass::stored),
            withdrawn: false,
            revision: 0,
        })
}

fn case(products: usize, most_units: i64) -> impl Strategy<Value = Case> {
    let lines =
        prop::collection::btree_map((0..products, 0..2_usize), 1..=most_units, 1..=products + 1);
    (
        vec(product(), products),
        lines,
        vec(discount(products), 0..8),
        option::of((0..900_i64, 0..6000_i64)),
        option::of(zone()),
    )
        .prop_map(|(products, lines, discounts, postage, zone)| {
            let candidate = |(n, (discount, is_code)): (usize, (Discount, bool))| {
                let id = Code::stored(format!("D{n}"));
                let gift_product = Some(Arc::new(Product {
                    prices: amounts(99),
                    ..Product::named(Name::stored("Gift"))
                }));
                Candidate {
                    gift_product,
                    ..Candidate::new(id.clone(), discount.into(), is_code.then_some(id))
                }
            };
            Case {
                products: products
                    .into_iter()
                    .enumerate()
                    .map(|(n, product)| (Sku::stored(format!("s{n}")), product))
                    .collect(),
                lines: lines
                    .into_iter()
                    .map(|((product, variant), units)| (product, "v".repeat(variant), units))
                    .collect(),
                discounts: discounts.into_iter().enumerate().map(candidate).collect(),
                postage,
                zone,
            }
        })
}

/// Past 64 lines, a set of lines takes more than one word.
fn any_case() -> impl Strategy<Value = Case> {
    prop_oneof![16 => case(4, 5), 3 => case(4, 100_000), 1 => case(150, 3)]
}

fn goods(quote: &Quote) -> Money {
    quote.subtotal - quote.discount
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn every_amount_adds_up_and_no_line_is_negative(case in any_case()) {
        let quote = case.quote();
        let lines = || quote.lines.iter().chain(quote.gifts.iter().map(|(_, line)| line));
        assert_eq!(lines().map(|line| line.cost.unwrap()).sum::<i64>(), quote.subtotal);
        assert_eq!(lines().map(QuotedLine::discount).sum::<i64>(), quote.discount);
        assert!(lines().all(|line| line.total() >= 0 && (0..=line.total()).contains(&line.tax)));
        for (one, verdict) in case.discounts.iter().zip(&quote.verdicts) {
            let shares = lines().flat_map(|line| &line.discounts).filter(|share| share.id == one.id);
            let on_goods = verdict.ok().filter(|_| one.discount.target != Target::Shipping);
            assert_eq!(shares.map(|share| share.amount).sum::<i64>(), on_goods.unwrap_or(0));
        }
        assert_eq!(quote.taxes.iter().map(|tax| tax.amount).sum::<i64>(), quote.tax);
        assert!((0..=quote.shipping).contains(&(quote.tax - lines().map(|line| line.tax).sum::<i64>())));
        if case.zone.is_some_and(|zone| zone.shipping.as_deref() != Some("none")) {
            assert_eq!(quote.taxes.iter().map(|tax| tax.net + tax.amount).sum::<i64>(), quote.total());
        }
    }

    #[test]
    fn shuffling_the_lines_and_the_codes_changes_nothing(case in any_case(), seed in any::<u64>()) {
        use rand::{SeedableRng, seq::SliceRandom};
        let (mut shuffled, mut random) = (case.clone(), rand::rngs::StdRng::seed_from_u64(seed));
        shuffled.lines.shuffle(&mut random);
        shuffled.discounts.shuffle(&mut random);
        let [first, second] = [&case, &shuffled].map(|case| {
            let quote = case.quote();
            let lines: std::collections::BTreeMap<_, _> = case.lines.iter().cloned().zip(quote.lines.clone()).collect();
            let verdicts: std::collections::BTreeMap<_, _> = case.discounts.iter().map(|one| one.id.clone()).zip(quote.verdicts.clone()).collect();
            (lines, verdicts, quote.total(), quote.shipping, quote.taxes)
        });
        assert_eq!(first, second);
    }

    #[test]
    fn the_goods_never_cost_more_than_with_one_discount_alone(case in any_case()) {
        let with_all = goods(&case.quote());
        for one in &case.discounts {
            assert!(with_all <= goods(&Case { discounts: vec![one.clone()], ..case.clone() }.quote()), "{}", one.id);
        }
    }

    #[test]
    fn a_quote_equals_that_of_the_unit_by_unit_reference(case in prop_oneof![19 => case(4, 5), 1 => case(150, 2)]) {
        let quote = case.quote();
        let totals = quote.lines.iter().map(QuotedLine::total).collect();
        assert_eq!((totals, quote.shipping, quote.tax), reference::price(&case));
    }

    #[test]
    fn the_index_leaves_out_only_the_discounts_that_select_nothing(case in case(4, 5)) {
        let index = AutomaticDiscounts::new(case.discounts.iter().map(|one| (one.id.clone(), one.discount.clone())).collect());
        let products = case.lines.iter().map(|(place, ..)| (&case.products[*place].0, &case.products[*place].1));
        let found: Vec<_> = index.selecting(products).map(|(id, _)| id).collect();
        for (one, verdict) in case.discounts.iter().zip(case.quote().verdicts) {
            assert!(found.contains(&&one.id) || verdict == Err(Reason::NoEligibleItems));
        }
    }
}
