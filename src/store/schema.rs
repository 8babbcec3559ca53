//! Brings a database's tables up to this binary's version.

use sqlx::{
    error::DatabaseError,
    migrate::{Migrate, MigrateError, Migrator},
};

use super::{Result, StoreError};

/// The default name would collide with another sqlx application in the same database.
const TABLE: &str = "weir_migrations";
const INSUFFICIENT_PRIVILEGE: &str = "42501";

/// The caller keeps other nodes out: sqlx would do so with a session lock, which a pooler breaks.
pub async fn migrate(mut migrator: Migrator, connection: &mut impl Migrate) -> Result<()> {
    migrator.dangerous_set_table_name(TABLE);
    migrator.set_locking(false);
    // `run` does the same, but its future is not `Send` for a borrowed connection.
    migrator.run_direct(None, connection, false).await.map_err(explain)
}

/// Whether a database that has weir's tables has every migration. Unlike the migrator, this only reads.
pub async fn is_current(migrator: &Migrator, connection: &mut impl Migrate) -> Result<bool> {
    let applied = connection.list_applied_migrations(TABLE).await;
    let applied =
        applied.map_err(|error| StoreError::Open(format!("{TABLE} cannot be read: {}", cause(&error))))?;
    for applied in &applied {
        match migrator.iter().find(|known| known.version == applied.version) {
            Some(known) if known.checksum == applied.checksum => {}
            Some(_) => return Err(explain(MigrateError::VersionMismatch(applied.version))),
            None => return Err(explain(MigrateError::VersionMissing(applied.version))),
        }
    }
    Ok(applied.len() == migrator.iter().len())
}

fn explain(error: MigrateError) -> StoreError {
    StoreError::Open(match &error {
        MigrateError::VersionMissing(version) => {
            format!("a newer weir has migrated it (to schema version {version}); upgrade this one")
        }
        _ if database_error(&error).and_then(DatabaseError::code).as_deref()
            == Some(INSUFFICIENT_PRIVILEGE) =>
        {
            format!(
                "its tables must be created or migrated, and this role may not do that ({}); \
                 start weir once as a role that has CREATE on the schema and owns weir's tables",
                cause(&error)
            )
        }
        _ => format!("its tables cannot be created or migrated: {error}"),
    })
}

fn database_error(error: &MigrateError) -> Option<&dyn DatabaseError> {
    match error {
        MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => error.as_database_error(),
        _ => None,
    }
}

/// The database's own words, if it gave the error.
fn cause(error: &MigrateError) -> String {
    database_error(error).map_or_else(|| error.to_string(), |error| error.message().to_owned())
}

/// Says which database an error from opening is about.
pub fn cannot_open(database: &str, error: StoreError) -> StoreError {
    let cause = match error {
        StoreError::Database(sqlx::Error::Io(error)) => error.to_string(),
        StoreError::Database(error) => error.to_string(),
        error => error.to_string(),
    };
    StoreError::Open(format!("cannot open {database}: {cause}"))
}
