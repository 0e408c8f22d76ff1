//! What a row sells for today.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::Offset;

use super::Reading;
use super::cell::Cell;
use super::names::{Field, Format};
use super::table::Row;
use crate::values::{Amount, Currency};

pub fn read(row: &Row) -> Reading<Vec<(Currency, Amount)>> {
    let stated = row.read(Field::Currency, Cell::currency)?;
    let regular = row.filled(Field::Price).or_else(|| row.filled(Field::RegularPrice));
    let regular = regular.map(|cell| cell.price(stated.as_ref())).transpose()?;
    let columns = &row.table.columns;
    let mut prices = BTreeMap::new();
    prices.extend(regular.clone());
    for (index, currency) in &columns.currency_prices {
        let Some(cell) = row.at(*index) else { break };
        if !cell.is_filled() {
            continue;
        }
        let (currency, amount) = cell.price(Some(currency))?;
        if prices.insert(currency, amount).is_some_and(|other| other != amount) {
            return Err(cell.refuse("is a second price in the same currency: keep one"));
        }
    }
    if let Some(cell) = row.filled(Field::SalePrice)
        && !(columns.format == Format::BigCommerce && cell.is_zero())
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
    if let Some(cell) = row.filled(Field::OtherPrice).filter(|_| prices.is_empty()) {
        return Err(cell.refuse("stands beside a blank price: fill that in, or ignore one column"));
    }
    Ok(prices.into_iter().collect::<Box<[_]>>().into())
}

/// A spreadsheet may have put the day or the month first, which matters only if they disagree.
fn compare_with_today(cell: Cell) -> Reading<Ordering> {
    let today = Offset::UTC.to_datetime(jiff::Timestamp::now()).date();
    let day = cell.text.split([' ', 'T', ',']).next().unwrap_or("").replace(['/', '.'], "-");
    let formats = ["%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y"];
    let dates = formats.iter().filter_map(|format| Date::strptime(format, &day).ok());
    let mut orders = dates.filter(|date| date.year() >= 1970).map(|date| date.cmp(&today));
    let order = orders.next().filter(|first| orders.all(|order| order == *first));
    order.ok_or_else(|| cell.refuse("is not a clear date: write it as 2030-01-31"))
}
