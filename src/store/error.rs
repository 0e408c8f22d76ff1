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

/// The errors of MySQL and MariaDB that say nothing about the statement, and so pass by themselves
/// or once an operator has acted.
const PASSING_ERRORS: &[&[u16]] = &[
    // Too many connections or threads, a host that is blocked, a user's hourly limit.
    &[1040, 1203, 1135, 1129, 1226],
    // Shutting down, starting, offline_mode, or a node that is not ready.
    &[1053, 3032, 3168, 1047],
    // Read-only: the server, the transaction, a table or InnoDB.
    &[1290, 1792, 1836, 1036, 1874, 1223],
    // The network, and connections that were closed as idle or were killed.
    &[1043, 1152, 1154, 1155, 1156, 1157, 1158, 1159, 1160, 1161, 1184, 1927, 3169, 4031],
    // A statement that was killed, or ran into the server's time limit.
    &[1317, 1028, 1969, 3024],
    // A full disk or table, and other failures of files and storage.
    &[3, 4, 5, 23, 1004, 1015, 1016, 1021, 1024, 1026, 1030, 1114, 1296, 1297, 3675],
    // Out of memory, or of room for locks and transactions.
    &[1037, 1038, 1041, 1206, 1637, 3015, 4081, 4082],
    // The binlog or replication could not take the transaction.
    &[1180, 1181, 1534, 1598, 3098, 3100],
];

impl From<mysql_async::Error> for Error {
    fn from(error: mysql_async::Error) -> Self {
        let mysql_async::Error::Server(error) = error else {
            return Self::Unavailable(error.to_string());
        };
        match error.code {
            // Lock wait timeout, which is also MariaDB's answer to NOWAIT; MySQL's answer to NOWAIT.
            1205 | 3572 => Self::Locked,
            // Duplicate key; a row or a table that changed; deadlocks; a lock or a transaction that
            // gave way to another.
            1062 | 1020 | 1412 | 1615 | 1213 | 3058 | 1689 | 3101 => Self::Conflict,
            code if PASSING_ERRORS.iter().any(|codes| codes.contains(&code)) => {
                Self::Unavailable(error.message)
            }
            code => Self::Refused { code, message: error.message },
        }
    }
}

impl Error {
    /// A wrong or expired password, a locked account, or a database that is not there. It stops
    /// a start. Later on it is an outage like any other.
    pub fn is_refused_login(&self) -> bool {
        let codes = [1044, 1045, 1049, 1130, 1698, 1820, 1862, 3118, 3159, 3955, 4150, 4151];
        matches!(self, Self::Refused { code, .. } if codes.contains(code))
    }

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
            Self::Unavailable(reason) if reason.contains("not valid for name") => {
                ". If its certificate names no host, add ?ssl-mode=VERIFY_CA to CARTD_MYSQL_URL"
            }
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
