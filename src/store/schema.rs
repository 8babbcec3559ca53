//! Brings a database's tables up to this binary's version.

use sqlx::migrate::{Migrate, MigrateError, Migrator};

use super::{Result, StoreError};

/// The caller keeps other nodes out: sqlx would do so with a session lock, which a pooler breaks.
pub async fn migrate(mut migrator: Migrator, connection: &mut impl Migrate) -> Result<()> {
    // The default name would collide with another sqlx application in the same database.
    migrator.dangerous_set_table_name("weir_migrations");
    migrator.set_locking(false);
    // `run` does the same, but its future is not `Send` for a borrowed connection.
    migrator.run_direct(None, connection, false).await.map_err(|error| {
        StoreError::Open(match error {
            MigrateError::VersionMissing(version) => {
                format!("a newer weir has migrated it (to schema version {version}); upgrade this one")
            }
            error => format!("its tables cannot be created or migrated: {error}"),
        })
    })
}

/// Says which database an error from opening is about.
pub fn cannot_open(database: &str, error: StoreError) -> StoreError {
    let cause = match error {
        StoreError::Database(error) => error.to_string(),
        error => error.to_string(),
    };
    StoreError::Open(format!("cannot open {database}: {cause}"))
}
