//! Every design, timed and checked.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::Value;

use super::coordinators;
use super::{CONNECTIONS, LONGEST, interleaved, put_on_sale, warm};
use crate::Options;
use crate::load::{Figures, Load, Reply, Request};
use crate::report::{Bar, chart, figure, median_by, rate_and_latency, row, table};
use crate::rival::Design;
use crate::shop::{self, Carts, PRODUCTS, USUAL, buy};
use crate::stage::{Contender, Server, Stage, name};

const STOCK: i64 = 1000;
const BUYERS: usize = 20;

pub async fn run(options: &Options, chart_path: &Path) -> Result<()> {
    chart_path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let mut stage = Stage::start(&[]).await?;
    let _coordinators =
        if options.coordinators { coordinators::start(&mut stage).await? } else { Vec::new() };
    shop::seed_products(&stage, PRODUCTS).await?;
    let contenders = |for_carts: bool| {
        let designs = Design::value_variants().iter().copied();
        let designs = designs.filter(move |design| {
            design.is_for_carts() == for_carts
                && (options.coordinators || !design.needs_coordinator())
        });
        [None]
            .into_iter()
            .chain(designs.map(Some))
            .filter(|contender| options.wants(name(*contender)))
            .collect::<Vec<_>>()
    };
    let adds = race_carts(&stage, options, &contenders(true)).await?;
    let orders = race_sales(&stage, options, &contenders(false)).await?;
    let mut panels = [
        ("Adds a second, 256 connections", adds),
        ("Orders a second on one SKU, 256 connections, one instance", orders),
    ];
    Ok(std::fs::write(chart_path, chart(&mut panels))?)
}

/// Each contender's median run.
async fn medians(
    options: &Options,
    contenders: &[Contender],
    time: impl AsyncFn(Contender) -> Result<Figures>,
) -> Result<Vec<Figures>> {
    let runs = interleaved(options, contenders, async |contender, _| time(contender).await).await?;
    Ok(runs.into_iter().map(|runs| median_by(runs, Figures::rate)).collect())
}

async fn fresh_servers(
    stage: &Stage,
    contender: Contender,
    count: usize,
) -> Result<(Vec<Server>, Vec<u16>)> {
    stage.flush_redis().await?;
    stage.settle().await;
    let mut servers = Vec::new();
    for _ in 0..count {
        servers.push(stage.serve(contender).await?);
    }
    let ports = servers.iter().map(|server| server.port).collect();
    Ok((servers, ports))
}

fn units(cart: &Value) -> i64 {
    cart["items"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|item| item["quantity"].as_i64())
        .sum()
}

async fn stored_units(stage: &Stage, contender: Contender, carts: Carts) -> Result<Vec<i64>> {
    let table = if contender.is_some() { "rival_items" } else { "cart_items" };
    let number = format!("CAST(SUBSTRING(cart_id, {}) AS UNSIGNED)", carts.name.len() + 2);
    stage.rows(&format!("SELECT SUM(quantity) FROM {table} WHERE cart_id LIKE '{}-%' GROUP BY cart_id ORDER BY {number}", carts.name)).await
}

async fn race_carts(
    stage: &Stage,
    options: &Options,
    contenders: &[Contender],
) -> Result<Vec<Bar>> {
    const HOT: Carts = Carts { name: "hot", count: 16, ..USUAL };
    for (carts, contender) in [USUAL, HOT]
        .into_iter()
        .flat_map(|carts| [(carts, None), (carts, Some(Design::Conventional))])
    {
        carts.seed(stage, contender).await?;
    }
    let time = async |contender, make: fn(Carts, usize, &mut Request)| {
        let (servers, ports) = fresh_servers(stage, contender, 1).await?;
        warm(&servers[0], USUAL).await;
        super::measure(&Load::new(&ports, CONNECTIONS, options.length()), |request| {
            make(USUAL, USUAL.any(), request)
        })
        .await
    };
    let adds =
        medians(options, contenders, async |contender| time(contender, Carts::add).await).await?;
    let mixed =
        medians(options, contenders, async |contender| time(contender, Carts::mixed).await).await?;

    table(
        "Carts",
        &[
            "",
            "Adds /s",
            "p50 ms",
            "p99 ms",
            "Mixed /s",
            "p99 ms",
            "Lost updates",
            "Stale reads",
            "Diverged after a crash",
        ],
    );
    let mut bars = Vec::new();
    for ((&contender, adds), mixed) in contenders.iter().zip(adds).zip(mixed) {
        let (mut servers, ports) = fresh_servers(stage, contender, 1).await?;
        let load = Load::new(&ports, CONNECTIONS, options.length());
        let (lost, stale) = look_for_anomalies(stage, contender, &load, HOT).await?;
        let diverged = diverged_after_crash(stage, contender, &mut servers[0], &load).await?;
        let timings = rate_and_latency(&adds)
            .into_iter()
            .chain([mixed.rate(), mixed.millis_at(0.99)].map(figure));
        row(
            name(contender),
            &timings
                .chain([lost, stale, diverged].map(|count| count.to_string()))
                .collect::<Vec<_>>(),
        );
        let faults = [
            (lost, "loses updates"),
            (stale, "serves stale reads"),
            (diverged, "diverges in a crash"),
        ];
        bars.push(Bar {
            name: name(contender),
            value: adds.rate(),
            fault: faults.into_iter().find(|(count, _)| *count > 0).map(|(_, fault)| fault),
        });
    }
    Ok(bars)
}

