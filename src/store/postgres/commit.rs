//! Sends a batch to `weir_commit`, as one array for each column.

use std::time::Duration;

use sqlx::{postgres::PgBindIterExt, query_as};
use tokio::time::Instant;
use uuid::Uuid;

use super::{PostgresStore, QUICK, Query, sql_state};
use crate::store::{
    Batch, Committed, KeyUse, Result, Revision, TicketChange,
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
        let changes = Changes::of(batch);
        let bytes: usize = batch.writes.iter().map(|write| write.facts.len()).sum();
        let deadline =
            Instant::now() + QUICK + Duration::from_secs_f64(bytes as f64 / SLOWEST_BYTES_PER_SECOND);
        let changes = &changes;
        let send = |writes| self.fetch(Lane::Commit, deadline, move || statement(batch, changes, writes));
        let mut rows = match send(Writes::Trusted).await {
            Err(error) if sql_state(&error).as_deref() == Some(UNIQUE_VIOLATION) => {
                send(Writes::Verified).await
            }
            result => result,
        }?;
        let (refused, revision) = rows.pop().ok_or(sqlx::Error::RowNotFound)?;
        Ok(columns::committed(revision, refused))
    }
}

fn statement<'q>(
    batch: &'q Batch<'_>,
    changes: &'q Changes<'_>,
    trust: Writes,
) -> Query<'q, (Vec<Uuid>, Revision)> {
    let writes = || batch.writes.iter();
    let rows = || changes.rows.iter();
    let keys = || changes.keys.iter();
    let tickets = || changes.tickets.iter();
    let queued = || tickets().map(|(_, change)| queued(change));
    query_as(
        "SELECT * FROM weir_commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16,
                                   $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29,
                                   $30, $31, $32, $33, $34)",
    )
    .bind(batch.lease.0)
    .bind(batch.number)
    .bind(trust == Writes::Verified)
    .bind(&changes.refused)
    .bind(writes().map(|write| write.run.0).bind_iter())
    .bind(writes().map(|write| write.revision).bind_iter())
    .bind(writes().map(|write| write.position).bind_iter())
    .bind(writes().map(|write| write.format).bind_iter())
    .bind(writes().map(|write| write.facts.as_slice()).bind_iter())
    .bind(&changes.replaced)
    .bind(rows().map(|row| row.run).bind_iter())
    .bind(rows().map(|row| row.pipeline).bind_iter())
    .bind(rows().map(|row| row.key).bind_iter())
    .bind(rows().map(|row| row.status).bind_iter())
    .bind(rows().map(|row| row.summary).bind_iter())
    .bind(rows().map(|row| row.settled).bind_iter())
    .bind(rows().map(|row| row.owner).bind_iter())
    .bind(rows().map(|row| row.due).bind_iter())
    .bind(changes.needs.iter().map(|&(run, _)| run).bind_iter())
    .bind(changes.needs.iter().map(|&(_, component)| component).bind_iter())
    .bind(keys().map(|row| row.run).bind_iter())
    .bind(keys().map(|row| row.idempotency).bind_iter())
    .bind(keys().map(|row| row.business.map(|(key, _)| key)).bind_iter())
    .bind(keys().map(|row| row.business.map(|(_, usage)| key_use(usage))).bind_iter())
    .bind(tickets().map(|&(run, _)| run).bind_iter())
    .bind(tickets().map(|(_, change)| ticket_change(change)).bind_iter())
    .bind(queued().map(|ticket| ticket.map(|(lock, ..)| lock)).bind_iter())
    .bind(queued().map(|ticket| ticket.map(|(_, turn, _)| turn)).bind_iter())
    .bind(queued().map(|ticket| ticket.map(|(.., capacity)| capacity)).bind_iter())
    .bind(changes.swaps.iter().map(|row| row.run).bind_iter())
    .bind(changes.swaps.iter().map(|row| row.family).bind_iter())
    .bind(changes.swaps.iter().map(|row| row.record.member.as_bytes()).bind_iter())
    .bind(changes.swaps.iter().map(|row| row.record.version).bind_iter())
    .bind(changes.swaps.iter().map(|row| row.record.body.as_slice()).bind_iter())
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
