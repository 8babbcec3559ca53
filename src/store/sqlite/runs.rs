//! Finds, claims, releases and erases runs.

use sqlx::{AssertSqlSafe, SqliteConnection, query, query_as, query_scalar};
use uuid::Uuid;

use super::bulk::Bulk;
use crate::{
    model::{Name, RunId, Time},
    store::{
        Claim, Erase, LeaseId, Reach, Result, Scanned, StoreError,
        columns::{self, digest, row_limit},
        scan::{Path, Walk, WalkedRow},
    },
};

pub async fn revoke(db: &mut SqliteConnection, lease: Uuid) -> Result<()> {
    query("DELETE FROM weir_leases WHERE id = $1").bind(lease).execute(&mut *db).await?;
    query("UPDATE weir_runs SET owner = NULL, wake_at = 0 WHERE owner = $1").bind(lease).execute(db).await?;
    Ok(())
}

async fn require_lease(db: &mut SqliteConnection, lease: LeaseId) -> Result<()> {
    let row = query("SELECT 1 FROM weir_leases WHERE id = $1").bind(lease.0).fetch_optional(db).await?;
    row.map(drop).ok_or(StoreError::Fenced)
}

/// Gives parked runs to a lease.
async fn own(db: &mut SqliteConnection, lease: LeaseId, runs: &[Uuid]) -> Result<()> {
    require_lease(db, lease).await?;
    let update = "WITH w (run, lease) AS ({rows})
                  UPDATE weir_runs SET owner = (SELECT lease FROM w), wake_at = NULL WHERE id IN (SELECT run FROM w)";
    Bulk::of_pairs(update, runs.iter().map(|&run| (run, lease.0))).execute(db).await?;
    Bulk::of_ids("DELETE FROM weir_needs WHERE run IN ({rows})", runs.iter().copied()).execute(db).await?;
    Ok(())
}

pub async fn claim(db: &mut SqliteConnection, lease: LeaseId, run: RunId, reach: Reach) -> Result<Claim> {
    let home: Option<(bool, Option<Uuid>)> = query_as("SELECT settled, owner FROM weir_homes WHERE id = $1")
        .bind(run.0)
        .fetch_optional(&mut *db)
        .await?;
    match home {
        Some((false, None)) => {}
        Some((true, _)) if reach == Reach::Any => {
            query(
                "INSERT INTO weir_runs SELECT id, pipeline, key, NULL, NULL, status, summary FROM weir_settled WHERE id = $1;
                 DELETE FROM weir_settled WHERE id = $1",
            )
            .bind(run.0)
            .execute(&mut *db)
            .await?;
        }
        _ => return Ok(columns::claim(lease, home.map(|(_, owner)| (owner, None)))),
    }
    own(db, lease, &[run.0]).await?;
    Ok(Claim::Won)
}

pub async fn claim_due(
    db: &mut SqliteConnection,
    lease: LeaseId,
    until: Time,
    components: &[Name],
    limit: usize,
) -> Result<Vec<RunId>> {
    let mut runs: Vec<Uuid> =
        query_scalar("SELECT id FROM weir_runs WHERE wake_at <= $1 ORDER BY wake_at LIMIT $2")
            .bind(until.as_micros())
            .bind(row_limit(limit))
            .fetch_all(&mut *db)
            .await?;
    let needing = format!(
        "SELECT DISTINCT run FROM weir_needs WHERE component IN ({{rows}}) LIMIT {}",
        row_limit(limit)
    );
    let needing = Bulk::of_ids(&needing, components.iter().map(|name| digest(name.as_str())));
    runs.extend(needing.fetch_ids(db).await?);
    let runs: Vec<Uuid> = indexmap::IndexSet::<Uuid>::from_iter(runs).into_iter().take(limit).collect();
    if !runs.is_empty() {
        own(db, lease, &runs).await?;
    }
    Ok(runs.into_iter().map(RunId).collect())
}

/// One statement, so that both tables are read from one snapshot.
pub async fn scan(db: &mut SqliteConnection, walk: &Walk) -> Result<Scanned> {
    let settled = walk.settled.map(|path| walk_table("weir_settled", path));
    let walks: Vec<String> = settled.into_iter().chain([walk_table("weir_runs", walk.unsettled)]).collect();
    let rows: Vec<WalkedRow> = query_as(AssertSqlSafe(walks.join(" UNION ALL ")))
        .bind(walk.pipeline)
        .bind(walk.key)
        .bind(walk.status)
        .bind(walk.from)
        .bind(walk.before)
        .bind(walk.window)
        .bind(walk.limit)
        .fetch_all(db)
        .await?;
    Ok(walk.page(rows))
}

fn walk_table(table: &str, path: Path) -> String {
    let along = match path {
        Path::Id => "true",
        Path::Pipeline => "pipeline = $1",
        Path::Key => "key = $2",
        Path::Status => "status = $3 AND status <> 'success'",
    };
    format!(
        "SELECT * FROM (
             SELECT id, CASE WHEN matches THEN summary END, examined = $6
             FROM (SELECT id, summary, row_number() OVER (ROWS UNBOUNDED PRECEDING) AS examined,
                          ($1 IS NULL OR pipeline = $1) AND ($2 IS NULL OR key = $2)
                              AND ($3 IS NULL OR status = $3) AS matches
                   FROM (SELECT * FROM {table} WHERE {along} AND id >= $4 AND id < $5 ORDER BY id DESC LIMIT $6))
             WHERE matches OR examined = $6 LIMIT $7)"
    )
}

pub async fn erase(db: &mut SqliteConnection, which: Erase<'_>) -> Result<usize> {
    let erased = match which {
        Erase::Runs(runs) => {
            let delete = "DELETE FROM weir_settled WHERE id IN ({rows}) RETURNING id";
            Bulk::of_ids(delete, runs.iter().map(|run| run.0)).fetch_ids(db).await?
        }
        Erase::Expired { now, limit } => {
            query_scalar(
                "DELETE FROM weir_settled
                 WHERE rowid IN (SELECT rowid FROM weir_settled WHERE expires_at <= $1 ORDER BY expires_at LIMIT $2)
                 RETURNING id",
            )
            .bind(now.as_micros())
            .bind(row_limit(limit))
            .fetch_all(&mut *db)
            .await?
        }
    };
    for table in ["weir_log", "weir_keys", "weir_tickets"] {
        let delete = format!("DELETE FROM {table} WHERE run IN ({{rows}})");
        Bulk::of_ids(&delete, erased.iter().copied()).execute(db).await?;
    }
    Ok(erased.len())
}
