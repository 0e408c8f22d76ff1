//! Three times the adds that cartd can serve, beside connections that are idle or dribble.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::{CONNECTIONS, measure, warm};
use crate::Options;
use crate::load::{Load, Request};
use crate::report::{figure, row, table};
use crate::shop::{self, PRODUCTS, USUAL};
use crate::stage::Stage;

const IDLERS: usize = 5000;
/// More than cartd lets wait, and with the idlers still inside its cap on connections.
const BUSY: usize = 4800;

/// Every other one sends a byte of a request now and then. Those that cartd closes come back.
async fn idle(port: u16, connections: &Cell<usize>) {
    let mut idlers: Vec<Option<TcpStream>> = (0..IDLERS).map(|_| None).collect();
    loop {
        for (place, idler) in idlers.iter_mut().enumerate() {
            idler.take_if(|stream| {
                stream
                    .try_read(&mut [0; 256])
                    .map_or_else(|error| error.kind() != std::io::ErrorKind::WouldBlock, |_| true)
            });
            match idler {
                Some(stream) if place % 2 == 0 => drop(stream.write_all(b"A").await),
                Some(_) => {}
                None => *idler = TcpStream::connect(("127.0.0.1", port)).await.ok(),
            }
        }
        connections.set(idlers.iter().flatten().count());
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

pub async fn run(options: &Options) -> Result<()> {
    let stage = Stage::start(&[]).await?;
    shop::seed_products(&stage, PRODUCTS).await?;
    USUAL.seed(&stage, None).await?;
    let server = stage.serve(None).await?;
    warm(&server, USUAL).await;
    let add = |request: &mut Request| USUAL.add(USUAL.any(), request);
    let usual = Load::new(&[server.port], CONNECTIONS, options.length());
    let units = async || stage.number("SELECT SUM(quantity) FROM cart_items").await;

    let peak_before = measure(&usual, add).await?.rate();
    let (units_before, idlers) = (units().await?, Cell::new(0));
    let flood = Load {
        rate: Some(3.0 * peak_before),
        ..Load::new(&[server.port], BUSY, options.length() * 20)
    };
    let port = server.port;
    // On a thread of its own, so that it keeps its pace however busy the load generator is.
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let crowd = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            tokio::select! { () = idle(port, &idlers) => {}, _ = stopped => {} }
        });
        std::io::Result::Ok(idlers.get())
    });
    let figures = flood.run(add).await;
    drop(stop);
    let idlers = crowd.await??;
    let difference = units().await? - units_before - figures.succeeded as i64;
    let peak = peak_before.midpoint(measure(&usual, add).await?.rate());

    table("Overload", &["", "Figure"]);
    let offered = (figures.succeeded + figures.failed) as f64 / flood.length.as_secs_f64();
    for (name, value) in [
        ("Adds a second at 256 connections, before and after", figure(peak)),
        ("Adds a second that were sent", figure(offered)),
        ("Adds a second that succeeded", figure(figures.rate())),
        ("Share of the peak", format!("{:.0}%", 100.0 * figures.rate() / peak)),
        ("Idle and dribbling connections at the end", idlers.to_string()),
        ("Peak memory, MB", figure(server.peak_megabytes())),
        ("Units in MySQL, less those acknowledged", difference.to_string()),
    ] {
        row(name, &[value]);
    }
    Ok(())
}
