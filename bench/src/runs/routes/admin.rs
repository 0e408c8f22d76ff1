//! The operators' routes.

use anyhow::Result;
use serde_json::json;

use super::{Timer, any_sku};
use crate::load::{Load, Request};
use crate::report::{figure, row};
use crate::shop::USUAL;

pub(super) async fn run(timer: &Timer<'_>) -> Result<()> {
    let some = || rand::random_range(1..100);
    let product =
        || (format!("products/{}", any_sku()), json!({"name": "P", "prices": {"USD": some()}}));
    let stock = || (format!("stock/{}/adjustments", any_sku()), json!({"delta": 1}));
    let balance = || {
        (format!("balances/b{}/adjustments", USUAL.any()), json!({"delta": 1, "currency": "USD"}))
    };
    let discount = || (format!("discounts/D{}", USUAL.any()), json!({"percent_off": some()}));
    let shipping = || {
        (
            "shipping-methods/post".into(),
            json!({"name": "Post", "rates": [{"currency": "USD", "amount": some()}]}),
        )
    };
    let tax = || {
        (
            "tax-zones/fr".into(),
            json!({"countries": ["FR"], "included": true, "rates": {"standard": some()}}),
        )
    };
    for (name, method, make) in [
        ("Put a product", "PUT", &product as &dyn Fn() -> (String, serde_json::Value)),
        ("Adjust stock", "POST", &stock),
        ("Adjust a balance", "POST", &balance),
        ("Put a discount", "PUT", &discount),
        ("Put a shipping method", "PUT", &shipping),
        ("Put a tax zone", "PUT", &tax),
    ] {
        let send = |request: &mut Request| {
            let (path, body) = make();
            request.set(method, &format!("/admin/{path}"), &body.to_string());
        };
        timer.time(name, send).await?;
    }

    let few = Load { connections: 4, ..timer.load.clone() };
    for (name, path) in [
        ("List 50 products", "/admin/products"),
        ("Search 1,000 products for two words", "/admin/products?search=red+scarf"),
        ("List 50 orders", "/admin/orders"),
        ("Search 5,000 orders for a SKU", "/admin/orders?sku=none"),
        ("List 50 carts", "/admin/carts"),
        ("Search 5,000 carts for a SKU", "/admin/carts?sku=none"),
        ("List 50 discounts", "/admin/discounts"),
        ("List a SKU's movements", "/admin/stock/sku-1/movements"),
        ("Read 100 events", "/admin/events?after=1000"),
        ("Read the cache's status", "/admin/cache"),
    ] {
        let name = format!("{name}, 4 connections");
        timer.time_with(&name, &few, |request| request.set("GET", path, "")).await?;
    }
    let explain = |request: &mut Request| {
        request.set("POST", "/admin/quotes", &format!(r#"{{"cart":"cart-{}"}}"#, USUAL.any()))
    };
    timer.time_with("Explain a cart's prices, 4 connections", &few, explain).await?;
    let erase = |request: &mut Request| {
        request.set("DELETE", &format!("/admin/customers/many-{}", 50_000 + request.number), "")
    };
    timer.time_with("Erase a customer, 4 connections", &few, erase).await?;
    row(
        "Peak memory so far, MB",
        &[figure(timer.server.peak_megabytes()), String::new(), String::new(), String::new()],
    );
    Ok(())
}
