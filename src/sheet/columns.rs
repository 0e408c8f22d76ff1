//! What each column of a header means.

use super::Unreadable;
use super::cell::shorten;
use super::number::currency_marked;
use super::records::Record;
use crate::shop::values::Currency;

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Sku,
    Name,
    Title,
    Price,
    SalePrice,
    SaleStart,
    SaleEnd,
    Currency,
    Stock,
    NewStock,
    InStock,
    Tracker,
    Backorder,
    Location,
    Status,
    Published,
    Handle,
    Option1,
    Option2,
    Option3,
    Id,
    Type,
    Parent,
}

const PRICES: [Field; 2] = [Field::Price, Field::SalePrice];

/// The names of each field, as `key` leaves them. Where a file has several, the earliest wins.
const NAMES: [(Field, &str); 23] = [
    (
        Field::Sku,
        "sku variantsku productsku itemsku skucode skuid productcode itemcode itemnumber \
         articlenumber partnumber",
    ),
    (Field::Name, "name productname itemname"),
    (Field::Title, "title producttitle product item"),
    (Field::Price, "price variantprice regularprice sellingprice retailprice unitprice"),
    (Field::SalePrice, "saleprice"),
    (Field::SaleStart, "datesalepricestarts"),
    (Field::SaleEnd, "datesalepriceends"),
    (Field::Currency, "currency currencycode"),
    (
        Field::Stock,
        "stock onhandcurrent onhand variantinventoryqty inventoryquantity inventoryqty \
         stockquantity stockqty stocklevel stockonhand quantityonhand qtyonhand quantityinstock \
         qtyinstock unitsinstock quantity qty inventory availablenoteditable available instock",
    ),
    (Field::NewStock, "onhandnew"),
    (Field::InStock, "instock?"),
    (Field::Tracker, "variantinventorytracker inventorytracker"),
    (
        Field::Backorder,
        "backorder backorders backordersallowed? backordersallowed variantinventorypolicy \
         inventorypolicy continuesellingwhenoutofstock",
    ),
    (Field::Location, "location locationname warehouse"),
    (Field::Status, "status"),
    (Field::Published, "published publishedononlinestore active"),
    (Field::Handle, "handle urlhandle"),
    (Field::Option1, "option1value"),
    (Field::Option2, "option2value"),
    (Field::Option3, "option3value"),
    (Field::Id, "id"),
    (Field::Type, "type"),
    (Field::Parent, "parent"),
];

pub struct Columns {
    pub names: Vec<String>,
    /// The columns that have a name, but not a known one.
    pub unknown: Vec<usize>,
    /// The columns such as `Price (EUR)`.
    pub currency_prices: Vec<(usize, Currency)>,
    /// The currency of a column such as `Sale price (EUR)`.
    pub sale_currency: Option<Currency>,
    indexes: [Option<usize>; NAMES.len()],
}

impl Columns {
    /// `None` if `record` is not a header.
    pub fn read(record: &Record, currency: &Currency) -> Option<Result<Self, Unreadable>> {
        let names: Vec<String> = record.cells().map(shorten).collect();
        let (mut unknown, mut currency_prices, mut known) = (Vec::new(), Vec::new(), Vec::new());
        let mut sale_currency = None;
        for (index, name) in record.cells().enumerate().filter(|(_, name)| !name.is_empty()) {
            match (marked_with_currency(name, currency), meaning(name)) {
                (Some((Field::Price, currency)), _) => currency_prices.push((index, currency)),
                (Some((field, currency)), _) => {
                    known.push((field as usize, 0, index));
                    sale_currency = Some(currency);
                }
                (None, Some((field, rank))) => known.push((field as usize, rank, index)),
                (None, None) => unknown.push(index),
            }
        }
        known.sort_unstable();
        let mut indexes = [None; NAMES.len()];
        for &(field, _, index) in &known {
            indexes[field].get_or_insert(index);
        }
        let columns = Self { names, unknown, currency_prices, sale_currency, indexes };
        let names_products = columns.has(Field::Sku) || columns.has(Field::Handle);
        if !names_products || known.len() + columns.currency_prices.len() < 2 {
            return None;
        }
        let repeat = known.windows(2).find(|pair| (pair[0].0, pair[0].1) == (pair[1].0, pair[1].1));
        Some(match repeat {
            Some(pair) => Err(Unreadable(format!(
                "two columns are named \"{}\": remove or rename one",
                columns.names[pair[0].2]
            ))),
            None => Ok(columns),
        })
    }

    pub fn index(&self, field: Field) -> Option<usize> {
        self.indexes[field as usize]
    }

    pub fn has(&self, field: Field) -> bool {
        self.index(field).is_some()
    }

    pub fn has_price(&self) -> bool {
        self.has(Field::Price) || self.has(Field::SalePrice) || !self.currency_prices.is_empty()
    }

    /// The columns of prices and of stock.
    pub fn figures(&self) -> impl Iterator<Item = usize> {
        let fields = PRICES.into_iter().chain([Field::Stock, Field::NewStock]);
        let named = self.currency_prices.iter().map(|(index, _)| *index);
        fields.filter_map(|field| self.index(field)).chain(named)
    }

    /// Whether the name of a column has one of `words`, which are separated by spaces.
    pub fn mentions(&self, index: usize, words: &str) -> bool {
        self.names[index]
            .split(|c: char| !c.is_alphabetic())
            .any(|found| words.split(' ').any(|word| found.eq_ignore_ascii_case(word)))
    }
}

/// Drops letter case, spaces and punctuation. A question mark stays: `In stock?` is no quantity.
fn key(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric() && c != '?', "")
}

/// Outside UTF-8, a sign is read as the replacement character.
fn may_be_currency_sign(letter: char) -> bool {
    matches!(letter, '$' | '¢'..='¥' | '֏' | '৳' | '฿' | '៛' | '₠'..='\u{20cf}' | '￠'..='￦' | '\u{fffd}')
}

fn meaning(name: &str) -> Option<(Field, usize)> {
    let key = key(name);
    let found = NAMES.iter().find_map(|(field, names)| {
        names.split(' ').position(|known| known == key).map(|rank| (*field, rank))
    });
    // A sign that `marked_with_currency` did not accept may well mean another currency.
    found.filter(|(field, _)| !(PRICES.contains(field) && name.contains(may_be_currency_sign)))
}

/// Reads a name such as `Price (€)`.
fn marked_with_currency(name: &str, default: &Currency) -> Option<(Field, Currency)> {
    let name = name.trim_matches(|c| "()[] ".contains(c));
    let is_gap = |c: char| c.is_whitespace() || "_-/:.([])".contains(c);
    let mark_first = name.split_once(is_gap).map(|(mark, rest)| (rest, mark));
    [name.rsplit_once(is_gap), mark_first].into_iter().flatten().find_map(|(rest, mark)| {
        let (field, _) = meaning(rest.strip_suffix(" in").unwrap_or(rest))?;
        Some(field).filter(|field| PRICES.contains(field)).zip(currency_marked(mark, default))
    })
}
