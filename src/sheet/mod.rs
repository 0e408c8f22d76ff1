//! Reads a catalog or stock file, as shops export it and as people save it. It does no I/O.

mod cell;
mod columns;
mod number;
mod plain;
mod records;
mod shopify;
mod table;
mod tally;
mod woocommerce;

#[cfg(test)]
mod tests;

use serde::Serialize;
use utoipa::ToSchema;

use self::table::Table;
use crate::shop::listing::Listing;
use crate::shop::values::Currency;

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
}

/// Why no row of the file can be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(String);

/// Prices that name no currency are in `currency`.
pub fn read(bytes: &[u8], currency: &Currency) -> Result<Sheet, Unreadable> {
    if bytes.len() > MAX_BYTES {
        return Err(Unreadable(format!("the file is over {} GiB: split it", MAX_BYTES >> 30)));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let table = Table::find(&text, currency)?;
    if table.has_more_rows_than(MAX_ROWS) {
        return Err(Unreadable(format!("the file has over {MAX_ROWS} rows: split it")));
    }
    if shopify::wrote(&table) {
        shopify::read(&table)
    } else if woocommerce::wrote(&table) {
        Ok(woocommerce::read(&table))
    } else {
        plain::read(&table)
    }
}
