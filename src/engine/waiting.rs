//! Reads that wait until a cart changes. Hints only say when to look, and each look is an ordinary read.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use super::{Engine, Result, Source};
use crate::cache::{Hint, HintCursor, hint};
use crate::ledger::Entity;
use crate::shop::cart::{Cart, priced::PricedCart};
use crate::shop::catalog::revision;
use crate::shop::subject::{Resource, Subject};
use crate::values::CartId;

pub const POLL_EVERY: Duration = Duration::from_millis(20);
/// A price or a stock level may concern every waiter, so those wake them no more often than this.
const SHARED_EVERY: Duration = Duration::from_millis(400);
/// With no hints, every waiter has to look for itself.
const BLIND_EVERY: Duration = Duration::from_secs(3);
const POLLS_PER_TEST: u64 = (BLIND_EVERY.as_millis() / POLL_EVERY.as_millis()) as u64;
/// Leaves most of the read queue to the reads that do not wait.
const LOOKS_AT_ONCE: usize = 512;
const BUCKETS: usize = 1 << 18;

pub struct Waiting {
    /// Counts the polls.
    tick: AtomicU64,
    looks: Semaphore,
    state: Mutex<State>,
}

struct State {
    waiters: Vec<Waiter>,
    /// For each bucket of hints, the tick at which the last one came.
    hinted_at: Vec<u64>,
    /// The tick at which hints were last missed.
    missed_at: u64,
    cursor: HintCursor,
    shared_woken: Instant,
}

struct Waiter {
    /// The tick before its last look began. So a hint that came during that look still counts.
    since: u64,
    cart: Hint,
    shared: Box<[Hint]>,
    wake: oneshot::Sender<()>,
}

impl Default for Waiting {
    fn default() -> Self {
        let state = State {
            waiters: Vec::new(),
            hinted_at: vec![0; BUCKETS],
            missed_at: 0,
            cursor: None,
            shared_woken: Instant::now(),
        };
        Self {
            tick: AtomicU64::new(0),
            looks: Semaphore::new(LOOKS_AT_ONCE),
            state: Mutex::new(state),
        }
    }
}

impl Engine {
    /// The first read of the cart that fails, or of which `is_known` is false.
    pub async fn read_when_changed(
        self: &Arc<Self>,
        id: &CartId,
        is_known: impl Fn(&PricedCart) -> bool,
    ) -> (Result<Resource>, Source) {
        loop {
            let turn = self.waiting.looks.acquire().await;
            let since = self.waiting.tick.load(Relaxed);
            let cart = match self.read_uncounted(Subject::Cart(id.clone())).await {
                (Ok(Resource::Cart(cart)), _) if is_known(&cart) => cart,
                answer => return answer,
            };
            let shared =
                cart.related_keys().chain([revision::key()]).map(|key| hint(&key)).collect();
            let millis_left = cart.quote().holds_until.map_or(i64::MAX, |end| end.0 - cart.now.0);
            drop((turn, cart));
            let (wake, woken) = oneshot::channel();
            self.waiting.state.lock().waiters.push(Waiter {
                since,
                cart: hint(&Cart::key(id)),
                shared,
                wake,
            });
            let _ =
                tokio::time::timeout(Duration::from_millis(millis_left.max(1) as u64), woken).await;
        }
    }

    /// Fetches the hints, and wakes those whom they may concern.
    pub async fn wake_waiters(&self) {
        let Some(mut cursor) = self.waiting.cursor_if_wanted() else { return };
        // A Redis that is full, or forbids it, takes no hints and still gives those that it has.
        let is_test_due = self.waiting.tick.load(Relaxed).is_multiple_of(POLLS_PER_TEST);
        let receive = async {
            let lease = self.lease()?;
            if is_test_due {
                lease.space.send_hints(&[]).await.ok()?;
            }
            lease.space.receive_hints(&mut cursor).await.ok()
        };
        let received = receive.await;
        let (tick, mut state) =
            (self.waiting.tick.fetch_add(1, Relaxed) + 1, self.waiting.state.lock());
        let State { waiters, hinted_at, missed_at, shared_woken, .. } = &mut *state;
        let is_shared_due =
            shared_woken.elapsed() > if received.is_some() { SHARED_EVERY } else { BLIND_EVERY };
        if is_shared_due {
            *shared_woken = Instant::now();
        }
        match received.flatten() {
            Some(hints) => {
                hints.into_iter().for_each(|hint| hinted_at[hint as usize % BUCKETS] = tick)
            }
            None => *missed_at = tick,
        }
        let is_due = |waiter: &mut Waiter| {
            let is_hinted = |hint: &Hint| hinted_at[*hint as usize % BUCKETS] > waiter.since;
            is_hinted(&waiter.cart)
                || is_shared_due
                    && (*missed_at > waiter.since
                        || waiter.wake.is_closed()
                        || waiter.shared.iter().any(is_hinted))
        };
        waiters.extract_if(.., is_due).for_each(|waiter| _ = waiter.wake.send(()));
        state.cursor = cursor;
    }
}

impl Waiting {
    fn cursor_if_wanted(&self) -> Option<HintCursor> {
        let state = self.state.lock();
        (!state.waiters.is_empty()).then(|| state.cursor.clone())
    }
}
