//! Redis Cluster, and what each request costs in each tier.

use std::time::Duration;

use anyhow::Result;
use cartd::local::{Redis, free_port};

use super::{CONNECTIONS, Traffic, measure, median_ratio, put_on_sale, warm};
use crate::Options;
use crate::load::Load;
use crate::report::{figure, row, table, times};
use crate::shop::{self, PRODUCTS, USUAL, buy};
use crate::stage::{Stage, cpu_seconds};

pub async fn run(options: &Options) -> Result<()> {
    let stage = Stage::start(&[]).await?;
    shop::seed_products(&stage, PRODUCTS).await?;
    USUAL.seed(&stage, None).await?;
    costs(&stage, options).await?;

    table("Topologies", &["", "Requests /s", "On one", "Ratio"]);
    let show =
        |name, [many, one, ratio]: [f64; 3]| row(name, &[figure(many), figure(one), times(ratio)]);

    // Each layout has a shop of its own, since one shop's instances must agree on their Redis.
    let mut sharded = Stage::start(&[]).await?;
    shop::seed_products(&sharded, PRODUCTS).await?;
    USUAL.seed(&sharded, None).await?;
    let shards = start_cluster(&sharded).await?;
    sharded
        .settings
        .push(("CARTD_REDIS_URL", format!("redis+cluster://127.0.0.1:{}", shards[0].port)));
    let reads_on = async |stage: &Stage| {
        let server = stage.serve(None).await?;
        server
            .until("/admin/cache", "summary", "On. Redis answers reads, and agrees with MySQL.")
            .await?;
        tokio::time::sleep(Duration::from_millis(300)).await;
        warm(&server, USUAL).await;
        let figures =
            measure(&Load::new(&[server.port], CONNECTIONS, options.length()), |request| {
                USUAL.read(USUAL.any(), request)
            })
            .await?;
        anyhow::ensure!(
            figures.hits > figures.succeeded / 100 * 99,
            "the cache was not on throughout"
        );
        Ok(figures.rate())
    };
    show("Reads, three shards", median_ratio(options, [&sharded, &stage], reads_on).await?);
    Ok(())
}

async fn costs(stage: &Stage, options: &Options) -> Result<()> {
    let server = stage.serve(None).await?;
    warm(&server, USUAL).await;
    let sku = put_on_sale(&server, None, 1_000_000_000).await?;
    let processes = [
        server.process.id(),
        stage.mysql.process.id(),
        stage.redis.process.id(),
        std::process::id(),
    ];
    let load = Load::new(&[server.port], CONNECTIONS, options.length() * 3);
    table(
        "CPU for each request, µs",
        &["", "cartd", "MySQL", "Redis", "Load generator", "Cores busy"],
    );
    let rows: [(&str, Traffic<'_>); 3] = [
        ("Read", &|request| USUAL.read(USUAL.any(), request)),
        ("Add", &|request| USUAL.add(USUAL.any(), request)),
        ("Order", &|request| buy(&sku, request)),
    ];
    for (name, make) in rows {
        stage.settle().await;
        let before = processes.map(cpu_seconds);
        let requests = super::all_succeeded(load.run(make).await)?.succeeded as f64;
        let used: Vec<_> = processes
            .map(cpu_seconds)
            .into_iter()
            .zip(before)
            .map(|(after, before)| after - before)
            .collect();
        let busy = used.iter().sum::<f64>() / load.length.as_secs_f64();
        row(
            name,
            &used
                .iter()
                .map(|seconds| 1e6 * seconds / requests)
                .chain([busy])
                .map(figure)
                .collect::<Vec<_>>(),
        );
    }
    Ok(())
}

async fn start_cluster(stage: &Stage) -> Result<Vec<Redis>> {
    let (mut shards, mut known) = (Vec::new(), Vec::new());
    for (first, last) in [(0, 5460), (5461, 10922), (10923, 16383)] {
        let bus = free_port()?;
        let shard = Redis::start(
            &stage.path(&format!("shard-{first}")),
            &format!("cluster-enabled yes\ncluster-port {bus}"),
            &[],
        )
        .await?;
        let mut connection = redis::Client::open(shard.url())?;
        redis::cmd("CLUSTER").arg(("ADDSLOTSRANGE", first, last)).exec(&mut connection)?;
        for (port, bus) in &known {
            redis::cmd("CLUSTER").arg(("MEET", "127.0.0.1", port, bus)).exec(&mut connection)?;
        }
        known.push((shard.port, bus));
        shards.push(shard);
    }
    Ok(shards)
}
