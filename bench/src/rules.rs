//! The promotions, shipping and tax of a busy shop.

use anyhow::Result;
use serde_json::{Value, json};

use crate::stage::Stage;

const COLLECTIONS: usize = 100;
const BRANDS: usize = 37;

/// Each product is in one collection and of one brand.
pub fn tags(product: usize) -> [String; 2] {
    [format!("collection-{}", product % COLLECTIONS), format!("brand-{}", product % BRANDS)]
}

/// One in 50 is for the whole shop. The others select a collection, a brand or ten SKUs.
pub fn discount(n: usize, products: usize) -> Value {
    let mut discount = match n % 7 {
        0 | 1 => json!({"target": "items", "percent_off": 5 + n % 30}),
        2 => json!({"target": "items", "amount_off": {"USD": 50 + n % 200}, "min_quantity": 2}),
        3 => {
            json!({"target": "items", "percent_off": 100, "buy": {"quantity": 2 + n % 3}, "get": {"quantity": 1}})
        }
        4 => json!({"percent_off": 1 + n % 10, "stacks": true}),
        5 => {
            json!({"amount_off": {"USD": 100 + n}, "min_subtotal": {"USD": 2000 + 10 * n}, "advertise": n.is_multiple_of(5)})
        }
        _ => {
            json!({"target": "shipping", "percent_off": 10 + n % 50, "min_subtotal": {"USD": 1500}})
        }
    };
    discount["products"] = match n % 50 {
        0 => Value::Null,
        1..30 => json!({"tags": [tags(n * 13)[0]]}),
        30..36 => json!({"tags": [tags(n)[1]], "except_on_sale": true}),
        _ => {
            json!({"skus": Vec::from_iter((0..10).map(|k| format!("sku-{}", (n * 31 + k * 97) % products)))})
        }
    };
    (discount["trigger"], discount["title"]) =
        ("automatic".into(), format!("Promotion {n}").into());
    discount
}

pub async fn put_discounts(
    stage: &Stage,
    prefix: &str,
    discounts: impl Iterator<Item = Value>,
) -> Result<()> {
    let server = stage.serve(None).await?;
    for (n, discount) in discounts.enumerate() {
        server.call("PUT", &format!("/admin/discounts/{prefix}-{n}"), discount).await?;
    }
    Ok(())
}

/// Tags and weighs every product, puts a tenth on sale and a fifth at the reduced rate, and adds two
/// shipping methods and German VAT.
pub async fn put_shipping_and_tax(stage: &Stage) -> Result<()> {
    let number = "SUBSTRING(sku, 5)";
    stage
        .seed(&format!(
            r#"UPDATE products SET grams = 250, tax_class = IF({number} % 5 = 0, 'reduced', NULL),
                 tags = CONCAT('["brand-', {number} % {BRANDS}, '","collection-', {number} % {COLLECTIONS}, '"]')
               WHERE sku LIKE 'sku-%';
               INSERT INTO price_rules (sku, currency, amount, ends_at)
               SELECT sku, 'USD', 800, '2999-01-01' FROM products WHERE sku LIKE 'sku-%3'"#
        ))
        .await?;
    let server = stage.serve(None).await?;
    let rates = |light: i64| json!([{"currency": "USD", "amount": light, "up_to_grams": 2000}, {"currency": "USD", "amount": 2 * light}]);
    for (path, rule) in [
        (
            "shipping-methods/post",
            json!({"name": "Post", "countries": ["DE"], "rates": rates(495), "free_above": {"USD": 10000}}),
        ),
        (
            "shipping-methods/express",
            json!({"name": "Express", "countries": ["DE"], "rates": rates(995)}),
        ),
        (
            "tax-zones/de",
            json!({"countries": ["DE"], "included": true, "rates": {"standard": 19, "reduced": 7}}),
        ),
    ] {
        server.call("PUT", &format!("/admin/{path}"), rule).await?;
    }
    Ok(())
}
