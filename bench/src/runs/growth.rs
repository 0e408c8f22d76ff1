//! A large shop beside one a tenth of its size, each with a buffer pool in proportion.

use std::time::Instant;

use anyhow::Result;

use super::{CONNECTIONS, LONGEST, measure, median_ratio, put_on_sale};
use crate::Options;
use crate::load::{Load, Request};
use crate::report::{figure, row, table, times};
use crate::shop::{self, Carts, USUAL, numbers};
use crate::stage::{Server, Stage};

/// About the size of the tables.
const POOL_BYTES_PER_CART: usize = 1000;

struct Shop {
    stage: Stage,
    server: Server,
    carts: Carts,
    rebuild_rate: f64,
}

/// With five lines a cart, and a product and an order for every two carts.
async fn open(count: usize) -> Result<Shop> {
    let pool = format!("--innodb-buffer-pool-size={}", (count * POOL_BYTES_PER_CART).max(16 << 20));
    let stage = Stage::start(&[
        &pool,
        "--innodb-buffer-pool-chunk-size=1M",
        "--loose-innodb-redo-log-capacity=2G",
    ])
    .await?;
    let carts = Carts { count, products: count / 2, ..USUAL };
    shop::seed_products(&stage, carts.products).await?;
    carts.seed(&stage, None).await?;
    let (id, from) =
        ("LPAD(n, 24, '0')", format!("FROM {} numbers ORDER BY n", numbers(count / 2)));
    let orders = format!(
        "INSERT INTO orders (id, status, expires_at, created_at, customer, currency, tax, shipping, balance_used, total)
         SELECT {id}, 'confirmed', NOW(), NOW(), CONCAT('cart-', n), 'USD', 0, 0, 0, 1000 {from};
         INSERT INTO order_items (order_id, position, sku, variant, name, quantity, unit_price, discount, tracked)
         SELECT {id}, 0, CONCAT('sku-', n), '', 'Product', 1, 1000, 0, TRUE {from}"
    );
    stage.seed(&orders).await?;
    stage.seed("TRUNCATE performance_schema.events_statements_summary_by_digest").await?;

    let server = stage.serve(None).await?;
    let began = Instant::now();
    server.call("POST", "/admin/cache/rebuild", "").await?;
    server.until("/admin/cache/rebuild", "state", "done").await?;
    let rebuild_rate = count as f64 / began.elapsed().as_secs_f64();
    // One pass over the products, which an instance that has been up for a while has made.
    let hundred = |first: u64| {
        (0..100).map(|n| format!("sku=sku-{}", first * 100 + n)).collect::<Vec<_>>().join("&")
    };
    let products = Load::new(&[server.port], 16, LONGEST).up_to(carts.products as u64 / 100);
    products
        .run(|request| request.set("GET", &format!("/v1/products?{}", hundred(request.number)), ""))
        .await;
    Ok(Shop { stage, server, carts, rebuild_rate })
}

pub async fn run(options: &Options, carts: usize) -> Result<()> {
    let (small, large) = (open(carts / 10).await?, open(carts).await?);
    table("Growth", &["", &format!("{carts} carts"), "A tenth", "Ratio"]);
    let show = |name, [large, small, ratio]: [f64; 3]| {
        row(name, &[figure(large), figure(small), times(ratio)])
    };
    for (name, make) in
        [("Reads /s", Carts::read as fn(Carts, usize, &mut Request)), ("Adds /s", Carts::add)]
    {
        let rate = async |shop: &Shop| {
            let load = Load::new(&[shop.server.port], CONNECTIONS, options.length());
            Ok(measure(&load, |request| make(shop.carts, shop.carts.any(), request)).await?.rate())
        };
        show(name, median_ratio(options, [&large, &small], rate).await?);
    }
    for (name, [large, small]) in [
        ("Rebuild, carts /s", [large.rebuild_rate, small.rebuild_rate]),
        ("Peak memory of cartd, MB", [&large, &small].map(|shop| shop.server.peak_megabytes())),
    ] {
        show(name, [large, small, large / small]);
    }
    drop(small);
    use_every_statement(&large).await?;
    plans(&large.stage).await
}

async fn use_every_statement(Shop { server, .. }: &Shop) -> Result<()> {
    let sku = put_on_sale(server, None, 1).await?;
    let order = format!(r#"{{"items": [{{"sku": "{sku}", "quantity": 1}}], "hold_seconds": 1}}"#);
    let keyed_order = |request: &mut Request| {
        request.keyed = true;
        request.set("POST", "/v1/orders", &order);
    };
    Load::new(&[server.port], 1, LONGEST).up_to(4).run(keyed_order).await;
    for (method, path, body) in [
        (
            "PUT",
            "/admin/discounts/EACH",
            r#"{"amount_off": {"USD": 1}, "max_uses_per_customer": 1}"#,
        ),
        ("POST", "/admin/balances/gift/adjustments", r#"{"delta": 1, "currency": "USD"}"#),
        ("PUT", "/v1/carts/cart-1/discount", r#"{"code": "each"}"#),
        ("POST", "/v1/carts/cart-1/merge", r#"{"from": "cart-2"}"#),
        ("DELETE", "/v1/carts/cart-3", ""),
        ("GET", "/admin/products?search=nothing&sold_out=true", ""),
        ("GET", "/admin/orders?status=cancelled&sku=sku-1", ""),
        ("GET", "/admin/orders?customer=cart-5", ""),
        ("GET", "/admin/carts?sku=nothing&abandoned=true", ""),
    ] {
        server.call(method, path, body).await?;
    }
    let order = server.call("POST", "/v1/carts/cart-1/checkout", r#"{"balance": "gift"}"#).await?;
    for action in ["confirm", "cancel"] {
        server
            .call(
                "POST",
                &format!("/v1/orders/{}/{action}", order["id"].as_str().unwrap_or_default()),
                "",
            )
            .await?;
    }
    server.call("GET", "/admin/events", "").await?;
    server.call("POST", "/admin/cache/audit", "").await?;
    let audit = server.until("/admin/cache/audit", "state", "done").await?;
    anyhow::ensure!(audit["diverged"] == 0, "{audit}");
    Ok(())
}

/// MySQL's own record of what every statement read shows a bad plan better than EXPLAIN on samples.
async fn plans(stage: &Stage) -> Result<()> {
    let from =
        "FROM performance_schema.events_statements_summary_by_digest WHERE schema_name = 'cartd'";
    let query = format!(
        "SELECT LEFT(digest_text, 70), count_star, sum_rows_examined DIV count_star, max_timer_wait / 1e9 {from} \
         ORDER BY 3 DESC LIMIT 8"
    );
    let kinds = stage.number(&format!("SELECT COUNT(*) {from}")).await?;
    table(
        &format!("Of {kinds} kinds of statement, those that read most"),
        &["", "Runs", "Rows a run", "Slowest, ms"],
    );
    for (text, runs, rows, millis) in stage.rows::<(String, u64, u64, f64)>(&query).await? {
        row(&text.replace('`', ""), &[runs.to_string(), rows.to_string(), figure(millis)]);
    }
    Ok(())
}
