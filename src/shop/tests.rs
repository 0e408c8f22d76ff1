//! Properties of the rules, over random sequences of commands on a shop that is held in a map.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{from_value, json};

use super::balance::{Balance, Movement};
use super::cart::{Cart, line_id};
use super::command::{CartChange, Command, OrderChange};
use super::discount::{CodeUses, CustomerUses, UseCount};
use super::order::checkout::Checkout;
use super::order::status::IfStatus;
use super::order::{Order, Status, limits::Purchases, refund::Refund};
use super::quote::Basket;
use super::records::{Appended, CatalogCopy, Key, Kind, Ledger, Record, Stop};
use super::request::{Idempotency, Outcome, Request};
use super::stock::Stock;
use super::subject::Resource;
use crate::ledger::Entity;
use crate::pricing::{AutomaticDiscounts, Discount, Trigger, prorate};
use crate::values::*;

const SKUS: [&str; 3] = ["plain", "limited", "untracked"];
const PURCHASE_LIMIT: i64 = 4;
const MAX_USES: i64 = 3;

#[derive(Default)]
struct Shop {
    records: BTreeMap<Key, Record>,
    movements: Vec<Movement>,
    /// The sum of each SKU's movements.
    moved: BTreeMap<Sku, i64>,
    /// The sum of each discount's appended uses.
    uncounted: BTreeMap<Code, i64>,
    orders: Vec<OrderId>,
    now: Time,
}

impl Shop {
    fn all<T: Entity<Record = Record>>(&self) -> impl Iterator<Item = (&str, &Arc<T>)> {
        self.records.iter().filter_map(|(key, record)| Some((&*key.id, T::from_record(record)?)))
    }

    fn live_orders(&self) -> impl Iterator<Item = (&str, &Arc<Order>)> {
        self.all::<Order>().filter(|(_, order)| order.status.is_live())
    }

    fn use_count(&self, id: &str) -> UseCount {
        let counted =
            self.all::<CodeUses>().find(|(code, _)| *code == id).map_or(0, |(_, count)| count.uses);
        UseCount { counted, uncounted: *self.uncounted.get(&Code::stored(id)).unwrap_or(&0) }
    }

    fn fetch(&self, key: &Key) -> Option<Record> {
        match key.kind {
            Kind::Purchases => {
                let theirs = self
                    .live_orders()
                    .filter(|(_, order)| order.customer.as_deref() == Some(&key.id));
                let mut purchases = Purchases::default();
                theirs.for_each(|(_, order)| purchases.add(order, 1));
                Some(purchases.into_record())
            }
            Kind::UseCount => Some(self.use_count(&key.id).into_record()),
            Kind::AutomaticDiscounts => {
                let automatic =
                    self.all::<Discount>().filter(|(_, it)| it.triggered_by == Trigger::Automatic);
                let all = automatic.map(|(id, discount)| (Code::stored(id), discount.clone()));
                Some(AutomaticDiscounts::new(all.collect()).into_record())
            }
            _ => self.records.get(key).cloned(),
        }
    }

