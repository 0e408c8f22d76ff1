//! What the engine counts. No label takes its value from a request.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labelled<M> = Family<[(&'static str, String); 1], M>;

pub struct Metrics {
    pub(super) hits: Counter,
    pub(super) misses: Counter,
    pub(super) mysql_read_batches: Counter,
    pub(super) batch_size: Histogram,
    pub(super) writes_waiting: Gauge,
    pub(super) write_retries: Labelled<Counter>,
    pub(super) unknown_outcomes: Counter,
    pub(super) watch_conflicts: Counter,
    pub(super) sold_out_refusals: Counter,
    pub(super) cache_on: Gauge,
    pub(super) cache_held_off: Labelled<Gauge>,
    pub(super) mysql_up: Gauge,
    pub(super) binlog_following: Gauge,
    pub(super) hand_edits: Counter,
    pub(super) audited: Counter,
    pub(super) diverged: Counter,
    pub(super) webhook_failures: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            hits: Counter::default(),
            misses: Counter::default(),
            mysql_read_batches: Counter::default(),
            batch_size: Histogram::new(exponential_buckets(1.0, 2.0, 10)),
            writes_waiting: Gauge::default(),
            write_retries: Family::default(),
            unknown_outcomes: Counter::default(),
            watch_conflicts: Counter::default(),
            sold_out_refusals: Counter::default(),
            cache_on: Gauge::default(),
            cache_held_off: Family::default(),
            mysql_up: Gauge::default(),
            binlog_following: Gauge::default(),
            hand_edits: Counter::default(),
            audited: Counter::default(),
            diverged: Counter::default(),
            webhook_failures: Counter::default(),
        }
    }
}

impl Metrics {
    pub fn register(&self, registry: &mut Registry) {
        macro_rules! register {
            ($($field:ident as $name:literal: $help:literal,)*) => {
                $(registry.register($name, $help, self.$field.clone());)*
            };
        }
        register! {
            hits as "cache_hits": "Reads that Redis answered",
            misses as "cache_misses": "Reads of cached kinds that MySQL answered",
            mysql_read_batches as "mysql_read_batches": "Batches of reads that went to MySQL",
            batch_size as "write_batch_size": "Commands in each transaction",
            writes_waiting as "writes_waiting": "Callers' writes that are queued or in a transaction",
            write_retries as "write_retries": "Transactions that were started again, by cause",
            unknown_outcomes as "unknown_outcomes": "Commits that were not acknowledged",
            watch_conflicts as "watch_conflicts": "Publishes that WATCH aborted",
            sold_out_refusals as "sold_out_refusals": "Orders that were turned away without a transaction",
            cache_on as "cache_on": "1 while this instance holds a lease on the cache",
            cache_held_off as "cache_held_off": "1 on the instance that keeps the cache off",
            mysql_up as "mysql_up": "1 while this instance reaches a writable MySQL",
            binlog_following as "binlog_following": "1 on the instance that follows the binlog",
            hand_edits as "hand_edits": "Times that SQL from outside cartd was caught up with",
            audited as "audited_entries": "Cached entries that were compared with MySQL",
            diverged as "diverged_entries": "Cached entries that differed from MySQL, and were repaired",
            webhook_failures as "webhook_failures": "Webhook deliveries that failed, and will be repeated",
        }
    }

    pub(super) fn count_retry(&self, cause: &str) {
        self.write_retries.get_or_create(&[("cause", cause.to_owned())]).inc();
    }
}
