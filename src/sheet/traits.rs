//! Reads what discounts, shipping and tax go by: tags, categories, weight and tax class. And the image.

use std::collections::BTreeSet;

use rust_decimal::{Decimal, RoundingStrategy};

use super::Reading;
use super::cell::Cell;
use super::names::{Field, Format};
use super::number::Number;
use super::table::{Row, Table};
use crate::shop::catalog::listing::Traits;
use crate::values::{Grams, Tag, TaxClass};

/// The class of a product that is not taxed.
const ZERO_RATED: &str = "zero";

/// Each unit's field, its signs in a cell, and its grams as a number and its decimal places.
const UNITS: [(Field, &[&str], (i64, u32)); 4] = [
    (Field::Grams, &["g", "gram", "grams"], (1, 0)),
    (Field::Kilograms, &["kg"], (1000, 0)),
    (Field::Pounds, &["lb", "lbs"], (45_359_237, 5)),
    (Field::Ounces, &["oz"], (28_349_523_125, 9)),
];

pub fn read(row: &Row) -> Reading<Option<Box<Traits>>> {
    if !row.table.columns.has_traits && row.table.columns.format == Format::Plain {
        return Ok(None);
    }
    let image = row.filled(Field::VariantImage).or_else(|| row.filled(Field::Image));
    let traits = Traits {
        tags: tags(row)?,
        grams: grams(row)?,
        digital: digital(row)?,
        tax_class: tax_class(row)?,
        image: image.map(|cell| first_image(row, cell)).transpose()?,
    };
    Ok((traits != Traits::default()).then(|| traits.into()))
}

/// Gives a variant what its product's row states and its own does not. Their tags add up.
pub fn inherit(
    own: Option<Box<Traits>>,
    product: &Reading<Option<Box<Traits>>>,
) -> Reading<Option<Box<Traits>>> {
    let product = product.clone().map_err(|problem| format!("its product's row: {problem}"))?;
    let Some(product) = product else { return Ok(own) };
    let own = own.unwrap_or_default();
    let tags = own.tags.into_iter().chain(product.tags).reduce(|own, shared| {
        BTreeSet::from_iter(own.into_iter().chain(shared)).into_iter().collect()
    });
    Ok(Some(Box::new(Traits {
        tags,
        grams: own.grams.or(product.grams),
        digital: own.digital.or(product.digital),
        tax_class: own.tax_class.or(product.tax_class),
        image: own.image.or(product.image),
    })))
}

/// Each step of a category's path is a tag, so that a discount can select at any level.
fn tags(row: &Row) -> Reading<Option<Box<[Tag]>>> {
    let columns = &row.table.columns;
    let uses_slash = matches!(columns.format, Format::Magento | Format::BigCommerce);
    let cells =
        columns.categories.iter().filter_map(|index| row.at(*index)).map(|cell| (cell, true));
    let (mut tags, mut is_stated) = (BTreeSet::new(), false);
    for (cell, is_path) in cells.chain(row.cell(Field::Tags).map(|cell| (cell, false))) {
        is_stated = true;
        let is_gap =
            |c| matches!(c, ',' | ';' | '|') || is_path && (c == '>' || c == '/' && uses_slash);
        // A comma or a slash inside a name has a backslash before it. Text has no control characters by now.
        let text =
            cell.words()?.replace("&amp;", "&").replace("\\,", "\x01").replace("\\/", "\x02");
        for name in text.split(is_gap).filter(|name| !name.trim().is_empty()) {
            let tag = Tag::parse(&name.replace('\x01', ",").replace('\x02', "/"));
            tags.insert(tag.map_err(|rule| cell.refuse(format_args!("cannot be used: {rule}")))?);
        }
    }
    // In a platform's export, blank means that the product has none.
    let is_stated = !tags.is_empty() || is_stated && columns.format != Format::Plain;
    Ok(is_stated.then(|| tags.into_iter().collect()))
}

