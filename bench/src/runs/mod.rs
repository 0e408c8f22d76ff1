//! One module for each run that `scripts/bench` offers.

pub mod builds;
mod coordinators;
pub mod fleet;
pub mod growth;
pub mod headline;
pub mod jobs;
pub mod live;
pub mod overload;
pub mod pricing;
pub mod promises;
pub mod race;
pub mod routes;
pub mod topologies;

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::Options;
use crate::load::{Figures, Load, Request};
use crate::report::median_by;
use crate::rival::Design;
use crate::shop::Carts;
use crate::stage::{Contender, Server};

/// Makes each request of a run.
type Traffic<'a> = &'a dyn Fn(&mut Request);

const CONNECTIONS: usize = 256;
const RIVAL: Contender = Some(Design::Conventional);
/// Bounds a run that ends by its count of requests.
const LONGEST: Duration = Duration::from_secs(120);

/// Reads every cart once, which fills the cache.
async fn warm(server: &Server, carts: Carts) {
    let every_cart = Load::new(&[server.port], 32, LONGEST).up_to(carts.count as u64);
    every_cart.run(|request| carts.read(request.number as usize, request)).await;
}

/// A short run that does not count, and then one that does. Every request must succeed.
async fn measure(load: &Load, make: impl Fn(&mut Request)) -> Result<Figures> {
    Load { length: load.length / 5, ..load.clone() }.run(&make).await;
    all_succeeded(load.run(make).await)
}

/// Measures each contender once in each round, so that the machine's drift falls on all alike.
/// Returns the runs of each.
async fn interleaved<C: Copy, T>(
    options: &Options,
    contenders: &[C],
    mut measure: impl AsyncFnMut(C, usize) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let mut runs: Vec<_> = contenders.iter().map(|_| Vec::new()).collect();
    for round in 0..options.rounds.into() {
        for (contender, runs) in contenders.iter().zip(&mut runs) {
            runs.push(measure(*contender, round).await?);
        }
    }
    Ok(runs)
}

/// The median of the ratios of two contenders' rates in each round.
fn paired_ratio<T>(first: &[T], second: &[T], rate: impl Fn(&T) -> f64) -> f64 {
    let ratios = first.iter().zip(second).map(|(first, second)| rate(first) / rate(second));
    median_by(ratios.collect(), |ratio| *ratio)
}

/// The median rates of two contenders, and their paired ratio.
async fn median_ratio<C: Copy>(
    options: &Options,
    contenders: [C; 2],
    rate: impl AsyncFn(C) -> Result<f64>,
) -> Result<[f64; 3]> {
    let runs =
        interleaved(options, &contenders, async |contender, _| rate(contender).await).await?;
    let median = |place: usize| median_by(runs[place].clone(), |rate| *rate);
    Ok([median(0), median(1), paired_ratio(&runs[0], &runs[1], |rate| *rate)])
}

fn all_succeeded(figures: Figures) -> Result<Figures> {
    let Figures { succeeded, refused, failed, .. } = figures;
    ensure!(
        succeeded > 0 && refused + failed == 0,
        "{succeeded} requests succeeded, {refused} were refused and {failed} failed"
    );
    Ok(figures)
}

/// A SKU that nobody has bought yet.
async fn put_on_sale(server: &Server, contender: Contender, units: usize) -> Result<String> {
    let sku = format!("sale-{:08x}", rand::random::<u32>());
    if contender.is_none() {
        server
            .call(
                "PUT",
                &format!("/admin/products/{sku}"),
                r#"{"name": "On sale", "prices": {"USD": 1000}}"#,
            )
            .await?;
    }
    server
        .call("PUT", &format!("/admin/stock/{sku}"), format!(r#"{{"on_hand": {units}}}"#))
        .await?;
    Ok(sku)
}
