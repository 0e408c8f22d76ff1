//! How many units a row has for sale.

use super::Reading;
use super::cell::Cell;
use super::names::{Field, Format};
use super::table::Row;
use crate::shop::catalog::listing::ListedStock;
use crate::values::Units;

const UNTRACKED: &str = "untracked|not tracked|unlimited";

/// The stock, and whether it sells on below zero.
pub fn read(row: &Row) -> Reading<(ListedStock, Option<bool>)> {
    let columns = &row.table.columns;
    // Magento's own value is left over from earlier if the shop-wide setting applies.
    let follows_shop = |field| row.is(field, "1");
    let backorder = row.read(Field::Backorder, Cell::backorder)?;
    let backorder = backorder.filter(|_| !follows_shop(Field::BackorderByDefault));
    let tracked = match row.cell(Field::Tracker) {
        Some(tracker) => Some(tracker.is_filled()),
        None if follows_shop(Field::TrackedByDefault) => Some(true),
        None => row.read(Field::Tracked, Cell::tracked)?,
    };
    let in_stock = row.read(Field::InStock, Cell::in_stock)?;
    let counted = row.filled(Field::NewStock).or_else(|| row.cell(Field::Stock));
    let is_untracked = tracked == Some(false)
        || counted.is_some_and(|cell| {
            let is_blank_in_woocommerce =
                columns.format == Format::WooCommerce && !cell.is_filled();
            cell.is(UNTRACKED) || is_blank_in_woocommerce && tracked.is_none()
        });
    let quantity = if is_untracked { None } else { quantity(row)? };

    // Magento alone sells an untracked product whatever its stock status is.
    if in_stock == Some(false) && !(is_untracked && columns.format == Format::Magento) {
        let none_left = Units::new(quantity.unwrap_or(0).min(0))?;
        // Other locations may still have some.
        let backorder = if columns.has(Field::Location) { backorder } else { Some(false) };
        return Ok((ListedStock::OnHand(none_left), backorder));
    }
    let is_about_stock = || {
        let fields = [Field::InStock, Field::Tracker, Field::Tracked, Field::Backorder];
        columns.has_quantity() || fields.iter().any(|field| columns.has(*field))
    };
    let stock = match quantity {
        Some(quantity) => ListedStock::OnHand(Units::new(quantity)?),
        None if is_untracked => ListedStock::Untracked,
        None if tracked == Some(true) => ListedStock::Tracked,
        None if in_stock == Some(true) => ListedStock::InStock,
        None if is_about_stock() => ListedStock::Blank,
        None => ListedStock::NotStated,
    };
    Ok((stock, backorder))
}

/// Without the units that are on hand but sold, damaged or set aside.
fn quantity(row: &Row) -> Reading<Option<i64>> {
    let units = |field| row.read(field, |cell| cell.units().map(Units::get));
    let mut on_hand = units(Field::Stock)?;
    let locations = row.table.columns.location_stocks.iter().map_while(|index| row.at(*index));
    for cell in locations.filter(Cell::is_filled) {
        on_hand = Some(on_hand.unwrap_or(0) + cell.units()?.get());
    }
    let available = units(Field::Available)?;
    let not_for_sale = match on_hand.zip(available) {
        Some((on_hand, available)) => on_hand - available,
        None => units(Field::Committed)?.unwrap_or(0) + units(Field::Unavailable)?.unwrap_or(0),
    };
    Ok(units(Field::NewStock)?.or(on_hand).map(|count| count - not_for_sale).or(available))
}
