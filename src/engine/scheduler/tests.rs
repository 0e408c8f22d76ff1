//! Runs schedulers against a model of MySQL's locks, a millisecond at a time, from many seeds.

use std::collections::VecDeque;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::shop::records::Kind;

const SEEDS: u64 = 10;
const LOCK_TIMEOUT_MS: u64 = 1000;

fn stock(number: u32) -> Key {
    Key { kind: Kind::Stock, id: number.to_string().into() }
}

fn cart(number: u32) -> Key {
    Key { kind: Kind::Cart, id: number.to_string().into() }
}

type DrawRows = dyn Fn(&mut StdRng) -> Vec<Key>;

/// A client that sends its next write when the last is done.
struct Client {
    instance: usize,
    rows: Box<DrawRows>,
    /// When it sends, or `None` while it waits for an answer.
    sends_at: Option<u64>,
    done: usize,
    longest_wait_ms: u64,
}

struct Call {
    client: usize,
    sent_at: u64,
    number: u64,
}

/// An instance and one of its batches.
type Owner = (usize, BatchId);
const OUTSIDER: Owner = (usize::MAX, 0);

enum Step {
    Waiting { wait: Wait, since: u64 },
    Running { until: u64, done: Vec<Entry<Call>>, put_off: Vec<PutOff<Call>> },
}

struct Fleet {
    random: StdRng,
    began: Instant,
    ms: u64,
    schedulers: Vec<Scheduler<Call>>,
    clients: Vec<Client>,
    /// In the order in which they began, which is the order in which MySQL grants locks.
    transactions: VecDeque<(Owner, Step)>,
    locks: HashMap<Key, Owner>,
    turn: Option<Owner>,
    /// How much longer than usual a batch of shared rows takes.
    stall_ms: u64,
    sent: u64,
    commits: usize,
    /// For each row, the numbers of the writes that changed it.
    history: HashMap<Key, Vec<u64>>,
}

impl Fleet {
    fn new(seed: u64, instances: usize) -> Self {
        Self {
            random: StdRng::seed_from_u64(seed),
            began: Instant::now(),
            ms: 0,
            schedulers: (0..instances).map(|_| Scheduler::new(2)).collect(),
            clients: Vec::new(),
            transactions: VecDeque::new(),
            locks: HashMap::default(),
            turn: None,
            stall_ms: 0,
            sent: 0,
            commits: 0,
            history: HashMap::default(),
        }
    }

    /// Spreads clients over the instances, and returns their places.
    fn add_clients(
        &mut self,
        count: usize,
        rows: impl Fn(&mut StdRng) -> Vec<Key> + Clone + 'static,
    ) -> std::ops::Range<usize> {
        for number in 0..count {
            self.clients.push(Client {
                instance: number % self.schedulers.len(),
                rows: Box::new(rows.clone()),
                sends_at: Some(self.random.random_range(0..10)),
                done: 0,
                longest_wait_ms: 0,
            });
        }
        self.clients.len() - count..self.clients.len()
    }

    fn now(&self) -> Instant {
        self.began + Duration::from_millis(self.ms)
    }

    fn run_for(&mut self, ms: u64) {
        for _ in 0..ms {
            self.ms += 1;
            self.send();
            for _ in 0..self.transactions.len() {
                let (owner, step) = self.transactions.pop_front().unwrap();
                let next = self.advance(owner, step);
                self.transactions.extend(next.map(|step| (owner, step)));
            }
            let mut instances: Vec<_> = (0..self.schedulers.len()).collect();
            instances.shuffle(&mut self.random);
            for instance in instances {
                let now = self.now();
                while let Some((id, wait)) = self.schedulers[instance].next_start(now) {
                    let step = Step::Waiting { wait, since: self.ms };
                    self.transactions.push_back(((instance, id), step));
                }
            }
        }
    }

    fn send(&mut self) {
        let now = self.now();
        for (place, client) in self.clients.iter_mut().enumerate() {
            if client.sends_at.take_if(|at| *at <= self.ms).is_some() {
                let rows = (client.rows)(&mut self.random);
                let is_shared = rows.iter().any(|key| key.kind.is_shared());
                let class = if is_shared { Class::Shared } else { Class::Private };
                let needs = rows.into_iter().map(|key| (key, Access::Locked)).collect();
                self.sent += 1;
                let call = Call { client: place, sent_at: self.ms, number: self.sent };
                self.schedulers[client.instance].push(Entry::new(call, class, needs, false, now));
            }
        }
    }

