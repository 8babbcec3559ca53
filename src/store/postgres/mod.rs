//! The store for a cluster. Every call is one statement, with a deadline and no session state, and
//! commits by itself unless a pooler is in the way. The logic is in
//! `migrations/postgres/0002_functions.sql`, which says why it is there.

mod commit;
mod journal;
mod open;

use std::{borrow::Cow, time::Duration};

use async_trait::async_trait;
use futures_util::TryStreamExt;
use journal::Journal;
use parking_lot::Mutex;
use sqlx::{
    FromRow, PgConnection, Postgres,
    postgres::{PgArguments, PgRow},
    query::QueryAs,
    query_as, raw_sql,
};
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    columns::{self, digest, row_limit},
    pool::{Lane, Pool, by},
    scan::Walk,
    *,
};

/// The deadline of most calls.
const QUICK: Duration = Duration::from_secs(3);
/// The deadline of calls whose work grows with the runs that they touch.
const SLOW: Duration = Duration::from_secs(30);

/// What our functions raise for a revoked lease, or a batch out of turn.
const FENCED: &str = "WR001";
/// Serialization failure, deadlock and lock timeout: nothing was stored, and another try may pass.
const TRY_AGAIN: [&str; 3] = ["40001", "40P01", "55P03"];

type Query<'q, T> = QueryAs<'q, Postgres, T, PgArguments>;

trait Columns: for<'r> FromRow<'r, PgRow> + Send + Unpin + 'static {}
impl<T: for<'r> FromRow<'r, PgRow> + Send + Unpin + 'static> Columns for T {}

pub struct PostgresStore {
    pool: Pool<PgConnection>,
    route: Route,
    /// The latest lease that each address has taken through this store.
    leases: Mutex<Vec<Tenure>>,
}

struct Tenure {
    node: NodeAddress,
    lease: LeaseId,
    journal: Arc<Mutex<Journal>>,
}

#[derive(Clone, Copy)]
enum Route {
    Direct,
    /// Through a pooler such as PgBouncer, which may hand each transaction to another server process.
    Pooled,
}

impl PostgresStore {
    fn journal(&self, lease: LeaseId) -> Option<Arc<Mutex<Journal>>> {
        self.leases.lock().iter().find(|tenure| tenure.lease == lease).map(|tenure| tenure.journal.clone())
    }

    async fn fetch<'q, T: Columns>(
        &self,
        lane: Lane,
        mut deadline: Instant,
        query: impl Fn() -> Query<'q, T>,
    ) -> Result<Vec<T>> {
        loop {
            let mut connection = self.pool.take(lane, &mut deadline).await?;
            let result = match self.route {
                Route::Direct => read_rows(&mut connection, query(), deadline).await,
                Route::Pooled => read_rows_pinned(&mut connection, query(), deadline).await,
            };
            let error = match connection.finish(result) {
                Ok(rows) => return Ok(rows),
                Err(error) => error,
            };
            match sql_state(&error).as_deref() {
                Some(FENCED) => return Err(StoreError::Fenced),
                Some(state) if TRY_AGAIN.contains(&state) => {}
                _ => return Err(error),
            }
        }
    }

    async fn all<'q, T: Columns>(
        &self,
        patience: Duration,
        query: impl Fn() -> Query<'q, T>,
    ) -> Result<Vec<T>> {
        self.fetch(Lane::General, Instant::now() + patience, query).await
    }

    async fn one<'q, T: Columns>(&self, patience: Duration, query: impl Fn() -> Query<'q, T>) -> Result<T> {
        Ok(self.all(patience, query).await?.pop().ok_or(sqlx::Error::RowNotFound)?)
    }
}

/// Each row that arrives extends the deadline, so that no log is too long to load.
async fn read_rows<T: Columns>(
    connection: &mut PgConnection,
    query: Query<'_, T>,
    mut deadline: Instant,
) -> Result<Vec<T>> {
    let mut stream = query.fetch(connection);
    let mut rows = Vec::new();
    while let Some(row) = by(deadline, async { Ok(stream.try_next().await?) }).await? {
        rows.push(row);
        deadline = deadline.max(Instant::now() + QUICK);
    }
    Ok(rows)
}

