//! The tables and columns of each kind of record. A column has the name of its field.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;

use super::fields::Fields;
use super::layout::{Stored, Table, stored};
use crate::ledger::Entity;
use crate::pricing::{
    AutomaticDiscounts, Discount, PriceRule, Product, ShippingMethod, ShippingMethods,
    ShippingRate, TaxRate, TaxZone, TaxZones,
};
use crate::shop::balance::Balance;
use crate::shop::cart::{Cart, Line};
use crate::shop::catalog::{Catalog, WHOLE_LIST};
use crate::shop::discount::{CodeUses, CustomerUses, IssuedCode, Spellings, UseCount};
use crate::shop::job::Job;
use crate::shop::order::limits::{Customer, History, Purchases};
use crate::shop::order::refund::{Refund, RefundedItem};
use crate::shop::order::{Order, OrderLine};
use crate::shop::receipt::Receipt;
use crate::shop::records::{Kind, Record, with_record_kinds};
use crate::shop::stock::{Stock, history::MovedByOrders};
use crate::values::{Code, Price, RuleId, Token};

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
        version, currency, attributes, discount_code, last_order, updated_at, codes,
        destination, shipping_method, customer, customer_group, token_group; abandoned = 0
    } {counter version}
    lines: Line in cart_items (cart_id, sku, variant) {
        attributes, quantity, price_seen, position, own_price
    } [sorted by position]
}

stored! { Stock in stock (sku) {
    on_hand, reserved, recorded_on_hand, counted_at, imported_on_hand;
    backorder, last_movement, sold_since_import = 0
} {counter reserved} }

stored! { Catalog in catalog (id) { revision, reset_revision } }

stored! { CodeUses in discount_uses (code) { uses } }

stored! {
    Order in orders (id) {
        status, expires_at, created_at, cart_id, cart_version, customer, currency, attributes,
        discount_code, tax, shipping, balance_id, balance_used, customer_group, destination,
        discounts, shipping_method, taxes;
        shipping_tax, tax_included, refund_count, refunded, refunded_shipping, refunded_to_balance = 0
    } [derived total] (then with_breakdown)
    lines: OrderLine in order_items (order_id, position) {
        sku, variant, name, attributes, quantity, unit_price, discount, tracked, regular_price,
        details, discounts, tax_rate; tax, gift, refunded_quantity = 0
    }
}

stored! {
    Product in products (sku) {
        name, limit_per_customer, revision, tags, details, tax_class, sells_from;
        withdrawn, grams, digital = 0
    }
    prices: Price in product_prices (sku, currency) { amount }
    price_rules: PriceRule in price_rules (sku, currency, position) {
        amount, starts_at, ends_at, min_quantity, customer_group, imported
    }
}

stored! {
    Discount in discounts (code) {
        percent_off, max_uses, max_uses_per_customer, starts_at, ends_at, withdrawn, revision,
        title, triggered_by, target, decimal_percent_off, gift, products, buy_get, min_subtotal,
        min_quantity, customer_groups, countries, stacks, advertise
    }
    amount_off: Price in discount_amounts (code, currency) { amount }
}

stored! { IssuedCode in issued_codes (code) { discount, order_id } }

stored! { CustomerUses in customer_discount_uses (id) { uses } }

stored! {
    ShippingMethod in shipping_methods (id) { name, countries, free_above, withdrawn, revision }
    rates: ShippingRate in shipping_rates (method_id, position) { currency, amount, up_to_grams }
}

stored! {
    TaxZone in tax_zones (id) { countries, regions, included, shipping, withdrawn, revision }
    rates: TaxRate in tax_rates (zone_id, class) { rate }
}

stored! { Customer in customers (id) { version } }

stored! { Balance in balances (id) { amount, currency, expires_at; frozen = 0 } }

stored! {
    Refund in refunds (id) { order_id, amount, tax, shipping, to_balance, reason, created_at }
    items: RefundedItem in refund_items (refund_id, position) { line, quantity, restock }
}

stored! {
    Job in cache_jobs (kind) {
        state, done, total, diverged, findings, error, started_at, resume_after, carts
    }
}

stored! { Receipt in idempotency_keys (id) { fingerprint, order_id, created, detail } }

/// Makes a list's record from its rows. With no rows there is no record.
fn read_list<T: Stored>(
    mut records: HashMap<Token, Record>,
    id: fn(Token) -> T::Id,
    list: impl Fn(Vec<(T::Id, Arc<T>)>) -> Record,
) -> HashMap<Token, Record> {
    let unreadable = records.values().find(|record| T::from_record(record).is_none()).cloned();
    let all: Vec<_> = std::collections::BTreeMap::from_iter(records.drain())
        .into_iter()
        .filter_map(|(key, record)| Some((id(key), T::from_record(&record)?.clone())))
        .collect();
    records.extend(
        unreadable.or_else(|| (!all.is_empty()).then(|| list(all))).map(|it| (WHOLE_LIST, it)),
    );
    records
}

impl Stored for AutomaticDiscounts {
    fn table() -> Table {
        Table::list::<Discount>("AND p.triggered_by = 'automatic'", |rows| {
            let mut discounts = (table(Kind::Discount).read)(rows);
            // A shop can sell without one discount. Without one tax zone it would charge too little.
            for (_, record) in
                discounts.extract_if(|_, record| Discount::from_record(record).is_none())
            {
                tracing::error!(
                    ?record,
                    "an automatic discount cannot be read, and does not apply"
                );
            }
            read_list(discounts, Code::stored, |all| Self::new(all).into_record())
        })
    }
}

impl Stored for ShippingMethods {
    fn table() -> Table {
        Table::list::<ShippingMethod>("", |rows| {
            read_list((table(Kind::ShippingMethod).read)(rows), RuleId::stored, |all| {
                Self(all).into_record()
            })
        })
    }
}

impl Stored for TaxZones {
    fn table() -> Table {
        Table::list::<TaxZone>("", |rows| {
            read_list((table(Kind::TaxZone).read)(rows), RuleId::stored, |all| {
                Self::new(all).into_record()
            })
        })
    }
}

impl Stored for UseCount {
    fn table() -> Table {
        let select = "SELECT d.code, (SELECT uses FROM discount_uses u WHERE u.code = d.code), \
            (SELECT SUM(delta) FROM discount_use_changes c WHERE c.code = d.code) \
            FROM discounts d FORCE INDEX (PRIMARY) WHERE d.code IN (?)";
        Table::view(select, |rows| {
            let record = |mut row: Fields| {
                (row.text(), Self { counted: row.number(), uncounted: row.number() }.into_record())
            };
            rows.into_iter().map(record).collect()
        })
    }
}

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
