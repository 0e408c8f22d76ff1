//! Makes the statements of a kind of record from the list of its tables and columns.
//!
//! A record is one row, and the rows of its child tables. The key of each table starts with the
//! whole key of the one before, so that joining them multiplies no rows.

use foldhash::HashMap;

use super::fields::{Fields, Reading};
use super::sql::{Script, Shape};
use crate::ledger::Entity;
use crate::shop::catalog::WHOLE_LIST;
use crate::shop::records::{Key, Record, Slot};
use crate::values::Token;

pub trait Stored: Entity<Record = Record> {
    fn table() -> Table;
}

pub struct Table {
    /// The record's own table, and then its children's. The first column of each is the record's id.
    pub shapes: &'static [Shape],
    /// One statement, so that a plain read is a snapshot of the whole record. `?` is the ids.
    pub select: String,
    /// Takes the place of `select` for a view whose ids have to be taken apart.
    pub build_select: Option<fn(&mut Script, &[&Token])>,
    /// Selects the ids of the records. A `WHERE` can follow it.
    pub select_ids: String,
    /// Makes records from the rows of `select`.
    pub read: fn(Vec<Fields>) -> HashMap<Token, Record>,
    pub write: fn(&mut Script, &[(&Key, &Slot)]),
}

/// Implements `Stored`. It does not compile unless it names every field of the record and its children.
/// A `derived` column is written from the method of that name, and `then` names a method that each
/// record passes through as it is read. The columns that end in `= 0` have that default. A `counter` is a column
/// that many rows of a batch move by the same step.
macro_rules! stored {
    (
        $record:ident in $table:ident ($id:ident) { $($column:ident),* $(; $($zero:ident),+ = 0)? }
        $([derived $derived:ident])? $((then $finish:ident))? $({counter $counter:ident})?
        $($field:ident: $child:ident in $child_table:ident ($parent:ident, $($key:ident),+) {
            $($child_column:ident),* $(; $($child_zero:ident),+ = 0)?
        } $([sorted by $order:ident])?)*
    ) => {
        #[allow(unused, reason = "a record may have no columns or no children")]
        impl Stored for $record {
            fn table() -> Table {
                use $crate::store::{changes::*, columns::Column, layout::*, sql::Shape};
                const SHAPES: &[Shape] = &[
                    Shape {
                        table: stringify!($table),
                        key: &[stringify!($id)],
                        columns: &[$(stringify!($column),)* $($(stringify!($zero),)+)? $(stringify!($derived))?],
                        zeros: &[$($(stringify!($zero)),+)?],
                    },
                    $(Shape {
                        table: stringify!($child_table),
                        key: &[stringify!($parent), $(stringify!($key)),+],
                        columns: &[$(stringify!($child_column),)* $($(stringify!($child_zero)),+)?],
                        zeros: &[$($(stringify!($child_zero)),+)?],
                    },)*
                ];
                Table::new(
                    SHAPES,
                    |rows| read_records(SHAPES, rows, |rows, children| Ok($record {
                        $($column: Column::read(&mut rows[0])?,)*
                        $($($zero: Column::read(&mut rows[0])?,)+)?
                        $($field: {
                            let mut list = children.read(rows, |row| Ok($child {
                                $($key: Column::read(row)?,)+
                                $($child_column: Column::read(row)?,)*
                                $($($child_zero: Column::read(row)?,)+)?
                            }))?;
                            $(list.sort_by_key(|child| child.$order);)?
                            list.into()
                        },)*
                    }$(.$finish())?)),
                    |script, slots| {
                        let (changes, mut shapes) = (Change::<$record>::all(slots), SHAPES.iter());
                        write_records(script, shapes.next().unwrap(), &changes, &Columns {
                            are_same: |old: &$record, new: &$record| smallvec::SmallVec::from([
                                $(old.$column == new.$column,)* $($(old.$zero == new.$zero,)+)? $(old.$derived() == new.$derived())?
                            ]),
                            with_row: |id, record, then| {
                                then(&[&id, $(&record.$column,)* $($(&record.$zero,)+)? $(&record.$derived())?])
                            },
                            counter: None $(.or(Some((stringify!($counter), |record| record.$counter))))?,
                        });
                        $(write_children(
                            script,
                            shapes.next().unwrap(),
                            &changes,
                            |record| &record.$field,
                            |child: &$child| ($(child.$key.clone(),)+),
                            |rows, id, child| rows.push(&[&id, $(&child.$key),+]),
                            |rows, id, child| rows.push(&[&id, $(&child.$key,)+ $(&child.$child_column,)* $($(&child.$child_zero),+)?]),
                        );)*
                    },
                )
            }
        }
    };
}
pub(super) use stored;