fn split_unit(cell: Cell<'_>) -> (&str, String) {
    let number = cell.unescaped().trim_end_matches(char::is_alphabetic);
    (number.trim_end(), cell.unescaped()[number.len()..].to_lowercase())
}

/// Magento and BigCommerce do not say in which unit their weights are, and a guess would price
/// shipping wrongly. Such a column is listed as unused.
pub fn settle_weight_column(table: &mut Table) {
    let Some(column) = table.columns.index(Field::Weight) else { return };
    let has_unit =
        |_, cell: Cell| UNITS.iter().any(|(_, signs, _)| signs.contains(&&*split_unit(cell).1));
    if table.first_cells(|index| index == column, has_unit)[column].is_none() {
        table.columns.leave_unread(Field::Weight);
    }
}

fn grams(row: &Row) -> Reading<Option<Grams>> {
    let mut fields = UNITS.iter().map(|(field, ..)| *field).chain([Field::Weight]);
    let Some((field, cell)) = fields.find_map(|field| Some(field).zip(row.filled(field))) else {
        return Ok(None);
    };
    let (digits, sign) = split_unit(cell);
    let unit =
        UNITS.iter().find(
            |(own, signs, _)| if sign.is_empty() { *own == field } else { signs.contains(&&*sign) },
        );
    let (number, &(unit, _, (grams, places))) = Number::parse(digits)
        .zip(unit)
        .ok_or_else(|| cell.refuse("is not a weight: write it as 250 g, 1.2 kg, 2 lb or 8 oz"))?;
    let decimals = if unit == Field::Grams { 0 } else { 3 };
    let exact = cell.settle(number, decimals)?.checked_mul(Decimal::new(grams, places));
    let whole = exact.and_then(|exact| {
        exact.round_dp_with_strategy(0, RoundingStrategy::MidpointAwayFromZero).try_into().ok()
    });
    let grams = Grams::new(whole.unwrap_or(i64::MAX));
    grams.map(Some).map_err(|rule| cell.refuse(format_args!("is out of range: {rule}")))
}

fn digital(row: &Row) -> Reading<Option<bool>> {
    let kind = row.text(Field::Type).to_lowercase();
    let by_type = match row.table.columns.format {
        Format::WooCommerce => Some(kind.contains("virtual")),
        Format::Magento => Some(kind == "virtual" || kind == "downloadable"),
        _ => None,
    };
    let shipped = row.read(Field::Shipped, |cell| cell.flag("physical", "digital"))?;
    let digital = row.read(Field::Digital, |cell| cell.flag("digital", "physical"))?;
    Ok(digital.or(shipped.map(|shipped| !shipped)).or(by_type))
}

fn tax_class(row: &Row) -> Reading<Option<TaxClass>> {
    if row.read(Field::Taxable, |cell| cell.flag("taxable", "none|shipping"))? == Some(false) {
        return Ok(Some(TaxClass::stored(ZERO_RATED)));
    }
    let format = row.table.columns.format;
    let Some(cell) = row.cell(Field::TaxClass).filter(|cell| !cell.is("parent")) else {
        return Ok(None);
    };
    if cell.is("taxable goods|default tax class")
        || format == Format::WooCommerce && !cell.is_filled()
        || format == Format::BigCommerce && cell.is("0")
    {
        return Ok(Some(TaxClass::STANDARD));
    }
    if cell.is("none|non-taxable products") || format == Format::Magento && cell.is("0") {
        return Ok(Some(TaxClass::stored(ZERO_RATED)));
    }
    row.read(Field::TaxClass, |cell| {
        TaxClass::parse(&cell.words()?)
            .map_err(|rule| cell.refuse(format_args!("cannot be used: {rule}")))
    })
}

/// An address may have a comma in it, but no space.
fn first_image(row: &Row, cell: Cell) -> Reading<String> {
    let text = cell.intact()?.unescaped();
    let is_list = row.table.columns.format == Format::WooCommerce;
    let first = if is_list { text.split(',').next() } else { text.split(", ").next() };
    Ok(first.unwrap_or(text).trim().into())
}
