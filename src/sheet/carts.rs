//! A file of carts, with a row for each line.
//!
//! A cart's rows may be anywhere in it. So that memory stays bounded, its rows are dealt into
//! temporary files by the hash of their cart, and those are loaded one at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek};

use serde::{Deserialize, Serialize};

use super::cell::Cell;
use super::names::{Field, Format};
use super::table::{Row, Table};
use super::{ColumnChoice, ColumnUse, Problem, Reading, Unreadable, date, listing};
use crate::shop::cart::{edit::Item, move_in::MovedCart};
use crate::values::{Attributes, CartId, Currency, Quantity, Sku, Time, Token};

/// The header is within this much of a file, even in UTF-16.
pub const HEAD_BYTES: u64 = 1 << 19;
const BYTES_PER_PART: u64 = 4 << 20;
/// Each is an open file.
const MAX_PARTS: u64 = 200;

pub struct CartFile {
    pub columns: ColumnUse,
    pub rows: u64,
    parts: Vec<BufWriter<File>>,
}

pub struct CartPart {
    /// By id, each with its first row.
    pub carts: Vec<(u64, MovedCart)>,
    pub problems: Vec<Problem>,
}

#[derive(Serialize, Deserialize)]
struct Line(Sku, Quantity, Option<Time>, Option<Currency>);

/// A row's number, its cart's id as written, and its line.
type DealtRow = (u64, Token, Reading<Line>);

/// Whether the file that starts with `head` is one of carts.
pub fn has_carts(head: &[u8], currency: &Currency, choices: &[ColumnChoice]) -> bool {
    let (text, ..) = encoding_rs::UTF_8.decode(head);
    Table::find(&text, currency, choices).is_ok_and(|table| table.columns.format == Format::Carts)
}

impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

/// The next whole rows, or nothing at the end. It does not stop inside quotes, unless they never close.
fn next_block(file: &mut impl BufRead) -> io::Result<String> {
    let (mut block, mut quotes) = (String::new(), 0);
    while block.len() < HEAD_BYTES as usize * if quotes % 2 == 0 { 1 } else { 4 } {
        let start = block.len();
        if file.read_line(&mut block)? == 0 {
            break;
        }
        quotes += block[start..].matches('"').count();
    }
    Ok(block)
}

pub fn read_carts(
    file: impl Read,
    bytes: u64,
    currency: &Currency,
    choices: &[ColumnChoice],
) -> Result<CartFile, Unreadable> {
    let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(file);
    let mut file = BufReader::new(decoded);
    let head = next_block(&mut file)?;
    let table = Table::find(&head, currency, choices)?;
    table.check_for_clash()?;
    if !table.columns.has(Field::Stock) {
        return Err(Unreadable(
            "a file of carts needs the columns cart_id, sku and quantity".into(),
        ));
    }
    let count = bytes.div_ceil(BYTES_PER_PART).clamp(1, MAX_PARTS);
    let parts =
        (0..count).map(|_| tempfile::tempfile().map(BufWriter::new)).collect::<io::Result<_>>()?;
    let (mut dealt, mut failure) =
        (CartFile { columns: ColumnUse::default(), rows: 0, parts }, None);
    let mut visit = |row: Row| {
        dealt.rows += 1;
        let id = row.cell(Field::Cart).map_or("", Cell::unescaped);
        let part = &mut dealt.parts[(xxhash_rust::xxh3::xxh3_64(id.as_bytes()) % count) as usize];
        if let Err(error) =
            serde_json::to_writer(part, &(row.record.number, id, read_line(&row, id)))
        {
            failure = Some(io::Error::from(error));
        }
    };
    let mut rows_before = table.visit_rows(None, &mut visit);
    loop {
        let block = next_block(&mut file)?;
        if block.is_empty() {
            break;
        }
        rows_before = table.visit_rows(Some((&block, rows_before)), &mut visit);
    }
    for (heading, field) in table.header.iter().zip(&table.columns.fields) {
        let is_used = matches!(
            field,
            Some(Field::Cart | Field::Sku | Field::Stock | Field::Currency | Field::UpdatedAt)
        );
        if is_used { &mut dealt.columns.used } else { &mut dealt.columns.unused }
            .push(heading.name.clone());
    }
    failure.map_or(Ok(dealt), |error| Err(error.into()))
}

fn read_line(row: &Row, id: &str) -> Reading<Line> {
    row.check_shape()?;
    CartId::parse(id)?;
    let quantity = row.read(Field::Stock, Cell::units)?.ok_or("the row has no quantity")?;
    let (sku, quantity) = (listing::sku(row)?, Quantity::new(quantity.get())?);
    // Databases write NULL so.
    let given = |field| row.filled(field).filter(|cell| !cell.is("null|\\n"));
    let updated_at = given(Field::UpdatedAt).map(date::moment).transpose()?;
    Ok(Line(sku, quantity, updated_at, given(Field::Currency).map(Cell::currency).transpose()?))
}

impl CartFile {
    pub fn into_parts(self) -> impl Iterator<Item = io::Result<CartPart>> {
        self.parts.into_iter().map(|part| {
            let mut file = part.into_inner()?;
            file.rewind()?;
            // A cart that has had a bad row is `None`, because it must not be loaded without that line.
            let (mut carts, mut problems) = (BTreeMap::new(), Vec::new());
            for dealt in serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter() {
                let (row, id, line): DealtRow = dealt?;
                let new = || MovedCart {
                    id: CartId::stored(&*id),
                    items: Vec::with_capacity(1),
                    updated_at: None,
                    currency: None,
                    attributes: Attributes::default(),
                };
                let cart = carts.entry(id.clone()).or_insert_with(|| Some((row, new())));
                if let Err(reason) = line
                    .and_then(|line| cart.as_mut().map_or(Ok(()), |(_, cart)| line.add_to(cart)))
                {
                    let message = format!(
                        "{reason}, so the cart \"{}\" is left out",
                        super::cell::shorten(&id)
                    );
                    problems.push(Problem { row, message });
                    *cart = None;
                }
            }
            Ok(CartPart { carts: carts.into_values().flatten().collect(), problems })
        })
    }
}

impl Line {
    fn add_to(self, cart: &mut MovedCart) -> Reading<()> {
        let Self(sku, quantity, updated_at, currency) = self;
        if cart.currency.as_ref().zip(currency.as_ref()).is_some_and(|(first, own)| first != own) {
            return Err("the cart has another currency in an earlier row".into());
        }
        cart.currency = cart.currency.take().or(currency);
        cart.updated_at = cart.updated_at.max(updated_at);
        cart.items.push(Item {
            sku,
            quantity,
            attributes: Attributes::default(),
            unit_price: None,
        });
        Ok(())
    }
}