    fn try_lock(&mut self, owner: Owner, key: &Key) -> bool {
        *self.locks.entry(key.clone()).or_insert(owner) == owner
    }

    fn advance(&mut self, owner: Owner, step: Step) -> Option<Step> {
        match step {
            Step::Waiting { wait, since } => {
                let has_it = match &wait {
                    Wait::Nothing => true,
                    Wait::Turn => *self.turn.get_or_insert(owner) == owner,
                    Wait::Rows(keys) => keys.iter().all(|key| self.try_lock(owner, key)),
                };
                if wait == Wait::Turn && !has_it {
                    let now = self.now();
                    self.schedulers[owner.0].note_contention(now);
                }
                match (has_it, self.ms - since < LOCK_TIMEOUT_MS, wait) {
                    (false, true, wait) => Some(Step::Waiting { wait, since }),
                    (false, false, Wait::Rows(_)) => self.end(owner, Vec::new()),
                    _ => Some(self.take_and_lock(owner)),
                }
            }
            Step::Running { until, done, put_off } if until <= self.ms => {
                self.commits += usize::from(!done.is_empty());
                done.iter().for_each(|entry| self.answer(entry));
                self.end(owner, put_off)
            }
            running => Some(running),
        }
    }

    /// Locks whatever is free of what the batch needs, as the store does.
    fn take_and_lock(&mut self, owner: Owner) -> Step {
        let (mut done, mut put_off) = (Vec::new(), Vec::new());
        let mut until = self.ms + self.random.random_range(2..6);
        let now = self.now();
        for entry in self.schedulers[owner.0].take(owner.1, now) {
            let busy: Vec<_> = entry.locks().filter(|key| !self.try_lock(owner, key)).collect();
            if entry.class == Class::Shared {
                until = until.max(self.ms + self.stall_ms);
            }
            match busy.first().copied().cloned() {
                Some(key) => put_off.push((entry, Some(key))),
                None => done.push(entry),
            }
        }
        Step::Running { until, done, put_off }
    }

    fn answer(&mut self, entry: &Entry<Call>) {
        let Call { client, sent_at, number } = entry.call;
        entry.locks().for_each(|key| self.history.entry(key.clone()).or_default().push(number));
        let client = &mut self.clients[client];
        client.done += 1;
        client.longest_wait_ms = client.longest_wait_ms.max(self.ms - sent_at);
        client.sends_at = Some(self.ms + self.random.random_range(1..4));
    }

    fn end(&mut self, owner: Owner, put_off: Vec<PutOff<Call>>) -> Option<Step> {
        self.locks.retain(|_, holder| *holder != owner);
        self.turn.take_if(|holder| *holder == owner);
        let now = self.now();
        let scheduler = &mut self.schedulers[owner.0];
        scheduler.finish(owner.1, put_off, now).into_iter().for_each(|entry| scheduler.push(entry));
        None
    }

    /// Each of these clients is still being served, and none has ever waited for longer.
    #[track_caller]
    fn assert_served_within(&self, clients: std::ops::Range<usize>, ms: u64) {
        for client in &self.clients[clients] {
            assert!(client.longest_wait_ms <= ms, "one waited {} ms", client.longest_wait_ms);
            assert!(client.done as u64 >= self.ms / (ms + 4), "one had {} answers", client.done);
        }
    }
}

fn three_of_fifty(random: &mut StdRng) -> Vec<Key> {
    rand::seq::index::sample(random, 50, 3).into_iter().map(|sku| stock(sku as u32)).collect()
}

#[test]
fn the_writes_of_one_row_go_in_the_order_in_which_they_came() {
    for seed in 0..SEEDS {
        let mut fleet = Fleet::new(seed, 1);
        let clients = fleet.add_clients(150, |random| {
            let own = cart(random.random_range(0..100));
            match random.random_range(0..3) {
                0 => vec![own],
                1 => vec![own, cart(random.random_range(100..200))],
                _ => vec![own, stock(random.random_range(0..20))],
            }
        });
        fleet.run_for(500);
        assert!(fleet.history.values().all(|numbers| numbers.is_sorted()), "seed {seed}");
        fleet.assert_served_within(clients, 100);
    }
}

