//! Redis: finding it, proving that it is still the same one, and the entries in it.

mod entry;
mod hints;
mod layout;
mod node;
mod space;

pub use entry::FORMAT;
pub use entry::{Found, Published};
pub use hints::{Hint, HintCursor, hint};
pub use layout::{Cache, Layout};
pub use space::{Claim, Space, StockStamp};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("Redis failed: {0}")]
    Failed(String),
    #[error("Redis is no longer the primary that this epoch began on")]
    Identity,
    /// Trying again cannot help.
    #[error("{0}")]
    Misconfigured(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<redis::RedisError> for Error {
    fn from(error: redis::RedisError) -> Self {
        if error.kind() == redis::ErrorKind::AuthenticationFailed
            || matches!(error.code(), Some("NOAUTH" | "WRONGPASS"))
        {
            Self::Misconfigured("Redis refused the user or password in CARTD_REDIS_URL".into())
        } else if error.to_string().contains("certificate") {
            Self::Misconfigured(format!("{error}. Name Redis's authority in CARTD_REDIS_CA"))
        } else if error.code() == Some("CROSSSLOT") {
            Self::Failed("it is a cluster, so CARTD_REDIS_URL must start with redis+cluster".into())
        } else {
            Self::Failed(error.to_string())
        }
    }
}
