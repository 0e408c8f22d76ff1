//! Every route of cartd, on small and large inputs.

mod admin;

use std::cell::RefCell;

use anyhow::{Context, Result};
use cartd::{shop::cart::line_id, values::Sku};
use serde_json::{Value, json};

use super::{
    CONNECTIONS, LONGEST, Traffic, all_succeeded, measure, median_ratio, put_on_sale, warm,
};
use crate::Options;
use crate::load::{Figures, Load, Reply, Request};
use crate::report::{rate_and_latency, row, table, times};
use crate::shop::{self, Carts, PRODUCTS, USUAL, buy};
use crate::stage::{Server, Stage};

const JWT_SECRET: &str = "jwt-secret-for-the-benchmarks-0123456789";

/// Far more carts than an instance remembers renderings of.
const MANY: Carts = Carts { name: "many", count: 100_000, ..USUAL };
const SIZES: [Carts; 3] = [
    Carts { name: "one", lines: 1, ..USUAL },
    Carts { name: "fifty", count: 2000, lines: 50, ..USUAL },
    Carts { name: "full", count: 400, lines: 500, ..USUAL },
];

struct Timer<'a> {
    options: &'a Options,
    server: &'a Server,
    load: Load,
}

impl Timer<'_> {
    fn show(name: &str, figures: &Figures) {
        let hits = format!("{:.1}%", 100.0 * figures.hits as f64 / figures.succeeded.max(1) as f64);
        row(
            name,
            &[
                &rate_and_latency(figures)[..],
                &[if figures.hits > 0 { hits } else { String::new() }],
            ]
            .concat(),
        );
    }

    async fn time(&self, name: &str, make: impl Fn(&mut Request)) -> Result<()> {
        self.time_with(name, &self.load, make).await
    }

    async fn time_with(&self, name: &str, load: &Load, make: impl Fn(&mut Request)) -> Result<()> {
        if self.options.wants(name) {
            Self::show(name, &measure(load, make).await.with_context(|| name.to_owned())?);
        }
        Ok(())
    }

    /// For requests that can be made once each. Returns the `id` of each answer.
    async fn once_each(
        &self,
        name: &str,
        count: usize,
        make: impl Fn(usize, &mut Request),
    ) -> Result<Vec<String>> {
        let ids = RefCell::new(Vec::new());
        // An order's JSON starts with its id.
        let note_id = |_: &Request, reply: &Reply<'_>| {
            ids.borrow_mut()
                .extend(reply.body.get(7..31).map(|id| String::from_utf8_lossy(id).into()))
        };
        if self.options.wants(name) && count > 0 {
            let load = Load { length: LONGEST, ..self.load.clone() }.up_to(count as u64);
            let figures =
                load.run_and_look(|request| make(request.number as usize, request), note_id).await;
            Self::show(name, &all_succeeded(figures).with_context(|| name.to_owned())?);
        }
        Ok(ids.into_inner())
    }
}

pub async fn run(options: &Options) -> Result<()> {
    let mut stage = Stage::start(&["--innodb-buffer-pool-size=1G"]).await?;
    let jwts = [
        ("CARTD_JWT_SECRET", JWT_SECRET),
        ("CARTD_JWT_ISSUER", "shop"),
        ("CARTD_JWT_AUDIENCE", "cartd"),
    ];
    let guests = [("CARTD_GUEST_SECRET", JWT_SECRET), ("CARTD_SHOPPER_RATE", "1000000")];
    stage.settings.extend(jwts.into_iter().chain(guests).map(|(name, value)| (name, value.into())));
    shop::seed_products(&stage, PRODUCTS).await?;
    for carts in [USUAL, MANY].into_iter().chain(SIZES) {
        carts.seed(&stage, None).await?;
    }
    let server = stage.serve(None).await?;
    let timer = Timer {
        options,
        server: &server,
        load: Load::new(&[server.port], CONNECTIONS, options.length()),
    };
    server.call("PUT", "/admin/discounts/TEN", json!({"percent_off": 10})).await?;

    let columns = ["", "Requests /s", "p50 ms", "p99 ms", "Hits"];
    table("Reads", &columns);
    reads(&timer).await?;
    table("Beside cached reads", &["", "Ratio"]);
    beside_reads(&timer).await?;
    table("Cart writes", &columns);
    cart_writes(&timer).await?;
    table("Orders", &columns);
    orders(&timer).await?;
    table("Admin", &columns);
    admin::run(&timer).await?;

    table("With Redis down", &columns);
    stage.redis.process.kill();
    server.call("POST", "/v1/carts/after/items", json!({"sku": "sku-0", "quantity": 1})).await?;
    timer.time("Read, Redis down", |request| USUAL.read(USUAL.any(), request)).await?;
    timer.time("Add, Redis down", |request| USUAL.add(USUAL.any(), request)).await
}

