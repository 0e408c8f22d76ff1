//! Finds the table in a file, and the cells in its rows.

use std::cell::OnceCell;

use super::cell::{Cell, shorten};
use super::columns::{Columns, PRICES, QUANTITIES};
use super::heading::{ColumnChoice, Heading};
use super::names::{Field, Format};
use super::number::{Mark, Number, split_price};
use super::records::{Position, Record, Records, Shape};
use super::{Reading, Unreadable};
use crate::values::Currency;

const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];
const HEADER_WITHIN_ROWS: usize = 100;
const HEADER_WITHIN_BYTES: usize = 1 << 18;

pub struct Table<'a> {
    pub header: Vec<Heading>,
    pub columns: Columns,
    pub currency: &'a Currency,
    pub separator: char,
    body: Position<'a>,
    decimal_mark: OnceCell<Option<Mark>>,
}

impl<'a> Table<'a> {
    /// The separator is the one under which a row reads as a header.
    pub fn find(
        text: &'a str,
        currency: &'a Currency,
        choices: &[ColumnChoice],
    ) -> Result<Self, Unreadable> {
        let head = &text[..text.floor_char_boundary(HEADER_WITHIN_BYTES)];
        let find_under = |separator, known_columns| {
            let mut records =
                Records::new(Position { rest: head, rows_before: 0 }, separator, None);
            let (header, columns) =
                records.by_ref().take(HEADER_WITHIN_ROWS).find_map(|record| {
                    let header: Vec<_> =
                        record.cells().map(|name| Heading::new(name, choices, currency)).collect();
                    let columns = Columns::new(&header, signed_format(&header));
                    let known = columns.fields.iter().flatten().count();
                    (columns.names_products() && known >= known_columns)
                        .then_some((header, columns))
                })?;
            let rest = &text[head.len() - records.position.rest.len()..];
            let body = Position { rest, ..records.position };
            Some(Self { header, columns, currency, separator, body, decimal_mark: OnceCell::new() })
        };
        // A row that names only the SKU may be a title, so it is the last resort.
        let table = [2, 1].into_iter().find_map(|known_columns| {
            let tables =
                SEPARATORS.into_iter().filter_map(|under| find_under(under, known_columns));
            tables.min_by_key(|table| table.body.rows_before)
        });
        let table = table.ok_or_else(|| no_header(head))?;
        let is_missing = |choice: &&ColumnChoice| {
            choice.read_as.is_some()
                && !table.header.iter().any(|heading| choice.is_for(&heading.name))
        };
        match choices.iter().find(is_missing) {
            Some(choice) => Err(Unreadable(format!(
                "the file has no column \"{}\": name it as the header does",
                shorten(&choice.column)
            ))),
            None => Ok(table),
        }
    }

    /// Reads the header as `format` names its columns.
    pub fn read_as(&mut self, format: Format) {
        self.columns = Columns::new(&self.header, format);
        self.decimal_mark.take();
    }

    /// For each column that `is_watched`, the row and the text of the first cell that `fits`.
    pub fn first_cells(
        &self,
        is_watched: impl Fn(usize) -> bool,
        fits: impl Fn(usize, Cell) -> bool,
    ) -> Vec<Option<(u64, String)>> {
        let mut found = vec![None; self.header.len()];
        let watched: Vec<_> = (0..found.len()).filter(|index| is_watched(*index)).collect();
        let rows = self.rows().take_while(|_| !watched.is_empty());
        for row in rows.filter(|row| row.check_shape().is_ok()) {
            for (index, cell) in watched.iter().map_while(|at| Some(*at).zip(row.at(*at))) {
                if found[index].is_none() && fits(index, cell) {
                    found[index] = Some((row.record.number, cell.text.to_owned()));
                }
            }
        }
        found
    }

