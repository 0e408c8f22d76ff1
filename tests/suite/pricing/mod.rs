//! Price rules, discounts, shipping and tax.

mod coherence;
mod discounts;
mod examples;
mod nonsense;
mod products;
mod properties;
mod reference;
mod shipping_and_tax;
mod uses;

use crate::harness::*;

impl Api {
    /// Puts something under `/admin`.
    pub async fn set(&self, path: &str, body: Value) -> Value {
        self.put(&format!("/admin/{path}"), body).await.ok()
    }

    pub async fn product(&self, sku: &str, price: i64, mut more: Value) {
        (more["name"], more["prices"]) = (sku.into(), json!({"USD": price}));
        self.set(&format!("products/{sku}"), more).await;
    }

    pub async fn automatic(&self, id: &str, mut discount: Value) {
        discount["trigger"] = "automatic".into();
        self.set(&format!("discounts/{id}"), discount).await;
    }

    pub async fn quote(&self, lines: &[(&str, i64)], context: Value) -> Value {
        self.post("/v1/quotes", with_items(lines, context)).await.ok()
    }

    pub fn act(&self, cart: &str, action: &str, mut fields: Value) -> Call {
        fields["action"] = action.into();
        self.patch(cart, json!([fields]))
    }

    pub fn add_code(&self, cart: &str, code: &str) -> Call {
        self.act(cart, "add_code", json!({"code": code}))
    }

    /// Checks the cart out as it is shown now, and checks that the order has its amounts.
    pub async fn check_out_as_seen(&self, cart: &str) -> Value {
        let seen = self.cart(cart).await;
        let order =
            self.check_out(cart, json!({})).header("if-match", seen.header("etag")).await.is(201);
        let mut items = seen.json["items"].clone();
        items
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|item| item["refunded_quantity"] = 0.into());
        assert_eq!(order["items"], items);
        for field in ["subtotal", "discount", "discounts", "shipping", "shipping_method"]
            .into_iter()
            .chain(["tax", "tax_included", "taxes", "total"])
        {
            assert_eq!(order[field], seen.json[field], "{field}");
        }
        order
    }
}

pub fn with_items(lines: &[(&str, i64)], mut context: Value) -> Value {
    context["items"] =
        lines.iter().map(|(sku, units)| json!({"sku": sku, "quantity": units})).collect();
    context
}

/// One field of each element.
pub fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|element| element[field].clone()).collect()
}

pub fn fields<const N: usize>(object: &Value, names: [&str; N]) -> Value {
    names.iter().map(|name| object[name].clone()).collect()
}

pub fn in_seconds(seconds: f64) -> jiff::Timestamp {
    let time = jiff::Timestamp::now() + jiff::SignedDuration::from_secs_f64(seconds);
    jiff::Timestamp::from_millisecond(time.as_millisecond()).unwrap()
}
