//! Splits text into records, numbered as a spreadsheet numbers its rows.
//!
//! The parser is driven cell by cell because, left alone, it skips empty lines without counting
//! them, takes a quote after a space as text, and lets a stray quote swallow the rows below.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use super::number::{Number, split_price};

/// As many as a spreadsheet has.
const MAX_CELLS: usize = 16_384;
const LINE_ENDS: [char; 2] = ['\n', '\r'];

pub struct Record {
    pub number: u64,
    pub has_stray_quote: bool,
    pub has_line_end: bool,
    text: String,
    cell_ends: Vec<usize>,
}

impl Record {
    pub fn width(&self) -> usize {
        self.cell_ends.len()
    }

    /// The cell without its padding, or `None` if the record ends before it.
    pub fn get(&self, index: usize) -> Option<&str> {
        let end = *self.cell_ends.get(index)?;
        let start = index.checked_sub(1).map_or(0, |previous| self.cell_ends[previous]);
        let is_padding = |c: char| c.is_whitespace() || matches!(c, '\0' | '\u{200b}' | '\u{feff}');
        Some(self.text[start..end].trim_matches(is_padding))
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).filter_map(|index| self.get(index))
    }
}

/// Where the next record starts.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub rest: &'a str,
    pub rows_before: u64,
}

/// What the header says of each row.
#[derive(Clone, Copy)]
pub struct Shape {
    pub width: usize,
    /// A column that holds numbers.
    pub figure: Option<usize>,
}

/// The records that are not empty.
pub struct Records<'a> {
    pub position: Position<'a>,
    separator: char,
    /// `None` until the header is found.
    shape: Option<Shape>,
    parser: Reader,
    buffer: [u8; 1024],
}

impl<'a> Records<'a> {
    pub fn new(position: Position<'a>, separator: char, shape: Option<Shape>) -> Self {
        let parser = ReaderBuilder::new().delimiter(separator as u8).build();
        Self { position, separator, shape, parser, buffer: [0; 1024] }
    }

    /// Appends the next cell to `text`. Returns it as written, and whether it ends the record.
    fn read_cell(&mut self, text: &mut Vec<u8>) -> (&'a str, bool) {
        let input = self.position.rest.trim_start_matches(' ');
        let mut used = 0;
        let is_last = loop {
            let unread = &input.as_bytes()[used..];
            let (result, read, written) = self.parser.read_field(unread, &mut self.buffer);
            used += read;
            text.extend_from_slice(&self.buffer[..written]);
            match result {
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
                ReadFieldResult::Field { record_end } => break record_end,
                ReadFieldResult::End => break true,
            }
        };
        let (written, rest) = input.split_at(used);
        self.position.rest =
            rest.strip_prefix('\n').filter(|_| written.ends_with('\r')).unwrap_or(rest);
        (if is_last { written } else { &written[..used - 1] }, is_last)
    }

    fn read_record(&mut self) -> Record {
        let start = self.position.rest;
        let mut text = Vec::with_capacity(128);
        let mut cell_ends = Vec::with_capacity(self.shape.map_or(0, |shape| shape.width));
        let mut has_stray_quote = false;
        loop {
            let (written, is_last) = self.read_cell(&mut text);
            // Rows that have lost their outer quotes pair up, and would each be read to the file's end.
            let runs_on = self.shape.is_some_and(|shape| cell_ends.len() >= shape.width)
                && written.trim_end().contains(LINE_ENDS);
            has_stray_quote |= runs_on || !is_well_quoted(written.trim_end());
            if cell_ends.len() < MAX_CELLS {
                cell_ends.push(text.len());
            }
            if is_last || has_stray_quote {
                break;
            }
        }
        let written = &start[..start.len() - self.position.rest.len()];
        if has_stray_quote || self.is_several_rows(written) {
            return self.read_line_without_quoting(start);
        }
        let text = String::from_utf8(text).expect("the parser removes only whole characters");
        let has_line_end = written.ends_with(LINE_ENDS);
        Record { number: self.position.rows_before, has_stray_quote, has_line_end, text, cell_ends }
    }

    /// Two stray quotes can pair up, and make one valid cell of the whole rows between them.
    fn is_several_rows(&self, written: &str) -> bool {
        let Some(Shape { width, figure }) = self.shape else { return false };
        let lines = || written.split(LINE_ENDS).filter(|line| !line.is_empty());
        let is_whole_row = |line: &str| line.split(self.separator).count() == width;
        // Text with just as many separators has words in that column, on all lines but one.
        let has_figure = |line: &&str| {
            let cell = figure.and_then(|index| line.split(self.separator).nth(index));
            let text = cell.unwrap_or("").trim_matches(['"', ' ']);
            text.is_empty() || Number::parse(split_price(text).0).is_some()
        };
        written.contains('"')
            && lines().filter(has_figure).nth(1).is_some()
            && lines().all(is_whole_row)
    }

    /// Confines the edits of a stray quote to the line that starts at `start`.
    fn read_line_without_quoting(&mut self, start: &'a str) -> Record {
        let (line, rest) = start.split_at(start.find(LINE_ENDS).unwrap_or(start.len()));
        self.position.rest = after_line_end(rest).unwrap_or(rest);
        self.parser.reset();
        let (mut text, mut cell_ends) = (String::new(), Vec::new());
        for cell in line.split(self.separator).take(MAX_CELLS) {
            text.push_str(cell.trim_matches(['"', ' ']));
            cell_ends.push(text.len());
        }
        let (number, has_line_end) = (self.position.rows_before, !rest.is_empty());
        Record { number, has_stray_quote: true, has_line_end, text, cell_ends }
    }
}

impl Iterator for Records<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        while !self.position.rest.is_empty() {
            self.position.rows_before += 1;
            if let Some(rest) = after_line_end(self.position.rest.trim_start_matches(' ')) {
                self.position.rest = rest;
                continue;
            }
            let record = self.read_record();
            if record.cells().any(|cell| !cell.is_empty()) {
                return Some(record);
            }
        }
        None
    }
}

fn after_line_end(text: &str) -> Option<&str> {
    text.strip_prefix("\r\n").or_else(|| text.strip_prefix(LINE_ENDS))
}

fn is_well_quoted(cell: &str) -> bool {
    cell.strip_prefix('"').is_none_or(|opened| {
        let inner = opened.strip_suffix('"');
        inner.is_some_and(|inner| inner.split("\"\"").all(|part| !part.contains('"')))
    })
}
