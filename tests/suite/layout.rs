//! How the code is laid out: which way imports point, and the statements of a record's tables.

use std::path::Path;

use cartd::store::layout::Table;
use cartd::store::sql::{Script, Shape, sql};
use mysql_async::prelude::Queryable;

use crate::harness::*;

fn source(directory: &Path) -> String {
    let read = |path: std::path::PathBuf| match path.is_dir() {
        true => source(&path),
        false => std::fs::read_to_string(path).unwrap_or_default(),
    };
    directory.read_dir().unwrap().map(|entry| read(entry.unwrap().path())).collect()
}

#[test]
fn imports_point_one_way() {
    let layers = [
        "cli", "http", "jobs", "engine", "store", "cache", "sheet", "shop", "pricing", "ledger",
        "values",
    ];
    for (place, layer) in layers.iter().enumerate() {
        let source = source(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer));
        let also = (*layer == "pricing").then_some(&"ledger");
        for above in layers[..place].iter().chain(also) {
            assert!(!source.contains(&format!("crate::{above}")), "{layer} imports {above}");
        }
    }
}

const SHAPES: &[Shape] = &[
    Shape { table: "parent", key: &["id"], columns: &["note"], zeros: &[] },
    Shape { table: "first", key: &["id", "a"], columns: &[], zeros: &[] },
    Shape { table: "second", key: &["id", "a", "b"], columns: &[], zeros: &[] },
];

fn text(script: &Script) -> Vec<&str> {
    script.packets().map(|(text, _)| text).collect()
}

#[test]
fn text_is_a_literal_whatever_it_holds() {
    let script =
        sql("SELECT ?, ?, ? IN (?)", &[&"a?b", &"it's", &None::<i64>, &[1_i64, 2].as_slice()]);
    assert_eq!(text(&script), ["SELECT 'a?b', x'69742773', NULL IN (1,2)"]);
}

#[test]
fn rows_make_one_statement_and_no_rows_make_none() {
    let mut script = Script::default();
    script.upsert(&SHAPES[0]).each(["p", "q"], |rows, id| rows.push(&[&id, &None::<i64>]));
    script.insert(&SHAPES[1]).each([0_i64; 0], |rows, a| rows.push(&[&"p", &a]));
    script.delete(&SHAPES[2]).each(["p"], |rows, id| rows.push(&[&id]));
    let expected = "INSERT INTO parent (id) VALUES ('p'),('q') ON DUPLICATE KEY UPDATE note=VALUES(note);\
        DELETE t FROM second t FORCE INDEX (PRIMARY) WHERE (id) IN (('p'))";
    assert_eq!((text(&script), script.len()), (vec![expected], 2));
}

#[test]
fn a_long_list_is_cut_into_packets_that_lose_no_row() {
    let (mut script, note) = (Script::default(), "n".repeat(1000));
    script.insert(&SHAPES[0]).each(0..3000_i64, |rows, id| rows.push(&[&id, &note]));
    let packets = text(&script);
    assert!(packets.len() == 3 && packets.iter().all(|packet| packet.len() < 2 << 20));
    assert_eq!(packets.concat().matches(&note).count(), 3000);
}

#[test]
#[should_panic(expected = "a value for each ?")]
fn a_missing_value_is_caught() {
    sql("DELETE FROM parent WHERE id = ? AND note = ?", &[&"p"]);
}

#[test]
#[should_panic(expected = "a value for each column of parent")]
fn a_missing_column_is_caught() {
    Script::default().insert(&SHAPES[0]).push(&[&"p"]);
}

#[tokio::test]
async fn the_rows_of_two_child_tables_do_not_multiply() {
    let rig = Rig::start().await;
    let mut mysql = rig
        .sql(
            "CREATE TABLE parent (id INT PRIMARY KEY, note INT); INSERT INTO parent VALUES (1, 0), (2, 0), (3, 0); \
             CREATE TABLE first (id INT, a INT, PRIMARY KEY (id, a)); INSERT INTO first VALUES (1, 1), (1, 2), (2, 3); \
             CREATE TABLE second (id INT, a INT, b INT, PRIMARY KEY (id, a, b)); INSERT INTO second VALUES (1, 1, 4), (1, 1, 5), (1, 2, 6)",
        )
        .await;
    let select = Table::new(SHAPES, |_| Default::default(), |_, _| {}).select.replace('?', "1,2");
    let rows: Vec<(i64, i64, i64, Option<i64>, _)> = mysql.query(select).await.unwrap();
    let children: Vec<_> = rows.iter().map(|(id, _, a, _, b)| (*id, *a, *b)).collect();
    assert_eq!(children, [(1, 1, Some(4)), (1, 1, Some(5)), (1, 2, Some(6)), (2, 3, None)]);
}
