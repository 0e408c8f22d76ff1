//! Names a variant after its product and its options.

use super::Reading;
use super::cell::Cell;
use super::table::Row;
use crate::values::Name;

pub fn option_cells<'r>(row: &'r Row) -> impl Iterator<Item = Cell<'r>> {
    row.table.columns.options.iter().filter_map(|index| row.at(*index)).filter(Cell::is_filled)
}

pub fn options(row: &Row) -> Reading<Vec<String>> {
    let bare = option_cells(row).map(|cell| Cell { text: cell.unescaped(), ..cell });
    bare.filter(|cell| !cell.is("default title")).map(Cell::words).collect()
}

pub fn name(title: Name, options: &[String], separator: &str) -> Reading<Name> {
    if options.is_empty() {
        return Ok(title);
    }
    Name::parse(&format!("{title} - {}", options.join(separator)))
        .map_err(|rule| format!("the title and options do not make a name: {rule}"))
}
