//! Which column of a header holds each field.

use super::heading::Heading;
use super::names::{Field, Format};
use crate::values::Currency;

/// More than a name has room for. It bounds the work for a row.
const MAX_OPTIONS: usize = 64;

pub struct Columns {
    pub format: Format,
    /// What each column is read as.
    pub fields: Vec<Option<Field>>,
    /// The columns such as `Price (EUR)`.
    pub currency_prices: Vec<(usize, Currency)>,
    /// The currency of a column such as `Sale price (EUR)`.
    pub sale_currency: Option<Currency>,
    pub options: Vec<usize>,
    pub location_stocks: Vec<usize>,
    pub categories: Vec<usize>,
    pub has_traits: bool,
    /// Two columns that have the same claim to one field.
    pub clash: Option<(usize, usize)>,
    indexes: [Option<usize>; Field::COUNT],
}

impl Columns {
    pub fn new(header: &[Heading], format: Format) -> Self {
        let mut claims = Vec::new();
        for (index, heading) in header.iter().enumerate() {
            claims.extend(heading.fields(format).map(|(place, field)| (place, index, field)));
        }
        claims.sort_unstable_by_key(|&(place, index, _)| (place, index));
        let mut columns = Self {
            format,
            fields: vec![None; header.len()],
            currency_prices: Vec::new(),
            sale_currency: None,
            options: Vec::new(),
            location_stocks: Vec::new(),
            categories: Vec::new(),
            has_traits: false,
            clash: None,
            indexes: [None; Field::COUNT],
        };
        let mut winners = [None; Field::COUNT];
        for (place, index, field) in claims {
            match (field, &header[index].currency, winners[field as usize]) {
                _ if columns.fields[index].is_some() => continue,
                (Field::Price, Some(code), _) => {
                    columns.currency_prices.push((index, code.clone()))
                }
                (Field::OptionValue, ..) if columns.options.len() == MAX_OPTIONS => continue,
                (Field::OptionValue, ..) => columns.options.push(index),
                (Field::LocationStock, ..) => columns.location_stocks.push(index),
                (Field::Categories, ..) => columns.categories.push(index),
                // A product's further images have columns of their own.
                (Field::Image, _, Some(_)) => continue,
                (.., Some((taken_as, taken_by))) => {
                    columns.clash =
                        columns.clash.or((taken_as == place).then_some((taken_by, index)));
                    continue;
                }
                (.., None) => {
                    winners[field as usize] = Some((place, index));
                    columns.indexes[field as usize] = Some(index);
                }
            }
            columns.fields[index] = Some(field);
        }
        columns.has_traits = columns.fields.iter().flatten().any(|field| field.is_trait());
        columns.sale_currency =
            columns.index(Field::SalePrice).and_then(|index| header[index].currency.clone());
        columns.options.sort_by_key(|index| header[*index].number());
        columns.currency_prices.sort_unstable();
        columns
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

    pub fn has_quantity(&self) -> bool {
        QUANTITIES.iter().any(|field| self.has(*field)) || !self.location_stocks.is_empty()
    }

    pub fn names_products(&self) -> bool {
        self.has(Field::Sku) || self.has(Field::Handle)
    }

    /// The columns of prices and of stock.
    pub fn figures(&self) -> impl Iterator<Item = usize> {
        let named = self.currency_prices.iter().map(|(index, _)| *index);
        let fields = PRICES.into_iter().chain(QUANTITIES).filter_map(|field| self.index(field));
        fields.chain(named).chain(self.location_stocks.iter().copied())
    }

    /// Stops reading the column of `field`.
    pub fn leave_unread(&mut self, field: Field) {
        if let Some(index) = self.indexes[field as usize].take() {
            self.fields[index] = None;
        }
    }
}

pub const PRICES: [Field; 3] = [Field::Price, Field::RegularPrice, Field::SalePrice];
pub const QUANTITIES: [Field; 3] = [Field::Stock, Field::NewStock, Field::Available];
