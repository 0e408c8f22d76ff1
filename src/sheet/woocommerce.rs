//! WooCommerce's product export.

use foldhash::HashMap;

use super::cell::Cell;
use super::columns::Field;
use super::table::{Row, Table};
use super::{Reading, Sheet, plain, tally};
use crate::shop::listing::Listing;
use crate::shop::values::Sku;

const SOLD: &[&str] = &["simple", "variation", "downloadable", "virtual"];
const NOT_SOLD: &[&str] = &["variable", "grouped", "external"];

/// What a variable product passes on to its variations.
#[derive(Clone, Copy, Default)]
struct Parent {
    is_draft: bool,
    holds_stock: bool,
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
            is_draft: row.read(Field::Published, Cell::published) == Ok(Some(false)),
            holds_stock: row.filled(Field::Stock).is_some(),
        };
        let references = [sku(&row).ok(), id(&row).ok()].into_iter().flatten();
        parents.extend(references.map(|reference| (reference, parent)));
    }
    let rows = table.rows().filter(|row| !is(row, NOT_SOLD) || row.check_shape().is_err());
    tally::collect(rows, sku, |row, sku| {
        let reference = row.filled(Field::Parent).and_then(|cell| cell.sku().ok());
        let parent = reference.and_then(|reference| parents.get(&reference).copied());
        listing(row, sku, parent.unwrap_or_default())
    })
}

fn listing(row: &Row, sku: Sku, parent: Parent) -> Reading<Listing> {
    if let Some(cell) = row.filled(Field::Type).filter(|_| !is(row, SOLD)) {
        return Err(cell.refuse("is not a type that is sold here: make it simple, or remove it"));
    }
    // Giving each variation the whole of a shared stock would sell it several times over.
    let is_shared = |cell: &Cell| cell.is("parent") || parent.holds_stock && !cell.is_filled();
    if let Some(cell) = row.cell(Field::Stock).filter(is_shared) {
        return Err(cell.refuse("shares the parent's stock: give each variation its own quantity"));
    }
    let name = row.read(Field::Name, |cell| {
        // WordPress stores an ampersand in a title as HTML.
        Cell { text: &cell.text.replace("&amp;", "&"), ..cell }.name()
    })?;
    let published = row.read(Field::Published, Cell::published)?;
    let on_sale = if parent.is_draft { Some(false) } else { published };
    Ok(Listing { name, on_sale, ..plain::listing(row, sku)? })
}

/// The Type cell is a list, such as `simple, virtual`, that starts with the type itself.
fn is(row: &Row, types: &[&str]) -> bool {
    let first = row.text(Field::Type).split(',').next().unwrap_or("").trim();
    types.iter().any(|name| first.eq_ignore_ascii_case(name))
}

fn sku(row: &Row) -> Reading<Sku> {
    row.read(Field::Sku, Cell::sku)?.map_or_else(|| id(row), Ok)
}

/// How WooCommerce itself refers to a product that has no SKU.
fn id(row: &Row) -> Reading<Sku> {
    let id =
        row.read(Field::Id, Cell::units)?.ok_or("the row has no SKU and no ID: give it one")?;
    Ok(Sku::parse(&format!("id:{}", id.get()))?)
}
