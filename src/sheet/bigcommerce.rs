//! BigCommerce's product exports, current and legacy. Variants and rules follow their product.

use compact_str::CompactString;
use foldhash::HashMap;

use super::cell::Cell;
use super::names::Field;
use super::table::{Row, Table};
use super::{Reading, Sheet, listing, price, tally, traits, variant};
use crate::shop::catalog::listing::{ListedStock, Listing};
use crate::values::{Name, Sku};

const VARIANT: &str = "variant|sku";
const NOT_SOLD: &str = "rule|image|video";

/// What a product's row and its rules mean for its variants.
struct Product<'a> {
    row: u64,
    shared: Reading<Listing>,
    price: CompactString,
    tracks_variants: bool,
    has_variants: bool,
    /// The rules that name one variant, by its SKU.
    rules: HashMap<Sku, Row<'a>>,
    /// The row of a rule that changes a price or stops a sale in some other way.
    unclear_rule: Option<u64>,
}

/// A plain sheet may have an Item column too, so that column alone does not tell.
pub fn wrote(table: &Table) -> bool {
    let has = |field| table.columns.has(field);
    let is_typed =
        |row: &Row| ["product", VARIANT, NOT_SOLD].iter().any(|kinds| row.is(Field::Type, kinds));
    let most_are_typed = || {
        let (typed, others): (Vec<_>, Vec<_>) = table.rows().take(100).partition(is_typed);
        typed.len() > others.len()
    };
    has(Field::Type)
        && [Field::Id, Field::OptionList, Field::Tracked].into_iter().any(has)
        && most_are_typed()
}

pub fn read(table: &Table) -> Sheet {
    let products = products(table);
    let product_of = |row: &Row| {
        products[..products.partition_point(|product| product.row <= row.record.number)].last()
    };
    let is_variant = |row: &Row| row.is(Field::Type, VARIANT);
    let is_sold = |row: &Row| {
        is_variant(row)
            || !row.is(Field::Type, NOT_SOLD) && product_of(row).is_none_or(|own| !own.has_variants)
    };
    // The IDs of variants are counted apart from those of products, so they make no SKU.
    let sku = |row: &Row| if is_variant(row) { listing::sku(row) } else { listing::sku_or_id(row) };
    let rows = table.rows().filter(|row| is_sold(row) || row.check_shape().is_err());
    tally::collect(rows, sku, |row, sku| {
        let product = product_of(row).ok_or("the variant has no product above it: put it back")?;
        if let Some(rule) = product.unclear_rule {
            return Err(unclear(rule));
        }
        if is_variant(row) { read_variant(row, sku, product) } else { read_product(row, sku) }
    })
}

fn products<'a>(table: &'a Table) -> Vec<Product<'a>> {
    let mut products: Vec<Product> = Vec::new();
    for row in table.rows() {
        let number = row.record.number;
        if !row.is(Field::Type, VARIANT) && !row.is(Field::Type, NOT_SOLD) {
            products.push(Product {
                row: number,
                shared: row.check_shape().and_then(|()| read_product(&row, Sku::stored(""))),
                price: row.text(Field::Price).into(),
                tracks_variants: row.is(Field::Tracked, "variant|by option"),
                has_variants: false,
                rules: HashMap::default(),
                unclear_rule: None,
            });
        }
        let Some(product) = products.last_mut() else { continue };
        product.has_variants |= row.is(Field::Type, VARIANT);
        let matters =
            || row.filled(Field::Price).is_some() || listing::on_sale(&row) == Ok(Some(false));
        if row.is(Field::Type, "rule") && matters() {
            let sku = listing::sku(&row).ok().filter(|_| product.has_variants);
            if sku.is_none_or(|sku| product.rules.insert(sku, row).is_some()) {
                product.unclear_rule = Some(number);
            }
        }
    }
    products
}

fn unclear(rule: u64) -> String {
    format!(
        "the rule in row {rule} changes a price or stops a sale: state that in each variant's own \
         row, and remove the rule"
    )
}

fn read_product(row: &Row, sku: Sku) -> Reading<Listing> {
    listing::check_type(row, row.is(Field::Type, "product"))?;
    listing::read(row, sku)
}

fn read_variant(row: &Row, sku: Sku, product: &Product) -> Reading<Listing> {
    let shared = product.shared.as_ref();
    let shared =
        shared.map_err(|problem| format!("its product, in row {}: {problem}", product.row))?;
    let mut own = listing::without_name(row, sku)?;
    own.name = shared.name.clone().map(|title| name(row, title)).transpose()?;
    own.limit_per_customer = own.limit_per_customer.or(shared.limit_per_customer);
    own.traits = traits::inherit(own.traits, &Ok(shared.traits.clone()))?;
    own.stock = match (shared.stock, own.stock) {
        (ListedStock::Untracked, _) => ListedStock::Untracked,
        (_, ListedStock::Blank) if product.tracks_variants => ListedStock::Tracked,
        (_, stock) if product.tracks_variants || !row.table.columns.has(Field::Tracked) => stock,
        // Giving each variant the whole of a shared stock would sell it several times over.
        _ => {
            return Err("the variant shares its product's stock: track the stock by variant".into());
        }
    };

    // The legacy export shows the product's price in a variant that has none of its own.
    let is_stated = |field| row.filled(field).is_some_and(|cell| !cell.is_zero());
    let repeats_price = row.is(Field::Type, "sku") && row.text(Field::Price) == product.price;
    let has_price = is_stated(Field::Price) && !repeats_price;
    if !has_price {
        own.prices.clone_from(&shared.prices);
        if !is_stated(Field::SalePrice) {
            own.sales.clone_from(&shared.sales);
        }
    }
    let rule = product.rules.get(&own.sku);
    if let Some(rule) = rule
        && let Some(cell) = rule.filled(Field::Price).filter(|_| !has_price)
    {
        own.prices = match cell.text.strip_prefix("[FIXED]") {
            Some(text) => vec![Cell { text, ..cell }.price(None)?],
            None => price::read(rule).map_err(|_| unclear(rule.record.number))?.0,
        };
        // The rule's price takes the place of the product's sale too.
        own.sales.iter_mut().for_each(|(_, sale)| *sale = None);
    }
    let ruled = rule.map_or(Ok(None), listing::on_sale)?;
    own.on_sale = [shared.on_sale, listing::on_sale(row)?, ruled].into_iter().flatten().min();
    Ok(own)
}

/// Options are written `Type=Swatch|Name=Color|Value=Red[#f00]`, or `[CS]Color=Red:#f00` of old.
fn name(row: &Row, title: Name) -> Reading<Name> {
    let values: Vec<String> = if let Some(list) = row.read(Field::OptionList, Cell::words)? {
        let value = |rest: &str| {
            let value = rest.split("Type=").next().unwrap_or(rest).trim_end_matches(['|', ' ']);
            let swatch = value.rsplit_once('[').filter(|_| value.ends_with(']'));
            swatch.map_or(value, |(value, _)| value).trim().to_owned()
        };
        list.split("Value=").skip(1).map(value).collect()
    } else {
        let list = row.read(Field::Name, Cell::words)?.unwrap_or_default();
        let value = |option: &str| {
            let (label, value) = option.split_once('=')?;
            let swatch = value.split_once(':').filter(|_| label.contains("CS]"));
            Some(swatch.map_or(value, |(value, _)| value).trim().to_owned())
        };
        list.split(",[").filter_map(value).collect()
    };
    variant::name(title, &values, " / ")
}
