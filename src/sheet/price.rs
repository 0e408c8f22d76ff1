//! What a row sells for, and its sale.

use std::collections::BTreeMap;

use super::cell::Cell;
use super::names::{Field, Format};
use super::table::Row;
use super::{Reading, date};
use crate::shop::catalog::listing::Sale;
use crate::values::{Amount, Currency};

type ByCurrency<T> = Vec<(Currency, T)>;

pub fn read(row: &Row) -> Reading<(ByCurrency<Amount>, ByCurrency<Option<Sale>>)> {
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
    let of_only_column = match &columns.currency_prices[..] {
        [(_, currency)] if !columns.has(Field::Price) => Some(currency),
        _ => None,
    };
    let of_regular = regular.as_ref().map(|(currency, _)| currency);
    let reduced =
        columns.sale_currency.as_ref().or(stated.as_ref()).or(of_regular).or(of_only_column);
    let is_sale = |cell: &Cell| !(columns.format == Format::BigCommerce && cell.is_zero());
    let sale = match row.filled(Field::SalePrice).filter(is_sale) {
        Some(cell) => Some(sale(row, cell, reduced, &prices)?),
        // A price with no sale price beside it ends the sale.
        None => Some(reduced.unwrap_or(row.table.currency))
            .filter(|currency| columns.has(Field::SalePrice) && prices.contains_key(currency))
            .map(|currency| (currency.clone(), None)),
    };
    if let Some(cell) =
        row.filled(Field::OtherPrice).filter(|_| prices.is_empty() && sale.is_none())
    {
        return Err(cell.refuse("stands beside a blank price: fill that in, or ignore one column"));
    }
    Ok((
        prices.into_iter().collect::<Box<[_]>>().into(),
        sale.map_or_else(Vec::new, |sale| vec![sale]),
    ))
}

fn sale(
    row: &Row,
    cell: Cell,
    reduced: Option<&Currency>,
    prices: &BTreeMap<Currency, Amount>,
) -> Reading<(Currency, Option<Sale>)> {
    let (currency, amount) = cell.price(reduced)?;
    if !prices.is_empty() && !prices.contains_key(&currency) {
        let reason = format!("reduces no price in {currency}: name its currency in the header");
        return Err(cell.refuse(reason));
    }
    // Sheets often hold 0 for "no sale", and a wrong guess would give the product away.
    if amount.get() == 0 && prices.get(&currency).is_none_or(|regular| regular.get() > 0) {
        return Err(cell.refuse("could mean free or no sale: clear it, or make the price 0"));
    }
    let starts_at = row.read(Field::SaleStart, date::start)?;
    let ends_at = row.read(Field::SaleEnd, date::end)?;
    if let Some(end) =
        row.filled(Field::SaleEnd).filter(|_| starts_at.is_some() && ends_at <= starts_at)
    {
        return Err(end.refuse("is before the sale starts: correct one of the two dates"));
    }
    Ok((currency, Some(Sale { amount, starts_at, ends_at })))
}
