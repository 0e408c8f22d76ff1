//! Builds statements as text, so that a whole step of a batch is one round trip.
//!
//! Prepared statements cannot be sent together, and each length of list would need its own. What
//! keeps text safe is the types: only `&'static str` goes in as SQL, and all else as a literal.

use core::fmt::NumBuffer;
use std::fmt::Write as _;

use crate::values::Time;

/// Statements are cut at this size, well below any server's `max_allowed_packet`.
const PACKET_BYTES: usize = 1 << 20;
/// Past some 17,000 keys in one `IN`, MySQL gives up on the index and scans the table.
pub const KEYS_PER_STATEMENT: usize = 4096;

pub trait Literal: Sync {
    fn write(&self, sql: &mut String);

    /// Whether some values of its type are NULL.
    fn is_nullable(&self) -> bool {
        false
    }
}

impl Literal for str {
    /// Nothing is ever escaped: what would need it goes in hex, which is the same in every SQL mode.
    fn write(&self, sql: &mut String) {
        if self.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'\'' && byte != b'\\') {
            sql.extend(["'", self, "'"]);
        } else {
            sql.extend(["x'", &const_hex::encode(self), "'"]);
        }
    }
}

impl Literal for i64 {
    fn write(&self, sql: &mut String) {
        sql.push_str(self.format_into(&mut NumBuffer::new()));
    }
}

impl Literal for usize {
    fn write(&self, sql: &mut String) {
        (*self as i64).write(sql);
    }
}

impl Literal for bool {
    fn write(&self, sql: &mut String) {
        sql.push(if *self { '1' } else { '0' });
    }
}

impl Literal for Time {
    fn write(&self, sql: &mut String) {
        let _ = write!(sql, "'{}'", jiff::tz::Offset::UTC.to_datetime(self.timestamp()));
    }
}

impl<T: Literal> Literal for Option<T> {
    fn write(&self, sql: &mut String) {
        match self {
            Some(value) => value.write(sql),
            None => sql.push_str("NULL"),
        }
    }

    fn is_nullable(&self) -> bool {
        true
    }
}

impl<T: Literal + ?Sized> Literal for &T {
    fn write(&self, sql: &mut String) {
        (**self).write(sql);
    }
}

/// The inside of `IN (…)`.
impl<T: Literal> Literal for [T] {
    fn write(&self, sql: &mut String) {
        if self.is_empty() {
            sql.push_str("NULL");
        }
        join(sql, ",", self, |sql, value| value.write(sql));
    }
}

/// The values of one row.
pub type Row<'a> = &'a [&'a dyn Literal];

/// A table's name and columns. A column that can be NULL must have no other default.
pub struct Shape {
    pub table: &'static str,
    pub key: &'static [&'static str],
    pub columns: &'static [&'static str],
    /// The columns whose default is 0.
    pub zeros: &'static [&'static str],
}

/// What follows `SET` in an `UPDATE`.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Assignments(String);

impl Assignments {
    pub fn set(&mut self, column: &'static str, value: &dyn Literal) {
        self.push(&[column, "="], value);
    }

    pub fn add(&mut self, column: &'static str, step: i64) {
        self.push(&[column, "=", column, "+"], &step);
    }

    fn push(&mut self, start: &[&'static str], value: &dyn Literal) {
        match self.0.is_empty() {
            true => self.0.reserve(64),
            false => self.0.push(','),
        }
        self.0.extend(start.iter().copied());
        value.write(&mut self.0);
    }
}

/// Statements that are run in order, until the first that fails.
#[derive(Default)]
pub struct Script {
    /// The packets that are full, each with its number of statements.
    full: Vec<(String, usize)>,
    text: String,
    statements: usize,
}

/// A script of one statement, in which each `?` stands for one of `values`.
pub fn sql(template: &'static str, values: Row<'_>) -> Script {
    let mut script = Script::default();
    script.add(template, values);
    script
}

impl Script {
    pub fn add(&mut self, template: &'static str, values: Row<'_>) -> &mut Self {
        if self.text.len() > PACKET_BYTES {
            self.full.push((std::mem::take(&mut self.text), std::mem::take(&mut self.statements)));
        }
        if self.statements > 0 {
            self.text.push(';');
        }
        self.statements += 1;
        self.and(template, values)
    }

    /// Goes on with the last statement.
    pub fn and(&mut self, template: &'static str, values: Row<'_>) -> &mut Self {
        assert_eq!(template.matches('?').count(), values.len(), "a value for each ? in {template}");
        let mut parts = template.split('?');
        self.text.extend(parts.next());
        for (value, part) in values.iter().zip(parts) {
            value.write(&mut self.text);
            self.text.push_str(part);
        }
        self
    }

    /// The number of statements.
    pub fn len(&self) -> usize {
        self.packets().map(|(_, statements)| statements).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.statements == 0
    }

    pub fn packets(&self) -> impl Iterator<Item = (&str, usize)> {
        let full = self.full.iter().map(|(text, statements)| (text.as_str(), *statements));
        full.chain([(self.text.as_str(), self.statements)])
            .filter(|(_, statements)| *statements > 0)
    }

