//! Turns the changes to records into as few statements, and as little work for MySQL, as they allow.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::layout::Stored;
use super::sql::{Assignments, Row, Rows, Script, Shape};
use crate::shop::records::{Key, Record, Slot};

/// An `UPDATE` costs MySQL a quarter less for each row than an upsert. Below this, the extra statement costs more.
const WORTH_AN_UPDATE: usize = 16;

/// The name of a column, and its value in a record.
type Counter<T> = (&'static str, fn(&T) -> i64);

type TakeRow<'a> = &'a mut dyn FnMut(Row<'_>);

/// How to get at the columns of a record's own table.
pub struct Columns<T> {
    /// For each column beside the key, whether the two records agree in it.
    pub are_same: fn(&T, &T) -> SmallVec<bool, 32>,
    pub with_row: fn(&str, &T, TakeRow<'_>),
    pub counter: Option<Counter<T>>,
}

pub struct Change<'a, T> {
    id: &'a str,
    has_new_id: bool,
    before: Option<&'a T>,
    after: Option<&'a T>,
}

impl<'a, T: Stored> Change<'a, T> {
    pub fn all(slots: &[(&'a Key, &'a Slot)]) -> Vec<Self> {
        let entity = |record: &'a Option<Record>| Some(&**T::from_record(record.as_ref()?)?);
        let change = |&(key, slot): &(&'a Key, &'a Slot)| Self {
            id: &key.id,
            has_new_id: slot.has_new_id,
            before: entity(&slot.before),
            after: entity(&slot.after),
        };
        slots.iter().map(change).collect()
    }
}

/// A row that is there and stays: its id, and its record before and after.
type Edit<'a, T> = (&'a str, &'a T, &'a T);

pub fn write_records<T>(
    script: &mut Script,
    shape: &'static Shape,
    changes: &[Change<'_, T>],
    columns: &Columns<T>,
) {
    let push =
        |rows: &mut Rows<'_>, id, record| (columns.with_row)(id, record, &mut |row| rows.push(row));
    let new = changes.iter().filter(|change| change.before.is_none());
    // A row that was absent could not be locked. If another batch has made it since, this fails.
    script
        .insert(shape)
        .each(new.filter_map(|change| Some((change.id, change.after?))), |rows, (id, record)| {
            push(rows, id, record)
        });

    let mut edits: Vec<Edit<'_, T>> = changes
        .iter()
        .filter_map(|change| Some((change.id, change.before?, change.after?)))
        .collect();
    if edits.len() >= WORTH_AN_UPDATE {
        edits = update_alike(script, shape, edits, columns);
    }
    let mut unchanged = vec![true; shape.columns.len()];
    for (_, before, after) in &edits {
        let are_same = (columns.are_same)(before, after);
        unchanged.iter_mut().zip(are_same).for_each(|(so_far, is_same)| *so_far &= is_same);
    }
    if unchanged.contains(&false) {
        script
            .upsert(shape)
            .keeping(&unchanged)
            .each(edits, |rows, (id, _, after)| push(rows, id, after));
    }
    let removed = changes.iter().filter(|change| change.after.is_none());
    script.delete(shape).each(removed, |rows, change| rows.push(&[&change.id]));
}

/// Writes each large group of rows that change in the same way, such as orders that are all confirmed,
/// with one `UPDATE`. Returns the other edits.
fn update_alike<'a, T>(
    script: &mut Script,
    shape: &'static Shape,
    edits: Vec<Edit<'a, T>>,
    columns: &Columns<T>,
) -> Vec<Edit<'a, T>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for edit @ (id, before, after) in edits {
        let (mut assignments, are_same) =
            (Assignments::default(), (columns.are_same)(before, after));
        (columns.with_row)(id, after, &mut |row| {
            let values = shape.columns.iter().zip(&row[shape.key.len()..]).zip(&are_same);
            for ((name, value), _) in values.filter(|(_, is_same)| !**is_same) {
                match columns.counter.filter(|(counter, _)| counter == name) {
                    Some((_, count)) => assignments.add(name, count(after) - count(before)),
                    None => assignments.set(name, *value),
                }
            }
        });
        groups.entry(assignments).or_default().push(edit);
    }
    let mut others = Vec::new();
    for (assignments, group) in groups {
        if group.len() >= WORTH_AN_UPDATE {
            script.update(shape, &assignments, &Vec::from_iter(group.iter().map(|(id, ..)| *id)));
        } else {
            others.extend(group);
        }
    }
    others.sort_unstable_by_key(|(id, ..)| *id);
    others
}

/// Deletes the child rows that are gone, and writes those that are new or have changed.
pub fn write_children<T, C: PartialEq, K: Eq + Hash>(
    script: &mut Script,
    shape: &'static Shape,
    changes: &[Change<'_, T>],
    children: fn(&T) -> &[C],
    key: fn(&C) -> K,
    push_key: fn(&mut Rows<'_>, &str, &C),
    push_row: fn(&mut Rows<'_>, &str, &C),
) {
    let is_emptied = |change: &&Change<'_, T>| match change.before.zip(change.after) {
        Some((before, after)) => children(after).is_empty() && !children(before).is_empty(),
        // A row that was deleted by hand may have left children behind, which a new one must not adopt.
        None => !change.has_new_id,
    };
    script
        .delete(shape)
        .each(changes.iter().filter(is_emptied), |rows, change| rows.push(&[&change.id]));

    let kept = || {
        changes.iter().filter_map(|change| {
            let after = Some(children(change.after?)).filter(|after| !after.is_empty())?;
            Some((change.id, change.before.map_or(&[][..], children), after))
        })
    };
    script.delete(shape).each(kept(), |rows, (id, before, after)| {
        let gone = counterparts(before, after, key).filter(|(_, kept)| kept.is_none());
        gone.for_each(|(child, _)| push_key(rows, id, child));
    });
    script.upsert(shape).each(kept(), |rows, (id, before, after)| {
        let changed = counterparts(after, before, key).filter(|(child, old)| *old != Some(child));
        changed.for_each(|(child, _)| push_row(rows, id, child));
    });
}

/// Pairs each of `rows` with the one in `others` that has the same key.
fn counterparts<'a, C, K: Eq + Hash>(
    rows: &'a [C],
    others: &'a [C],
    key: fn(&C) -> K,
) -> impl Iterator<Item = (&'a C, Option<&'a C>)> {
    // Rows mostly stay where they were, so the index is seldom built.
    let mut index: Option<HashMap<_, _>> = None;
    rows.iter().enumerate().map(move |(place, row)| {
        let wanted = key(row);
        let other = others.get(place).filter(|other| key(other) == wanted).or_else(|| {
            let index = index
                .get_or_insert_with(|| others.iter().map(|other| (key(other), other)).collect());
            index.get(&wanted).copied()
        });
        (row, other)
    })
}
