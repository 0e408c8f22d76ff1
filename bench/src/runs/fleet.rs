//! Orders that share SKUs on 1, 2 and 4 instances, beside the servers and a millisecond from them.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::{CONNECTIONS, RIVAL, interleaved, paired_ratio};
use crate::load::{Figures, Load, Reply, Request};
use crate::report::{figure, median_by, row, table, times};
use crate::stage::{Contender, Server, Stage};
use crate::{Options, relay, shop};

const DISTANCE: Duration = Duration::from_millis(1);
const BEST_SELLERS: usize = 50;
const CATALOG: usize = 5000;
const CODE: &str = "SALE";
const REQUESTS_PER_JOURNEY: u64 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    OneSku,
    BestSellers,
    Zipf,
    Journeys,
}

pub const ROWS: [(&str, Work); 4] = [
    ("One SKU", Work::OneSku),
    ("3 of 50 SKUs", Work::BestSellers),
    ("3 of 5,000 SKUs, Zipf", Work::Zipf),
    ("Journeys", Work::Journeys),
];

/// A design, and its number of instances.
const FLEETS: [(Contender, usize); 4] = [(None, 1), (None, 2), (None, 4), (RIVAL, 1)];

pub const MYSQL_OPTIONS: &[&str] = &["--innodb-buffer-pool-size=1G"];

impl Work {
    pub fn orders_per_second(self, figures: &Figures) -> f64 {
        figures.rate() / if self == Self::Journeys { REQUESTS_PER_JOURNEY as f64 } else { 1.0 }
    }
}

pub async fn seed(stage: &Stage) -> Result<()> {
    shop::seed_products(stage, CATALOG).await?;
    stage
        .seed(&format!(
            "INSERT INTO discounts (code, percent_off, max_uses) VALUES ('{CODE}', 10, 1e9);
             INSERT INTO rival_codes (code, uses_left) VALUES ('{CODE}', 1e9)"
        ))
        .await
}

/// Puts a relay before MySQL and one before Redis, and returns the port of the second.
pub fn move_away(stage: &mut Stage) -> Result<u16> {
    let mysql_port = relay::start(stage.mysql.port, DISTANCE)?;
    let redis_port = relay::start(stage.redis.port, DISTANCE)?;
    stage.settings.extend([
        ("CARTD_MYSQL_URL", stage.mysql.url_at(mysql_port)),
        ("CARTD_REDIS_URL", format!("redis://127.0.0.1:{redis_port}")),
    ]);
    Ok(redis_port)
}

pub async fn run(options: &Options) -> Result<()> {
    let mut stage = Stage::start(MYSQL_OPTIONS).await?;
    seed(&stage).await?;
    table(
        "Orders a second",
        &["", "1 instance", "2", "4", "Rival", "4 to 1", "4 to rival", "p99 ms on 4", "Failed"],
    );
    print_rows(&stage, options, "loopback").await?;
    let redis_port = move_away(&mut stage)?;
    print_rows(&stage, options, "1 ms").await?;
    if options.wants("rush") {
        rush(&stage, options).await?;
    }
    println!("\nA round trip through the relay takes {} ms.", figure(ping_millis(redis_port)?));
    Ok(())
}

async fn print_rows(stage: &Stage, options: &Options, place: &str) -> Result<()> {
    for (name, work) in ROWS.map(|(name, work)| (format!("{name}, {place}"), work)) {
        if options.wants(&name) {
            row(&name, &compare(stage, options, work).await?);
        }
    }
    Ok(())
}

pub async fn one_round(
    stage: &Stage,
    options: &Options,
    contender: Contender,
    instances: usize,
    work: Work,
) -> Result<Figures> {
    let (_servers, ports) = start_fleet(stage, contender, instances).await?;
    let load = Load::new(&ports, CONNECTIONS, options.length());
    send(&Load { length: load.length / 4, ..load.clone() }, work).await;
    let figures = send(&load, work).await;
    ensure!(figures.refused == 0, "{} requests were refused", figures.refused);
    Ok(figures)
}

async fn compare(stage: &Stage, options: &Options, work: Work) -> Result<Vec<String>> {
    let runs = interleaved(options, &FLEETS, async |(contender, instances), _| {
        one_round(stage, options, contender, instances, work).await
    })
    .await?;
    let rate = |figures: &Figures| work.orders_per_second(figures);
    let median = |runs: &[Figures], measure: &dyn Fn(&Figures) -> f64| {
        figure(median_by(runs.iter().map(measure).collect(), |value| *value))
    };
    let mut cells: Vec<_> = runs.iter().map(|runs| median(runs, &rate)).collect();
    let failed: u64 = runs[..3].iter().flatten().map(|figures| figures.failed).sum();
    let p99 = median(&runs[2], &|figures| figures.millis_at(0.99));
    let four_to = |other: usize| times(paired_ratio(&runs[2], &runs[other], rate));
    cells.extend([four_to(0), four_to(3), p99, failed.to_string()]);
    Ok(cells)
}

async fn start_fleet(
    stage: &Stage,
    contender: Contender,
    instances: usize,
) -> Result<(Vec<Server>, Vec<u16>)> {
    stage.settle().await;
    let mut servers = Vec::new();
    for _ in 0..instances {
        servers.push(stage.serve(contender).await?);
    }
    if contender.is_none() {
        servers[0].until("/admin/cache", "state", "on").await?;
    }
    let ports = servers.iter().map(|server| server.port).collect();
    Ok((servers, ports))
}

