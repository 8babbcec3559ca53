//! Why a call to a store failed, and whether it is worth making again.

use crate::model;

use sqlx::{error::DatabaseError, sqlite::SqliteError};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {}", describe(.0))]
    Database(#[from] sqlx::Error),
    #[error("the database did not answer in time")]
    Timeout,
    #[error("every connection to the database is busy")]
    Busy,
    #[error("this node's lease was revoked, or the database lost a batch that it had acknowledged")]
    Fenced,
    #[error("the claim was sent before its lease's epoch was raised")]
    StaleEpoch,
    /// The store in memory has this where a database reports a unique violation.
    #[error("the store already has this {0}")]
    Duplicate(&'static str),
    #[error("{0}")]
    Open(String),
}

impl StoreError {
    /// Whether the same request may succeed later, by itself or once an operator has mended something.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Timeout | Self::Busy | Self::StaleEpoch | Self::Open(_) => true,
            Self::Fenced | Self::Duplicate(_) => false,
            Self::Database(sqlx::Error::Database(error)) => !is_permanent(error.as_ref()),
            Self::Database(error) => matches!(
                error,
                sqlx::Error::Io(_)
                    | sqlx::Error::Tls(_)
                    | sqlx::Error::Protocol(_)
                    | sqlx::Error::Configuration(_)
                    | sqlx::Error::PoolTimedOut
                    | sqlx::Error::PoolClosed
                    | sqlx::Error::WorkerCrashed
                    | sqlx::Error::BeginFailed
            ),
        }
    }
}

/// sqlx adds the line of Postgres's own source, which helps nobody.
fn describe(error: &sqlx::Error) -> String {
    error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().to_owned())
}

/// Whether the fault is in the request, or in the stored data that it touches.
fn is_permanent(error: &dyn DatabaseError) -> bool {
    let Some(code) = error.code() else { return false };
    if error.try_downcast_ref::<SqliteError>().is_some() {
        code.parse().is_ok_and(is_permanent_on_sqlite)
    } else {
        is_permanent_on_postgres(&code)
    }
}

fn is_permanent_on_postgres(state: &str) -> bool {
    match state {
        // A missing privilege, table or function can be granted or restored.
        "42501" | "42P01" | "42883" => false,
        // Corrupt data.
        "XX001" => true,
        // Cardinality, data, constraints, the statement itself, and limits such as a row's size.
        _ => ["21", "22", "23", "42", "54"].iter().any(|class| state.starts_with(class)),
    }
}

fn is_permanent_on_sqlite(extended_code: i32) -> bool {
    const ERROR: i32 = 1;
    const CORRUPT: i32 = 11;
    const TOOBIG: i32 = 18;
    const CONSTRAINT: i32 = 19;
    const MISMATCH: i32 = 20;
    const MISUSE: i32 = 21;
    const RANGE: i32 = 25;
    matches!(extended_code & 0xff, ERROR | CORRUPT | TOOBIG | CONSTRAINT | MISMATCH | MISUSE | RANGE)
}

impl From<StoreError> for model::Error {
    fn from(error: StoreError) -> Self {
        let may_pass = error.is_transient() || matches!(error, StoreError::Fenced);
        (if may_pass { model::Code::Unavailable } else { model::Code::Internal }).because(error.to_string())
    }
}
