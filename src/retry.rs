//! How long to wait before trying again. Only this module uses `backoff`, which is unmaintained.

use std::time::Duration;

use backoff::ExponentialBackoffBuilder;
use backoff::backoff::Backoff as _;

/// Delays that double from `first` up to `longest`, each varied by half either way.
#[derive(Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// For a race with another batch, which is over within milliseconds.
    pub const CONTENTION: Self =
        Self { first: Duration::from_millis(1), longest: Duration::from_millis(100) };

    /// The delay after `failures` failures in a row. The caller bounds their number.
    pub fn delay(self, failures: u32) -> Duration {
        let mut backoff = ExponentialBackoffBuilder::new()
            .with_initial_interval(self.first)
            .with_multiplier(2.0)
            .with_randomization_factor(0.5)
            .with_max_interval(self.longest)
            .with_max_elapsed_time(None)
            .build();
        (0..failures.clamp(1, 32))
            .filter_map(|_| backoff.next_backoff())
            .last()
            .unwrap_or(self.longest)
    }

    pub async fn wait(self, failures: u32) {
        tokio::time::sleep(self.delay(failures)).await;
    }
}
