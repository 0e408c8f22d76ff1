//! Reads a file of products, stock or carts, as shops export it and as people save it.

mod bigcommerce;
mod carts;
mod cell;
mod columns;
mod date;
mod heading;
mod listing;
mod magento;
mod names;
mod number;
mod plain;
mod price;
mod records;
mod shopify;
mod stock;
mod table;
mod tally;
mod traits;
mod unread;
mod variant;
mod woocommerce;

#[cfg(test)]
mod tests;

use serde::Serialize;
use utoipa::ToSchema;

pub use self::carts::{CartFile, CartPart, HEAD_BYTES, has_carts, read_carts};
pub use self::heading::ColumnChoice;
use self::names::Format;
use self::table::Table;
pub use self::unread::ColumnUse;
use crate::shop::catalog::listing::Listing;
use crate::values::Currency;

/// The largest file that is read.
pub const MAX_BYTES: usize = 1 << 30;

/// Bounds the memory that a file of very short rows can take.
const MAX_ROWS: usize = 5_000_000;

/// A value, or why its row is left out.
type Reading<T> = Result<T, String>;

/// A row that was left out.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[schema(as = ImportProblem)]
pub struct Problem {
    /// As a spreadsheet numbers it.
    pub row: u64,
    pub message: String,
}

#[derive(Debug, Default)]
pub struct Sheet {
    /// One for each SKU, with the row that it came from.
    pub listings: Vec<(u64, Listing)>,
    /// In the order of their rows.
    pub problems: Vec<Problem>,
    pub columns: ColumnUse,
}

/// Why no row of the file can be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(String);

/// Prices that name no currency are in `currency`.
pub fn read(
    bytes: &[u8],
    currency: &Currency,
    choices: &[ColumnChoice],
) -> Result<Sheet, Unreadable> {
    if bytes.len() > MAX_BYTES {
        return Err(Unreadable(format!("the file is over {} GiB: split it", MAX_BYTES >> 30)));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let mut table = Table::find(&text, currency, choices)?;
    if table.columns.format == Format::Carts {
        let reason = "this is a file of carts: load it with the command cartd import, or send them to /admin/batch";
        return Err(Unreadable(reason.into()));
    }
    if table.has_more_rows_than(MAX_ROWS) {
        return Err(Unreadable(format!("the file has over {MAX_ROWS} rows: split it")));
    }
    if table.columns.format == Format::Plain {
        recognize(&mut table)?;
    }
    table.check_for_clash()?;
    traits::settle_weight_column(&mut table);
    let columns = unread::account(&table)?;
    let sheet = match table.columns.format {
        Format::Plain | Format::MagentoStock | Format::Carts => plain::read(&table),
        Format::Shopify => shopify::read(&table),
        Format::WooCommerce => woocommerce::read(&table),
        Format::Magento => magento::read(&table),
        Format::BigCommerce => bigcommerce::read(&table),
    };
    Ok(Sheet { columns, ..sheet })
}

/// Tells the exports that have no column of their own from a plain sheet.
fn recognize(table: &mut Table) -> Result<(), Unreadable> {
    table.read_as(Format::Shopify);
    if shopify::wrote(table) {
        return shopify::settle_columns(table);
    }
    table.read_as(Format::WooCommerce);
    if woocommerce::wrote(table) {
        return Ok(());
    }
    table.read_as(Format::BigCommerce);
    if !bigcommerce::wrote(table) {
        table.read_as(Format::Plain);
    }
    Ok(())
}
