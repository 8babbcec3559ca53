//! The columns of `weir_audit`, and the queries of it that are the same for both databases.

use sqlx::{AssertSqlSafe, Database, Encode, Type, query::QueryAs};
use uuid::Uuid;

use super::{
    AuditPosition, AuditRecord, AuditScan,
    columns::{digest, row_limit},
};
use crate::model::{Time, WorkspaceId};

pub const REQUEST: &str = "SELECT request FROM weir_audit WHERE request_key = $1";

pub type ScannedRow = (i64, Uuid, Vec<u8>);

type Query<'q, DB, T> = QueryAs<'q, DB, T, <DB as Database>::Arguments>;

pub fn request_key(workspace: WorkspaceId, key: &str) -> Uuid {
    digest(workspace.key(key))
}

/// Binds the nine columns in their order. Without a record they are null.
pub fn bind<'q, DB: Database, T>(query: Query<'q, DB, T>, record: Option<&'q AuditRecord>) -> Query<'q, DB, T>
where
    Option<i64>: Encode<'q, DB> + Type<DB>,
    Option<bool>: Encode<'q, DB> + Type<DB>,
    Option<Uuid>: Encode<'q, DB> + Type<DB>,
    Option<&'q [u8]>: Encode<'q, DB> + Type<DB>,
{
    let request = record.and_then(|record| Some((record.workspace, record.request.as_ref()?)));
    query
        .bind(record.map(|record| record.workspace.0))
        .bind(record.map(|record| record.position.0.as_micros()))
        .bind(record.map(|record| record.position.1))
        .bind(record.map(|record| digest(record.by.as_str())))
        .bind(record.map(|record| digest(record.action.as_str())))
        .bind(record.map(|record| record.is_restricted))
        .bind(record.map(|record| record.body.as_slice()))
        .bind(request.map(|(workspace, (key, _))| request_key(workspace, key)))
        .bind(request.map(|(_, (_, request))| request.as_slice()))
}

/// A filter that is not given is left out of the text, so that one that is can use its index.
pub fn scan<'q, DB: Database>(scan: &AuditScan) -> Query<'q, DB, ScannedRow>
where
    ScannedRow: for<'r> sqlx::FromRow<'r, DB::Row>,
    i64: Encode<'q, DB> + Type<DB>,
    Uuid: Encode<'q, DB> + Type<DB>,
    Option<Uuid>: Encode<'q, DB> + Type<DB>,
{
    let filters = [
        (scan.by.is_some(), " AND actor = $7"),
        (scan.action.is_some(), " AND action = $8"),
        (!scan.includes_restricted, " AND NOT is_restricted"),
    ];
    let filters: String = filters.iter().filter(|(applies, _)| *applies).map(|(_, sql)| *sql).collect();
    let sql = format!(
        "SELECT at, id, body FROM weir_audit
         WHERE workspace = $1 AND (at, id) >= ($2, $3) AND (at, id) < ($4, $5){filters}
         ORDER BY at DESC, id DESC LIMIT $6"
    );
    sqlx::query_as(AssertSqlSafe(sql))
        .bind(scan.workspace.0)
        .bind(scan.from.0.as_micros())
        .bind(scan.from.1)
        .bind(scan.before.0.as_micros())
        .bind(scan.before.1)
        .bind(row_limit(scan.limit))
        .bind(scan.by.as_ref().map(digest))
        .bind(scan.action.as_ref().map(digest))
}

pub fn scanned(rows: Vec<ScannedRow>) -> Vec<(AuditPosition, Vec<u8>)> {
    rows.into_iter().map(|(at, id, body)| ((Time::from_micros(at), id), body)).collect()
}
