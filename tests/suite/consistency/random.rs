//! Clients at work under faults that are drawn at random, with the whole history checked.
//!
//! `CARTD_FAULT_SECONDS` makes the run longer, and `CARTD_FAULT_SEED` picks other faults.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;

use super::checker::{History, Op};
use super::faults::{FAULTS, cause, delay, until_cache_is_on};
use super::*;

const CLIENTS: u64 = 8;
/// Each order takes one unit each of up to three of these.
const SKUS: usize = 4;
/// What a cart's discount, shipping and tax rate come from, as MySQL has it.
const RULES: [&str; 3] = [
    "SELECT amount FROM discount_amounts",
    "SELECT amount FROM shipping_rates",
    "SELECT CAST(rate * 10000 AS SIGNED) FROM tax_rates",
];
/// After this many operations the clients move on to new subjects, which keeps each check small.
const OPERATIONS_PER_ERA: u64 = 10_000;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Sets one of `RULES` to `value`, which for the tax rate is in millionths.
fn put_rule(api: &Api, rule: usize, value: u64) -> Call {
    let (path, body) = match rule {
        0 => ("discounts/D", json!({"trigger": "automatic", "amount_off": {"USD": value}})),
        1 => (
            "shipping-methods/m",
            json!({"name": "M", "rates": [{"currency": "USD", "amount": value}]}),
        ),
        _ => (
            "tax-zones/z",
            json!({"countries": ["DE"], "included": false, "rates": {"standard": value as f64 / 1e4}}),
        ),
    };
    api.put(&format!("/admin/{path}"), body)
}

pub struct Run {
    seed: u64,
    apis: Vec<Api>,
    /// Whether the clients also buy, restock and change prices.
    has_shop: bool,
    /// Whether they refund, and change discounts, shipping and tax, which release 0.1.0 does not have.
    pub has_rules: bool,
    history: History,
    operations: Cell<u64>,
    hits: Cell<u64>,
    orders: Cell<i64>,
    refunds: Cell<i64>,
    ending: Cell<bool>,
}

impl Run {
    pub fn new(instances: &[Instance]) -> Self {
        Self {
            seed: setting("CARTD_FAULT_SEED", 1),
            apis: instances.iter().map(|instance| instance.api.clone()).collect(),
            has_shop: true,
            has_rules: true,
            history: History::new(),
            operations: Cell::new(0),
            hits: Cell::new(0),
            orders: Cell::new(0),
            refunds: Cell::new(0),
            ending: Cell::new(false),
        }
    }

    /// Keeps the clients at work, and causes one fault after another for the length of the run.
    /// `fault` returns the name of the one that it caused.
    pub async fn under_faults(
        &self,
        default_seconds: u64,
        mut fault: impl AsyncFnMut(&mut StdRng) -> &'static str,
    ) {
        let (began, length) =
            (Instant::now(), Duration::from_secs(setting("CARTD_FAULT_SECONDS", default_seconds)));
        println!("CARTD_FAULT_SEED={}", self.seed);
        self.ending.set(false);
        if self.has_rules && self.operations.get() == 0 {
            self.start_rules().await;
        }
        let faults = async {
            let (mut random, mut counts) =
                (StdRng::seed_from_u64(self.seed), BTreeMap::<_, u32>::new());
            while began.elapsed() < length {
                sleep(Duration::from_millis(random.random_range(100..600))).await;
                *counts.entry(fault(&mut random).await).or_default() += 1;
            }
            self.ending.set(true);
            counts
        };
        let (counts, _) =
            tokio::join!(faults, join_all((0..CLIENTS).map(|client| self.client(client))));
        let reads = self.history.count(|op| matches!(op, Op::Read(_)));
        let (orders, all) = (self.orders.get(), self.history.count(|_| true));
        let lines = self.history.count(|op| *op == Op::Take);
        println!(
            "{all} operations: {reads} reads ({} hits) and {} writes ({lines} lines of {orders} orders, {} refunds)",
            self.hits.get(),
            all - reads,
            self.refunds.get()
        );
        println!("{} faults: {counts:?}", counts.values().sum::<u32>());
    }

    async fn start_rules(&self) {
        let api = &self.apis[0];
        for rule in 0..RULES.len() {
            put_rule(api, rule, 0).await.ok();
        }
        api.add("ruled", "tee", 100_000).await.ok();
        api.act("ruled", "set_destination", json!({"destination": {"country": "DE"}})).await.ok();
    }

