//! How each kind of record is laid out in rows.

mod carts;
mod catalog;
mod orders;
mod requests;

use std::sync::LazyLock;

use foldhash::HashMap;

pub use orders::add_movements;

use super::fields::{Fields, Reading};
use super::sql::{Rows, Script, Shape};
use crate::shop::balance::Balance;
use crate::shop::cart::Cart;
use crate::shop::catalog::{Catalog, Product};
use crate::shop::command::Receipt;
use crate::shop::customer::Customer;
use crate::shop::discount::{CodeUses, Discount};
use crate::shop::job::Job;
use crate::shop::ledger::Slot;
use crate::shop::order::Order;
use crate::shop::record::{Entity, Key, Kind, Record};
use crate::shop::stock::Stock;
use crate::shop::values::Token;

/// A record is one row, and perhaps the rows of a child table whose key starts with that row's.
trait Stored: Entity {
    const ROW: &'static Shape;
    const CHILDREN: Option<&'static Shape> = None;

    /// Reads every column of `ROW` but the key.
    fn read(row: &mut Fields) -> Reading<Self>;
    fn write(&self, id: &str, rows: &mut Rows<'_>);

    /// All of them, in the order of their key. Each row starts at that key's second column.
    fn read_children<'a>(&mut self, _rows: impl Iterator<Item = &'a mut Fields>) {}
    /// Writes the children that `before` does not have in the same form.
    fn write_children(&self, _id: &str, _before: Option<&Self>, _rows: &mut Rows<'_>) {}
    /// Names the children of `before` that are gone.
    fn delete_children(&self, _id: &str, _before: &Self, _rows: &mut Rows<'_>) {}
}

pub struct Table {
    /// The names of the tables whose first column is this kind's id.
    pub names: Vec<&'static str>,
    /// One statement, so that a plain read is a snapshot of the whole record. `?` is the ids.
    pub select: String,
    pub select_keys: String,
    /// Makes records from the statement's rows.
    pub read: fn(Vec<Fields>) -> HashMap<Token, Record>,
    pub write: fn(&mut Script, &[(&Key, &Slot)]),
}

pub fn table(kind: Kind) -> &'static Table {
    static TABLES: LazyLock<Vec<Table>> =
        LazyLock::new(|| Kind::ALL.iter().copied().map(Table::of).collect());
    &TABLES[kind as usize]
}

impl Table {
    fn of(kind: Kind) -> Self {
        match kind {
            Kind::Cart => Self::new::<Cart>(),
            Kind::Stock => Self::new::<Stock>(),
            Kind::Catalog => Self::new::<Catalog>(),
            Kind::Product => Self::new::<Product>(),
            Kind::Discount => Self::new::<Discount>(),
            Kind::CodeUses => Self::new::<CodeUses>(),
            Kind::Spellings => catalog::spellings(),
            Kind::Customer => Self::new::<Customer>(),
            Kind::Purchases => orders::purchases(),
            Kind::Balance => Self::new::<Balance>(),
            Kind::Order => Self::new::<Order>(),
            Kind::Job => Self::new::<Job>(),
            Kind::Receipt => Self::new::<Receipt>(),
        }
    }

    /// The primary key is forced: a scan would trip over other rows' locks, and a secondary index
    /// would miss this row's.
    fn new<T: Stored>() -> Self {
        let Shape { table, key, columns } = *T::ROW;
        let id = key[0];
        let mut selected: Vec<String> =
            key.iter().chain(columns).map(|column| format!("p.{column}")).collect();
        let parent = format!("{table} p FORCE INDEX (PRIMARY)");
        // A join repeats the parent for each child, and still costs MySQL far less than a union.
        let mut join = String::new();
        if let Some(Shape { table, key, columns }) = T::CHILDREN {
            selected.extend(key[1..].iter().chain(*columns).map(|column| format!("c.{column}")));
            join = format!("LEFT JOIN {table} c FORCE INDEX (PRIMARY) ON c.{} = p.{id}", key[0]);
        }
        Self {
            names: [T::ROW].into_iter().chain(T::CHILDREN).map(|shape| shape.table).collect(),
            select: format!(
                "SELECT {} FROM {parent} {join} WHERE p.{id} IN (?)",
                selected.join(",")
            ),
            select_keys: format!("SELECT {id} FROM {parent} WHERE {id} IN (?)"),
            read: read::<T>,
            write: write::<T>,
        }
    }
}

/// The forced indexes make the join a nested loop, so the rows of a record come together.
fn read<T: Stored>(mut rows: Vec<Fields>) -> HashMap<Token, Record> {
    let record = |rows: &mut [Fields]| {
        let id = rows[0].text();
        let mut entity = match T::read(&mut rows[0]) {
            Ok(entity) => entity,
            Err(found) => {
                let why = format!("the row {id:?} of {} has {found}", T::ROW.table);
                return (id, Record::Unreadable(why.into()));
            }
        };
        rows.iter_mut().for_each(|row| row.go_to(1 + T::ROW.columns.len()));
        entity.read_children(rows.iter_mut().filter(|row| row.peek().is_some()));
        (id, entity.into_record())
    };
    rows.chunk_by_mut(|a, b| a.peek() == b.peek()).map(record).collect()
}

fn write<T: Stored>(script: &mut Script, changes: &[(&Key, &Slot)]) {
    fn entity<T: Entity>(record: &Option<Record>) -> Option<&T> {
        record.as_ref().and_then(T::from_record).map(|entity| &**entity)
    }
    let changes = || {
        changes
            .iter()
            .map(|(key, slot)| (&*key.id, entity::<T>(&slot.before), entity::<T>(&slot.after)))
    };
    let new = || {
        changes().filter_map(|(id, before, after)| Some((id, after.filter(|_| before.is_none())?)))
    };
    let updated = || changes().filter_map(|(id, before, after)| Some((id, before?, after?)));
    let removed = || changes().filter(|(.., after)| after.is_none()).map(|(id, ..)| id);

    // A row that was absent could not be locked. If another batch has made it since, this fails.
    script.insert(T::ROW).each(new(), |rows, (id, entity)| entity.write(id, rows));
    script.upsert(T::ROW).each(updated(), |rows, (id, _, entity)| entity.write(id, rows));
    script.delete(T::ROW).each(removed(), |rows, id| rows.push(&[&id]));

    let Some(children) = T::CHILDREN else { return };
    // A row that was deleted by hand may have left children behind, which a new one must not adopt.
    let orphaned = new().map(|(id, _)| id).filter(|_| T::KIND != Kind::Order);
    script.delete(children).each(removed().chain(orphaned), |rows, id| rows.push(&[&id]));
    script
        .delete(children)
        .each(updated(), |rows, (id, before, entity)| entity.delete_children(id, before, rows));
    let kept = changes().filter_map(|(id, before, after)| Some((id, before, after?)));
    script
        .upsert(children)
        .each(kept, |rows, (id, before, entity)| entity.write_children(id, before, rows));
}
