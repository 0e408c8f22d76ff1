//! Bounds the memory that the bodies of requests take together.
//!
//! When there is no room, the upload that has gone longest without a byte gives way. So uploads that
//! have stalled cannot shut out the ones that are moving.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

const BUDGET_BYTES: usize = 16 << 20;
/// So much of each body is not counted, which spares the usual request all of this.
pub const FREE_BYTES: usize = 4096;

#[derive(Default)]
pub struct BodyBudget(Mutex<State>);

#[derive(Default)]
struct State {
    used_bytes: usize,
    /// The bodies that are still arriving, by when each last grew.
    uploads: BTreeMap<u64, Upload>,
    last_growth: u64,
}

struct Upload {
    bytes: usize,
    evicted: CancellationToken,
}

/// One body's part of the budget, which it has until this is dropped.
pub struct Share {
    budget: &'static BodyBudget,
    /// Its key in `State::uploads`.
    growth: u64,
    /// What it takes now that it has arrived, and can no longer be evicted.
    settled_bytes: usize,
    /// Cancelled when it has to give way.
    pub evicted: CancellationToken,
}

impl BodyBudget {
    pub fn share(&'static self) -> Share {
        let (mut state, evicted) = (self.0.lock(), CancellationToken::new());
        let growth = state.file(Upload { bytes: 0, evicted: evicted.clone() });
        Share { budget: self, growth, settled_bytes: 0, evicted }
    }
}

impl State {
    fn file(&mut self, upload: Upload) -> u64 {
        self.last_growth += 1;
        self.used_bytes += upload.bytes;
        self.uploads.insert(self.last_growth, upload);
        self.last_growth
    }

    fn remove(&mut self, growth: u64) -> Option<Upload> {
        self.uploads.remove(&growth).inspect(|upload| self.used_bytes -= upload.bytes)
    }
}

impl Share {
    /// Makes room for a body that has grown to `size`. If no other upload can give way, this one does.
    pub fn grow_to(&mut self, size: usize) {
        let mut state = self.budget.0.lock();
        let Some(upload) = state.remove(self.growth) else { return };
        self.growth = state.file(Upload { bytes: size.saturating_sub(FREE_BYTES), ..upload });
        while state.used_bytes > BUDGET_BYTES
            && let Some((_, stalest)) = state.uploads.pop_first()
        {
            state.used_bytes -= stalest.bytes;
            stalest.evicted.cancel();
        }
    }

    /// Says that the whole body has arrived. False if it had been evicted.
    pub fn settle(&mut self) -> bool {
        let upload = self.budget.0.lock().uploads.remove(&self.growth);
        upload.map(|upload| self.settled_bytes = upload.bytes).is_some()
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut state = self.budget.0.lock();
        state.remove(self.growth);
        state.used_bytes -= self.settled_bytes;
    }
}
