//! Carts and their lines.

use foldhash::HashMap;

use super::Stored;
use crate::shop::cart::{Cart, Line};
use crate::shop::values::{Code, Currency, OrderId, Sku};
use crate::store::fields::{Fields, Reading};
use crate::store::sql::{Rows, Shape};

impl Stored for Cart {
    const ROW: &'static Shape = &Shape {
        table: "carts",
        key: &["id"],
        columns: &[
            "version",
            "currency",
            "attributes",
            "discount_code",
            "last_order",
            "updated_at",
            "abandoned",
        ],
    };
    const CHILDREN: Option<&'static Shape> = Some(&Shape {
        table: "cart_items",
        key: &["cart_id", "sku", "variant"],
        columns: &["attributes", "quantity", "price_seen", "position"],
    });

    fn read(row: &mut Fields) -> Reading<Self> {
        Ok(Self {
            version: row.number(),
            currency: Currency::stored(row.text()),
            attributes: row.attributes(),
            discount_code: row.text_or_null().map(Code::stored),
            last_order: row.text_or_null().map(OrderId::stored),
            updated_at: row.time(),
            abandoned: row.flag(),
            lines: Vec::new(),
        })
    }

    fn write(&self, id: &str, rows: &mut Rows<'_>) {
        let Self {
            version,
            currency,
            attributes,
            discount_code,
            last_order,
            updated_at,
            abandoned,
            lines: _,
        } = self;
        rows.push(&[
            &id,
            version,
            currency,
            attributes,
            discount_code,
            last_order,
            updated_at,
            abandoned,
        ]);
    }

    fn read_children<'a>(&mut self, rows: impl Iterator<Item = &'a mut Fields>) {
        self.lines.extend(rows.map(|row| Line {
            sku: Sku::stored(row.text()),
            variant: row.text(),
            attributes: row.attributes(),
            quantity: row.number(),
            price_seen: row.number_or_null(),
            position: row.number(),
        }));
        self.lines.sort_unstable_by(|a, b| {
            (a.position, &a.sku, &a.variant).cmp(&(b.position, &b.sku, &b.variant))
        });
    }

    fn write_children(&self, id: &str, before: Option<&Self>, rows: &mut Rows<'_>) {
        for (line, stored) in counterparts(&self.lines, before.map_or(&[], |before| &before.lines))
        {
            if stored != Some(line) {
                let Line { sku, variant, attributes, quantity, price_seen, position } = line;
                rows.push(&[&id, sku, variant, attributes, quantity, price_seen, position]);
            }
        }
    }

    fn delete_children(&self, id: &str, before: &Self, rows: &mut Rows<'_>) {
        for (line, kept) in counterparts(&before.lines, &self.lines) {
            if kept.is_none() {
                rows.push(&[&id, &line.sku, &line.variant]);
            }
        }
    }
}

/// Pairs each of `lines` with the one in `others` that is the same row.
fn counterparts<'a>(
    lines: &'a [Line],
    others: &'a [Line],
) -> impl Iterator<Item = (&'a Line, Option<&'a Line>)> {
    // Lines mostly stay where they were, so the index is seldom built.
    let mut index: Option<HashMap<_, _>> = None;
    lines.iter().enumerate().map(move |(place, line)| {
        let other =
            others.get(place).filter(|other| other.is(&line.sku, &line.variant)).or_else(|| {
                let index = index.get_or_insert_with(|| {
                    others.iter().map(|other| ((&other.sku, &other.variant), other)).collect()
                });
                index.get(&(&line.sku, &line.variant)).copied()
            });
        (line, other)
    })
}