    /// Runs the requests as one batch. A refused one gives `None`.
    fn run(&mut self, requests: &[Request]) -> Vec<Option<Outcome>> {
        let mut ledger =
            Ledger::new(self.now, Currency::stored("USD"), Arc::new(CatalogCopy::new(0, 0)));
        let snapshot = |ledger: &Ledger| format!("{:?}", (ledger.changes(), &ledger.entries));
        let stock_in = |ledger: &Ledger| -> Vec<_> {
            let stock = |sku: &&str| ledger.lock::<Stock>(&Sku::stored(*sku)).ok()?.record;
            SKUS.iter().map(stock).collect()
        };
        let decide = |request: &Request| loop {
            let before = snapshot(&ledger);
            let stock_before: Vec<_> = stock_in(&ledger);
            let stop = match request.decide(&mut ledger) {
                Ok(outcome) => {
                    for (before, after) in stock_before.into_iter().zip(stock_in(&ledger)) {
                        let Some((before, after)) = before.zip(after) else { continue };
                        let has_sold = after.reserved > before.reserved
                            || matches!(request.command, Command::Order(..))
                                && after.on_hand < before.on_hand
                                && after.reserved == before.reserved;
                        assert!(!has_sold || after.available() >= 0, "oversold: {after:?}");
                    }
                    return Some(outcome);
                }
                Err(stop) => stop,
            };
            assert_eq!(snapshot(&ledger), before, "a rule that stops changes nothing");
            assert!(!matches!(stop, Stop::Fault(_)), "{stop:?}");
            let Stop::Needs(mut needs) = stop else { return None };
            needs.sort_by_key(|(_, access)| *access);
            needs
                .into_iter()
                .for_each(|(key, access)| ledger.load(key.clone(), access, self.fetch(&key)));
        };
        let outcomes: Vec<_> = requests.iter().map(decide).collect();
        if requests.iter().all(|request| request.command.is_about_an_order()) {
            let rehearsed = snapshot(&ledger);
            ledger.rewind();
            requests.iter().for_each(|request| drop(request.decide(&mut ledger)));
            assert_eq!(snapshot(&ledger), rehearsed, "orders are decided the same way again");
        }
        for (key, slot) in ledger.changes() {
            match slot.after.clone() {
                Some(record) => self.records.insert(key.clone(), record),
                None => self.records.remove(key),
            };
        }
        for entry in ledger.entries {
            match entry {
                Appended::Movement(movement) => self.movements.push(movement),
                Appended::UseChange(change) => {
                    *self.uncounted.entry(change.discount).or_default() += change.delta
                }
                Appended::StockMovement(movement) => {
                    *self.moved.entry(movement.sku).or_default() += movement.delta
                }
                Appended::Event(_) => {}
            }
        }
        for outcome in
            outcomes.iter().flatten().filter(|outcome| outcome.created && !outcome.replayed)
        {
            if let Resource::Order(id, ..) = &outcome.resource {
                self.orders.push(id.clone());
            }
        }
        outcomes
    }
}

#[derive(Clone, Debug)]
enum Step {
    Add { cart: usize, sku: usize, quantity: i64, variant: bool },
    Clear { cart: usize },
    Erase { cart: usize },
    Code { cart: usize, code: bool },
    Merge { cart: usize, from: usize, strategy: usize },
    Checkout { cart: usize, tax: i64, balance: bool },
    Buy { customer: usize, sku: usize, quantity: i64, code: bool, balance: bool },
    Order { which: usize, change: usize },
    Refund { which: usize, sku: usize, quantity: i64, restock: bool },
    Restock { sku: usize, delta: i64 },
    Deposit { delta: i64 },
    Reprice { sku: usize, price: i64 },
    LimitGift { most: Option<i64> },
    CountUses,
}

fn step() -> impl Strategy<Value = Step> {
    let (cart, sku, flag) = (0..3_usize, 0..SKUS.len(), any::<bool>());
    prop_oneof![
        6 => (cart.clone(), sku.clone(), 1..4_i64, flag).prop_map(|(cart, sku, quantity, variant)| Step::Add { cart, sku, quantity, variant }),
        1 => cart.clone().prop_map(|cart| Step::Clear { cart }),
        1 => cart.clone().prop_map(|cart| Step::Erase { cart }),
        2 => (cart.clone(), flag).prop_map(|(cart, code)| Step::Code { cart, code }),
        2 => (cart.clone(), cart.clone(), 0..5_usize).prop_map(|(cart, from, strategy)| Step::Merge { cart, from, strategy }),
        5 => (cart.clone(), 0..2_i64, flag).prop_map(|(cart, tax, balance)| Step::Checkout { cart, tax, balance }),
        3 => (cart, sku.clone(), 1..4_i64, flag, flag)
            .prop_map(|(customer, sku, quantity, code, balance)| Step::Buy { customer, sku, quantity, code, balance }),
        8 => (0..4_usize, 0..6_usize).prop_map(|(which, change)| Step::Order { which, change }),
        5 => (0..4_usize, sku.clone(), 1..3_i64, flag).prop_map(|(which, sku, quantity, restock)| Step::Refund { which, sku, quantity, restock }),
        2 => (0..2_usize, -4..6_i64).prop_map(|(sku, delta)| Step::Restock { sku, delta }),
        2 => (-300..600_i64).prop_map(|delta| Step::Deposit { delta }),
        1 => prop::option::of(1..4_i64).prop_map(|most| Step::LimitGift { most }),
        1 => Just(Step::CountUses),
        1 => (sku, 0..200_i64).prop_map(|(sku, price)| Step::Reprice { sku, price }),
    ]
}

