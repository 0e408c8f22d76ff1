//! A plain sheet, and the rules for prices and stock that the exports share with it.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::Offset;

use super::cell::Cell;
use super::columns::{Columns, Field};
use super::table::{Row, Table};
use super::{Reading, Sheet, Unreadable, tally};
use crate::shop::listing::{ListedStock, Listing};
use crate::shop::values::{Amount, Currency, Sku, Units};

/// Words that show a column not to be the selling price or the stock level.
const OTHER_FIGURES: &str = "cost compare purchase buy wholesale supplier min minimum max maximum \
                             low reorder pack box case status value code date";

pub fn read(table: &Table) -> Result<Sheet, Unreadable> {
    refuse_near_misses(&table.columns)?;
    Ok(tally::collect(table.rows(), sku, |row, sku| {
        // A sheet's own Status column may mean anything, so other words are passed over.
        let status = row.filled(Field::Status).and_then(|cell| cell.on_sale().ok());
        Ok(Listing {
            name: row.title().map(Cell::name).transpose()?,
            on_sale: status.or(row.read(Field::Published, Cell::published)?),
            ..listing(row, sku)?
        })
    }))
}

/// Passing over a column such as `Price with tax` would look like an import that worked.
fn refuse_near_misses(columns: &Columns) -> Result<(), Unreadable> {
    let has_stock = columns.has(Field::Stock) || columns.has(Field::NewStock);
    for &index in columns.unknown.iter().filter(|at| !columns.mentions(**at, OTHER_FIGURES)) {
        let fix = if !columns.has_price() && columns.mentions(index, "price prices") {
            "\"price\" or \"price EUR\" if it holds selling prices such as 12.50"
        } else if columns.mentions(index, "sale") && columns.mentions(index, "price") {
            "\"sale price\" if it holds reduced prices"
        } else if !has_stock && columns.mentions(index, "stock qty quantity inventory") {
            "\"stock\" if it holds the units on hand"
        } else {
            continue;
        };
        let name = &columns.names[index];
        return Err(Unreadable(format!(
            "column \"{name}\" is unclear: name it {fix}, or remove it"
        )));
    }
    Ok(())
}

fn sku(row: &Row) -> Reading<Sku> {
    row.read(Field::Sku, Cell::sku)?.ok_or_else(|| "the row has no SKU: give it one".into())
}

/// The row's prices and stock. Each format has its own way to give the name and the status.
pub fn listing(row: &Row, sku: Sku) -> Reading<Listing> {
    Ok(Listing {
        sku,
        name: None,
        prices: prices(row)?.into_iter().collect::<Box<[_]>>().into(),
        on_sale: None,
        stock: stock(row)?,
        backorder: row.read(Field::Backorder, Cell::backorder)?,
    })
}

fn prices(row: &Row) -> Reading<BTreeMap<Currency, Amount>> {
    let stated = row.read(Field::Currency, Cell::currency)?;
    let regular = row.read(Field::Price, |cell| cell.price(stated.as_ref()))?;
    let columns = &row.table.columns;
    let mut prices = BTreeMap::new();
    prices.extend(regular.clone());
    for (index, currency) in &columns.currency_prices {
        let Some(cell) = row.at(*index).filter(Cell::is_filled) else { continue };
        let (currency, amount) = cell.price(Some(currency))?;
        if prices.insert(currency, amount).is_some_and(|other| other != amount) {
            return Err(cell.refuse("is a second price in the same currency: keep one"));
        }
    }
    if let Some(cell) = row.filled(Field::SalePrice)
        && row.read(Field::SaleStart, compare_with_today)? != Some(Ordering::Greater)
        && row.read(Field::SaleEnd, compare_with_today)? != Some(Ordering::Less)
    {
        let of_only_column = match &columns.currency_prices[..] {
            [(_, currency)] if !columns.has(Field::Price) => Some(currency),
            _ => None,
        };
        let of_regular = regular.as_ref().map(|(currency, _)| currency);
        let reduced = columns.sale_currency.as_ref().or(stated.as_ref()).or(of_regular);
        let (currency, amount) = cell.price(reduced.or(of_only_column))?;
        if !prices.is_empty() && !prices.contains_key(&currency) {
            let reason = format!("reduces no price in {currency}: name its currency in the header");
            return Err(cell.refuse(reason));
        }
        // Sheets often hold 0 for "no sale", and a wrong guess would give the product away.
        if amount.get() == 0 && prices.get(&currency).is_none_or(|regular| regular.get() > 0) {
            return Err(cell.refuse("could mean free or no sale: clear it, or make the price 0"));
        }
        prices.insert(currency, amount);
    }
    Ok(prices)
}

/// A spreadsheet may have put the day or the month first, which matters only if they disagree.
fn compare_with_today(cell: Cell) -> Reading<Ordering> {
    let today = Offset::UTC.to_datetime(jiff::Timestamp::now()).date();
    let day = cell.text.split([' ', 'T']).next().unwrap_or("").replace(['/', '.'], "-");
    let formats = ["%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y"];
    let dates = formats.iter().filter_map(|format| Date::strptime(format, &day).ok());
    let mut orders = dates.filter(|date| date.year() >= 1970).map(|date| date.cmp(&today));
    let order = orders.next().filter(|first| orders.all(|order| order == *first));
    order.ok_or_else(|| cell.refuse("is not a clear date: write it as 2030-01-31"))
}

fn stock(row: &Row) -> Reading<ListedStock> {
    let tracker = row.cell(Field::Tracker);
    if tracker.is_some_and(|tracker| !tracker.is_filled()) {
        return Ok(ListedStock::Untracked);
    }
    let cell = row.filled(Field::NewStock).or_else(|| row.cell(Field::Stock));
    if let Some(cell) = cell.filter(Cell::is_filled) {
        let is_untracked = cell.is("untracked|not tracked|unlimited");
        return if is_untracked {
            Ok(ListedStock::Untracked)
        } else {
            cell.units().map(ListedStock::OnHand)
        };
    }
    if row.read(Field::InStock, |cell| cell.flag("instock|backorder", "outofstock"))? == Some(false)
    {
        return Units::new(0).map(ListedStock::OnHand);
    }
    // A blank says nothing where another column tells what is tracked, or about just one location.
    Ok(match (tracker, cell) {
        (Some(_), _) => ListedStock::Tracked,
        (None, Some(_)) if !row.table.columns.has(Field::Location) => ListedStock::Untracked,
        _ => ListedStock::NotStated,
    })
}
