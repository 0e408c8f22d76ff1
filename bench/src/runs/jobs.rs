//! cartd's long-running work, each beside live traffic.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{CONNECTIONS, LONGEST, all_succeeded, put_on_sale, warm};
use crate::Options;
use crate::load::Load;
use crate::report::{figure, row, table};
use crate::shop::{self, Carts, PRODUCTS, USUAL};
use crate::stage::{Server, Stage};

const LIVE_REQUESTS_PER_SECOND: f64 = 5000.0;
const HOLDS: u64 = 100_000;

/// Times `work`, and the slowest second of the mixed traffic that runs beside it.
async fn beside_traffic(
    server: &Server,
    name: &str,
    items: u64,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let (began, took) = (Instant::now(), std::cell::Cell::new(None));
    let second = Load {
        rate: Some(LIVE_REQUESTS_PER_SECOND),
        ..Load::new(&[server.port], CONNECTIONS, Duration::from_secs(1))
    };
    let traffic = async {
        let mut worst_millis: f64 = 0.0;
        while took.get().is_none() {
            let figures =
                all_succeeded(second.run(|request| USUAL.mixed(USUAL.any(), request)).await)?;
            worst_millis = worst_millis.max(figures.millis_at(0.99));
        }
        Ok(worst_millis)
    };
    let (worst_millis, ()) =
        tokio::try_join!(traffic, async { work.await.map(|()| took.set(Some(began.elapsed()))) })?;
    let seconds = took.get().unwrap_or_default().as_secs_f64();
    row(name, &[seconds, items as f64 / seconds, worst_millis].map(figure));
    Ok(())
}

async fn cartd(stage: &Stage, arguments: &[&str]) -> Result<()> {
    let output =
        tokio::process::Command::from(stage.command(None)?).args(arguments).output().await?;
    ensure!(output.status.success(), "{output:?}");
    Ok(())
}

pub async fn run(options: &Options) -> Result<()> {
    const MANY: Carts = Carts { name: "many", count: 100_000, ..USUAL };
    let stage = Stage::start(&["--innodb-buffer-pool-size=1G"]).await?;
    shop::seed_products(&stage, PRODUCTS).await?;
    USUAL.seed(&stage, None).await?;
    MANY.seed(&stage, None).await?;
    let server = stage.serve(None).await?;
    warm(&server, USUAL).await;
    table(
        "Beside 5,000 live requests a second",
        &["", "Seconds", "Items /s", "Live p99 ms, worst second"],
    );
    for job in ["rebuild", "audit"].into_iter().filter(|job| options.wants(job)) {
        let (name, carts) =
            (format!("`cartd cache {job}`, 102,000 carts"), (USUAL.count + MANY.count) as u64);
        beside_traffic(&server, &name, carts, cartd(&stage, &["cache", job])).await?;
    }

    if options.wants("holds") {
        let sku = put_on_sale(&server, None, HOLDS as usize).await?;
        let load = Load::new(&[server.port], CONNECTIONS, LONGEST).up_to(HOLDS);
        all_succeeded(load.run(|request| shop::buy(&sku, request)).await)?;
        stage.seed("UPDATE orders SET expires_at = UTC_TIMESTAMP()").await?;
        let released = async {
            while server.call("GET", &format!("/admin/stock/{sku}"), "").await?["reserved"] != 0 {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            Ok(())
        };
        beside_traffic(&server, "100,000 holds that run out together", HOLDS, released).await?;
    }

    let imports = [
        ("`cartd import --dry-run`, 100,000 rows", "small", 100_000, Some("--dry-run")),
        ("`cartd import`, 100,000 new rows", "small", 100_000, None),
        ("`cartd import`, the same again", "small", 100_000, None),
        ("The import endpoint, 100,000 new rows", "posted", 100_000, None),
        ("`cartd import`, 1,000,000 new rows", "large", 1_000_000, None),
    ];
    for (name, file, rows, flag) in imports.into_iter().filter(|(name, ..)| options.wants(name)) {
        let line = |n| format!("{file}-{n},Imported product {n},{}.50,{}\n", n % 90, n % 500);
        let text = format!("sku,name,price,stock\n{}", (0..rows).map(line).collect::<String>());
        std::fs::write(stage.path(file), &text)?;
        let import = async {
            match file {
                "posted" => server.call("POST", "/admin/catalog/import", text).await.map(drop),
                _ => {
                    cartd(&stage, &["import", file].into_iter().chain(flag).collect::<Vec<_>>())
                        .await
                }
            }
        };
        beside_traffic(&server, name, rows, import).await?;
    }
    Ok(())
}