fn parsed<T: serde::de::DeserializeOwned>(value: serde_json::Value) -> T {
    from_value(value).unwrap()
}

fn command(step: &Step, orders: &[OrderId]) -> Command {
    let cart_id = |cart: usize| CartId::stored(format!("c{cart}"));
    let on_cart = |cart, change| Command::Cart { id: cart_id(cart), seen: None, change };
    let the_code = |wanted: bool| wanted.then(|| Code::stored("CODE"));
    let checkout = |customer: usize, tax: i64, balance: bool| -> Checkout {
        parsed(
            json!({"customer": cart_id(customer), "tax": tax, "balance": balance.then_some("gift"), "hold_seconds": 1}),
        )
    };
    let order =
        |which: usize| orders.iter().rev().nth(which).cloned().unwrap_or(OrderId::stored("none"));
    match *step {
        Step::Add { cart, sku, quantity, variant } => {
            let attributes = if variant { json!({"size": "L"}) } else { json!({}) };
            on_cart(
                cart,
                CartChange::Edit(parsed(
                    json!([{"action": "add", "sku": SKUS[sku], "quantity": quantity, "attributes": attributes}]),
                )),
            )
        }
        Step::Clear { cart } => {
            on_cart(cart, CartChange::Edit(parsed(json!([{"action": "clear"}]))))
        }
        Step::Erase { cart } => on_cart(cart, CartChange::Erase),
        Step::Code { cart, code } => on_cart(cart, CartChange::SetDiscount(the_code(code))),
        Step::Merge { cart, from, strategy } => on_cart(
            cart,
            CartChange::Merge {
                from: cart_id(from),
                strategy: parsed(json!(
                    ["larger", "sum", "replace", "keep", "overwrite"][strategy]
                )),
            },
        ),
        Step::Checkout { cart, tax, balance } => Command::Checkout {
            id: cart_id(cart),
            seen: None,
            checkout: checkout(cart, tax, balance).into(),
        },
        Step::Buy { customer, sku, quantity, code, balance } => {
            let items = parsed(json!([{"sku": SKUS[sku], "quantity": quantity}]));
            let basket = Basket {
                items,
                codes: the_code(code).into_iter().collect(),
                customer: Some(CustomerId::stored(format!("c{customer}"))),
                ..Basket::default()
            };
            Command::BuyNow((basket, checkout(customer, 0, balance)).into())
        }
        Step::Order { which, change } => Command::Order(
            order(which),
            [
                OrderChange::Confirm,
                OrderChange::Cancel(None),
                OrderChange::Cancel(Some(IfStatus::Pending)),
                OrderChange::Expire,
                OrderChange::Expire,
                OrderChange::Extend(None),
            ][change],
        ),
        Step::Refund { which, sku, quantity, restock } => {
            let line = line_id(&Sku::stored(SKUS[sku]), "");
            Command::Refund(
                order(which),
                parsed(
                    json!({"items": [{"line_id": line, "quantity": quantity, "restock": restock}]}),
                ),
            )
        }
        Step::Restock { sku, delta } => {
            Command::AdjustStock(Sku::stored(SKUS[sku]), parsed(json!({"delta": delta})))
        }
        Step::Deposit { delta } => Command::AdjustBalance(
            BalanceId::stored("gift"),
            parsed(json!({"delta": delta, "currency": "USD"})),
        ),
        Step::LimitGift { most } => {
            let gift = json!({"sku": SKUS[0], "quantity": 1});
            let discount =
                json!({"trigger": "automatic", "gift": gift, "min_quantity": 3, "max_uses": most});
            Command::PutDiscount(Code::stored("GIFT"), parsed(discount))
        }
        Step::CountUses => Command::CountUses(Code::stored("GIFT")),
        Step::Reprice { sku, price } => {
            let limit = (SKUS[sku] == "limited").then_some(PURCHASE_LIMIT);
            Command::PutProduct(
                Sku::stored(SKUS[sku]),
                parsed(json!({"name": "P", "prices": {"USD": price}, "limit_per_customer": limit})),
            )
        }
    }
}

