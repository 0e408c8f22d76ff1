//! Reads that wait for a change, on one instance, while another instance makes the changes.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use tokio::net::TcpStream;

use crate::load::{Request, exchange};
use crate::report::{figure, row, table};
use crate::shop::{self, Carts, USUAL};
use crate::stage::{Stage, cpu_seconds};

const WRITES: usize = 500;
const PATIENCE: Duration = Duration::from_secs(60);

/// Follows one cart as a browser tab would, and notes the time of each change that it hears of.
async fn follow(
    port: u16,
    carts: Carts,
    cart: usize,
    heard: &RefCell<Vec<Option<Instant>>>,
) -> Result<()> {
    // Not all at once, or the queue of new connections overflows.
    tokio::time::sleep(Duration::from_micros(200 * cart as u64)).await;
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await?;
    let (mut request, mut buffer) = (Request::default(), Vec::new());
    loop {
        request.set("GET", &carts.path(cart), "");
        match exchange(&mut stream, &request.bytes, &mut buffer).await?.status {
            200 => heard.borrow_mut()[cart] = Some(Instant::now()),
            status => ensure!(status == 304, "a read was answered {status}"),
        }
        let etag = str::from_utf8(&buffer)?
            .lines()
            .find_map(|line| line.strip_prefix("etag: "))
            .context("no ETag")?;
        request.headers = format!("if-none-match: {etag}\r\nprefer: wait=25\r\n");
    }
}

/// Makes a change, and returns how many milliseconds after it was sent each of `carts` heard of it.
async fn delays<T>(
    heard: &RefCell<Vec<Option<Instant>>>,
    carts: std::ops::Range<usize>,
    change: impl Future<Output = Result<T>>,
) -> Result<Vec<f64>> {
    heard.borrow_mut()[carts.clone()].fill(None);
    let began = Instant::now();
    change.await?;
    while heard.borrow()[carts.clone()].contains(&None) {
        ensure!(began.elapsed() < PATIENCE, "a change was never heard of");
        tokio::time::sleep(Duration::from_millis(rand::random_range(1..8))).await;
    }
    Ok(heard.borrow()[carts].iter().flatten().map(|at| (*at - began).as_secs_f64() * 1e3).collect())
}

fn print(name: &str, mut millis: Vec<f64>) {
    millis.sort_by(f64::total_cmp);
    row(
        name,
        &[0.5, 0.99, 1.0].map(|share| figure(millis[((millis.len() - 1) as f64 * share) as usize])),
    );
}

pub async fn run(count: usize) -> Result<()> {
    let mut stage = Stage::start(&[]).await?;
    let carts = Carts { count, ..USUAL };
    shop::seed_products(&stage, carts.products).await?;
    carts.seed(&stage, None).await?;
    stage.settings.push(("CARTD_MAX_CONNECTIONS", (count * 3 / 2).to_string()));
    let (reader, writer) = (stage.serve(None).await?, stage.serve(None).await?);
    reader.until("/admin/cache", "state", "on").await?;
    let megabytes_before = reader.peak_megabytes();
    let heard = &RefCell::new(vec![None; count]);
    let add = async |cart| {
        let path = carts.path(cart) + "/items";
        delays(
            heard,
            cart..cart + 1,
            writer.call("POST", &path, r#"{"sku": "sku-0", "quantity": 1}"#),
        )
        .await
    };
    let measure = async {
        delays(heard, 0..count, async { Ok(()) }).await?;
        tokio::time::sleep(Duration::from_secs(2)).await;
        let before = cpu_seconds(reader.process.id());
        tokio::time::sleep(Duration::from_secs(5)).await;
        let idle_cores = (cpu_seconds(reader.process.id()) - before) / 5.0;
        let idle_megabytes = reader.peak_megabytes();

        table(&format!("{count} reads that wait"), &["", "p50 ms", "p99 ms", "Slowest, ms"]);
        let mut millis = Vec::new();
        for _ in 0..WRITES.min(count) {
            millis.extend(add(rand::random_range(0..count)).await?);
        }
        print("An add on another instance", millis);
        let sale = r#"{"trigger": "automatic", "percent_off": 10}"#;
        print(
            "A discount that changes every cart",
            delays(heard, 0..count, writer.call("PUT", "/admin/discounts/ALL", sale)).await?,
        );
        stage.redis.process.kill();
        let mut millis = Vec::new();
        for cart in 0..3 {
            millis.extend(add(cart).await?);
        }
        print("An add, with Redis gone", millis);
        println!(
            "\nIdle, the instance takes {idle_cores:.3} of a core and {} MB, {} more than before they came.",
            figure(idle_megabytes),
            figure(idle_megabytes - megabytes_before)
        );
        Ok(())
    };
    tokio::select! {
        measured = measure => measured,
        followed = try_join_all((0..count).map(|cart| follow(reader.port, carts, cart, heard))) => followed.map(drop),
    }
}
