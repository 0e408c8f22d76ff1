//! cartd's long-running work, each beside live traffic.

use std::pin::pin;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{CONNECTIONS, LONGEST, all_succeeded, put_on_sale, warm};
use crate::Options;
use crate::load::Load;
use crate::report::{figure, row, table};
use crate::shop::{self, Carts, PRODUCTS, USUAL};
use crate::stage::{self, Server, Stage};

const LIVE_REQUESTS_PER_SECOND: f64 = 5000.0;
const HOLDS: u64 = 100_000;
const BATCH: u64 = 10_000;
const MOVED_CARTS: usize = 1_000_000;

/// Times `work`, which gives its peak memory, and the slowest second of the mixed traffic beside it.
async fn beside_traffic(
    server: &Server,
    name: &str,
    items: u64,
    work: impl Future<Output = Result<f64>>,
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
    let (worst_millis, megabytes) = tokio::try_join!(traffic, async {
        work.await.inspect(|_| took.set(Some(began.elapsed())))
    })?;
    let seconds = took.get().unwrap_or_default().as_secs_f64();
    row(name, &[seconds, items as f64 / seconds, worst_millis, megabytes].map(figure));
    Ok(())
}

/// Returns its peak memory in MB.
async fn cartd(stage: &Stage, arguments: &[&str]) -> Result<f64> {
    let mut command = tokio::process::Command::from(stage.command(None)?);
    let child = command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (id, mut megabytes) = (child.id().unwrap_or_default(), f64::NAN);
    let mut ended = pin!(child.wait_with_output());
    loop {
        megabytes = stage::peak_megabytes(id).unwrap_or(megabytes);
        if let Ok(output) = tokio::time::timeout(Duration::from_millis(50), &mut ended).await {
            let output = output?;
            ensure!(output.status.success(), "{output:?}");
            return Ok(megabytes);
        }
    }
}

/// Posts a batch, all of which must be applied. Returns the server's peak memory in MB.
async fn apply(server: &Server, list: &str, item: impl Fn(String) -> Value) -> Result<f64> {
    let items: Value = (0..BATCH).map(|n| item(format!("synced-{n}"))).collect();
    let report = server.call("POST", "/admin/batch", json!({list: items})).await?;
    ensure!(report["applied"] == BATCH, "{report:.200}");
    Ok(server.peak_megabytes())
}

async fn sync(server: &Server) -> Result<()> {
    let products = apply(
        server,
        "products",
        |sku| json!({"sku": sku, "name": "Product", "prices": {"USD": 900}}),
    );
    beside_traffic(server, "A batch of 10,000 new products", BATCH, products).await?;
    apply(server, "stock", |sku| json!({"sku": sku, "on_hand": 5})).await?;
    let counts = apply(server, "stock", |sku| json!({"sku": sku, "on_hand": 50}));
    beside_traffic(server, "A batch of 10,000 stock counts", BATCH, counts).await?;
    let deltas = apply(server, "stock", |sku| json!({"sku": sku, "delta": 2}));
    beside_traffic(server, "A batch of 10,000 stock deltas", BATCH, deltas).await?;
    let now = jiff::Timestamp::now();
    let late = apply(server, "stock", |sku| json!({"sku": sku, "on_hand": 40, "counted_at": now}));
    beside_traffic(server, "A batch of 10,000 counts with `counted_at`", BATCH, late).await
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
        &["", "Seconds", "Items /s", "Live p99 ms, worst second", "Peak MB"],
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
            Ok(server.peak_megabytes())
        };
        beside_traffic(&server, "100,000 holds that run out together", HOLDS, released).await?;
    }

    if options.wants("batch") {
        sync(&server).await?;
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
                "posted" => server
                    .call("POST", "/admin/catalog/import", text)
                    .await
                    .map(|_| server.peak_megabytes()),
                _ => {
                    cartd(&stage, &["import", file].into_iter().chain(flag).collect::<Vec<_>>())
                        .await
                }
            }
        };
        beside_traffic(&server, name, rows, import).await?;
    }

    let name = "`cartd import`, 1,000,000 carts of two lines";
    if options.wants(name) {
        // A cart's two rows are a million rows apart.
        let line =
            |n| format!("moved-{},sku-{},1\n", n % MOVED_CARTS, (n + n / MOVED_CARTS) % PRODUCTS);
        std::fs::write(
            stage.path("carts"),
            format!("cart_id,sku,quantity\n{}", (0..2 * MOVED_CARTS).map(line).collect::<String>()),
        )?;
        beside_traffic(&server, name, MOVED_CARTS as u64, cartd(&stage, &["import", "carts"]))
            .await?;
    }
    Ok(())
}
