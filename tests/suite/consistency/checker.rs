//! Checks a history for linearizability. Each cart, stock level and price is one number.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Instant;

use porcupine_rs::{Model, Operation, check_operations};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Read(i64),
    /// With the number that the answer showed, unless it was a replay and so showed a later one.
    Add(i64, Option<i64>),
    Set(i64),
    /// An order for one unit, which was placed.
    Take,
}

#[derive(Clone, Debug)]
struct Number;

impl Model for Number {
    type State = i64;
    type Op = Op;
    type Metadata = ();

    fn init() -> i64 {
        0
    }

    fn step(state: &i64, op: &Op) -> (bool, i64) {
        match *op {
            Op::Read(seen) => (seen == *state, *state),
            Op::Add(delta, seen) => (seen.is_none_or(|seen| seen == state + delta), state + delta),
            Op::Set(value) => (true, value),
            Op::Take => (*state > 0, state - 1),
        }
    }
}

pub struct History {
    began: Instant,
    by_subject: Mutex<BTreeMap<String, Vec<Operation<Number>>>>,
}

impl History {
    pub fn new() -> Self {
        Self { began: Instant::now(), by_subject: Mutex::default() }
    }

    /// Records an operation that was called at `called` and has just returned.
    pub fn record(&self, subject: &str, called: Instant, op: Op) {
        let micros = |at: Instant| (at - self.began).as_micros() as i64;
        let operation = Operation {
            client_id: None,
            call_time: micros(called),
            return_time: micros(Instant::now()),
            op,
            metadata: None,
        };
        self.by_subject.lock().unwrap().entry(subject.into()).or_default().push(operation);
    }

    pub fn subjects(&self) -> Vec<String> {
        self.by_subject.lock().unwrap().keys().cloned().collect()
    }

    pub fn count(&self, wanted: impl Fn(&Op) -> bool) -> usize {
        self.by_subject
            .lock()
            .unwrap()
            .values()
            .flatten()
            .filter(|operation| wanted(&operation.op))
            .count()
    }

    /// A report for each subject whose operations have no legal order.
    pub fn violations(&self) -> Vec<String> {
        let by_subject = self.by_subject.lock().unwrap();
        let illegal = by_subject.iter().filter(|(_, operations)| !check_operations(operations));
        illegal.map(|(subject, operations)| format!("{subject}: {}", explain(operations))).collect()
    }
}

/// Leaving reads out keeps a legal history legal, so halving finds the first read that is wrong.
fn explain(operations: &[Operation<Number>]) -> String {
    let (reads, writes): (Vec<_>, Vec<_>) =
        operations.iter().cloned().partition(|operation| matches!(operation.op, Op::Read(_)));
    let show = |operation: &Operation<Number>| {
        format!(
            "\n  {:>10} to {:>10} µs: {:?}",
            operation.call_time, operation.return_time, operation.op
        )
    };
    if !check_operations(&writes) {
        return format!(
            "a write was lost or applied twice among{}",
            writes.iter().map(show).collect::<String>()
        );
    }
    let counts: Vec<_> = (1..=reads.len()).collect();
    let stale = &reads
        [counts.partition_point(|count| check_operations(&[&writes, &reads[..*count]].concat()))];
    let before: Vec<_> = operations
        .iter()
        .filter(|operation| operation.call_time <= stale.return_time)
        .map(show)
        .collect();
    format!(
        "a stale read{}\nat the end of{}",
        show(stale),
        before[before.len().saturating_sub(12)..].concat()
    )
}

#[test]
fn the_checker_rejects_each_kind_of_bad_history() {
    let add = |seen| Op::Add(1, Some(seen));
    for (ops, verdict) in [
        (&[add(1), Op::Read(1), Op::Take, Op::Read(0)][..], None),
        (&[add(1), add(2), Op::Read(1)], Some("a stale read")),
        (&[add(1), add(1)], Some("lost or applied twice")),
        (&[Op::Add(1, None), add(3)], Some("lost or applied twice")),
        (&[add(1), Op::Take, Op::Take], Some("lost or applied twice")),
    ] {
        let history = History::new();
        for op in ops {
            // Each begins after the one before has returned.
            std::thread::sleep(std::time::Duration::from_micros(10));
            history.record("c", Instant::now(), *op);
        }
        match (history.violations().pop(), verdict) {
            (Some(report), Some(verdict)) => assert!(report.contains(verdict), "{report}"),
            (report, verdict) => assert_eq!(report.as_deref(), verdict),
        }
    }
}
