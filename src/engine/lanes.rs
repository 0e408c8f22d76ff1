//! A bounded queue that a few tasks empty in batches.
//!
//! An item can only join a batch that has not been taken, and so has not been sent. Joining one in
//! flight, as "singleflight" does, could return what was read before the item's request began.

use std::collections::VecDeque;

use parking_lot::Mutex;

const MAX_WAITING: usize = 8192;
const MAX_BATCH: usize = 512;

pub struct Lanes<T> {
    state: Mutex<State<T>>,
}

struct State<T> {
    waiting: VecDeque<T>,
    free_lanes: usize,
}

/// A running lane's claim on the queue.
pub struct Lane<'a, T> {
    lanes: &'a Lanes<T>,
    ended: bool,
}

impl<T> Default for Lanes<T> {
    fn default() -> Self {
        Self { state: Mutex::new(State { waiting: VecDeque::new(), free_lanes: 2 }) }
    }
}

impl<T> Lanes<T> {
    /// On `Ok(true)` the caller must start a task that calls `lane`. A full queue returns the item.
    pub fn push(&self, item: T) -> Result<bool, T> {
        let mut state = self.state.lock();
        if state.waiting.len() >= MAX_WAITING {
            return Err(item);
        }
        // If others are waiting, a lane is on its way to them.
        let start = state.free_lanes > 0 && state.waiting.len().is_multiple_of(MAX_BATCH);
        state.waiting.push_back(item);
        state.free_lanes -= usize::from(start);
        Ok(start)
    }

    pub fn lane(&self) -> Lane<'_, T> {
        Lane { lanes: self, ended: false }
    }
}

impl<T> Lane<'_, T> {
    pub fn next_batch(&mut self) -> Option<Vec<T>> {
        let mut state = self.lanes.state.lock();
        let size = state.waiting.len().min(MAX_BATCH);
        self.ended = size == 0;
        state.free_lanes += usize::from(self.ended);
        (!self.ended).then(|| state.waiting.drain(..size).collect())
    }
}

impl<T> Drop for Lane<'_, T> {
    /// After a panic, those who wait are failed, so that the next push starts a lane again.
    fn drop(&mut self) {
        if !self.ended {
            let mut state = self.lanes.state.lock();
            state.free_lanes += 1;
            state.waiting.clear();
        }
    }
}