    async fn client(&self, client: u64) {
        let mut random = StdRng::seed_from_u64(self.seed * 1000 + client);
        let mut stocked_era = None;
        while !self.ending.get() {
            let number = self.operations.replace(self.operations.get() + 1);
            let (era, instance) =
                (number / OPERATIONS_PER_ERA, random.random_range(0..self.apis.len()));
            let cart = format!("cart-{era}-{}", random.random_range(0..4));
            let mut skus: Vec<_> = (0..SKUS).map(|sku| format!("sku-{era}-{sku}")).collect();
            if self.has_shop && stocked_era.replace(era) != Some(era) {
                join_all(skus.iter().map(|sku| self.create_product(sku))).await;
            }
            if self.has_rules && random.random_bool(0.2) {
                let rule = random.random_bool(0.15).then(|| random.random_range(0..RULES.len()));
                self.price_by_rules(instance, rule, number).await;
                continue;
            }
            skus.shuffle(&mut random);
            let (sku, lines) = (&skus[0], &skus[..random.random_range(1..=3)]);
            match random.random_range(0..if self.has_shop { 100 } else { 65 }) {
                0..10 => self.add(instance, &cart, number).await,
                10..65 => self.read_cart(instance, &cart).await,
                65..85 => self.read_product(instance, sku).await,
                85..91 => self.buy(instance, lines, number, random.random_bool(0.3)).await,
                91..98 => self.restock(instance, sku, number).await,
                _ => self.set_price(instance, sku, number).await,
            }
        }
    }

    /// Every client asks under the same keys, so it happens once.
    async fn create_product(&self, sku: &str) {
        let (product, stock) = (format!("/admin/products/{sku}"), format!("/admin/stock/{sku}"));
        Api::insist(&self.apis, 0, &product, |api| {
            api.put(&product, json!({"name": "P", "prices": {"USD": 0}}))
        })
        .await
        .ok();
        Api::insist(&self.apis, 0, &stock, |api| api.put(&stock, json!({"on_hand": 0}))).await.ok();
    }

    async fn write(
        &self,
        instance: usize,
        key: impl ToString,
        call: impl Fn(&Api) -> Call,
    ) -> (Instant, Reply) {
        (Instant::now(), Api::insist(&self.apis, instance, &key.to_string(), call).await)
    }

    /// A read that fails has no effect, and is left out of the history.
    async fn read(&self, call: Call) -> Option<(Instant, Reply)> {
        let called = Instant::now();
        let Some(reply) = call.send().await.ok().filter(|reply| reply.status != 503) else {
            sleep(Duration::from_millis(5)).await;
            return None;
        };
        self.hits.set(self.hits.get() + u64::from(reply.is_hit()));
        Some((called, reply))
    }

    async fn add(&self, instance: usize, cart: &str, number: u64) {
        let (called, reply) = self.write(instance, number, |api| api.add(cart, "mug", 1)).await;
        let seen = reply.header("idempotent-replayed").is_empty().then_some(reply.units());
        self.history.record(cart, called, Op::Add(1, seen));
    }

    async fn read_cart(&self, instance: usize, cart: &str) {
        if let Some((called, reply)) = self.read(self.apis[instance].cart(cart)).await {
            self.history.record(cart, called, Op::Read(reply.units()));
        }
    }

    async fn read_product(&self, instance: usize, sku: &str) {
        if let Some((called, reply)) =
            self.read(self.apis[instance].get(&format!("/v1/products/{sku}"))).await
        {
            let product = reply.ok();
            self.history.record(sku, called, Op::Read(product["available"].as_i64().unwrap()));
            self.history.record(
                &format!("price of {sku}"),
                called,
                Op::Read(product["prices"]["USD"].as_i64().unwrap()),
            );
        }
    }

    async fn buy(&self, instance: usize, skus: &[String], number: u64, then_cancel: bool) {
        let items: Vec<_> = skus.iter().map(|sku| json!({"sku": sku, "quantity": 1})).collect();
        let mut order = json!({"items": items});
        if self.has_rules {
            order["destination"] = json!({"country": "DE"});
        }
        let (called, reply) =
            self.write(instance, number, |api| api.post("/v1/orders", order.clone())).await;
        if reply.status == 409 {
            let refusal = reply.refused(409, "out_of_stock");
            return self.history.record(refusal["sku"].as_str().unwrap(), called, Op::Read(0));
        }
        let order = reply.is(201);
        self.orders.set(self.orders.get() + 1);
        skus.iter().for_each(|sku| self.history.record(sku, called, Op::Take));
        let action = if then_cancel { "cancel" } else { "confirm" };
        let (called, reply) =
            self.write(instance, format!("end-{number}"), |api| api.order(&order, action)).await;
        reply.ok();
        for sku in skus {
            self.history.record(sku, called, Op::Add(then_cancel.into(), None));
        }
        if self.has_rules && !then_cancel && number.is_multiple_of(2) {
            let refund = json!({"items": [{"line_id": order["items"][0]["id"], "quantity": 1, "restock": true}]});
            let (called, reply) = self
                .write(instance, format!("refund-{number}"), |api| {
                    api.refund(&order, refund.clone())
                })
                .await;
            reply.is(201);
            self.refunds.set(self.refunds.get() + 1);
            self.history.record(
                order["items"][0]["sku"].as_str().unwrap(),
                called,
                Op::Add(1, None),
            );
        }
    }

