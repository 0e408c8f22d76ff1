//! Products, their stock, and discounts.

use super::{Stored, Table};
use crate::shop::catalog::{Catalog, Product};
use crate::shop::discount::{CodeUses, Discount, Spellings};
use crate::shop::record::Entity;
use crate::shop::stock::Stock;
use crate::shop::values::{Amounts, Code, Currency, Name};
use crate::store::fields::{Fields, Reading};
use crate::store::sql::{Rows, Shape};

impl Stored for Catalog {
    const ROW: &'static Shape =
        &Shape { table: "catalog", key: &["id"], columns: &["revision", "reset_revision"] };

    fn read(row: &mut Fields) -> Reading<Self> {
        Ok(Self { revision: row.number(), reset_revision: row.number() })
    }

    fn write(&self, id: &str, rows: &mut Rows<'_>) {
        rows.push(&[&id, &self.revision, &self.reset_revision]);
    }
}

/// The child rows of a record whose field `$amounts` has an amount for each currency.
macro_rules! amounts_as_children {
    ($table:literal, $id:literal, $amounts:ident) => {
        const CHILDREN: Option<&'static Shape> =
            Some(&Shape { table: $table, key: &[$id, "currency"], columns: &["amount"] });

        fn read_children<'a>(&mut self, rows: impl Iterator<Item = &'a mut Fields>) {
            self.$amounts = rows.map(|row| (Currency::stored(row.text()), row.number())).collect();
        }

        fn write_children(&self, id: &str, before: Option<&Self>, rows: &mut Rows<'_>) {
            for (currency, amount) in self.$amounts.iter() {
                if before.and_then(|before| before.$amounts.get(currency)) != Some(*amount) {
                    rows.push(&[&id, currency, amount]);
                }
            }
        }

        fn delete_children(&self, id: &str, before: &Self, rows: &mut Rows<'_>) {
            for (currency, _) in
                before.$amounts.iter().filter(|(currency, _)| self.$amounts.get(currency).is_none())
            {
                rows.push(&[&id, currency]);
            }
        }
    };
}

impl Stored for Product {
    const ROW: &'static Shape = &Shape {
        table: "products",
        key: &["sku"],
        columns: &["name", "limit_per_customer", "withdrawn", "revision"],
    };

    fn read(row: &mut Fields) -> Reading<Self> {
        Ok(Self {
            name: Name::stored(row.text()),
            limit_per_customer: row.number_or_null(),
            withdrawn: row.flag(),
            revision: row.number(),
            prices: Amounts::default(),
        })
    }

    fn write(&self, id: &str, rows: &mut Rows<'_>) {
        rows.push(&[&id, &self.name, &self.limit_per_customer, &self.withdrawn, &self.revision]);
    }

    amounts_as_children!("product_prices", "sku", prices);
}

impl Stored for Stock {
    const ROW: &'static Shape = &Shape {
        table: "stock",
        key: &["sku"],
        columns: &["on_hand", "reserved", "backorder", "reservations"],
    };

    fn read(row: &mut Fields) -> Reading<Self> {
        Ok(Self {
            on_hand: row.number(),
            reserved: row.number(),
            backorder: row.flag(),
            reservations: row.number(),
        })
    }

    fn write(&self, id: &str, rows: &mut Rows<'_>) {
        rows.push(&[&id, &self.on_hand, &self.reserved, &self.backorder, &self.reservations]);
    }
}

impl Stored for Discount {
    const ROW: &'static Shape = &Shape {
        table: "discounts",
        key: &["code"],
        columns: &[
            "percent_off",
            "max_uses",
            "max_uses_per_customer",
            "starts_at",
            "ends_at",
            "withdrawn",
            "revision",
        ],
    };

    fn read(row: &mut Fields) -> Reading<Self> {
        Ok(Self {
            percent_off: row.number_or_null(),
            max_uses: row.number_or_null(),
            max_uses_per_customer: row.number_or_null(),
            starts_at: row.time_or_null(),
            ends_at: row.time_or_null(),
            withdrawn: row.flag(),
            revision: row.number(),
            amount_off: Amounts::default(),
        })
    }

    fn write(&self, id: &str, rows: &mut Rows<'_>) {
        let Self {
            percent_off,
            max_uses,
            max_uses_per_customer,
            starts_at,
            ends_at,
            withdrawn,
            revision,
            amount_off: _,
        } = self;
        rows.push(&[
            &id,
            percent_off,
            max_uses,
            max_uses_per_customer,
            starts_at,
            ends_at,
            withdrawn,
            revision,
        ]);
    }

    amounts_as_children!("discount_amounts", "code", amount_off);
}

impl Stored for CodeUses {
    const ROW: &'static Shape =
        &Shape { table: "discount_uses", key: &["code"], columns: &["uses"] };

    fn read(row: &mut Fields) -> Reading<Self> {
        Ok(Self(row.number()))
    }

    fn write(&self, id: &str, rows: &mut Rows<'_>) {
        rows.push(&[&id, &self.0]);
    }
}

/// A view of the discounts, which is never locked or written.
pub(super) fn spellings() -> Table {
    Table {
        names: Vec::new(),
        select: "SELECT dotless_code, MIN(code) FROM discounts FORCE INDEX (by_dotless_code) \
             WHERE NOT withdrawn AND dotless_code IN (?) GROUP BY dotless_code"
            .into(),
        select_keys: String::new(),
        read: |rows| {
            let record =
                |mut row: Fields| (row.text(), Spellings(Code::stored(row.text())).into_record());
            rows.into_iter().map(record).collect()
        },
        write: |_, _| {},
    }
}
