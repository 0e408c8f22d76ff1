//! MySQL: connections, migrations, and the statements for each table.

pub mod binlog;
pub mod books;
pub mod chores;
mod connection;
pub mod epoch;
mod error;
pub mod events;
mod fields;
pub mod lists;
mod migrate;
mod options;
mod pool;
mod records;
mod session;
mod sql;
mod statement;
mod tables;

pub use error::{Error, Result};
pub use pool::Store;
pub use records::Loaded;
pub use session::Session;