    pub fn check_for_clash(&self) -> Result<(), Unreadable> {
        let Some((first, second)) = self.columns.clash else { return Ok(()) };
        let [first, second] = [first, second].map(|index| &self.header[index].name);
        Err(Unreadable(format!(
            "two columns, \"{first}\" and \"{second}\", mean the same: remove or rename one"
        )))
    }

    fn records<'t>(&self, from: Position<'t>) -> Records<'t> {
        let shape = Shape { width: self.header.len(), figure: self.columns.figures().next() };
        Records::new(from, self.separator, Some(shape))
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.records(self.body)
            .map(|record| Row { table: self, record })
            .filter(|row| !row.repeats_header())
    }

    /// For a file that is read in blocks: the table's own rows, or those of a later block and the
    /// number of rows before it. Returns the number of rows so far.
    pub fn visit_rows(&self, block: Option<(&str, u64)>, visit: impl FnMut(Row<'_>)) -> u64 {
        let mut records = self
            .records(block.map_or(self.body, |(rest, rows_before)| Position { rest, rows_before }));
        records
            .by_ref()
            .map(|record| Row { table: self, record })
            .filter(|row| !row.repeats_header())
            .for_each(visit);
        records.position.rows_before
    }

    pub fn has_more_rows_than(&self, limit: usize) -> bool {
        // Counting line ends is much quicker than parsing, and clears nearly every file.
        let line_ends = self.body.rest.bytes().filter(|byte| matches!(byte, b'\n' | b'\r')).count();
        line_ends >= limit && self.rows().nth(limit).is_some()
    }

    /// The decimal mark, if some of the file's numbers prove one and none proves the other.
    pub fn decimal_mark(&self) -> Option<Mark> {
        *self.decimal_mark.get_or_init(|| {
            let mut marks = self.rows().flat_map(|row| row.proven_marks());
            let first = marks.next()?;
            marks.all(|mark| mark == first).then_some(first)
        })
    }
}

/// The format that has a column of its own in the header.
fn signed_format(header: &[Heading]) -> Format {
    let is_signed = |format: &Format| header.iter().any(|name| name.is_signature_of(*format));
    let formats = [Format::Carts, Format::Magento, Format::MagentoStock, Format::BigCommerce];
    formats.into_iter().find(is_signed).unwrap_or(Format::Plain)
}

fn no_header(head: &str) -> Unreadable {
    let reason = if head.contains('\0') || head.starts_with("%PDF") {
        "this is a workbook, an archive or another binary file: save the sheet as CSV UTF-8"
    } else if head.trim().is_empty() {
        "the file is empty"
    } else {
        "no row names the columns: the file must be CSV with a header that has sku (or Shopify's \
         Handle) and at least one of name, price and stock. If the SKU has another name, say so \
         as in --column \"Code=sku\" (column= on the endpoint)"
    };
    Unreadable(reason.into())
}

pub struct Row<'a> {
    pub table: &'a Table<'a>,
    pub record: Record,
}

