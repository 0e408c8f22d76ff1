//! The times that the manual promises, measured on an idle shop. The tests allow a busy machine more.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mysql_async::prelude::Queryable;

use super::{LONGEST, put_on_sale};
use crate::Options;
use crate::load::Load;
use crate::report::{figure, median_by, row, table};
use crate::shop::{self, Carts, PRODUCTS, USUAL};
use crate::stage::Stage;

const PROMISES: [(&str, f64); 4] = [
    ("SQL typed by hand shows", 1.0),
    ("A hold that has run out is released", 2.0),
    ("Writes pause when Redis dies", 2.0),
    ("Hits resume when Redis is back", 10.0),
];

pub async fn run(options: &Options) -> Result<()> {
    let mut rounds = Vec::new();
    for _ in 0..options.rounds {
        rounds.push(round().await?);
    }
    table("Promised times, in seconds", &["", "Promised", "Median", "Worst", "Kept"]);
    for (place, (name, promised)) in PROMISES.into_iter().enumerate() {
        let times: Vec<_> = rounds.iter().map(|round| round[place].as_secs_f64()).collect();
        let worst = times.iter().copied().fold(0.0, f64::max);
        let kept = if worst <= promised { "yes" } else { "NO" };
        let median = median_by(times, |time| *time);
        row(name, &[promised.to_string(), figure(median), figure(worst), kept.into()]);
    }
    Ok(())
}

async fn time_until(is_done: impl AsyncFn() -> Result<bool>) -> Result<Duration> {
    let began = Instant::now();
    while !is_done().await? {
        ensure!(began.elapsed() < LONGEST, "it never happened");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    Ok(began.elapsed())
}

/// Each round has a shop of its own, because a second outage has a longer cool-down.
async fn round() -> Result<[Duration; 4]> {
    let mut stage = Stage::start(&[]).await?;
    let carts = Carts { count: 1, ..USUAL };
    shop::seed_products(&stage, PRODUCTS).await?;
    carts.seed(&stage, None).await?;
    let server = stage.serve(None).await?;
    let one_request = Load::new(&[server.port], 1, LONGEST).up_to(1);
    let is_hit = async || Ok(one_request.run(|request| carts.read(0, request)).await.hits == 1);
    time_until(async || {
        Ok(server.call("GET", "/admin/cache", "").await?["binlog"]["following"] == true)
    })
    .await?;
    time_until(is_hit).await?;

    let sku = put_on_sale(&server, None, 5).await?;
    let stock = async || server.call("GET", &format!("/admin/stock/{sku}"), "").await;
    let edit = format!("UPDATE stock SET on_hand = 7 WHERE sku = '{sku}'");
    stage.mysql.connect().await?.query_drop(edit).await?;
    let by_hand = time_until(async || Ok(stock().await?["on_hand"] == 7)).await?;

    let order = format!(r#"{{"items": [{{"sku": "{sku}", "quantity": 1}}], "hold_seconds": 1}}"#);
    // Or every round would meet the timer that looks for lapsed orders at the same point.
    tokio::time::sleep(Duration::from_millis(rand::random_range(0..1000))).await;
    let ordered = Instant::now();
    server.call("POST", "/v1/orders", order).await?;
    time_until(async || Ok(stock().await?["reserved"] == 0)).await?;
    let released = ordered.elapsed().saturating_sub(Duration::from_secs(1));

    stage.redis.process.kill();
    let killed = Instant::now();
    super::all_succeeded(one_request.run(|request| carts.add(0, request)).await)?;
    let paused = killed.elapsed();

    stage.redis.restart().await?;
    Ok([by_hand, released, paused, time_until(is_hit).await?])
}
