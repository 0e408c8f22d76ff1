//! Accounts for every column, and refuses a file if passing over one could sell something wrongly.

use serde::Serialize;
use utoipa::ToSchema;

use super::Unreadable;
use super::cell::{Cell, shorten};
use super::names::{Field, Meaning};
use super::table::Table;

/// As many columns as a message can name and still be read.
const MAX_NAMED: usize = 20;
const ON_THE_ENDPOINT: &str = " (column= on the endpoint)";

#[derive(Debug, Default, Serialize, ToSchema)]
#[schema(as = ImportColumns)]
pub struct ColumnUse {
    /// The columns that were read, as the file names them.
    pub used: Vec<String>,
    /// The columns that were not read.
    pub unused: Vec<String>,
}

/// Why an unread column may matter.
#[derive(Clone, Copy)]
struct Doubt {
    /// What it may be. `None` if its name is damaged.
    field: Option<Field>,
    harmless_values: &'static [i64],
}

pub fn account(table: &Table) -> Result<ColumnUse, Unreadable> {
    let (header, fields) = (&table.header, &table.columns.fields);
    let doubts: Vec<_> = (0..header.len()).map(|index| doubt(table, index)).collect();
    let is_watched = |index: usize| doubts[index].is_some() || header[index].name.is_empty();
    let examples = table.first_cells(is_watched, |index, cell| {
        let harmless = doubts[index].map_or(&[][..], |doubt| doubt.harmless_values);
        cell.is_filled() && !harmless.iter().any(|value| equals(cell, *value))
    });

    let mut columns = ColumnUse::default();
    let mut objections = Vec::new();
    for (index, (heading, example)) in header.iter().zip(examples).enumerate() {
        let name = heading.name.clone();
        match (fields[index], example) {
            // It is looked at only to see that a price is not missed.
            (Some(Field::OtherPrice), _) => columns.unused.push(name),
            (Some(_), _) => columns.used.push(name),
            (None, None) => columns.unused.extend(Some(name).filter(|name| !name.is_empty())),
            (None, Some((row, text))) => match doubts[index] {
                Some(doubt) => objections.push(objection(&name, doubt, row, &text)),
                None => columns.unused.push(format!("(column {}, with no name)", index + 1)),
            },
        }
    }
    if !objections.is_empty() {
        let more = objections.len().saturating_sub(MAX_NAMED);
        objections.truncate(MAX_NAMED);
        objections.extend((more > 0).then(|| format!("and {more} more")));
        return Err(Unreadable(objections.join(";\n") + ON_THE_ENDPOINT));
    }
    let states_something = |field: &Field| {
        field.bears_on_selling()
            && !matches!(field, Field::Currency | Field::SaleStart | Field::SaleEnd)
            || field.is_trait()
            || matches!(field, Field::Name | Field::Title)
    };
    if !fields.iter().flatten().any(states_something) {
        let example = columns.unused.first().map_or("Precio", String::as_str);
        return Err(Unreadable(format!(
            "nothing but the SKU was understood: the file needs a column such as name, price or \
             stock. Say what a column is, as in --column \"{example}=price\"{ON_THE_ENDPOINT}"
        )));
    }
    Ok(columns)
}

fn doubt(table: &Table, index: usize) -> Option<Doubt> {
    let (heading, columns) = (&table.header[index], &table.columns);
    if columns.fields[index].is_some() || heading.is_ignored() {
        return None;
    }
    let outranked = heading.fields(columns.format).next().map(|(_, field)| field);
    let (field, harmless_values) = match (heading.verdict(columns.format), outranked) {
        _ if heading.name.contains(char::REPLACEMENT_CHARACTER) => (None, &[][..]),
        (Some(Meaning::Setting(field, values)), _) => (Some(field), values),
        (Some(Meaning::Harmless), _) => return None,
        (_, Some(field)) if field.bears_on_selling() => (Some(field), &[][..]),
        (Some(Meaning::Suspect(Field::SaleEnd)), _) if !columns.has(Field::SalePrice) => {
            return None;
        }
        (Some(Meaning::Suspect(field)), _) => (Some(field), &[][..]),
        _ => return None,
    };
    Some(Doubt { field, harmless_values })
}

fn equals(cell: Cell, value: i64) -> bool {
    cell.units().is_ok_and(|units| units.get() == value) || value == 0 && cell.is_no()
}

fn objection(name: &str, doubt: Doubt, row: u64, text: &str) -> String {
    let (subject, read_as) = match doubt.field {
        None => {
            return format!(
                "the name of column \"{name}\" is not UTF-8: save the file as CSV UTF-8, or add \
                 --column \"{name}=ignore\""
            );
        }
        Some(Field::Price | Field::Currency) => ("the price", "price"),
        Some(Field::SalePrice) => ("the price", "sale_price"),
        Some(Field::SaleStart | Field::SaleEnd) => ("the sale price", "sale_end"),
        Some(Field::Status | Field::Published) => ("the status", "status"),
        Some(Field::Limit) => ("a limit", "limit_per_customer"),
        Some(_) => ("the stock", "stock"),
    };
    format!(
        "column \"{name}\" is not read, and may bear on {subject} (row {row} has \"{}\"): add \
         --column \"{name}={read_as}\" if that is what it holds, or --column \"{name}=ignore\"",
        shorten(text)
    )
}
