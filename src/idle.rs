//! Connections that are not in use.
//!
//! The usual pools take a connection back when it is dropped. Here one comes back only by an
//! explicit `put`, so one that failed, timed out or was cancelled is never used again.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub struct Idle<T> {
    /// The most recently used is last.
    connections: Mutex<Vec<(T, Instant)>>,
    max_idle: Duration,
}

impl<T> Idle<T> {
    pub fn new(max_idle: Duration) -> Self {
        Self { connections: Mutex::default(), max_idle }
    }

    pub fn take(&self) -> Option<T> {
        let mut connections = self.connections.lock();
        connections.retain(|(_, since)| since.elapsed() < self.max_idle);
        connections.pop().map(|(connection, _)| connection)
    }

    pub fn put(&self, connection: T) {
        self.connections.lock().push((connection, Instant::now()));
    }

    /// When one connection breaks, the others most likely have too.
    pub fn clear(&self) {
        self.connections.lock().clear();
    }
}