async fn reads(timer: &Timer<'_>) -> Result<()> {
    timer
        .once_each("Read, cold cache", MANY.count, |cart, request| MANY.read(cart, request))
        .await?;
    timer.time("Read, 100,000 carts", |request| MANY.read(MANY.any(), request)).await?;
    for carts in [USUAL].into_iter().chain(SIZES) {
        warm(timer.server, carts).await;
        timer
            .time(&format!("Read, {}-line carts", carts.lines), |request| {
                carts.read(carts.any(), request)
            })
            .await?;
    }
    timer
        .time("Read a product", |request| {
            request.set("GET", &format!("/v1/products/{}", any_sku()), "")
        })
        .await?;
    let twenty = || (0..20).map(|_| format!("sku={}", any_sku())).collect::<Vec<_>>().join("&");
    timer
        .time("Read 20 products", |request| {
            request.set("GET", &format!("/v1/products?{}", twenty()), "")
        })
        .await?;

    for carts in [USUAL, SIZES[2]] {
        let quote = |cart| {
            let item = |line| json!({"sku": carts.sku(cart, line), "quantity": 1});
            json!({"items": Vec::from_iter((0..carts.lines).map(item))}).to_string()
        };
        let quotes: Vec<_> = (0..carts.count).map(quote).collect();
        let name = format!("Quote {} lines", carts.lines);
        timer
            .time(&name, |request| request.set("POST", "/v1/quotes", &quotes[carts.any()]))
            .await?;
    }

    let at = |rate| Load { rate: Some(rate), ..timer.load.clone() };
    timer
        .time_with("Reads at a fixed 10,000 a second", &at(10_000.0), |request| {
            USUAL.read(USUAL.any(), request)
        })
        .await?;
    timer
        .time_with("Adds at a fixed 5,000 a second", &at(5000.0), |request| {
            USUAL.add(USUAL.any(), request)
        })
        .await?;
    let one_in_500 = |request: &mut Request| {
        if request.number % 501 == 250 { USUAL.add(0, request) } else { USUAL.read(0, request) }
    };
    timer.time_with("One cart, 5,000 reads and 10 adds a second", &at(5010.0), one_in_500).await
}

fn any_sku() -> String {
    format!("sku-{}", rand::random_range(0..PRODUCTS))
}

