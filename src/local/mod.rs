//! Private MySQL and Redis servers from PATH, for `cartd dev`, the tests and the benchmarks.

mod mysql;
mod process;
mod redis;

pub use self::mysql::Mysql;
pub use self::process::{Process, free_port};
pub use self::redis::Redis;

/// 48 hex digits.
pub fn random_secret() -> String {
    const_hex::encode(rand::random::<[u8; 24]>())
}
