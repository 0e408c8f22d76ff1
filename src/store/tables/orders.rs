//! Orders, the customers who place them, and the balances that they spend.

use super::{Stored, Table};
use crate::shop::balance::{Balance, Movement};
use crate::shop::customer::{Customer, Purchase, Purchases};
use crate::shop::order::{Order, OrderLine, Status, Terms};
use crate::shop::record::Entity;
use crate::shop::values::{BalanceId, CartId, Code, Currency, CustomerId, Name, OrderId, Sku};
use crate::store::fields::{Fields, Reading};
use crate::store::sql::{Rows, Script, Shape};

impl Stored for Order {
    const ROW: &'static Shape = &Shape {
        table: "orders",
        key: &["id"],
        columns: &[
            "status",
            "expires_at",
            "created_at",
            "cart_id",
            "cart_version",
            "customer",
            "currency",
            "attributes",
            "discount_code",
            "tax",
            "shipping",
            "balance_id",
            "balance_used",
            "receipt",
            "total",
        ],
    };
    const CHILDREN: Option<&'static Shape> = Some(&Shape {
        table: "order_items",
        key: &["order_id", "position"],
        columns: &[
            "sku",
            "variant",
            "name",
            "attributes",
            "quantity",
            "unit_price",
            "discount",
            "tracked",
        ],
    });

    fn read(row: &mut Fields) -> Reading<Self> {
        Ok(Self {
            status: row.choice(&Status::ALL, Status::as_str)?,
            expires_at: row.time(),
            created_at: row.time(),
            cart: row.text_or_null().map(CartId::stored).zip(row.number_or_null()),
            terms: Terms {
                customer: row.text_or_null().map(CustomerId::stored),
                currency: Currency::stored(row.text()),
                attributes: row.attributes(),
                discount_code: row.text_or_null().map(Code::stored),
                tax: row.number(),
                shipping: row.number(),
                balance: row.text_or_null().map(BalanceId::stored),
                lines: Vec::new(),
            },
            balance_used: row.number(),
            receipt: row.text_or_null(),
            tracked: Vec::new(),
        })
    }

    fn write(&self, id: &str, rows: &mut Rows<'_>) {
        let Terms {
            customer,
            currency,
            attributes,
            discount_code,
            tax,
            shipping,
            balance,
            lines: _,
        } = &self.terms;
        let (cart_id, cart_version) = self.cart.as_ref().map(|(id, version)| (id, version)).unzip();
        rows.push(&[
            &id,
            &self.status.as_str(),
            &self.expires_at,
            &self.created_at,
            &cart_id,
            &cart_version,
            customer,
            currency,
            attributes,
            discount_code,
            tax,
            shipping,
            balance,
            &self.balance_used,
            &self.receipt,
            &self.terms.total(),
        ]);
    }

    fn read_children<'a>(&mut self, rows: impl Iterator<Item = &'a mut Fields>) {
        for row in rows {
            // The rows come in the order of their positions, which is all that those are for.
            row.number();
            self.terms.lines.push(OrderLine {
                sku: Sku::stored(row.text()),
                variant: row.text(),
                name: Name::stored(row.text()),
                attributes: row.attributes(),
                quantity: row.number(),
                unit_price: row.number(),
                discount: row.number(),
            });
            self.tracked.push(row.flag());
        }
    }

    fn write_children(&self, id: &str, before: Option<&Self>, rows: &mut Rows<'_>) {
        if before.is_some_and(|before| before.tracked == self.tracked) {
            return;
        }
        for (position, (line, tracked)) in self.terms.lines.iter().zip(&self.tracked).enumerate() {
            let OrderLine { sku, variant, name, attributes, quantity, unit_price, discount } = line;
            rows.push(&[
                &id, &position, sku, variant, name, attributes, quantity, unit_price, discount,
                tracked,
            ]);
        }
    }
}

impl Stored for Customer {
    const ROW: &'static Shape = &Shape { table: "customers", key: &["id"], columns: &[] };

    fn read(_: &mut Fields) -> Reading<Self> {
        Ok(Self)
    }

    fn write(&self, id: &str, rows: &mut Rows<'_>) {
        rows.push(&[&id]);
    }
}

/// A view of the orders, which is never locked or written.
pub(super) fn purchases() -> Table {
    Table {
        names: Vec::new(),
        select: "SELECT o.customer_key, o.id, o.discount_code, i.sku, i.quantity \
             FROM orders o FORCE INDEX (by_customer_key) STRAIGHT_JOIN order_items i ON i.order_id = o.id \
             WHERE o.status IN ('pending', 'confirmed') AND o.customer_key IN (?)"
                .into(),
        select_keys: String::new(),
        read: |rows| {
            let mut by_customer = foldhash::HashMap::<_, Vec<_>>::default();
            for mut row in rows {
                by_customer.entry(row.text()).or_default().push(Purchase {
                    order: OrderId::stored(row.text()),
                    discount_code: row.text_or_null().map(Code::stored),
                    sku: Sku::stored(row.text()),
                    quantity: row.number(),
                });
            }
            by_customer.into_iter().map(|(id, all)| (id, Purchases(all).into_record())).collect()
        },
        write: |_, _| {},
    }
}

impl Stored for Balance {
    const ROW: &'static Shape =
        &Shape { table: "balances", key: &["id"], columns: &["amount", "currency"] };

    fn read(row: &mut Fields) -> Reading<Self> {
        Ok(Self { amount: row.number(), currency: Currency::stored(row.text()) })
    }

    fn write(&self, id: &str, rows: &mut Rows<'_>) {
        rows.push(&[&id, &self.amount, &self.currency]);
    }
}

pub fn add_movements(script: &mut Script, movements: &[Movement]) {
    const MOVEMENTS: &Shape = &Shape {
        table: "balance_movements",
        key: &[],
        columns: &["balance_id", "delta", "order_id"],
    };
    script.insert(MOVEMENTS).each(movements, |rows, Movement { balance, delta, order }| {
        rows.push(&[balance, delta, order])
    });
}
