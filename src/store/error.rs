//! MySQL's errors, sorted by what the caller can do about them.

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A lock was not free, or did not come free in time.
    #[error("a row is locked")]
    Locked,
    /// A deadlock, or a row that someone else inserted first. The same work may well pass next time.
    #[error("the transaction met another one")]
    Conflict,
    /// The connection is of no more use.
    #[error("MySQL is unavailable: {0}")]
    Unavailable(String),
    /// MySQL would not run a statement, or let us in.
    #[error("MySQL refused: {message}")]
    Refused { code: u16, message: String },
    /// Trying again cannot help.
    #[error("{0}")]
    Unfit(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<mysql_async::Error> for Error {
    fn from(error: mysql_async::Error) -> Self {
        let mysql_async::Error::Server(error) = error else {
            return Self::Unavailable(error.to_string());
        };
        match error.code {
            // Lock wait timeout, which is also MariaDB's answer to NOWAIT; MySQL's answer to NOWAIT.
            1205 | 3572 => Self::Locked,
            // Duplicate key; deadlock; table definition changed.
            1062 | 1213 | 1412 => Self::Conflict,
            // Too many connections; shutting down; read-only; killed; disconnected as idle.
            1040 | 1203 | 1053 | 1290 | 1792 | 1836 | 1317 | 1927 | 3169 | 4031 => {
                Self::Unavailable(error.message)
            }
            code => Self::Refused { code, message: error.message },
        }
    }
}

impl Error {
    /// What to fix when this stops cartd from starting.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Refused { code: 1045 | 1698 | 1130, .. } => {
                ". Check the user and password in CARTD_MYSQL_URL"
            }
            Self::Refused { code: 1049, .. } => {
                ". Create that database, or name another in CARTD_MYSQL_URL"
            }
            Self::Refused { code: 1044 | 1142, .. } => {
                ". Check that the database exists, and grant the user its privileges"
            }
            Self::Refused { code: 3159, .. } => ". Add ?require_ssl=true to CARTD_MYSQL_URL",
            Self::Unavailable(reason) if reason.contains("certificate") => {
                ". Name the server's authority in CARTD_MYSQL_CA"
            }
            Self::Unavailable(_) => {
                ". Check the host and port in CARTD_MYSQL_URL, and that the primary is up"
            }
            _ => "",
        }
    }
}