    fn rows(&mut self, shape: &'static Shape, verb: Verb) -> Rows<'_> {
        Rows {
            script: self,
            shape,
            verb,
            literals: String::new(),
            ends: vec![0],
            width: 0,
            unchanged: &[],
            left_out: Vec::new(),
        }
    }

    /// Fails if one of the rows is there already.
    pub fn insert(&mut self, shape: &'static Shape) -> Rows<'_> {
        self.rows(shape, Verb::Insert)
    }

    pub fn upsert(&mut self, shape: &'static Shape) -> Rows<'_> {
        self.rows(shape, Verb::Upsert)
    }

    /// For rows that are all there and locked, in a table whose key is one column.
    pub fn update(&mut self, shape: &'static Shape, assignments: &Assignments, ids: &[&str]) {
        for ids in ids.chunks(KEYS_PER_STATEMENT).filter(|_| !assignments.0.is_empty()) {
            self.add("UPDATE ", &[]).and(shape.table, &[]).and(" FORCE INDEX (PRIMARY) SET ", &[]);
            self.text.push_str(&assignments.0);
            self.and(" WHERE ", &[]).and(shape.key[0], &[]).and(" IN (?)", &[&ids]);
        }
    }

    /// Each row is a primary key, or the start of one.
    pub fn delete(&mut self, shape: &'static Shape) -> Rows<'_> {
        self.rows(shape, Verb::Delete)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Insert,
    Upsert,
    Delete,
}

/// A statement on many rows. With no rows there is no statement.
pub struct Rows<'a> {
    script: &'a mut Script,
    shape: &'static Shape,
    verb: Verb,
    /// The values so far, one after the other, and where each ends.
    literals: String,
    ends: Vec<usize>,
    width: usize,
    /// For each column beside the key, whether an upsert leaves it as it is.
    unchanged: &'a [bool],
    /// For each value of a row, whether it is not even sent.
    left_out: Vec<bool>,
}

impl<'a> Rows<'a> {
    /// For rows that are all there and locked. Those of the `unchanged` columns that have a default
    /// are not sent, and none of them is assigned.
    pub fn keeping(self, unchanged: &'a [bool]) -> Self {
        Self { unchanged, ..self }
    }

    pub fn each<T>(
        mut self,
        items: impl IntoIterator<Item = T>,
        mut push: impl FnMut(&mut Self, T),
    ) {
        items.into_iter().for_each(|item| push(&mut self, item));
        self.finish();
    }

    pub fn push(&mut self, row: Row<'_>) {
        let Shape { table, key, columns, zeros } = self.shape;
        let is_whole = match self.verb {
            Verb::Delete => {
                (1..=key.len()).contains(&row.len()) && [0, row.len()].contains(&self.width)
            }
            Verb::Insert | Verb::Upsert => row.len() == key.len() + columns.len(),
        };
        assert!(is_whole, "a value for each column of {table}");
        let has_most_keys =
            self.verb == Verb::Delete && self.ends.len() > KEYS_PER_STATEMENT * row.len();
        if has_most_keys || self.literals.len() > PACKET_BYTES {
            self.finish();
        }
        self.width = row.len();
        if self.left_out.is_empty() {
            let rest = columns.iter().zip(self.unchanged).zip(row.iter().skip(key.len()));
            let rest = rest.map(|((name, is_same), value)| {
                *is_same && (value.is_nullable() || zeros.contains(name))
            });
            self.left_out = key.iter().map(|_| false).chain(rest).collect();
            self.left_out.resize(row.len(), false);
        }
        for (value, is_left_out) in row.iter().zip(&self.left_out) {
            if !is_left_out {
                value.write(&mut self.literals);
            }
            self.ends.push(self.literals.len());
        }
    }

    fn finish(&mut self) {
        let Some(rows) = (self.ends.len() - 1).checked_div(std::mem::take(&mut self.width)) else {
            return;
        };
        let Self {
            shape: Shape { table, key, columns, zeros },
            verb,
            literals,
            ends,
            script,
            unchanged,
            left_out,
            ..
        } = self;
        let width = (ends.len() - 1) / rows;
        let value = |row: usize, column: usize| {
            &literals[ends[row * width + column]..ends[row * width + column + 1]]
        };
        // Parsing values is much of MySQL's work, and a column that is left out gets its default all the same.
        let names = key.iter().chain(*columns).copied().take(width).enumerate();
        let sent: Vec<_> = names
            .filter(|(column, name)| {
                let default = if zeros.contains(name) { "0" } else { "NULL" };
                !left_out[*column] && (0..rows).any(|row| value(row, *column) != default)
            })
            .collect();

        let text = &mut script.add("", &[]).text;
        text.reserve(literals.len() + 2 * ends.len() + 1024);
        // Without the hint a small table is scanned, and the scan waits for rows that we do not want.
        // Keys that are joined by OR instead take time by their square.
        let [before_table, before_names, before_rows, end] = match verb {
            Verb::Delete => ["DELETE t FROM ", " t FORCE INDEX (PRIMARY) WHERE (", ") IN ((", "))"],
            Verb::Insert | Verb::Upsert => ["INSERT INTO ", " (", ") VALUES (", ")"],
        };
        text.extend([before_table, table, before_names]);
        join(text, ",", &sent, |text, (_, name)| text.push_str(name));
        text.push_str(before_rows);
        join(text, "),(", 0..rows, |text, row| {
            join(text, ",", &sent, |text, (column, _)| text.push_str(value(row, *column)));
        });
        text.push_str(end);
        if let Some(column) = columns.first().filter(|_| *verb == Verb::Delete) {
            // Nor is the hint enough, while the statement names only columns of the key.
            text.extend([" AND (TRUE OR ", column, " IS NULL)"]);
        }
        if *verb == Verb::Upsert {
            text.push_str(" ON DUPLICATE KEY UPDATE ");
            let changed = columns
                .iter()
                .enumerate()
                .filter(|(column, _)| unchanged.get(*column) != Some(&true));
            join(text, ",", changed, |text, (_, name)| text.extend([name, "=VALUES(", name, ")"]));
        }
        self.literals.clear();
        self.ends.truncate(1);
    }
}

fn join<T>(
    text: &mut String,
    between: &str,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut String, T),
) {
    for (place, item) in items.into_iter().enumerate() {
        if place > 0 {
            text.push_str(between);
        }
        write(text, item);
    }
}