#[test]
fn a_write_that_needs_several_hot_rows_does_not_starve() {
    for (seed, instances) in (0..SEEDS).zip([1, 2, 4].into_iter().cycle()) {
        for row in [stock, cart] {
            let mut fleet = Fleet::new(seed, instances);
            fleet.add_clients(70, move |_| vec![row(0)]);
            fleet.add_clients(70, move |_| vec![row(1)]);
            let wide = fleet.add_clients(1, move |_| (0..30).map(row).collect());
            fleet.run_for(1500);
            fleet.assert_served_within(wide, 500);
        }
    }
}

#[test]
fn instances_that_share_rows_keep_their_batches_and_get_equal_shares() {
    for seed in 0..SEEDS {
        let mut fleet = Fleet::new(seed, 4);
        let clients = fleet.add_clients(256, three_of_fifty);
        fleet.run_for(2000);
        let done = || fleet.clients.iter().map(|client| client.done);
        let per_commit = done().sum::<usize>() / fleet.commits;
        assert!(per_commit >= 48, "seed {seed}: {per_commit} of an instance's 64 in a commit");
        assert!(done().min().unwrap() * 10 >= done().max().unwrap() * 8, "seed {seed}");
        fleet.assert_served_within(clients, 250);
    }
}

#[test]
fn rows_that_are_locked_from_outside_delay_only_the_writes_that_need_them() {
    // In the second case there are more than can be waited for.
    for (seed, locked) in (0..SEEDS).zip([1, 12].into_iter().cycle()) {
        let mut fleet = Fleet::new(seed, 2);
        fleet.locks.extend((0..locked).map(|number| (stock(100 + number), OUTSIDER)));
        let others = fleet.add_clients(40, three_of_fifty);
        let blocked = fleet.add_clients(40, move |random| {
            [three_of_fifty(random), vec![stock(100 + random.random_range(0..locked))]].concat()
        });
        fleet.run_for(2500);
        fleet.assert_served_within(others, 100);
        assert!(fleet.clients[blocked.clone()].iter().all(|client| client.done == 0));

        fleet.locks.retain(|_, holder| *holder != OUTSIDER);
        fleet.run_for(100);
        assert!(fleet.clients[blocked].iter().all(|client| client.done > 0), "seed {seed}");
    }
}

#[test]
fn adds_do_not_queue_behind_orders() {
    for (seed, instances) in (0..SEEDS).zip([1, 4].into_iter().cycle()) {
        let mut fleet = Fleet::new(seed, instances);
        fleet.stall_ms = 300;
        fleet.add_clients(200, |random| vec![stock(random.random_range(0..5000))]);
        let adds = fleet.add_clients(8, |random| vec![cart(random.random())]);
        fleet.run_for(1000);
        fleet.assert_served_within(adds, 15);
    }
}

#[test]
fn a_lone_write_waits_for_a_stalled_batch_only_until_its_timer() {
    let (mut scheduler, now) = (Scheduler::new(2), Instant::now());
    let add =
        |number| Entry::new((), Class::Private, vec![(cart(number), Access::Locked)], false, now);
    (0..10).for_each(|number| scheduler.push(add(number)));
    let (stalled, _) = scheduler.next_start(now).unwrap();
    assert_eq!(scheduler.take(stalled, now).len(), 10);
    scheduler.push(add(10));
    assert_eq!(scheduler.next_start(now), None);
    assert_eq!(scheduler.wake_at(now), Some(now + STALLED_AFTER));
    let (second, _) = scheduler.next_start(now + STALLED_AFTER).unwrap();
    assert_eq!(scheduler.take(second, now).len(), 1);
}

#[test]
fn writes_that_were_too_large_for_one_batch_are_shared_out_among_the_lanes() {
    let (mut scheduler, now) = (Scheduler::new(2), Instant::now());
    for number in 0..100 {
        let needs = vec![(cart(number), Access::Locked)];
        scheduler
            .push(Entry { max_batch: 10, ..Entry::new((), Class::Private, needs, false, now) });
    }
    for _lane in 0..2 {
        let (batch, _) = scheduler.next_start(now).unwrap();
        assert_eq!(scheduler.take(batch, now).len(), 10);
    }
}
