//! Sends a batch to `weir_commit`, as one array for each column.

use std::time::Duration;

use sqlx::{
    Encode, Postgres, Type,
    postgres::{PgBindIterExt, PgHasArrayType},
    query_as,
};
use tokio::time::Instant;
use uuid::Uuid;

use super::{PostgresStore, QUICK, Query, journal::Routes, sql_state};
use crate::store::{
    Batch, Committed, KeyUse, Result, Revision, StoreError, TicketChange,
    changes::{Changes, queued},
    columns,
    pool::Lane,
};

const UNIQUE_VIOLATION: &str = "23505";
/// A large batch gets a longer deadline: as long as it would take at this rate.
const SLOWEST_BYTES_PER_SECOND: f64 = 8e6;

/// Whether to look for writes that do not follow on from what is stored, before one fails the batch.
#[derive(Clone, Copy, PartialEq)]
enum Writes {
    Trusted,
    Verified,
}

impl PostgresStore {
    pub(super) async fn commit_batch(&self, batch: &Batch<'_>) -> Result<Committed> {
        let journal = self.journal(batch.lease).ok_or(StoreError::Fenced)?;
        let (routes, mut changes) = (journal.lock().route(batch)?, Changes::of(batch));
        changes.refused.extend(routes.misplaced.iter().map(|run| run.0));
        let bytes: usize = batch.writes.iter().map(|write| write.facts.len()).sum();
        let deadline =
            Instant::now() + QUICK + Duration::from_secs_f64(bytes as f64 / SLOWEST_BYTES_PER_SECOND);
        let (routes, changes) = (&routes, &changes);
        let send =
            |writes| self.fetch(Lane::Commit, deadline, move || statement(batch, routes, changes, writes));
        let mut rows = match send(Writes::Trusted).await {
            Err(error) if sql_state(&error).as_deref() == Some(UNIQUE_VIOLATION) => {
                send(Writes::Verified).await
            }
            result => result,
        }?;
        let (refused, revision) = rows.pop().ok_or(sqlx::Error::RowNotFound)?;
        let committed = columns::committed(revision, refused);
        journal.lock().advance(routes, &committed.refused);
        Ok(committed)
    }
}

fn statement<'q>(
    batch: &'q Batch<'_>,
    Routes { noted, filed, .. }: &'q Routes<'_>,
    changes: &'q Changes<'_>,
    trust: Writes,
) -> Query<'q, (Vec<Uuid>, Revision)> {
    let Changes { refused, revisions, replaced, rows, needs, keys, tickets, swaps } = changes;
    query_as(
        "SELECT * FROM weir_commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16,
                                   $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29,
                                   $30, $31, $32, $33, $34, $35, $36, $37, $38)",
    )
    .bind(batch.lease.0)
    .bind(batch.number)
    .bind(trust == Writes::Verified)
    .bind(refused)
    .bind(column(revisions, |&(run, _)| run))
    .bind(column(revisions, |&(_, revision)| revision))
    .bind(batch.format)
    .bind(column(noted, |write| write.run.0))
    .bind(column(noted, |write| write.position))
    .bind(column(noted, |write| write.facts.as_slice()))
    .bind(column(filed, |append| append.run.0))
    .bind(column(filed, |append| append.position))
    .bind(column(filed, |append| &*append.facts))
    .bind(column(replaced, |&run| run))
    .bind(column(rows, |row| row.run))
    .bind(column(rows, |row| row.pipeline))
    .bind(column(rows, |row| row.key))
    .bind(column(rows, |row| row.status))
    .bind(column(rows, |row| row.summary))
    .bind(column(rows, |row| row.settled))
    .bind(column(rows, |row| row.owner))
    .bind(column(rows, |row| row.due))
    .bind(column(needs, |&(run, _)| run))
    .bind(column(needs, |&(_, component)| component))
    .bind(column(keys, |row| row.run))
    .bind(column(keys, |row| row.idempotency))
    .bind(column(keys, |row| row.business.map(|(key, _)| key)))
    .bind(column(keys, |row| row.business.map(|(_, usage)| key_use(usage))))
    .bind(column(tickets, |&(run, _)| run))
    .bind(column(tickets, |(_, change)| ticket_change(change)))
    .bind(column(tickets, |(_, change)| queued(change).map(|(lock, ..)| lock)))
    .bind(column(tickets, |(_, change)| queued(change).map(|(_, turn, _)| turn)))
    .bind(column(tickets, |(_, change)| queued(change).map(|(.., capacity)| capacity)))
    .bind(column(swaps, |row| row.run))
    .bind(column(swaps, |row| row.family))
    .bind(column(swaps, |row| row.record.member.as_bytes()))
    .bind(column(swaps, |row| row.record.version))
    .bind(column(swaps, |row| row.record.body.as_slice()))
}

/// An array of one field of each row, or null when there are no rows.
fn column<'q, Row, Field: Encode<'q, Postgres> + Type<Postgres> + PgHasArrayType + 'q>(
    rows: &'q [Row],
    field: impl Fn(&'q Row) -> Field + Send + 'q,
) -> Option<impl Encode<'q, Postgres> + Type<Postgres> + 'q>
where
    Row: Sync,
{
    (!rows.is_empty()).then(|| rows.iter().map(field).bind_iter())
}

fn key_use(usage: KeyUse) -> &'static str {
    match usage {
        KeyUse::Take => "take",
        KeyUse::Release => "release",
        KeyUse::Pass => "pass",
    }
}

fn ticket_change(change: &TicketChange) -> &'static str {
    match change {
        TicketChange::Queue { .. } => "queue",
        TicketChange::Taken => "taken",
        TicketChange::Remove => "remove",
    }
}