impl Table {
    /// The primary key is forced: a scan would trip over other rows' locks, and a secondary index
    /// would miss this row's. A join repeats the parent for each child, and still costs MySQL far
    /// less than a union.
    pub fn new(
        shapes: &'static [Shape],
        read: fn(Vec<Fields>) -> HashMap<Token, Record>,
        write: fn(&mut Script, &[(&Key, &Slot)]),
    ) -> Self {
        let (Shape { table, key, columns, .. }, children) = (&shapes[0], &shapes[1..]);
        let id = key[0];
        let mut selected: Vec<_> =
            key.iter().chain(*columns).map(|name| format!("p.{name}")).collect();
        let mut from = format!("{table} p FORCE INDEX (PRIMARY)");
        for (n, Shape { table, key, columns, .. }) in children.iter().enumerate() {
            selected.extend(key[1..].iter().chain(*columns).map(|name| format!("c{n}.{name}")));
            from += &format!(
                " LEFT JOIN {table} c{n} FORCE INDEX (PRIMARY) ON c{n}.{} = p.{id}",
                key[0]
            );
            for name in &shapes[n].key[1..] {
                from += &format!(" AND c{n}.{name} = c{}.{name}", n - 1);
            }
        }
        let select = format!("SELECT {} FROM {from} WHERE p.{id} IN (?)", selected.join(","));
        Self {
            shapes,
            select,
            build_select: None,
            select_ids: format!("SELECT {id} FROM {table}"),
            read,
            write,
        }
    }

    pub fn add_select(&'static self, script: &mut Script, ids: &[&Token]) {
        match self.build_select {
            Some(build) => build(script, ids),
            None => _ = script.add(&self.select, &[&ids]),
        }
    }

    /// One record that holds all those of `T` that are not withdrawn and meet `condition`.
    pub fn list<T: Stored>(
        condition: &str,
        read: fn(Vec<Fields>) -> HashMap<Token, Record>,
    ) -> Self {
        let select = T::table().select.replacen(" FORCE INDEX (PRIMARY)", "", 1);
        let (columns, _) = select.split_once(" WHERE ").expect("it selects by id");
        Self::view(
            &format!("{columns} WHERE NOT p.withdrawn {condition} AND '{WHOLE_LIST}' IN (?)"),
            read,
        )
    }

    /// Records that are worked out from other tables, and are never locked or written.
    pub fn view(select: &str, read: fn(Vec<Fields>) -> HashMap<Token, Record>) -> Self {
        Self {
            shapes: &[],
            select: select.into(),
            build_select: None,
            select_ids: String::new(),
            read,
            write: |_, _| {},
        }
    }
}

/// Reads a record's child tables, one after the other.
pub struct Children {
    shapes: &'static [Shape],
    first_column: usize,
}

impl Children {
    pub fn read<C: PartialEq>(
        &mut self,
        rows: &mut [Fields],
        read: fn(&mut Fields) -> Reading<C>,
    ) -> Reading<Vec<C>> {
        let shape = self.shapes.split_off_first().expect("each list of children has a table");
        rows.iter_mut().for_each(|row| row.go_to(self.first_column));
        self.first_column += shape.key.len() - 1 + shape.columns.len();
        let rows = rows.iter_mut().filter(|row| row.peek().is_some());
        let mut children = rows.map(read).collect::<Reading<Vec<_>>>()?;
        if !self.shapes.is_empty() {
            // The join has repeated each for its rows in the next table.
            children.dedup();
        }
        Ok(children)
    }
}

pub fn read_records<T: Stored>(
    shapes: &'static [Shape],
    mut rows: Vec<Fields>,
    read: fn(&mut [Fields], &mut Children) -> Reading<T>,
) -> HashMap<Token, Record> {
    let record = |rows: &mut [Fields]| {
        let id = rows[0].text();
        let mut children =
            Children { shapes: &shapes[1..], first_column: 1 + shapes[0].columns.len() };
        let record = read(rows, &mut children).map(T::into_record).unwrap_or_else(|found| {
            Record::Unreadable(format!("the row {id:?} of {} has {found}", shapes[0].table).into())
        });
        (id, record)
    };
    rows.sort_by(|a, b| a.peek().cmp(&b.peek()));
    rows.chunk_by_mut(|a, b| a.peek() == b.peek()).map(record).collect()
}
