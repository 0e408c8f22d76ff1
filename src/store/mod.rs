//! MySQL: connections, migrations, and the statements for each table.

pub mod binlog;
mod connection;
pub mod epoch;
mod error;
pub mod events;
mod fields;
pub mod layout;
pub mod lists;
mod migrate;
mod options;
mod pool;
mod records;
pub mod scans;
mod session;
pub mod sql;
mod statement;
mod tables;
pub mod totals;

pub use error::{Error, Result};
pub use pool::Store;
pub use records::Loaded;
pub use session::Session;
