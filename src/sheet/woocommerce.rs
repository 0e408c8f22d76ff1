//! WooCommerce's product export.

use foldhash::HashMap;

use super::cell::Cell;
use super::names::Field;
use super::table::{Row, Table};
use super::{Reading, Sheet, listing, tally, traits, variant};
use crate::shop::catalog::listing::{Listing, Traits};
use crate::values::{Name, Sku};

const SOLD: &[&str] = &["simple", "variation", "downloadable", "virtual"];
const NOT_SOLD: &[&str] = &["variable", "grouped", "external"];

/// What a variable product passes on to its variations.
#[derive(Clone, Default)]
struct Parent {
    name: Option<Name>,
    is_draft: bool,
    holds_stock: bool,
    traits: Option<Reading<Option<Box<Traits>>>>,
}

/// A plain sheet may have a Type column too, so that column alone does not tell.
pub fn wrote(table: &Table) -> bool {
    let columns = &table.columns;
    let has_own_column = [Field::Parent, Field::InStock].iter().any(|field| columns.has(*field));
    let is_typed = |row: Row| is(&row, &["simple", "variable", "variation"]);
    columns.has(Field::Type)
        && (has_own_column && columns.has(Field::Id) || table.rows().take(100).any(is_typed))
}

pub fn read(table: &Table) -> Sheet {
    let mut parents = HashMap::default();
    for row in table.rows().filter(|row| is(row, &["variable"])) {
        let parent = Parent {
            name: name(&row).unwrap_or(None),
            is_draft: listing::on_sale(&row) == Ok(Some(false)),
            holds_stock: row.filled(Field::Stock).is_some(),
            traits: Some(traits::read(&row)),
        };
        let references =
            [listing::sku_or_id(&row).ok(), listing::id(&row).ok()].into_iter().flatten();
        parents.extend(references.map(|reference| (reference, parent.clone())));
    }
    let rows = table.rows().filter(|row| !is(row, NOT_SOLD) || row.check_shape().is_err());
    tally::collect(rows, listing::sku_or_id, |row, sku| {
        let reference = row.filled(Field::Parent).and_then(|cell| cell.sku().ok());
        let parent = reference.and_then(|reference| parents.get(&reference));
        product(row, sku, parent.unwrap_or(&Parent::default()))
    })
}

fn product(row: &Row, sku: Sku, parent: &Parent) -> Reading<Listing> {
    listing::check_type(row, is(row, SOLD))?;
    // Giving each variation the whole of a shared stock would sell it several times over.
    let is_shared = |cell: &Cell| cell.is("parent") || parent.holds_stock && !cell.is_filled();
    if let Some(cell) = row.cell(Field::Stock).filter(is_shared) {
        return Err(cell.refuse("shares the parent's stock: give each variation its own quantity"));
    }
    let name = match name(row)?.or(parent.name.clone()) {
        // With three attributes or more, WooCommerce gives each variation just its parent's name.
        Some(name)
            if is(row, &["variation"])
                && parent.name.as_ref().map_or(!name.contains(" - "), |shared| *shared == name) =>
        {
            let values = variant::options(row)?;
            let values: Vec<_> =
                values.iter().map(|value| unescape(value).replace("\\,", ",")).collect();
            Some(variant::name(name, &values, ", ")?)
        }
        name => name,
    };
    let on_sale = if parent.is_draft { Some(false) } else { listing::on_sale(row)? };
    let mut own = listing::without_name(row, sku)?;
    if let Some(shared) = &parent.traits {
        own.traits = traits::inherit(own.traits, shared)?;
    }
    Ok(Listing { name, on_sale, ..own })
}

fn name(row: &Row) -> Reading<Option<Name>> {
    row.title().map(|cell| Cell { text: &unescape(cell.text), ..cell }.name()).transpose()
}

/// WordPress stores an ampersand as HTML.
fn unescape(text: &str) -> String {
    text.replace("&amp;", "&")
}

/// The Type cell is a list, such as `simple, virtual`, that starts with the type itself.
fn is(row: &Row, types: &[&str]) -> bool {
    let first = row.text(Field::Type).split(',').next().unwrap_or("").trim();
    types.iter().any(|name| first.eq_ignore_ascii_case(name))
}