async fn beside_reads(timer: &Timer<'_>) -> Result<()> {
    let key = jsonwebtoken::EncodingKey::from_secret(JWT_SECRET.as_bytes())?;
    let expiry = jsonwebtoken::get_current_timestamp() + 3600;
    let claims = |cart| json!({"sub": format!("{}-{cart}", USUAL.name), "iss": "shop", "aud": "cartd", "exp": expiry});
    let tokens =
        (0..USUAL.count).map(|cart| jsonwebtoken::encode(&Default::default(), &claims(cart), &key));
    let tokens = tokens.collect::<Result<Vec<_>, _>>()?;
    let sold_out = put_on_sale(timer.server, None, 1000).await?;
    timer.load.clone().up_to(1001).run(|request| buy(&sold_out, request)).await;

    let with_token = |request: &mut Request| {
        let cart = USUAL.any();
        request.token.get_or_insert_default().clone_from(&tokens[cart]);
        USUAL.read(cart, request);
    };
    let refused = |keyed, request: &mut Request| {
        request.keyed = keyed;
        buy(&sold_out, request);
    };
    let rows: [(&str, Traffic<'_>); 3] = [
        ("Reads with a shopper's JWT", &with_token),
        ("Sold-out refusals", &|request| refused(false, request)),
        ("Sold-out refusals, with an Idempotency-Key", &|request| refused(true, request)),
    ];
    for (name, make) in rows.into_iter().filter(|(name, _)| timer.options.wants(name)) {
        let rate = async |traffic| match traffic {
            Some(make) => Ok(timer.load.run(make).await.answer_rate()),
            None => {
                Ok(measure(&timer.load, |request| USUAL.read(USUAL.any(), request)).await?.rate())
            }
        };
        row(name, &[times(median_ratio(timer.options, [Some(make), None], rate).await?[2])]);
    }
    Ok(())
}

async fn cart_writes(timer: &Timer<'_>) -> Result<()> {
    for carts in [USUAL].into_iter().chain(SIZES) {
        timer
            .time(&format!("Add, {}-line carts", carts.lines), |request| {
                carts.add(carts.any(), request)
            })
            .await?;
    }
    timer.time("Add, 100,000 carts", |request| MANY.add(MANY.any(), request)).await?;
    // Cart n gets about 1/n of the traffic of the first.
    let skewed = || (USUAL.count as f64).powf(rand::random()) as usize - 1;
    timer.time("Add, skewed", |request| USUAL.add(skewed(), request)).await?;
    let keyed = |request: &mut Request| {
        request.keyed = true;
        USUAL.add(USUAL.any(), request);
    };
    timer.time("Add, with an Idempotency-Key", keyed).await?;
    let first_add = |request: &mut Request| {
        request.set(
            "POST",
            &format!("/v1/carts/new-{}/items", rand::random::<u64>()),
            r#"{"sku":"sku-0","quantity":1}"#,
        );
    };
    timer.time("Add to a new cart", first_add).await?;

    let first_line = async |cart| -> Result<Value> {
        Ok(timer.server.call("GET", &USUAL.path(cart), "").await?["items"][0]["id"].take())
    };
    let mut lines = Vec::new();
    for cart in 0..PRODUCTS {
        lines.push(first_line(cart).await?.as_str().context("no line")?.to_owned());
    }
    // The carts' lines repeat after as many carts as there are products.
    let line = |carts: Carts, cart: usize| {
        format!("{}/items/{}", carts.path(cart), lines[cart % PRODUCTS])
    };
    let some = || rand::random_range(1..1000);
    timer
        .time("Set a quantity", |request| {
            request.set("PUT", &line(USUAL, USUAL.any()), &format!(r#"{{"quantity":{}}}"#, some()))
        })
        .await?;
    let patch = |request: &mut Request| {
        let cart = USUAL.any();
        let add = json!({"action": "add", "sku": USUAL.sku(cart, 1), "quantity": 1});
        let actions = json!({"actions": [add, {"action": "set_attributes", "attributes": {"note": some().to_string()}}]});
        request.set("PATCH", &USUAL.path(cart), &actions.to_string());
    };
    timer.time("Patch, two actions", patch).await?;

    let (some_carts, at) = (20_000, |cart: usize, rest: &str| MANY.path(cart) + rest);
    timer
        .once_each("Discount: apply", some_carts, |cart, request| {
            request.set("PUT", &at(cart, "/discount"), r#"{"code":"ten"}"#)
        })
        .await?;
    timer
        .time("Discount: read", |request| MANY.read(rand::random_range(0..USUAL.count), request))
        .await?;
    timer
        .time("Discount: add", |request| MANY.add(rand::random_range(0..USUAL.count), request))
        .await?;
    timer
        .once_each("Discount: remove", some_carts, |cart, request| {
            request.set("DELETE", &at(cart, "/discount"), "")
        })
        .await?;
    timer
        .once_each("Remove a line", some_carts, |cart, request| {
            request.set("DELETE", &line(MANY, cart), "")
        })
        .await?;
    let from = |cart: usize| format!(r#"{{"from":"many-{}"}}"#, cart + some_carts + 1);
    timer
        .once_each("Merge five lines", some_carts / 2, |cart, request| {
            request.set("POST", &at(cart, "/merge"), &from(cart))
        })
        .await?;
    timer
        .once_each("Clear five lines", some_carts / 2, |cart, request| {
            request.set("DELETE", &at(cart + 60_000, "/items"), "")
        })
        .await?;
    timer
        .once_each("Erase", some_carts / 2, |cart, request| {
            request.set("DELETE", &at(cart + 40_000, ""), "")
        })
        .await?;
    // The first hundred are left for the checkouts.
    let full = SIZES[2];
    timer
        .once_each("Merge 500 lines", 100, |cart, request| {
            let from = format!(r#"{{"from":"{}-{}"}}"#, full.name, cart + 200);
            request.set("POST", &(full.path(cart + 100) + "-new/merge"), &from)
        })
        .await?;
    timer
        .once_each("Patch, 500 adds", 100, |cart, request| {
            let add =
                |line| json!({"action": "add", "sku": full.sku(cart + 100, line), "quantity": 1});
            let actions = json!({"actions": (0..full.lines).map(add).collect::<Vec<_>>()});
            request.set("PATCH", &full.path(cart + 100), &actions.to_string())
        })
        .await?;
    timer
        .once_each("Clear 500 lines", 100, |cart, request| {
            request.set("DELETE", &(full.path(cart + 300) + "/items"), "")
        })
        .await?;
    timer.time("Start a guest cart", |request| request.set("POST", "/v1/guest-carts", "")).await
}

async fn orders(timer: &Timer<'_>) -> Result<()> {
    let mut from_carts = Vec::new();
    for (carts, first, count) in
        [(MANY, 50_000, 10_000), (SIZES[0], 0, 2000), (SIZES[1], 0, 1000), (SIZES[2], 0, 100)]
    {
        let check_out = |cart, request: &mut Request| {
            request.set("POST", &(carts.path(first + cart) + "/checkout"), "")
        };
        from_carts.push(
            timer
                .once_each(
                    &format!("Order: check out, {}-line carts", carts.lines),
                    count,
                    check_out,
                )
                .await?,
        );
    }
    let sku = put_on_sale(timer.server, None, 1_000_000_000).await?;
    let bought = timer.once_each("Order: buy now", 30_000, |_, request| buy(&sku, request)).await?;
    let with_everything = |_, request: &mut Request| {
        request.keyed = true;
        let order = json!({"customer": rand::random::<u32>().to_string(), "items": [{"sku": sku, "quantity": 1}], "discount_code": "EACH"});
        request.set("POST", "/v1/orders", &order.to_string());
    };
    timer
        .server
        .call(
            "PUT",
            "/admin/discounts/EACH",
            json!({"percent_off": 10, "max_uses_per_customer": 9}),
        )
        .await?;
    timer
        .once_each(
            "Order: buy now, with a key and a code for each customer",
            20_000,
            with_everything,
        )
        .await?;
    let returned =
        json!({"line_id": line_id(&Sku::stored(&*sku), ""), "quantity": 1, "restock": true});
    let refund = &*json!({"items": [returned]}).to_string();
    let (five_lines, full) = (&from_carts[0], &from_carts[3]);
    for (name, method, action, body, ids) in [
        ("Order: read", "GET", "", "", &bought),
        ("Order: extend", "POST", "/extend", "", &bought),
        ("Order: confirm", "POST", "/confirm", "", &bought),
        ("Order: refund", "POST", "/refunds", refund, &bought),
        ("Order: cancel", "POST", "/cancel", "", &bought),
        ("Order: confirm, 5-line carts", "POST", "/confirm", "", five_lines),
        ("Order: confirm, 500-line carts", "POST", "/confirm", "", full),
        ("Order: cancel, 500-line carts", "POST", "/cancel", "", full),
    ] {
        timer
            .once_each(name, ids.len(), |order, request| {
                request.set(method, &format!("/v1/orders/{}{action}", ids[order]), body)
            })
            .await?;
    }
    Ok(())
}