/// Counts the acknowledged adds that MySQL lacks, and the reads that show fewer units than had
/// been acknowledged when they were sent.
async fn look_for_anomalies(
    stage: &Stage,
    contender: Contender,
    load: &Load,
    carts: Carts,
) -> Result<(i64, i64)> {
    const AN_ADD: i64 = -1;
    let before = stored_units(stage, contender, carts).await?;
    let (newest, adds, stale) = (RefCell::new(before.clone()), Cell::new(0), Cell::new(0));
    let make = |request: &mut Request| {
        let cart = carts.any();
        if rand::random_ratio(1, 10) {
            request.note = (cart, AN_ADD);
            carts.add(cart, request);
        } else {
            request.note = (cart, newest.borrow()[cart]);
            carts.read(cart, request);
        }
    };
    let look = |request: &Request, reply: &Reply<'_>| {
        let Ok(shown) = serde_json::from_slice(reply.body).map(|cart| units(&cart)) else { return };
        match request.note {
            _ if reply.status != 200 => {}
            (cart, AN_ADD) => {
                adds.set(adds.get() + 1);
                let mut newest = newest.borrow_mut();
                newest[cart] = shown.max(newest[cart]);
            }
            (_, at_least) => stale.set(stale.get() + i64::from(shown < at_least)),
        }
    };
    load.run_and_look(make, look).await;
    let stored = stored_units(stage, contender, carts).await?.iter().sum::<i64>()
        - before.iter().sum::<i64>();
    Ok(((adds.get() - stored).max(0), stale.get()))
}

/// Kills the server under adds, and counts the carts that then read otherwise than MySQL has them.
async fn diverged_after_crash(
    stage: &Stage,
    contender: Contender,
    server: &mut Server,
    load: &Load,
) -> Result<i64> {
    warm(server, USUAL).await;
    tokio::select! {
        _ = load.run(|request| USUAL.mixed(USUAL.any(), request)) => {}
        () = async { tokio::time::sleep(load.length / 2).await; server.process.kill() } => {}
    }
    server.crash().await?;
    let (stored, diverged) = (stored_units(stage, contender, USUAL).await?, Cell::new(0));
    let compare = |request: &Request, reply: &Reply<'_>| {
        let shown = serde_json::from_slice(reply.body).map(|cart| units(&cart)).ok();
        diverged.set(diverged.get() + i64::from(shown != Some(stored[request.number as usize])));
    };
    let every_cart = Load::new(&[server.port], 8, LONGEST).up_to(USUAL.count as u64);
    every_cart.run_and_look(|request| USUAL.read(request.number as usize, request), compare).await;
    Ok(diverged.get())
}

struct Sold {
    figures: Figures,
    /// The orders in MySQL less the stock: above 0 oversold, below 0 unsold.
    excess: i64,
}

