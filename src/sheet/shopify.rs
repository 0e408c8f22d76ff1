//! Shopify's product and inventory exports.

use compact_str::CompactString;
use foldhash::HashMap;

use super::cell::Cell;
use super::columns::Field;
use super::table::{Row, Table};
use super::{Reading, Sheet, Unreadable, plain, tally};
use crate::shop::listing::{ListedStock, Listing};
use crate::shop::values::{Name, Sku, Units, digest};

const OPTIONS: [Field; 3] = [Field::Option1, Field::Option2, Field::Option3];
/// How the columns of an inventory export start that are not named after a location.
const NOT_LOCATIONS: &str = "option1|option2|option3|option|variant|hs|coo|image|barcode|bin|cost|\
                             weight|total|incoming|unavailable|committed";
/// Leaves room for a digest within the 255 bytes of a SKU.
const MAX_READABLE_SKU_BYTES: usize = 230;

/// What only the first row of a product states.
struct Product {
    row: u64,
    title: Reading<Option<Name>>,
    on_sale: Reading<Option<bool>>,
}

pub fn wrote(table: &Table) -> bool {
    let has = |field| table.columns.has(field);
    has(Field::Handle) && (has(Field::Option1) || !has(Field::Name) || !has(Field::Sku))
}

pub fn read(table: &Table) -> Result<Sheet, Unreadable> {
    let product_fields = [Field::Tracker, Field::Status, Field::Published, Field::Backorder];
    if table.columns.has_price() || product_fields.iter().any(|field| table.columns.has(*field)) {
        Ok(read_products(table))
    } else {
        read_inventory(table)
    }
}

fn read_products(table: &Table) -> Sheet {
    let handle = |row: &Row| CompactString::from(row.text(Field::Handle)).to_lowercase();
    let describe = |row: &Row| Product {
        row: row.record.number,
        title: row.title().map(Cell::name).transpose(),
        on_sale: on_sale(row),
    };
    // A pass of its own, because sorting the sheet moves variants above their first row.
    let mut products = HashMap::default();
    for row in table.rows().filter(|row| row.filled(Field::Handle).is_some()) {
        if row.title().is_some() || on_sale(&row) != Ok(None) {
            products.entry(handle(&row)).or_insert_with(|| describe(&row));
        }
    }
    let is_variant = |row: &Row| {
        let fields = [Field::Sku, Field::Price, Field::Stock, Field::Option1];
        fields.iter().any(|field| row.filled(*field).is_some())
            || products.get(&handle(row)).is_some_and(|first| first.row == row.record.number)
            || row.check_shape().is_err()
    };
    tally::collect(table.rows().filter(is_variant), sku, |row, sku| {
        let own = describe(row);
        let first = products.get(&handle(row)).unwrap_or(&own);
        let title = own.title.clone()?.or(first.title.clone()?);
        Ok(Listing {
            name: title.map(|title| variant_name(row, title)).transpose()?,
            on_sale: own.on_sale.clone()?.or(first.on_sale.clone()?),
            ..plain::listing(row, sku)?
        })
    })
}

/// `Published` is about Shopify's own storefront, so it counts only where there is no status.
fn on_sale(row: &Row) -> Reading<Option<bool>> {
    let cell = row.filled(Field::Status).or_else(|| row.filled(Field::Published));
    cell.map(Cell::on_sale).transpose()
}

fn read_inventory(table: &Table) -> Result<Sheet, Unreadable> {
    let has = |field| table.columns.has(field);
    if has(Field::Stock) || has(Field::NewStock) {
        return Ok(tally::collect(table.rows(), sku, plain::listing));
    }
    let locations = location_columns(table);
    if locations.is_empty() {
        let reason = "the file has Shopify's Handle column but no prices or quantities: export \
                      it again with all its columns";
        return Err(Unreadable(reason.into()));
    }
    Ok(tally::collect(table.rows(), sku, |row, sku| {
        let mut stock = None;
        for cell in locations.iter().filter_map(|at| row.at(*at)).filter(Cell::is_filled) {
            stock = Some(Units::new(stock.map_or(0, Units::get) + cell.units()?.get())?);
        }
        let stock = stock.map_or(ListedStock::NotStated, ListedStock::OnHand);
        Ok(Listing { stock, ..plain::listing(row, sku)? })
    }))
}

/// The columns with a name of the shop's own and a quantity somewhere below it.
fn location_columns(table: &Table) -> Vec<usize> {
    let columns = &table.columns;
    // A location may well be called Warehouse.
    let mut candidates: Vec<_> =
        columns.unknown.iter().copied().chain(columns.index(Field::Location)).collect();
    candidates.retain(|index| {
        let first_word = columns.names[*index].split([' ', '_']).next().unwrap_or("");
        !NOT_LOCATIONS.split('|').any(|word| first_word.eq_ignore_ascii_case(word))
    });
    let mut locations = Vec::new();
    for row in table.rows() {
        let has_quantity = |index: &mut usize| row.at(*index).is_some_and(Cell::is_quantity);
        locations.extend(candidates.extract_if(.., has_quantity));
        if candidates.is_empty() {
            break;
        }
    }
    locations
}

fn options(row: &Row) -> Reading<Vec<String>> {
    let cells = OPTIONS.iter().filter_map(|field| row.filled(*field));
    let bare = cells.map(|cell| Cell { text: cell.unescaped(), ..cell });
    bare.filter(|cell| !cell.is("default title")).map(Cell::words).collect()
}

fn variant_name(row: &Row, title: Name) -> Reading<Name> {
    let options = options(row)?;
    if options.is_empty() {
        return Ok(title);
    }
    Name::parse(&format!("{title} - {}", options.join(" / ")))
        .map_err(|rule| format!("the title and options do not make a name: {rule}"))
}

/// A made-up SKU depends only on what both exports have, so that they meet in one product.
fn sku(row: &Row) -> Reading<Sku> {
    if let Some(sku) = row.read(Field::Sku, Cell::sku)? {
        return Ok(sku);
    }
    let handle = row.read(Field::Handle, Cell::words)?;
    let mut parts = options(row)?;
    parts.insert(0, handle.ok_or("the row has no SKU and no handle: give it one of them")?);
    // Handles have hyphens but no colons, so `tee` in red stays apart from `tee-red`.
    let mut sku = parts.join(":").to_lowercase().replace(' ', "-");
    if sku.len() > MAX_READABLE_SKU_BYTES {
        let start = &sku[..sku.floor_char_boundary(MAX_READABLE_SKU_BYTES)];
        sku = format!("{start}:{}", digest(&[sku.as_bytes()]));
    }
    Sku::parse(&sku).map_err(|rule| format!("the handle and options do not make a SKU: {rule}"))
}
