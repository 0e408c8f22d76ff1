//! Pages of ids for the admin lists.
//!
//! A page looks at a bounded number of rows, so a filter that matches few of them gives short
//! pages and never a slow one.

use super::sql::{Literal, Script};
use super::{Result, Session};
use crate::pricing::Trigger;
use crate::shop::order::Status;
use crate::values::{Code, CustomerId, Sku, Time, Token};

const ROWS_PER_PAGE: usize = 5000;
const MAX_WORDS: usize = 16;

pub enum Filter {
    Products { search: Option<String>, sold_out: Option<bool> },
    Orders { status: Option<Status>, customer: Option<CustomerId>, sku: Option<Sku> },
    Carts { sku: Option<Sku>, updated_since: Option<Time>, abandoned: Option<bool> },
    Discounts { trigger: Option<Trigger> },
    IssuedCodes { discount: Code, used: Option<bool> },
    ShippingMethods {},
    TaxZones {},
}

pub struct Page {
    pub ids: Vec<Token>,
    /// Where the next page starts, or `None` at the end.
    pub next: Option<Token>,
}

fn and_if(script: &mut Script, condition: &'static str, value: &Option<impl Literal>) {
    if let Some(value) = value {
        script.and(" AND ", &[]).and(condition, &[value]);
    }
}

impl Filter {
    /// Selects each id after `after`, and whether it matches.
    fn select(&self, after: Option<&str>) -> Script {
        let mut script = Script::default();
        match self {
            Self::Products { search, sold_out } => {
                script.add("SELECT p.sku, NOT p.withdrawn", &[]);
                let contains = "CONCAT(p.name, ' ', CONVERT(p.sku USING utf8mb4)) COLLATE utf8mb4_unicode_520_ci \
                    LIKE CONVERT(? USING utf8mb4) ESCAPE '!'";
                for word in search.iter().flat_map(|text| text.split_whitespace()).take(MAX_WORDS) {
                    let word = word.replace('!', "!!").replace('%', "!%").replace('_', "!_");
                    and_if(&mut script, contains, &Some(format!("%{word}%")));
                }
                let is_sold_out = "EXISTS (SELECT 1 FROM stock s WHERE s.sku = p.sku AND s.on_hand <= s.reserved AND NOT s.backorder) = ?";
                and_if(&mut script, is_sold_out, sold_out);
                script.and(" FROM products p WHERE TRUE", &[]);
                and_if(&mut script, "p.sku > ?", &after);
                script.and(" ORDER BY p.sku", &[]);
            }
            Self::Orders { status, customer, sku } => {
                script.add("SELECT o.id, TRUE", &[]);
                and_if(&mut script, "o.status = ?", status);
                and_if(
                    &mut script,
                    "EXISTS (SELECT 1 FROM order_items i WHERE i.order_id = o.id AND i.sku = ?)",
                    sku,
                );
                script.and(" FROM orders o WHERE TRUE", &[]);
                and_if(
                    &mut script,
                    "o.customer_key = ?",
                    &customer.as_ref().map(CustomerId::canonical),
                );
                and_if(&mut script, "o.id < ?", &after);
                script.and(" ORDER BY o.id DESC", &[]);
            }
            Self::Carts { sku, updated_since, abandoned } => {
                script.add("SELECT c.id, TRUE", &[]);
                and_if(&mut script, "c.updated_at >= ?", updated_since);
                and_if(&mut script, "c.abandoned = ?", abandoned);
                and_if(
                    &mut script,
                    "EXISTS (SELECT 1 FROM cart_items i WHERE i.cart_id = c.id AND i.sku = ?)",
                    sku,
                );
                script.and(" FROM carts c WHERE TRUE", &[]);
                and_if(&mut script, "c.id > ?", &after);
                script.and(" ORDER BY c.id", &[]);
            }
            Self::Discounts { trigger } => {
                script.add("SELECT code, TRUE FROM discounts WHERE NOT withdrawn", &[]);
                and_if(&mut script, "triggered_by = ?", trigger);
                and_if(&mut script, "code > ?", &after);
                script.and(" ORDER BY code", &[]);
            }
            Self::IssuedCodes { discount, used } => {
                script.add("SELECT code, TRUE", &[]);
                and_if(&mut script, "(order_id IS NOT NULL) = ?", used);
                script.and(
                    " FROM issued_codes FORCE INDEX (by_discount) WHERE discount = ?",
                    &[discount],
                );
                and_if(&mut script, "code > ?", &after);
                script.and(" ORDER BY code", &[]);
            }
            Self::ShippingMethods {} | Self::TaxZones {} => {
                let table = if matches!(self, Self::TaxZones {}) {
                    "tax_zones"
                } else {
                    "shipping_methods"
                };
                script
                    .add("SELECT id, NOT withdrawn FROM ", &[])
                    .and(table, &[])
                    .and(" WHERE TRUE", &[]);
                and_if(&mut script, "id > ?", &after);
                script.and(" ORDER BY id", &[]);
            }
        }
        script
    }
}

impl Session {
    pub async fn page(
        &mut self,
        filter: &Filter,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page> {
        let mut page = Page { ids: Vec::new(), next: after.map(Into::into) };
        // Most pages are filled by the first look.
        for rows_wanted in [limit + 1, ROWS_PER_PAGE] {
            let mut select = filter.select(page.next.as_deref());
            select.and(" LIMIT ?", &[&rows_wanted]);
            let rows = self.rows(select).await?;
            let at_end = rows.len() < rows_wanted;
            for mut row in rows {
                if page.ids.len() == limit {
                    return Ok(page);
                }
                let id = row.text();
                page.ids.extend(row.flag().then(|| id.clone()));
                page.next = Some(id);
            }
            if at_end {
                return Ok(Page { next: None, ..page });
            }
        }
        Ok(page)
    }
}
