//! This build of cartd beside other builds of it, on one instance, to see what a change costs.

use std::cell::RefCell;
use std::path::PathBuf;

use anyhow::Result;

use super::{CONNECTIONS, all_succeeded, fleet, headline, interleaved, paired_ratio};
use crate::Options;
use crate::load::{Load, Reply, Request};
use crate::report::{figure, median_by, row, table, times};
use crate::shop::{self, PRODUCTS, USUAL};
use crate::stage::Stage;

pub async fn run(options: &Options, others: Vec<PathBuf>) -> Result<()> {
    let names: Vec<_> = others.iter().map(|path| format!("To {}", path.display())).collect();
    let columns = ["", "This build /s"].into_iter().chain(names.iter().map(String::as_str));
    table("Builds", &columns.collect::<Vec<_>>());
    // Each has a MySQL of its own, because their schemas may differ.
    let mut stages = Vec::new();
    for program in [Stage::this_build()?].into_iter().chain(others) {
        let stage = Stage::start_with(program.canonicalize()?, fleet::MYSQL_OPTIONS).await?;
        fleet::seed(&stage).await?;
        USUAL.seed(&stage, None).await?;
        stages.push(stage);
    }

    let own_work = headline::ROWS.into_iter().filter(|(.., ours, theirs)| ours == theirs);
    for (name, connections, work, _) in own_work.filter(|(name, ..)| options.wants(name)) {
        compare(options, name, &stages, async |stage, round| {
            Ok(headline::one_round(stage, options, None, connections, work, round).await?.0.rate())
        })
        .await?;
    }
    if options.wants("Confirmations") {
        compare(options, "Confirmations", &stages, async |stage, _| confirm(stage, options).await)
            .await?;
    }
    for stage in &mut stages {
        fleet::move_away(stage)?;
    }
    for (name, work) in fleet::ROWS.map(|(name, work)| (format!("{name}, 1 ms"), work)) {
        if options.wants(&name) {
            compare(options, &name, &stages, async |stage, _| {
                let figures = fleet::one_round(stage, options, None, 1, work).await?;
                Ok(work.orders_per_second(&figures))
            })
            .await?;
        }
    }
    Ok(())
}

/// Places orders over all the products, and then times their confirmation.
async fn confirm(stage: &Stage, options: &Options) -> Result<f64> {
    stage.settle().await;
    let (server, paths) = (stage.serve(None).await?, RefCell::new(Vec::new()));
    let load = Load::new(&[server.port], CONNECTIONS, options.length());
    let buy = |request: &mut Request| {
        shop::buy(&format!("sku-{}", rand::random_range(0..PRODUCTS)), request)
    };
    let note = |_: &Request, reply: &Reply| {
        let order: serde_json::Value = serde_json::from_slice(reply.body).unwrap_or_default();
        paths
            .borrow_mut()
            .extend(order["id"].as_str().map(|id| format!("/v1/orders/{id}/confirm")));
    };
    all_succeeded(load.run_and_look(buy, note).await)?;
    let paths = paths.into_inner();
    let confirm = |request: &mut Request| request.set("POST", &paths[request.number as usize], "");
    Ok(all_succeeded(load.up_to(paths.len() as u64).run(confirm).await)?.rate())
}

async fn compare(
    options: &Options,
    name: &str,
    stages: &[Stage],
    rate: impl AsyncFn(&Stage, usize) -> Result<f64>,
) -> Result<()> {
    let runs = interleaved(options, &stages.iter().collect::<Vec<_>>(), rate).await?;
    let ratios = runs[1..].iter().map(|other| times(paired_ratio(&runs[0], other, |rate| *rate)));
    let own = figure(median_by(runs[0].clone(), |rate| *rate));
    row(name, &[own].into_iter().chain(ratios).collect::<Vec<_>>());
    Ok(())
}
