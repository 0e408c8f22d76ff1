//! Repeats tasks until they are stopped. A round that fails or panics is logged and counted.

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use prometheus_client::metrics::{counter::Counter, family::Family};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const FAILED: &str = "background work failed, and will be tried again";

#[derive(Default)]
pub struct Background {
    tasks: TaskTracker,
    stop: CancellationToken,
    pub failures: Family<[(&'static str, &'static str); 1], Counter>,
    /// Wakes the tasks that wait for an operator to start a job.
    pub job_started: tokio::sync::Notify,
}

impl Background {
    /// Runs `round` again and again, with `pause` before each run.
    pub fn repeat<E: Display, F: Future<Output = Result<(), E>> + Send>(
        &self,
        name: &'static str,
        pause: Duration,
        round: impl Fn() -> F + Send + 'static,
    ) {
        let failures = self.failures.get_or_create_owned(&[("task", name)]);
        let rounds = async move {
            let mut last_error = None;
            loop {
                // Longer after a failure, so that a task that fails at once does not spin.
                let least = Duration::from_millis(if last_error.is_some() { 100 } else { 0 });
                tokio::time::sleep(pause.max(least)).await;
                let error = match AssertUnwindSafe(round()).catch_unwind().await {
                    Ok(result) => result.err().map(|error| error.to_string()),
                    Err(_) => Some("it panicked".into()),
                };
                failures.inc_by(error.is_some().into());
                if error.is_some() && error != last_error {
                    tracing::warn!(task = name, error, "{FAILED}");
                }
                last_error = error;
            }
        };
        self.spawn(rounds);
    }

    /// Runs `task` until it is done or the instance stops.
    pub fn spawn(
        &self,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> tokio::task::JoinHandle<Option<()>> {
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(task))
    }

    /// For a part of a round that failed while the rest went on.
    pub fn report(&self, task: &'static str, error: &dyn Display) {
        self.failures.get_or_create(&[("task", task)]).inc();
        tracing::warn!(task, %error, "{FAILED}");
    }

    /// Ends every task where it stands. Each is safe to cut short.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
