//! Adds to the audit log, and reads it.

use async_trait::async_trait;
use sqlx::{Sqlite, SqliteConnection, query_as, query_scalar};

use super::SqliteStore;
use crate::{
    model::WorkspaceId,
    store::{AuditLog, AuditPosition, AuditRecord, AuditScan, Result, audit},
};

#[async_trait]
impl AuditLog for SqliteStore {
    async fn record(&self, record: &AuditRecord) -> Result<()> {
        self.write(async |db| insert(db, record).await).await
    }

    async fn scan_audit(&self, scan: &AuditScan) -> Result<Vec<(AuditPosition, Vec<u8>)>> {
        self.read(async |db| Ok(audit::scanned(audit::scan::<Sqlite>(scan).fetch_all(db).await?))).await
    }

    async fn recorded_request(&self, workspace: WorkspaceId, key: &str) -> Result<Option<Vec<u8>>> {
        let query = query_scalar(audit::REQUEST).bind(audit::request_key(workspace, key));
        self.read(async |db| Ok(query.fetch_optional(db).await?)).await
    }
}

pub async fn insert(db: &mut SqliteConnection, record: &AuditRecord) -> Result<()> {
    let sql = "INSERT INTO weir_audit SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9
               WHERE $1 NOT IN (SELECT id FROM weir_deleted_workspaces) ON CONFLICT DO NOTHING";
    audit::bind::<Sqlite, ()>(query_as(sql), Some(record)).fetch_all(db).await?;
    Ok(())
}

pub async fn is_key_taken(db: &mut SqliteConnection, record: &AuditRecord) -> Result<bool> {
    let Some((key, _)) = &record.request else { return Ok(false) };
    let query = sqlx::query(audit::REQUEST).bind(audit::request_key(record.workspace, key));
    Ok(!query.fetch_all(db).await?.is_empty())
}