/// `supplied` is the stock that has been put in, and `deposited` the money.
fn assert_conserved(shop: &Shop, supplied: [i64; 2], deposited: i64) {
    let units = |sku: &str, counts: &dyn Fn(&Order) -> bool| -> i64 {
        let orders = shop.live_orders().filter(|(_, order)| counts(order));
        orders
            .flat_map(|(_, order)| &order.lines)
            .filter(|line| *line.sku == *sku)
            .map(|line| line.quantity - line.refunded_quantity)
            .sum()
    };
    let written_off = |sku: &str| -> i64 {
        let of_refund = |(_, refund): (_, &Arc<Refund>)| -> i64 {
            let (_, order) = shop.all::<Order>().find(|(id, _)| **id == *refund.order_id).unwrap();
            let items = refund
                .items
                .iter()
                .filter(|item| !item.restock && *order.line_at(item.line).unwrap().sku == *sku);
            items.map(|item| item.quantity).sum()
        };
        shop.all::<Refund>().map(of_refund).sum()
    };
    for (sku, supplied) in SKUS.into_iter().zip(supplied) {
        let (_, stock) = shop.all::<Stock>().find(|(id, _)| *id == sku).unwrap();
        assert_eq!(stock.reserved, units(sku, &|order| order.status == Status::Pending));
        assert_eq!(
            stock.on_hand,
            supplied - units(sku, &|order| order.status == Status::Confirmed) - written_off(sku)
        );
        assert_eq!(stock.on_hand, shop.moved[&Sku::stored(sku)]);
        assert!(stock.on_hand >= 0, "no order was confirmed for units that were not there");
    }

    let balance: i64 = shop.all::<Balance>().map(|(_, balance)| balance.amount).sum();
    assert!(balance >= 0);
    assert_eq!(
        balance,
        deposited
            - shop
                .live_orders()
                .map(|(_, order)| order.balance_used - order.refunded_to_balance)
                .sum::<i64>()
    );
    assert_eq!(balance, shop.movements.iter().map(|movement| movement.delta).sum::<i64>());
    assert!(shop.all::<Order>().all(|(_, order)| order.adds_up()));

    let with_code: Vec<_> =
        shop.live_orders().filter(|(_, order)| order.discount_code.is_some()).collect();
    let uses_of = |id: &str, customer: Option<&str>| {
        let theirs = shop
            .live_orders()
            .filter(|(_, order)| customer.is_none() || order.customer.as_deref() == customer);
        theirs.filter(|(_, order)| order.discounts.iter().any(|used| *used.id == *id)).count()
            as i64
    };
    for (id, _) in shop.all::<Discount>() {
        let UseCount { counted, uncounted } = shop.use_count(id);
        assert_eq!(counted + uncounted, uses_of(id, None), "the uses of {id}");
    }
    assert!(with_code.len() as i64 <= MAX_USES);
    for customer in ["c0", "c1", "c2"] {
        let is_theirs = |order: &Order| order.customer.as_deref() == Some(customer);
        assert!(units("limited", &is_theirs) <= PURCHASE_LIMIT);
        assert!(with_code.iter().filter(|(_, order)| is_theirs(order)).count() <= 2);
        let counted = shop.all::<CustomerUses>().find(|(id, _)| *id == format!("{customer} FIRST"));
        assert_eq!(counted.map_or(0, |(_, count)| count.uses), uses_of("FIRST", Some(customer)));
        assert!(uses_of("FIRST", Some(customer)) <= 1);
    }
    // A cart names one order, so this also shows that it has no second one that is pending.
    for (id, order) in shop.all::<Order>().filter(|(_, order)| order.status == Status::Pending) {
        let Some(cart) = &order.cart_id else { continue };
        let (_, cart) = shop.all::<Cart>().find(|(id, _)| **id == **cart).unwrap();
        assert_eq!(cart.last_order.as_deref(), Some(id));
    }
    assert!(shop.all::<Cart>().flat_map(|(_, cart)| &cart.lines).all(|line| line.quantity >= 1));
}

