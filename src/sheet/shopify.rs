//! Shopify's product and inventory exports.

use compact_str::CompactString;
use foldhash::HashMap;

use super::cell::Cell;
use super::names::{Field, Format, Meaning};
use super::table::{Row, Table};
use super::{Reading, Sheet, Unreadable, listing, tally, traits, variant};
use crate::shop::catalog::listing::{Listing, Traits};
use crate::values::{Name, Sku, digest};

/// Leaves room for a digest within the 255 bytes of a SKU.
const MAX_READABLE_SKU_BYTES: usize = 230;

/// What only the first row of a product states.
struct Product {
    row: u64,
    title: Reading<Option<Name>>,
    on_sale: Reading<Option<bool>>,
    traits: Reading<Option<Box<Traits>>>,
}

pub fn wrote(table: &Table) -> bool {
    let has = |field| table.columns.has(field);
    let has_options = !table.columns.options.is_empty();
    has(Field::Handle) && (has_options || !has(Field::Name) || !has(Field::Sku))
}

fn is_inventory(table: &Table) -> bool {
    let product_fields = [Field::Tracker, Field::Status, Field::Published, Field::Backorder];
    !table.columns.has_price() && !product_fields.iter().any(|field| table.columns.has(*field))
}

/// An inventory export sets no names, and may have a column for each location.
pub fn settle_columns(table: &mut Table) -> Result<(), Unreadable> {
    if !is_inventory(table) {
        return Ok(());
    }
    table.columns.leave_unread(Field::Title);
    table.columns.leave_unread(Field::Name);
    let columns = &table.columns;
    if columns.has_quantity() && columns.location_stocks.is_empty() {
        return Ok(());
    }
    let may_be_location = |index: usize| {
        let heading = &table.header[index];
        let verdict = heading.verdict(Format::Shopify);
        // A location may well be called Warehouse.
        matches!(table.columns.fields[index], None | Some(Field::Location))
            && heading.fields(Format::Shopify).all(|(_, field)| field == Field::Location)
            && matches!(verdict, None | Some(Meaning::Suspect(Field::Stock)))
    };
    let quantities = table.first_cells(may_be_location, |_, cell| cell.is_quantity());
    let columns = &mut table.columns;
    for index in (0..quantities.len()).filter(|index| quantities[*index].is_some()) {
        if columns.index(Field::Location) == Some(index) {
            columns.leave_unread(Field::Location);
        }
        columns.fields[index] = Some(Field::LocationStock);
        columns.location_stocks.push(index);
    }
    columns.location_stocks.sort_unstable();
    if !columns.has_quantity() {
        let reason = "the file has Shopify's Handle column but no prices or quantities: export it \
                      again with all its columns, or say what one is, as in \
                      --column \"Precio=price\"";
        return Err(Unreadable(reason.into()));
    }
    Ok(())
}

pub fn read(table: &Table) -> Sheet {
    if is_inventory(table) {
        tally::collect(table.rows(), sku, listing::read)
    } else {
        read_products(table)
    }
}

fn read_products(table: &Table) -> Sheet {
    let handle = |row: &Row| CompactString::from(row.text(Field::Handle)).to_lowercase();
    let describe = |row: &Row| Product {
        row: row.record.number,
        title: row.title().map(Cell::name).transpose(),
        on_sale: on_sale(row),
        // The rest of the first row is its own variant's.
        traits: traits::read(row).map(|own| {
            let image = row.filled(Field::Image).map(|cell| cell.unescaped().into());
            own.map(|own| Traits { tags: own.tags, image, ..Traits::default() }.into())
        }),
    };
    // A pass of its own, because sorting the sheet moves variants above their first row.
    let mut products = HashMap::default();
    for row in table.rows().filter(|row| row.filled(Field::Handle).is_some()) {
        if row.title().is_some() || on_sale(&row) != Ok(None) {
            products.entry(handle(&row)).or_insert_with(|| describe(&row));
        }
    }
    let is_variant = |row: &Row| {
        let fields = [Field::Sku, Field::Price, Field::Stock];
        fields.iter().any(|field| row.filled(*field).is_some())
            || variant::option_cells(row).next().is_some()
            || products.get(&handle(row)).is_some_and(|first| first.row == row.record.number)
            || row.check_shape().is_err()
    };
    let variants = || table.rows().filter(is_variant);
    let status = |row: &Row| match (on_sale(row)?, products.get(&handle(row))) {
        (None, Some(first)) => first.on_sale.clone(),
        (own, _) => Ok(own),
    };
    // A copy of a product starts as a draft with the same SKUs. It must not affect the original.
    let mut live_handles = HashMap::default();
    if products.values().any(|product| product.on_sale == Ok(Some(false))) {
        let live = variants().filter(|row| status(row) == Ok(Some(true)));
        live_handles.extend(live.filter_map(|row| Some((sku(&row).ok()?, handle(&row)))));
    }
    let is_copy = |row: &Row| {
        status(row) == Ok(Some(false))
            && sku(row)
                .is_ok_and(|sku| live_handles.get(&sku).is_some_and(|live| *live != handle(row)))
    };
    tally::collect(variants().filter(|row| !is_copy(row)), sku, |row, sku| {
        let title = match (row.title(), products.get(&handle(row))) {
            (None, Some(first)) => first.title.clone()?,
            (own, _) => own.map(Cell::name).transpose()?,
        };
        let name = title.map(|title| variant::name(title, &variant::options(row)?, " / "));
        let mut own = listing::without_name(row, sku)?;
        if let Some(first) = products.get(&handle(row)) {
            // A later row's image is the product's second or third, and not this variant's.
            if let Some(traits) =
                own.traits.as_mut().filter(|_| row.filled(Field::VariantImage).is_none())
            {
                traits.image = None;
            }
            own.traits = traits::inherit(own.traits, &first.traits)?;
        }
        Ok(Listing { name: name.transpose()?, on_sale: status(row)?, ..own })
    })
}

/// `Published` is about Shopify's own storefront, so it counts only where there is no status.
fn on_sale(row: &Row) -> Reading<Option<bool>> {
    let cell = row.filled(Field::Status).or_else(|| row.filled(Field::Published));
    cell.map(Cell::on_sale).transpose()
}

/// A made-up SKU depends only on what both exports have, so that they meet in one product.
fn sku(row: &Row) -> Reading<Sku> {
    if let Some(sku) = row.read(Field::Sku, Cell::sku)? {
        return Ok(sku);
    }
    let handle = row.read(Field::Handle, Cell::words)?;
    let mut parts = variant::options(row)?;
    parts.insert(0, handle.ok_or("the row has no SKU and no handle: give it one of them")?);
    // Handles have hyphens but no colons, so `tee` in red stays apart from `tee-red`.
    let mut sku = parts.join(":").to_lowercase().replace(' ', "-");
    if sku.len() > MAX_READABLE_SKU_BYTES {
        let start = &sku[..sku.floor_char_boundary(MAX_READABLE_SKU_BYTES)];
        sku = format!("{start}:{}", digest(&[sku.as_bytes()]));
    }
    Sku::parse(&sku).map_err(|rule| format!("the handle and options do not make a SKU: {rule}"))
}
