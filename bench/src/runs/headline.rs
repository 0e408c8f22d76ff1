//! cartd beside the conventional design, as medians of interleaved runs.

use std::cell::Cell;

use anyhow::Result;

use super::{
    CONNECTIONS, RIVAL, all_succeeded, fleet, interleaved, measure, paired_ratio, put_on_sale, warm,
};
use crate::Options;
use crate::load::{Figures, Load, Request};
use crate::report::{figure, median_by, rate_and_latency, row, table, times};
use crate::shop::{self, Carts, PRODUCTS, USUAL, buy};
use crate::stage::{Contender, Server, Stage};

/// No cart is checked out twice, so there must be enough for every round.
const CHECKOUTS_PER_SECOND: f64 = 8000.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Adds,
    KeyedAdds,
    Mixed,
    Reads,
    BareRoute,
    Orders,
    /// Each on one of all the products.
    SpreadOrders,
    /// Of carts that are filled from this many products.
    Checkouts(&'static str, usize),
}

const FEW_SKUS: Work = Work::Checkouts("few", 50);
const MANY_SKUS: Work = Work::Checkouts("many", PRODUCTS);

/// A row's name, its connections, and the work of cartd and of the rival.
type Row = (&'static str, usize, Work, Work);

pub const ROWS: [Row; 11] = [
    ("Adds", CONNECTIONS, Work::Adds, Work::Adds),
    ("Adds with an Idempotency-Key", CONNECTIONS, Work::KeyedAdds, Work::KeyedAdds),
    ("Adds with a key, beside the rival with none", CONNECTIONS, Work::KeyedAdds, Work::Adds),
    ("Adds, 32 connections", 32, Work::Adds, Work::Adds),
    ("Adds, one connection", 1, Work::Adds, Work::Adds),
    ("90% reads, 10% adds", CONNECTIONS, Work::Mixed, Work::Mixed),
    ("Reads", CONNECTIONS, Work::Reads, Work::Reads),
    ("Reads, beside a bare axum route", CONNECTIONS, Work::Reads, Work::BareRoute),
    ("Orders on one SKU", CONNECTIONS, Work::Orders, Work::Orders),
    ("Checkouts of five-line carts, 50 SKUs", CONNECTIONS, FEW_SKUS, FEW_SKUS),
    ("Checkouts of five-line carts, 1,000 SKUs", CONNECTIONS, MANY_SKUS, MANY_SKUS),
];

/// These run a millisecond from MySQL and Redis.
const DISTANT_ROWS: [Row; 2] = [
    ("Adds, 1 ms", CONNECTIONS, Work::Adds, Work::Adds),
    ("Orders on one SKU, 1 ms", CONNECTIONS, Work::Orders, Work::Orders),
];

pub async fn run(options: &Options) -> Result<()> {
    let mut stage = Stage::start(&[]).await?;
    shop::seed_products(&stage, PRODUCTS).await?;

    let columns =
        ["", "cartd /s", "p50 ms", "p99 ms", "MB", "Rival /s", "p50 ms", "p99 ms", "MB", "Ratio"];
    table("cartd and the conventional design", &columns);
    for contender in [None, RIVAL] {
        USUAL.seed(&stage, contender).await?;
    }
    print_rows(&stage, options, &ROWS).await?;
    fleet::move_away(&mut stage)?;
    print_rows(&stage, options, &DISTANT_ROWS).await
}

async fn print_rows(stage: &Stage, options: &Options, rows: &[Row]) -> Result<()> {
    for &(name, connections, ours, theirs) in rows.iter().filter(|(name, ..)| options.wants(name)) {
        let sides = [(None, ours), (RIVAL, theirs)];
        let runs = interleaved(options, &sides, async |(contender, work), round| {
            one_round(stage, options, contender, connections, work, round).await
        })
        .await?;
        let rate = |(figures, _): &(Figures, f64)| figures.rate();
        let ratio = times(paired_ratio(&runs[0], &runs[1], rate));
        let cells = runs.into_iter().flat_map(|runs| {
            let (figures, megabytes) = median_by(runs, rate);
            rate_and_latency(&figures).into_iter().chain([figure(megabytes)])
        });
        row(name, &cells.chain([ratio]).collect::<Vec<_>>());
    }
    Ok(())
}

/// Returns the server's peak memory in MB too.
pub async fn one_round(
    stage: &Stage,
    options: &Options,
    contender: Contender,
    connections: usize,
    work: Work,
    round: usize,
) -> Result<(Figures, f64)> {
    let per_round = (CHECKOUTS_PER_SECOND * options.seconds) as usize;
    let buyers = match work {
        Work::Checkouts(name, products) => {
            Some(Carts { name, count: per_round * usize::from(options.rounds), products, ..USUAL })
        }
        _ => None,
    };
    if let Some(buyers) = buyers.filter(|_| round == 0) {
        buyers.seed(stage, contender).await?;
    }
    stage.settle().await;
    let server = stage.serve(contender).await?;
    let load = Load::new(&[server.port], connections, options.length());
    let figures = match buyers {
        Some(buyers) => check_out(load.up_to(per_round as u64), buyers, round * per_round).await?,
        None => time(&server, contender, &load, work).await?,
    };
    Ok((figures, server.peak_megabytes()))
}

async fn time(server: &Server, contender: Contender, load: &Load, work: Work) -> Result<Figures> {
    warm(server, USUAL).await;
    let sku = put_on_sale(server, contender, 1_000_000_000).await?;
    let make = |request: &mut Request| {
        request.keyed = work == Work::KeyedAdds;
        match work {
            Work::Adds | Work::KeyedAdds => USUAL.add(USUAL.any(), request),
            Work::Mixed => USUAL.mixed(USUAL.any(), request),
            Work::Reads => USUAL.read(USUAL.any(), request),
            Work::BareRoute => request.set("GET", "/healthz", ""),
            Work::SpreadOrders => buy(&format!("sku-{}", rand::random_range(0..PRODUCTS)), request),
            Work::Orders | Work::Checkouts(..) => buy(&sku, request),
        }
    };
    measure(load, make).await
}

async fn check_out(load: Load, buyers: Carts, first: usize) -> Result<Figures> {
    let repeats = Cell::new(0);
    let make = |request: &mut Request| {
        request.set("POST", &(buyers.path(first + request.number as usize) + "/checkout"), "{}")
    };
    let figures = load
        .run_and_look(make, |_, reply| repeats.set(repeats.get() + u64::from(reply.status == 200)))
        .await;
    anyhow::ensure!(repeats.get() == 0, "some carts had been checked out already");
    all_succeeded(figures)
}
