//! What the ledger does with a rule that has a bug.

use std::sync::Arc;

use cartd::ledger::{Access, Entity};
use cartd::shop::records::{CatalogCopy, Ledger, Stop};
use cartd::shop::stock::Stock;
use cartd::values::{Currency, Sku, Time};

#[test]
fn a_rule_that_breaks_an_invariant_or_panics_fails_alone() {
    let copy = Arc::new(CatalogCopy::new(0, 0));
    let (mut ledger, sku) =
        (Ledger::new(Time(0), Currency::stored("USD"), copy), Sku::stored("mug"));
    let stock = |reserved| Stock { on_hand: 2, reserved, ..Stock::default() };
    ledger.load(Stock::key(&sku), Access::Locked, Some(stock(0).into_record()));
    let mut reserve = |units, panics: bool| {
        ledger.atomically(|ledger| {
            ledger.put(&ledger.lock(&sku)?, stock(units));
            assert!(!panics, "on purpose");
            Ok(())
        })
    };
    assert!(reserve(1, false).is_ok());
    assert!(
        matches!(reserve(3, false), Err(Stop::Fault(why)) if why.contains("no more is reserved"))
    );
    assert!(matches!(reserve(2, true), Err(Stop::Fault(_))));
    assert_eq!(ledger.changes()[0].1.after, Some(stock(1).into_record()));
}
