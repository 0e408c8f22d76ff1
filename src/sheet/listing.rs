//! Reads the parts of a row that every format writes alike.

use super::cell::Cell;
use super::names::Field;
use super::table::Row;
use super::{Reading, price, stock, traits};
use crate::shop::catalog::listing::Listing;
use crate::values::Sku;

pub fn read(row: &Row, sku: Sku) -> Reading<Listing> {
    let name = row.title().map(Cell::name).transpose()?;
    Ok(Listing { name, on_sale: on_sale(row)?, ..without_name(row, sku)? })
}

/// Leaves out the name and the status, which a variant may have from its product.
pub fn without_name(row: &Row, sku: Sku) -> Reading<Listing> {
    let (prices, sales) = price::read(row)?;
    let (stock, backorder) = stock::read(row)?;
    let limit_per_customer = row.read(Field::Limit, Cell::limit)?;
    Ok(Listing {
        sku,
        name: None,
        name_if_new: None,
        prices,
        on_sale: None,
        stock,
        backorder,
        limit_per_customer,
        sales,
        traits: traits::read(row)?,
    })
}

/// Either of two columns can take a product off sale.
pub fn on_sale(row: &Row) -> Reading<Option<bool>> {
    let stated =
        [row.read(Field::Status, Cell::on_sale)?, row.read(Field::Published, Cell::published)?];
    Ok(stated.into_iter().flatten().min())
}

pub fn sku(row: &Row) -> Reading<Sku> {
    row.read(Field::Sku, Cell::sku)?.ok_or_else(|| "the row has no SKU: give it one".into())
}

pub fn sku_or_id(row: &Row) -> Reading<Sku> {
    row.read(Field::Sku, Cell::sku)?.map_or_else(|| id(row), Ok)
}

/// How WooCommerce itself refers to a product that has no SKU.
pub fn id(row: &Row) -> Reading<Sku> {
    let id =
        row.read(Field::Id, Cell::units)?.ok_or("the row has no SKU and no ID: give it one")?;
    Ok(Sku::parse(&format!("id:{}", id.get()))?)
}

pub fn check_type(row: &Row, is_sold: bool) -> Reading<()> {
    match row.filled(Field::Type).filter(|_| !is_sold) {
        Some(cell) => {
            Err(cell.refuse("is not a type that is sold here: change it, or remove the row"))
        }
        None => Ok(()),
    }
}