/// sqlx prepares a statement and runs it in separate round trips, and only a transaction keeps a pooler
/// from sending the two to different processes. The server ends it if this node freezes inside.
async fn read_rows_pinned<T: Columns>(
    connection: &mut PgConnection,
    query: Query<'_, T>,
    deadline: Instant,
) -> Result<Vec<T>> {
    let begin = raw_sql("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '3s'");
    by(deadline, async { Ok(begin.execute(&mut *connection).await?) }).await?;
    let rows = read_rows(connection, query, deadline).await?;
    let deadline = deadline.max(Instant::now() + QUICK / 2);
    by(deadline, async { Ok(raw_sql("COMMIT").execute(connection).await?) }).await?;
    Ok(rows)
}

fn sql_state(error: &StoreError) -> Option<Cow<'_, str>> {
    match error {
        StoreError::Database(error) => error.as_database_error()?.code(),
        _ => None,
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn join(&self, node: &NodeAddress, ttl: Duration) -> Result<LeaseId> {
        // Wholly random, since other nodes show it as their proof of belonging.
        let mut random = [0; 16];
        getrandom::fill(&mut random)
            .map_err(|error| StoreError::Open(format!("the system has no randomness: {error}")))?;
        let lease = Uuid::from_bytes(random);
        let query = || {
            query_as("SELECT weir_join($1, $2, $3, $4, $5)")
                .bind(lease)
                .bind(&node.host)
                .bind(&node.listen)
                .bind(&node.advertise)
                .bind(ttl.as_secs_f64())
        };
        self.one::<()>(SLOW, query).await?;
        let mut leases = self.leases.lock();
        leases.retain(|tenure| (&tenure.node.host, &tenure.node.listen) != (&node.host, &node.listen));
        leases.push(Tenure { node: node.clone(), lease: LeaseId(lease), journal: Arc::default() });
        Ok(LeaseId(lease))
    }

    async fn renew(&self, lease: LeaseId, ttl: Duration) -> Result<Option<Pulse>> {
        let Some(journal) = self.journal(lease) else { return Ok(None) };
        let (first_needed, last_stored) = journal.lock().span();
        let query = || {
            query_as("SELECT * FROM weir_renew($1, $2, $3, $4)")
                .bind(lease.0)
                .bind(ttl.as_secs_f64())
                .bind(first_needed)
                .bind(last_stored)
        };
        let leases: Vec<(Revision, Uuid, String, bool)> =
            self.fetch(Lane::Renewal, Instant::now() + QUICK, query).await?;
        let Some(&(revision, ..)) = leases.first() else { return Ok(None) };
        let mut pulse = Pulse { revision, ..Pulse::default() };
        for (_, node, url, has_expired) in leases.into_iter().filter(|&(_, node, ..)| node != lease.0) {
            if has_expired {
                pulse.expired.push(LeaseId(node));
            } else {
                pulse.peers.push((LeaseId(node), url));
            }
        }
        Ok(Some(pulse))
    }

    async fn revoke(&self, lease: LeaseId) -> Result<()> {
        self.one(SLOW, || query_as("SELECT weir_revoke($1)").bind(lease.0)).await
    }

    async fn commit(&self, batch: &Batch<'_>) -> Result<Committed> {
        self.commit_batch(batch).await
    }

    async fn load(&self, run: RunId) -> Result<Option<StoredRun>> {
        Ok(columns::stored_run(
            self.all(QUICK, || query_as("SELECT * FROM weir_load($1)").bind(run.0)).await?,
        ))
    }

    async fn claim(&self, lease: LeaseId, run: RunId, reach: Reach) -> Result<Claim> {
        let query = || {
            query_as("SELECT * FROM weir_claim($1, $2, $3)")
                .bind(lease.0)
                .bind(run.0)
                .bind(reach == Reach::Any)
        };
        Ok(columns::claim(lease, self.all(QUICK, query).await?.pop()))
    }

    async fn claim_due(
        &self,
        lease: LeaseId,
        until: Time,
        components: &[Name],
        limit: usize,
    ) -> Result<Vec<RunId>> {
        let components: Vec<Uuid> = components.iter().map(|name| digest(name.as_str())).collect();
        let query = || {
            query_as("SELECT weir_claim_due($1, $2, $3, $4)")
                .bind(lease.0)
                .bind(until.as_micros())
                .bind(&components)
                .bind(row_limit(limit))
        };
        Ok(columns::run_ids(self.all(QUICK, query).await?))
    }

    async fn key_holder(&self, key: UniqueKey<'_>) -> Result<Option<RunId>> {
        let (idempotency, business) = columns::key_columns(key);
        let query = || query_as("SELECT weir_key_holder($1, $2)").bind(idempotency).bind(business);
        let (holder,): (Option<Uuid>,) = self.one(QUICK, query).await?;
        Ok(holder.map(RunId))
    }

    async fn scan(&self, scan: &Scan) -> Result<Scanned> {
        let walk = Walk::of(scan);
        let query = || {
            query_as("SELECT * FROM weir_scan($1, $2, $3, $4, $5, $6, $7, $8, $9)")
                .bind(walk.settled.map(<&str>::from))
                .bind(<&str>::from(walk.unsettled))
                .bind(walk.pipeline)
                .bind(walk.key)
                .bind(walk.status)
                .bind(walk.from)
                .bind(walk.before)
                .bind(walk.window)
                .bind(walk.limit)
        };
        Ok(walk.page(self.all(QUICK, query).await?))
    }

    async fn erase(&self, which: Erase<'_>) -> Result<usize> {
        let query = || match which {
            Erase::Runs(runs) => {
                query_as("SELECT weir_erase($1)").bind(runs.iter().map(|run| run.0).collect::<Vec<_>>())
            }
            Erase::Expired { now, limit } => {
                query_as("SELECT weir_erase_expired($1, $2)").bind(now.as_micros()).bind(row_limit(limit))
            }
        };
        let (erased,): (i64,) = self.one(SLOW, query).await?;
        Ok(erased as usize)
    }

    async fn grant(&self, locks: &[LockName]) -> Result<Vec<Grant>> {
        let locks: Vec<Uuid> = locks.iter().copied().map(Uuid::from_bytes).collect();
        columns::grants(self.all(QUICK, || query_as("SELECT * FROM weir_grant($1)").bind(&locks)).await?)
    }

    async fn lock_holders(&self, lock: &LockName) -> Result<Vec<RunId>> {
        let query = || query_as("SELECT weir_lock_holders($1)").bind(Uuid::from_bytes(*lock));
        Ok(columns::run_ids(self.all(QUICK, query).await?))
    }

    async fn stalled_locks(&self, limit: usize) -> Result<Vec<LockName>> {
        let query = || query_as("SELECT weir_stalled_locks($1)").bind(row_limit(limit));
        Ok(columns::lock_names(self.all(QUICK, query).await?))
    }

    async fn records(&self, family: &str, member: Option<&str>) -> Result<Vec<Record>> {
        let (first, last) = columns::members(member);
        columns::records(
            self.all(QUICK, || query_as(columns::RECORDS).bind(digest(family)).bind(first).bind(last))
                .await?,
        )
    }

    async fn catalogue(&self, after: Revision) -> Result<(Revision, Vec<CatalogueEntry>)> {
        columns::catalogue(self.all(QUICK, || query_as(columns::CATALOGUE).bind(after)).await?)
    }

    async fn change_catalogue(
        &self,
        expected: Revision,
        entry: &CatalogueEntry,
        source: Option<&Source>,
    ) -> Result<bool> {
        let query = || {
            query_as(
                "WITH raised AS (
                     UPDATE weir_revision SET revision = revision + 1 WHERE revision = $1 RETURNING revision
                 ), sourced AS (
                     INSERT INTO weir_sources SELECT $5, $6, $7, $8 FROM raised WHERE $5 IS NOT NULL
                 )
                 INSERT INTO weir_catalogue SELECT $2, $3, revision, $4 FROM raised
                 ON CONFLICT (kind, name) DO UPDATE SET revision = excluded.revision, body = excluded.body
                 RETURNING revision",
            )
            .bind(expected)
            .bind(&entry.kind)
            .bind(entry.name.as_bytes())
            .bind(&entry.body)
            .bind(source.map(|source| source.pipeline.as_bytes()))
            .bind(source.map(|source| i64::from(source.version)))
            .bind(source.map(|source| source.created_at.as_micros()))
            .bind(source.map(|source| source.text.as_bytes()))
        };
        Ok(!self.all::<()>(QUICK, query).await?.is_empty())
    }

    async fn source(&self, pipeline: &str, version: u32) -> Result<Option<Source>> {
        let query = || query_as(columns::SOURCE).bind(pipeline.as_bytes()).bind(i64::from(version));
        self.all(QUICK, query).await?.pop().map(|row| columns::source(pipeline, version, row)).transpose()
    }
}