/// Twice as many orders as there is stock. With `crash`, an instance is killed first, a third
/// of the way into a rush of 256 buyers.
async fn sell_out(
    stage: &Stage,
    contender: Contender,
    instances: usize,
    crash: bool,
) -> Result<Sold> {
    let (mut servers, ports) = fresh_servers(stage, contender, instances).await?;
    let sku = put_on_sale(&servers[0], contender, STOCK as usize).await?;
    let load = Load::new(&ports, BUYERS, LONGEST).up_to(2 * STOCK as u64);
    if crash {
        let victim = RefCell::new(&mut servers[0]);
        let kill_part_way = |request: &mut Request| {
            if request.number == STOCK as u64 / 3 {
                victim.borrow_mut().process.kill();
            }
            buy(&sku, request);
        };
        // Buyers who wait for the dead instance's work are not waited for.
        let first_part = Load::new(&ports, CONNECTIONS, LONGEST).up_to(STOCK as u64 / 3 + 1);
        let _ = tokio::time::timeout(Duration::from_secs(2), first_part.run(kill_part_way)).await;
        servers[0].crash().await?;
    }
    let figures = load.run(|request| buy(&sku, request)).await;
    let table = if contender.is_some() { "rival_orders" } else { "order_items" };
    Ok(Sold {
        figures,
        excess: stage.number(&format!("SELECT COUNT(*) FROM {table} WHERE sku = '{sku}'")).await?
            - STOCK,
    })
}

fn verdict(excess: i64) -> String {
    match excess {
        0 => "exact".into(),
        1.. => format!("{excess} oversold"),
        _ => format!("{} unsold", -excess),
    }
}

async fn race_sales(
    stage: &Stage,
    options: &Options,
    contenders: &[Contender],
) -> Result<Vec<Bar>> {
    let rush = async |contender: Contender, instances| {
        let (servers, ports) = fresh_servers(stage, contender, instances).await?;
        // More than any design sells in the time, and few enough to be a row or a token each.
        let units = if contender.is_some() { 30_000.0 * options.seconds } else { 1e9 };
        let sku = put_on_sale(&servers[0], contender, units as usize).await?;
        Ok(Load::new(&ports, CONNECTIONS, options.length()).run(|request| buy(&sku, request)).await)
    };
    let on_one = medians(options, contenders, async |contender| rush(contender, 1).await).await?;
    let on_two = medians(options, contenders, async |contender| rush(contender, 2).await).await?;
    table(
        "One SKU, 256 connections",
        &["", "Orders /s, one instance", "p99 ms", "Orders /s, two", "p99 ms", "Gave up"],
    );
    for ((contender, one), two) in contenders.iter().zip(&on_one).zip(&on_two) {
        let gave_up = 100 * (one.failed + two.failed)
            / (one.failed + two.failed + one.succeeded + two.succeeded).max(1);
        let timings =
            [one.rate(), one.millis_at(0.99), two.rate(), two.millis_at(0.99)].map(figure);
        row(
            name(*contender),
            &timings.into_iter().chain([format!("{gave_up}%")]).collect::<Vec<_>>(),
        );
    }

    let columns = [
        "",
        "Orders /s, one instance",
        "p99 ms",
        "Result",
        "Orders /s, two",
        "p99 ms",
        "Result",
        "Two, one killed",
    ];
    table("One SKU, 20 clients with 2,000 orders for a stock of 1,000", &columns);
    let mut bars = Vec::new();
    // The median rate, and the result that was furthest from exact.
    let rounds = async |instances| {
        let sell = async |contender, _| sell_out(stage, contender, instances, false).await;
        let sum_up = |runs: Vec<Sold>| Sold {
            excess: runs
                .iter()
                .map(|sold| sold.excess)
                .max_by_key(|excess| excess.abs())
                .unwrap_or(0),
            ..median_by(runs, |sold| sold.figures.rate())
        };
        anyhow::Ok(interleaved(options, contenders, sell).await?.into_iter().map(sum_up))
    };
    let sales = rounds(1).await?.zip(rounds(2).await?);
    for ((&contender, rush), (one, two)) in contenders.iter().zip(on_one).zip(sales) {
        let crashed = sell_out(stage, contender, 2, true).await?;
        let cells = |sold: &Sold| {
            [
                figure(sold.figures.rate()),
                figure(sold.figures.millis_at(0.99)),
                verdict(sold.excess),
            ]
        };
        row(
            name(contender),
            &[&cells(&one)[..], &cells(&two), &[verdict(crashed.excess)]].concat(),
        );
        let fault = match (one.excess, two.excess, crashed.excess) {
            (1.., ..) => Some("oversells"),
            (_, 1.., _) | (.., 1..) => Some("oversells on two instances"),
            (..=-1, ..) | (_, ..=-1, _) => Some("turns buyers away with stock left"),
            (.., ..=-1) => Some("loses units in a crash"),
            _ => None,
        };
        bars.push(Bar { name: name(contender), value: rush.rate(), fault });
    }
    Ok(bars)
}
