//! Connects to Postgres, checks that it is fit for the job, and migrates it.

use std::{collections::BTreeSet, time::Duration};

use sqlx::{ConnectOptions, Connection, FromRow, PgConnection, Row, postgres::PgConnectOptions, raw_sql};
use tokio::time::Instant;

use super::{PostgresStore, QUICK, Route, SLOW};
use crate::store::{
    Result, StoreError,
    pool::{Pool, by, connect},
    schema,
};

const GENERAL_CONNECTIONS: usize = 8;
const OLDEST_VERSION: i32 = 14;
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(600);

impl PostgresStore {
    pub async fn open(url: &str) -> Result<Self> {
        Self::prepare(url).await.map_err(|error| schema::cannot_open("the Postgres database", error))
    }

    async fn prepare(url: &str) -> Result<Self> {
        let options = url
            .parse::<PgConnectOptions>()?
            // `weir_revoke` knows our sessions by this name.
            .application_name("weir")
            // PgBouncer refuses this start-up parameter, and no float is ever read.
            .extra_float_digits(None)
            .disable_statement_logging();
        let route = by(Instant::now() + SLOW, find_route(&options)).await?;
        let options = match route {
            Route::Direct => options,
            Route::Pooled => options.statement_cache_capacity(0),
        };
        let mut connection: PgConnection = connect(&options).await?;
        by(Instant::now() + QUICK, check_server(&mut connection)).await?;
        by(Instant::now() + MIGRATION_TIMEOUT, migrate(&mut connection)).await?;
        connection.close().await?;
        Ok(Self { pool: Pool::new(options, GENERAL_CONNECTIONS), route, leases: Default::default() })
    }
}

/// Sees whether two connections each keep a server process to themselves. Their turns are uneven, so
/// that neither a pooler that reuses its latest process nor one that goes round them all looks so.
async fn find_route(options: &PgConnectOptions) -> Result<Route> {
    let mut connections: [PgConnection; 2] = [connect(options).await?, connect(options).await?];
    let mut processes = [BTreeSet::new(), BTreeSet::new()];
    for turn in [0, 1, 1, 0, 0, 0, 1, 0, 1, 1, 1, 0] {
        let row = raw_sql("SELECT pg_backend_pid()").fetch_one(&mut connections[turn]).await?;
        processes[turn].insert(row.try_get::<i32, _>(0)?);
    }
    for connection in connections {
        connection.close().await?;
    }
    let [first, second] = processes;
    if first.len() == 1 && second.len() == 1 && first != second {
        return Ok(Route::Direct);
    }
    tracing::info!("Postgres is behind a transaction pooler, so each call takes four round trips, not one");
    Ok(Route::Pooled)
}

async fn check_server(connection: &mut PgConnection) -> Result<()> {
    let settings = raw_sql(
        "SELECT current_setting('server_version_num')::int / 10000, current_setting('transaction_isolation'),
                current_setting('fsync'), current_setting('synchronous_commit')",
    );
    let (version, isolation, fsync, synchronous_commit): (i32, String, String, String) =
        FromRow::from_row(&settings.fetch_one(connection).await?)?;
    if version < OLDEST_VERSION {
        return Err(StoreError::Open(format!(
            "it is version {version}, and weir needs {OLDEST_VERSION} or later"
        )));
    }
    // A revocation or a grant first waits for others, and must then see what they did.
    if isolation != "read committed" {
        return Err(StoreError::Open(format!(
            "its transactions are {isolation}; run ALTER ROLE CURRENT_USER SET default_transaction_isolation = 'read committed'"
        )));
    }
    for (setting, value) in [("fsync", fsync), ("synchronous_commit", synchronous_commit)] {
        if value == "off" {
            tracing::warn!("Postgres has {setting} off, so a crash can lose work that weir has acknowledged");
        }
    }
    Ok(())
}

/// Nodes that start together take turns, and one that freezes on its turn is cut off.
async fn migrate(connection: &mut PgConnection) -> Result<()> {
    let mut transaction = connection.begin().await?;
    raw_sql(
        "SET LOCAL idle_in_transaction_session_timeout = '5s';
         SET LOCAL client_min_messages = warning;
         SELECT pg_advisory_xact_lock(hashtext('weir_migrations'), 0)",
    )
    .execute(&mut *transaction)
    .await?;
    schema::migrate(sqlx::migrate!("migrations/postgres"), &mut *transaction).await?;
    Ok(transaction.commit().await?)
}