    async fn restock(&self, instance: usize, sku: &str, number: u64) {
        let (called, reply) = self
            .write(instance, number, |api| {
                api.post(&format!("/admin/stock/{sku}/adjustments"), json!({"delta": 1}))
            })
            .await;
        reply.ok();
        self.history.record(sku, called, Op::Add(1, None));
    }

    async fn set_price(&self, instance: usize, sku: &str, price: u64) {
        let product = json!({"name": "P", "prices": {"USD": price}});
        let (called, reply) = self
            .write(instance, price, |api| {
                api.put(&format!("/admin/products/{sku}"), product.clone())
            })
            .await;
        reply.ok();
        self.history.record(&format!("price of {sku}"), called, Op::Set(price as i64));
    }

    /// Changes one of the rules that price a cart, or else reads what they all are from that cart.
    async fn price_by_rules(&self, instance: usize, rule: Option<usize>, number: u64) {
        let Some(rule) = rule else {
            if let Some((called, reply)) = self.read(self.apis[instance].cart("ruled")).await {
                let cart = reply.ok();
                let rate = (cart["taxes"][0]["rate"].as_f64().unwrap() * 1e4).round() as i64;
                let seen =
                    [cart["discount"].as_i64().unwrap(), cart["shipping"].as_i64().unwrap(), rate];
                for (name, seen) in RULES.into_iter().zip(seen) {
                    self.history.record(name, called, Op::Read(seen));
                }
            }
            return;
        };
        let (called, reply) = self.write(instance, number, |api| put_rule(api, rule, number)).await;
        reply.ok();
        self.history.record(RULES[rule], called, Op::Set(number as i64));
    }

    /// Adds what MySQL holds in the end to the history, so that a write that was lost or doubled shows.
    pub async fn assert_clean(&self, rig: &Rig) {
        for subject in self.history.subjects() {
            let query = match subject.strip_prefix("price of ") {
                Some(sku) => format!("SELECT amount FROM product_prices WHERE sku = '{sku}'"),
                None if RULES.contains(&&*subject) => subject.clone(),
                None if subject.starts_with("sku") => {
                    format!("SELECT on_hand - reserved FROM stock WHERE sku = '{subject}'")
                }
                None => format!("SELECT SUM(quantity) FROM cart_items WHERE cart_id = '{subject}'"),
            };
            self.history.record(&subject, Instant::now(), Op::Read(rig.number(&query).await));
        }
        let violations = self.history.violations();
        assert!(violations.is_empty(), "CARTD_FAULT_SEED={}\n{}", self.seed, violations.join("\n"));
        assert_eq!(rig.number("SELECT COUNT(*) FROM orders").await, self.orders.get());
        assert_eq!(
            rig.number("SELECT COUNT(*) FROM order_items").await as usize,
            self.history.count(|op| *op == Op::Take)
        );
        if self.has_rules {
            assert_eq!(rig.number("SELECT COUNT(*) FROM refunds").await, self.refunds.get());
        }
        assert!(self.hits.get() > 0, "the cache took no part");
        until_cache_is_on(rig).await;
        self.apis[0].until_ready().await;
        self.apis[0].assert_audit_is_clean().await;
    }
}

#[tokio::test]
async fn random_faults_leave_a_linearizable_history() {
    let (mut rig, mut shops) = Rig::with_shop::<3>().await;
    let run = Run::new(&shops);
    // Dealt like cards, so that a short run meets every fault.
    let mut deck = Vec::new();
    run.under_faults(30, async |random| {
        if deck.is_empty() {
            deck = FAULTS.to_vec();
        }
        let fault = deck.swap_remove(random.random_range(0..deck.len()));
        cause(fault, &mut rig, &mut shops[random.random_range(0..3)], random).await;
        // Sometimes the next fault strikes while the epoch is still turning.
        if random.random_bool(0.75) {
            until_cache_is_on(&rig).await;
        }
        fault
    })
    .await;
    run.assert_clean(&rig).await;
}

#[tokio::test]
async fn the_same_checker_finds_stale_reads_in_commit_then_delete() {
    let program = std::path::Path::new(CARTD).with_file_name("cartd-bench");
    assert!(program.exists(), "run the tests with scripts/test, which builds the rival");
    let rig = Rig::start().await;
    let rival = rig.serve(program.to_str().unwrap(), "rival", &[]).await;
    let run = Run { has_shop: false, has_rules: false, ..Run::new(std::slice::from_ref(&rival)) };
    // The next write deletes a stale entry, so it takes some luck for a read to meet one.
    eventually("the checker finds fault", async || {
        let late_fills = async |_: &mut StdRng| {
            for _ in 0..10 {
                delay(&rival.redis, Side::Request, "SET", Duration::from_millis(50)).await;
            }
            "Redis command late"
        };
        run.under_faults(1, late_fills).await;
        !run.history.violations().is_empty()
    })
    .await;
    let violations = run.history.violations();
    println!("{}", violations.join("\n"));
    assert!(violations.iter().all(|report| report.contains("a stale read")));
}
