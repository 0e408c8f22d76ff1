//! The tables and columns of each kind of record. A column has the name of its field.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::fields::Fields;
use super::layout::{Stored, Table, stored};
use super::sql::{Script, Shape};
use crate::ledger::Entity;
use crate::pricing::Discount;
use crate::shop::balance::{Balance, Movement};
use crate::shop::cart::{Cart, Line};
use crate::shop::catalog::{Catalog, CodeUses, Product, Spellings};
use crate::shop::job::Job;
use crate::shop::order::{Customer, Order, OrderLine, Purchase, Purchases};
use crate::shop::receipt::Receipt;
use crate::shop::records::Kind;
use crate::shop::records::with_record_kinds;
use crate::shop::stock::Stock;
use crate::values::{Code, OrderId, Price, Sku};

pub fn table(kind: Kind) -> &'static Table {
    macro_rules! each_table {
        ($($home:ident { $($name:ident by $id:ty, shared: $sharing:literal;)* })*) => {
            vec![$($($name::table(),)*)*]
        };
    }
    static TABLES: LazyLock<Vec<Table>> = LazyLock::new(|| with_record_kinds!(each_table));
    &TABLES[kind as usize]
}

stored! {
    Cart in carts (id) {
        version, currency, attributes, discount_code, last_order, updated_at, abandoned
    }
    lines: Line in cart_items (cart_id, sku, variant) {
        attributes, quantity, price_seen, position
    } [sorted by position]
}

stored! { Stock in stock (sku) { on_hand, reserved, backorder } }

stored! { Catalog in catalog (id) { revision, reset_revision } }

stored! { CodeUses in discount_uses (code) { uses } }

stored! {
    Order in orders (id) {
        status, expires_at, created_at, cart_id, cart_version, customer, currency, attributes,
        discount_code, tax, shipping, balance_id, balance_used, total
    }
    lines: OrderLine in order_items (order_id, position) {
        sku, variant, name, attributes, quantity, unit_price, discount, tracked
    }
}

stored! {
    Product in products (sku) { name, limit_per_customer, withdrawn, revision }
    prices: Price in product_prices (sku, currency) { amount }
}

stored! {
    Discount in discounts (code) {
        percent_off, max_uses, max_uses_per_customer, starts_at, ends_at, withdrawn, revision
    }
    amount_off: Price in discount_amounts (code, currency) { amount }
}

stored! { Customer in customers (id) {} }

stored! { Balance in balances (id) { amount, currency } }

stored! {
    Job in cache_jobs (kind) {
        state, done, total, diverged, findings, error, started_at, resume_after, carts
    }
}

stored! { Receipt in idempotency_keys (id) { fingerprint, order_id, created } }

impl Stored for Spellings {
    fn table() -> Table {
        let select = "SELECT dotless_code, MIN(code) FROM discounts FORCE INDEX (by_dotless_code) \
            WHERE NOT withdrawn AND dotless_code IN (?) GROUP BY dotless_code";
        Table::view(select, |rows| {
            let record =
                |mut row: Fields| (row.text(), Self(Code::stored(row.text())).into_record());
            rows.into_iter().map(record).collect()
        })
    }
}

impl Stored for Purchases {
    fn table() -> Table {
        let select = "SELECT o.customer_key, o.id, o.discount_code, i.sku, i.quantity \
            FROM orders o FORCE INDEX (by_customer_key) STRAIGHT_JOIN order_items i ON i.order_id = o.id \
            WHERE o.status IN ('pending', 'confirmed') AND o.customer_key IN (?)";
        Table::view(select, |rows| {
            let mut by_customer = HashMap::<_, Vec<_>>::default();
            for mut row in rows {
                by_customer.entry(row.text()).or_default().push(Purchase {
                    order: OrderId::stored(row.text()),
                    discount_code: row.text_or_null().map(Code::stored),
                    sku: Sku::stored(row.text()),
                    quantity: row.number(),
                });
            }
            by_customer.into_iter().map(|(id, all)| (id, Self(all).into_record())).collect()
        })
    }
}

pub fn add_movements<'a>(script: &mut Script, movements: impl Iterator<Item = &'a Movement>) {
    const MOVEMENTS: &Shape = &Shape {
        table: "balance_movements",
        key: &[],
        columns: &["balance_id", "delta", "order_id"],
    };
    script.insert(MOVEMENTS).each(movements, |rows, Movement { balance, delta, order }| {
        rows.push(&[balance, delta, order])
    });
}
