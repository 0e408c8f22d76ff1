//! A plain sheet, in which variants may leave their name to their product's first row.

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};

use super::names::Field;
use super::table::{Row, Table};
use super::{Reading, Sheet, listing, tally, traits, variant};
use crate::shop::catalog::listing::Traits;
use crate::values::Name;

/// The columns by which a variant may refer to its product.
const REFERENCES: [Field; 3] = [Field::Parent, Field::Handle, Field::Id];

/// A row that has a name.
#[derive(Clone)]
struct First {
    row: u64,
    /// `None` for a draft, whose variants must not be put on sale.
    name: Option<Name>,
    traits: Reading<Option<Box<Traits>>>,
}

pub fn read(table: &Table) -> Sheet {
    let firsts = first_rows(table);
    let has_variants: HashSet<_> = firsts.values().map(|first| first.row).collect();
    tally::collect(table.rows(), listing::sku, |row, sku| {
        let mut listing = listing::read(row, sku)?;
        let with_options = |name| variant::name(name, &variant::options(row)?, " / ");
        if let Some(first) = firsts.get(&row.record.number) {
            listing.name_if_new = first.name.clone().map(with_options).transpose()?;
            listing.traits = traits::inherit(listing.traits, &first.traits)?;
        } else if has_variants.contains(&row.record.number) {
            listing.name = listing.name.map(with_options).transpose()?;
        }
        Ok(listing)
    })
}

/// The first row of each variant that has no name, by the variant's row.
fn first_rows(table: &Table) -> HashMap<u64, First> {
    let columns = &table.columns;
    let mut firsts = HashMap::default();
    let has_names = columns.has(Field::Name) || columns.has(Field::Title);
    let has_references = REFERENCES.iter().any(|field| columns.has(*field));
    let may_have_variants = has_names && (has_references || !columns.options.is_empty());
    if !may_have_variants || table.rows().all(|row| row.title().is_some()) {
        return firsts;
    }
    let describe = |row: &Row| {
        let name = row.title()?.name().ok().filter(|_| listing::on_sale(row) != Ok(Some(false)));
        Some(First { row: row.record.number, name, traits: traits::read(row) })
    };
    let mut referred = HashMap::default();
    for row in table.rows().filter(|_| has_references) {
        let Some(first) = describe(&row) else { continue };
        for cell in REFERENCES.iter().chain(&[Field::Sku]).filter_map(|field| row.filled(*field)) {
            referred.entry(CompactString::from(cell.text)).or_insert_with(|| first.clone());
        }
    }
    let mut above = None;
    for row in table.rows() {
        if row.title().is_some() {
            above = describe(&row);
            continue;
        }
        let first = match REFERENCES.iter().find_map(|field| row.filled(*field)) {
            Some(reference) => referred.get(reference.text),
            None => variant::option_cells(&row).next().and(above.as_ref()),
        };
        firsts.extend(first.map(|first| (row.record.number, first.clone())));
    }
    firsts
}
