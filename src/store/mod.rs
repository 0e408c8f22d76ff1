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
mod records;
mod sql;
mod tables;

pub use connection::{Session, Store};
pub use error::{Error, Result};
pub use records::Loaded;