/// `added` is the units of each SKU that have ever been put into a cart.
fn assert_nothing_is_bought_twice(shop: &Shop, added: [i64; SKUS.len()]) {
    for (sku, added) in SKUS.into_iter().zip(added) {
        let paid = shop.all::<Order>().filter(|(_, order)| order.status == Status::Confirmed);
        let lines =
            paid.filter(|(_, order)| order.cart_id.is_some()).flat_map(|(_, order)| &order.lines);
        let lines = lines.filter(|line| !line.gift);
        let bought: i64 = lines.filter(|line| *line.sku == *sku).map(|line| line.quantity).sum();
        assert!(
            bought <= added,
            "{bought} of {sku} were bought from carts, and {added} put into them"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::with_cases(400) })]

    #[test]
    fn any_sequence_conserves_stock_and_money_and_a_repeat_changes_nothing(
        batches in prop::collection::vec(prop::collection::vec(step(), 1..5), 1..30)
    ) {
        let mut shop = Shop::default();
        let mut opening: Vec<_> = (0..SKUS.len()).map(|sku| command(&Step::Reprice { sku, price: 99 }, &[])).collect();
        opening.extend(SKUS[..2].iter().map(|sku| Command::SetStock(Sku::stored(*sku), parsed(json!({"on_hand": 10})))));
        let code = json!({"percent_off": 15, "stacks": true, "max_uses": MAX_USES, "max_uses_per_customer": 2});
        opening.push(Command::PutDiscount(Code::stored("CODE"), parsed(code)));
        opening.push(command(&Step::LimitGift { most: None }, &[]));
        let first = json!({"trigger": "automatic", "target": "items", "percent_off": 5, "max_uses_per_customer": 1});
        opening.push(Command::PutDiscount(Code::stored("FIRST"), parsed(first)));
        assert!(shop.run(&opening.into_iter().map(Request::from).collect::<Vec<_>>()).iter().all(Option::is_some));

        let (mut supplied, mut deposited, mut keys) = ([10, 10], 0, 0..);
        let mut added = [0; SKUS.len()];
        for steps in batches {
            shop.now.0 += 1000;
            let keyed = |(step, key): (&Step, i32)| {
                let idempotency = Some(Idempotency { key: key.to_string().into(), fingerprint: "same".into() });
                Request::new(command(step, &shop.orders), idempotency)
            };
            let mut requests: Vec<_> = steps.iter().zip(&mut keys).map(keyed).collect();
            let outcomes = shop.run(&requests);
            for (step, outcome) in steps.iter().zip(&outcomes) {
                match (step, outcome.as_ref().map(|outcome| &outcome.resource)) {
                    (Step::Restock { sku, delta }, Some(_)) => supplied[*sku] += delta,
                    (Step::Deposit { delta }, Some(_)) => deposited += delta,
                    (Step::Add { sku, quantity, .. }, Some(_)) => added[*sku] += quantity,
                    (Step::Merge { .. }, None) => panic!("a merge is never refused"),
                    _ => {}
                }
                if let Some(Outcome { resource: Resource::Cart(cart), .. }) = outcome {
                    let quote = cart.quote();
                    let totals = quote.lines.iter().map(|line| line.total());
                    assert_eq!(totals.sum::<i64>(), quote.subtotal - quote.discount);
                }
            }
            assert_conserved(&shop, supplied, deposited);
            assert_nothing_is_bought_twice(&shop, added);

            let mut carried_out = outcomes.iter().map(Option::is_some);
            requests.retain(|_| carried_out.next().unwrap());
            let before = shop.records.clone();
            assert!(shop.run(&requests).iter().all(|outcome| outcome.as_ref().is_some_and(|outcome| outcome.replayed)));
            assert_eq!(shop.records, before);
        }
    }

    #[test]
    fn shares_add_up_and_are_within_a_unit_of_fair(
        costs in prop::collection::vec(prop_oneof![0..5_i64, 0..MAX_MONEY / 20], 1..20),
        fraction in 0.0..=1.0_f64,
    ) {
        let whole: i64 = costs.iter().sum();
        let amount = ((whole as f64 * fraction) as i64).min(whole);
        let shares = prorate(amount, &costs);
        assert_eq!(shares.iter().sum::<i64>(), amount);
        for (share, cost) in shares.into_iter().zip(costs) {
            let error = i128::from(share) * i128::from(whole) - i128::from(cost) * i128::from(amount);
            assert!((0..=cost).contains(&share) && error.abs() < i128::from(whole.max(1)));
        }
    }
}
