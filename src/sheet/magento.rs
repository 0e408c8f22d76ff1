//! Magento's product export.

use foldhash::{HashMap, HashSet};

use super::names::Field;
use super::table::{Row, Table};
use super::{Sheet, listing, tally, traits};
use crate::values::Sku;

const SOLD: &str = "simple|virtual|downloadable";
const NOT_SOLD: &str = "configurable|grouped";

pub fn read(table: &Table) -> Sheet {
    let is_store_view = |row: &Row| row.filled(Field::StoreView).is_some();
    let (mut has_default_row, mut of_disabled_parent) = (HashSet::default(), HashSet::default());
    let mut of_parent = HashMap::default();
    for row in table.rows().filter(|row| !is_store_view(row)) {
        has_default_row.extend(listing::sku(&row));
        // As in `sku=tee-s,size=S|sku=tee-m,size=M`.
        let pairs = row.text(Field::Children).split(['|', ',']);
        let children: Vec<_> =
            pairs.filter_map(|pair| Sku::parse(pair.strip_prefix("sku=")?).ok()).collect();
        if listing::on_sale(&row) == Ok(Some(false)) {
            of_disabled_parent.extend(children.iter().cloned());
        }
        if !children.is_empty() {
            let shared = std::rc::Rc::new(traits::read(&row));
            of_parent.extend(children.into_iter().map(|child| (child, shared.clone())));
        }
    }
    // Magento 1 gives a product's further images and categories rows of their own.
    let is_product = |row: &Row| {
        [Field::Sku, Field::Price, Field::Stock].iter().any(|field| row.filled(*field).is_some())
            && !row.is(Field::Type, NOT_SOLD)
    };
    let rows = table.rows().filter(|row| is_product(row) || row.check_shape().is_err());
    tally::collect(rows, listing::sku, |row, sku| {
        listing::check_type(row, row.is(Field::Type, SOLD))?;
        let mut listing = listing::read(row, sku)?;
        // A store view may translate the name. If its price or status differs, the rows disagree.
        if is_store_view(row) && has_default_row.contains(&listing.sku) {
            (listing.name, listing.traits) = (None, None);
            listing.sales.retain(|(_, sale)| sale.is_some());
        } else if let Some(shared) = of_parent.get(&listing.sku) {
            listing.traits = traits::inherit(listing.traits, shared)?;
        }
        if of_disabled_parent.contains(&listing.sku) {
            listing.on_sale = Some(false);
        }
        Ok(listing)
    })
}