impl Row<'_> {
    /// `None` if the row ends before this column.
    pub fn at(&self, index: usize) -> Option<Cell<'_>> {
        let text = self.record.get(index)?;
        Some(Cell { table: self.table, column: &self.table.header[index].name, text })
    }

    /// The cell, even if it is blank.
    pub fn cell(&self, field: Field) -> Option<Cell<'_>> {
        self.at(self.table.columns.index(field)?)
    }

    pub fn filled(&self, field: Field) -> Option<Cell<'_>> {
        self.cell(field).filter(Cell::is_filled)
    }

    pub fn text(&self, field: Field) -> &str {
        self.cell(field).map_or("", |cell| cell.text)
    }

    /// Whether the cell is one of `words`, as `Cell::is` takes them.
    pub fn is(&self, field: Field, words: &str) -> bool {
        self.cell(field).is_some_and(|cell| cell.is(words))
    }

    pub fn title(&self) -> Option<Cell<'_>> {
        self.filled(Field::Name).or_else(|| self.filled(Field::Title))
    }

    /// Reads the cell, unless it is blank or missing.
    pub fn read<'r, T>(
        &'r self,
        field: Field,
        read: impl FnOnce(Cell<'r>) -> Reading<T>,
    ) -> Reading<Option<T>> {
        self.filled(field).map(read).transpose()
    }

    /// Refuses a row whose cells may not be under their own columns, or that is no product.
    pub fn check_shape(&self) -> Reading<()> {
        let (width, expected) = (self.record.width(), self.table.header.len());
        if self.record.has_stray_quote {
            return Err("a quote (\") opens a cell and does not close it: remove it, or put the \
                        whole cell in quotes and double the quotes inside"
                .into());
        }
        // People leave off one blank last cell; a download that broke may end within a number.
        let ends_in_digit = |cell: &str| cell.ends_with(|last: char| last.is_ascii_digit());
        let may_be_cut =
            || width + 1 < expected || self.record.cells().last().is_some_and(ends_in_digit);
        if !self.record.has_line_end && width < expected && may_be_cut() {
            return Err("the file ends in the middle of this row: export or copy it again, or \
                        give the row all its cells"
                .into());
        }
        let overflows = width > expected
            && (self.record.cells().skip(expected).any(|cell| !cell.is_empty())
                || self.may_have_split_figure());
        let lacks_name = width < expected
            && (width == 1 || self.title().is_some_and(|name| Number::parse(name.text).is_some()));
        if overflows || lacks_name {
            return Err(format!(
                "the header has {expected} cells and this row has {width}: give it one for each \
                 column, in quotes if it holds {:?}",
                self.table.separator
            ));
        }
        let label = self.record.cells().find(|cell| !cell.is_empty()).unwrap_or("");
        let is_total = ["total", "totals", "total:", "subtotal", "grand total", "sum"]
            .iter()
            .any(|word| label.eq_ignore_ascii_case(word));
        if is_total && self.title().is_none_or(|name| self.text(Field::Sku) == name.text) {
            return Err(format!("\"{label}\" starts a row of totals, not a product: remove it"));
        }
        Ok(())
    }

    /// An unquoted `12,50` pushes a blank last cell off the row, where it looks harmless.
    fn may_have_split_figure(&self) -> bool {
        let is_split = |index| {
            let [whole, rest] = [index, index + 1].map(|at| self.record.get(at).unwrap_or(""));
            split_price(whole).0.parse::<u64>().is_ok()
                && rest.starts_with(|first: char| first.is_ascii_digit())
        };
        self.table.separator == ',' && self.table.columns.figures().any(is_split)
    }

    /// As in exports that were joined end to end.
    fn repeats_header(&self) -> bool {
        self.record.cells().eq(self.table.header.iter().map(|heading| &heading.name))
            || [Field::Sku, Field::Price]
                .iter()
                .all(|field| self.cell(*field).is_some_and(|cell| cell.text == cell.column))
    }

    fn proven_marks(&self) -> Vec<Mark> {
        let Table { columns, currency, .. } = self.table;
        let default = self.filled(Field::Currency).and_then(|cell| cell.currency().ok());
        let default = default.as_ref().unwrap_or(currency);
        let prices = PRICES.map(|field| (self.cell(field), Some(default)));
        let stock = QUANTITIES.map(|field| (self.cell(field), None));
        let named = columns
            .currency_prices
            .iter()
            .map_while(|(at, code)| Some((Some(self.at(*at)?), Some(code))));
        let proof = |(cell, currency): (Option<Cell>, Option<&Currency>)| {
            match Number::parse(split_price(cell?.unescaped()).0)? {
                Number::Certain(_, mark) => mark,
                // There is no 1.2 yen, so ¥1,200 can only be grouped.
                Number::Ambiguous { mark, fraction } => {
                    (currency?.exponent() == 0 && !fraction.is_integer()).then(|| mark.other())
                }
            }
        };
        prices.into_iter().chain(stock).chain(named).filter_map(proof).collect()
    }
}
