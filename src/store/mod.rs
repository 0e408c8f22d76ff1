//! MySQL: connections, migrations, and the statements for each table.

pub mod binlog;
mod changes;
mod columns;
mod connection;
pub mod epoch;
pub mod erasure;
mod error;
pub mod events;
mod fields;
pub mod layout;
pub mod lists;
mod migrate;
pub mod movements;
mod options;
mod pool;
mod purchases;
mod records;
pub mod scans;
mod session;
pub mod sql;
mod statement;
mod tables;
pub mod totals;
mod uses;

pub use error::{Error, Result};
pub use pool::Store;
pub use records::{AfterWrite, Loaded};
pub use session::Session;