async fn send(load: &Load, work: Work) -> Figures {
    let any_best_seller = || rand::random_range(0..BEST_SELLERS);
    match work {
        Work::OneSku => load.run(|request| order(request, 1, || 0, "")).await,
        Work::BestSellers => load.run(|request| order(request, 3, any_best_seller, "")).await,
        Work::Zipf => {
            let draw = zipf(CATALOG);
            load.run(|request| order(request, 3, &draw, "")).await
        }
        Work::Journeys => {
            let shoppers = RefCell::new(vec![Journey::default(); load.connections]);
            load.run_and_look(
                |request| shoppers.borrow_mut()[request.connection].ask(request),
                |request, reply| shoppers.borrow_mut()[request.connection].hear(reply),
            )
            .await
        }
    }
}

/// Draws the product of rank `n` with a weight of `1 / n`.
fn zipf(products: usize) -> impl Fn() -> usize {
    let mut total = 0.0;
    let running_totals: Vec<_> = (1..=products)
        .map(|rank| {
            total += 1.0 / rank as f64;
            total
        })
        .collect();
    move || {
        let drawn = rand::random_range(0.0..total);
        running_totals.partition_point(|sum| *sum < drawn)
    }
}

/// An order for `lines` different SKUs. `more` is further JSON fields, each after a comma.
fn order(request: &mut Request, lines: usize, draw: impl Fn() -> usize, more: &str) {
    let mut skus = Vec::new();
    while skus.len() < lines {
        skus.extend(Some(draw()).filter(|sku| !skus.contains(sku)));
    }
    let items: Vec<_> =
        skus.iter().map(|sku| format!(r#"{{"sku":"sku-{sku}","quantity":1}}"#)).collect();
    request.set("POST", "/v1/orders", &format!(r#"{{"items":[{}]{more}}}"#, items.join(",")));
}

/// One shopper after another adds a best-seller, enters the code, checks out and pays.
#[derive(Clone, Default)]
struct Journey {
    steps_done: u64,
    cart: String,
    order: String,
}

impl Journey {
    fn ask(&mut self, request: &mut Request) {
        let cart = &mut self.cart;
        match self.steps_done % REQUESTS_PER_JOURNEY {
            0 => {
                *cart = format!("/v1/carts/shopper-{:016x}", rand::random::<u64>());
                let sku = rand::random_range(0..BEST_SELLERS);
                let item = format!(r#"{{"sku":"sku-{sku}","quantity":1}}"#);
                request.set("POST", &format!("{cart}/items"), &item);
            }
            1 => {
                request.set("PUT", &format!("{cart}/discount"), &format!(r#"{{"code":"{CODE}"}}"#))
            }
            2 => request.set("POST", &format!("{cart}/checkout"), "{}"),
            _ => request.set("POST", &format!("/v1/orders/{}/confirm", self.order), ""),
        }
    }

    fn hear(&mut self, reply: &Reply<'_>) {
        #[derive(Deserialize)]
        struct Order {
            id: String,
        }
        if reply.status == 201
            && let Ok(Order { id }) = serde_json::from_slice(reply.body)
        {
            self.order = id;
        }
        self.steps_done += u64::from(reply.status < 400);
    }
}

/// The worst that a sale does to four instances: a crowd, a few large orders, and holds that end.
async fn rush(stage: &Stage, options: &Options) -> Result<()> {
    const SHOPPERS: usize = 800;
    const OLDEST_OVERDUE_HOLD: &str = "SELECT TIMESTAMPDIFF(MICROSECOND, MIN(expires_at), UTC_TIMESTAMP(3)) \
        FROM orders WHERE status = 'pending'";
    let (_servers, ports) = start_fleet(stage, None, 4).await?;
    let (load, has_ended) = (Load::new(&ports, SHOPPERS, options.length() * 5), Cell::new(false));
    let shop = async {
        let make = |request: &mut Request| {
            let lines = if request.number.is_multiple_of(100) { 30 } else { 3 };
            let hold = if request.number % 5 == 1 { r#","hold_seconds":1"# } else { "" };
            order(request, lines, || rand::random_range(0..BEST_SELLERS), hold);
        };
        let figures = load.run(make).await;
        has_ended.set(true);
        Ok(figures)
    };
    let watch_holds = async {
        let mut latest_micros = 0;
        while !has_ended.get() {
            latest_micros = latest_micros.max(stage.number(OLDEST_OVERDUE_HOLD).await?);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        anyhow::Ok(latest_micros as f64 / 1e6)
    };
    let (figures, latest_seconds) = tokio::try_join!(shop, watch_holds)?;
    table("A rush", &["", "Orders /s", "p99 ms", "Slowest, ms", "Failed", "Latest hold, s"]);
    let [rate, p99, slowest] =
        [figures.rate(), figures.millis_at(0.99), figures.millis_at(1.0)].map(figure);
    let failed = (figures.failed + figures.refused).to_string();
    row("800 shoppers, 4 instances, 1 ms", &[rate, p99, slowest, failed, figure(latest_seconds)]);
    Ok(())
}

fn ping_millis(redis_port: u16) -> Result<f64> {
    const PINGS: u32 = 200;
    let mut redis = redis::Client::open(("127.0.0.1", redis_port))?.get_connection()?;
    let began = Instant::now();
    for _ in 0..PINGS {
        redis::cmd("PING").exec(&mut redis)?;
    }
    Ok((began.elapsed() / PINGS).as_secs_f64() * 1000.0)
}
