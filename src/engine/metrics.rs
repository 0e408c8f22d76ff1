//! What the engine counts. Every label has only a few values.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::shop::{event::Event, order::Status, records::Appended};

type Labelled<M> = Family<[(&'static str, String); 1], M>;

/// Each metric is a field, its type, its first value unless that is the default, a name and a help.
macro_rules! metrics {
    ($($field:ident: $type:ty $(= $first:expr)?, $name:literal, $help:literal;)*) => {
        pub struct Metrics {
            $(pub $field: $type,)*
            /// The hits and misses that have been added to the count that the instances share in Redis.
            pub reads_shared: parking_lot::Mutex<(u64, u64)>,
        }

        impl Default for Metrics {
            fn default() -> Self {
                Self { $($field: metrics!(@first $($first)?),)* reads_shared: Default::default() }
            }
        }

        impl Metrics {
            pub fn register(&self, registry: &mut Registry) {
                $(registry.register($name, $help, self.$field.clone());)*
            }
        }
    };
    (@first) => { Default::default() };
    (@first $first:expr) => { $first };
}

metrics! {
    hits: Counter, "cache_hits", "Reads that Redis answered";
    misses: Counter, "cache_misses", "Reads of cached kinds that MySQL answered";
    mysql_read_batches: Counter, "mysql_read_batches", "Batches of reads that went to MySQL";
    batch_size: Histogram = Histogram::new(exponential_buckets(1.0, 2.0, 10)), "write_batch_size", "Commands in each transaction";
    writes_waiting: Gauge, "writes_waiting", "Callers' writes that are queued or in a transaction";
    write_retries: Labelled<Counter>, "write_retries", "Transactions that were started again, by cause";
    unknown_outcomes: Counter, "unknown_outcomes", "Commits that were not acknowledged";
    watch_conflicts: Counter, "watch_conflicts", "Publishes that WATCH aborted";
    sold_out_refusals: Counter, "sold_out_refusals", "Orders that were turned away without a transaction";
    cache_on: Gauge, "cache_on", "1 while this instance holds a lease on the cache";
    cache_held_off: Labelled<Gauge>, "cache_held_off", "1 on the instance that keeps the cache off";
    mysql_up: Gauge, "mysql_up", "1 while this instance reaches a writable MySQL";
    binlog_following: Gauge, "binlog_following", "1 on the instance that follows the binlog";
    hand_edits: Counter, "hand_edits", "Times that SQL from outside cartd was caught up with";
    audited: Counter, "audited_entries", "Cached entries that were compared with MySQL";
    diverged: Counter, "diverged_entries", "Cached entries that differed from MySQL, and were repaired";
    webhook_failures: Counter, "webhook_failures", "Webhook deliveries that failed, and will be repeated";
    webhook_backlog: Gauge, "webhook_backlog", "Events of the whole shop that the webhook has yet to get past";
    orders: Labelled<Counter>, "orders", "Orders that have entered each status through this instance";
    orders_pending: Gauge, "orders_pending", "The whole shop's pending orders";
    units_held: Gauge, "units_held", "The units of stock that the whole shop's pending orders hold";
    refunds: Counter, "refunds", "Refunds that were made through this instance";
    refunded: Labelled<Counter>, "refunded_minor_units", "What those refunds came to, by currency";
}

impl Metrics {
    /// For each entry that has been committed.
    pub(super) fn count(&self, entry: &Appended) {
        let Appended::Event(event) = entry else { return };
        let status = match event {
            Event::OrderCreated(_) => Status::Pending,
            Event::OrderConfirmed(_) => Status::Confirmed,
            Event::OrderCancelled(_) => Status::Cancelled,
            Event::OrderExpired(_) => Status::Expired,
            Event::OrderRefunded(refund) => {
                self.refunds.inc();
                let currency = [("currency", refund.order.currency.to_string())];
                self.refunded.get_or_create(&currency).inc_by(refund.amount as u64);
                return;
            }
            _ => return,
        };
        self.orders.get_or_create(&[("status", status.to_string())]).inc();
    }

    pub(super) fn count_retry(&self, cause: &str) {
        self.write_retries.get_or_create(&[("cause", cause.to_owned())]).inc();
    }
}
