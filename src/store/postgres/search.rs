//! Finds runs by their keys, and lists them.

use async_trait::async_trait;
use sqlx::query_as;
use uuid::Uuid;

use super::{Call, PostgresStore};
use crate::{
    model::{RunId, WorkspaceId},
    store::{Result, Scan, Scanned, Search, UniqueKey, columns, scan::Walk},
};

#[async_trait]
impl Search for PostgresStore {
    async fn key_holder(&self, key: UniqueKey<'_>) -> Result<Option<RunId>> {
        let (idempotency, business) = columns::key_columns(key);
        let query = || query_as("SELECT weir_key_holder($1, $2)").bind(idempotency).bind(business);
        let (holder,): (Option<Uuid>,) = self.one(Call::REPEATABLE, query).await?;
        Ok(holder.map(RunId))
    }

    async fn row(&self, run: RunId) -> Result<Option<(WorkspaceId, Vec<u8>)>> {
        let row =
            self.all(Call::REPEATABLE, || query_as("SELECT * FROM weir_row($1)").bind(run.0)).await?.pop();
        Ok(row.map(|(workspace, summary)| (WorkspaceId(workspace), summary)))
    }

    async fn scan(&self, scan: &Scan) -> Result<Scanned> {
        let walk = Walk::of(scan);
        let query = || {
            query_as("SELECT * FROM weir_scan($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)")
                .bind(walk.settled.map(<&str>::from))
                .bind(<&str>::from(walk.unsettled))
                .bind(walk.pipeline)
                .bind(walk.key)
                .bind(walk.status)
                .bind(walk.from)
                .bind(walk.before)
                .bind(walk.window)
                .bind(walk.limit)
                .bind(walk.workspace.0)
        };
        Ok(walk.page(self.all(Call::REPEATABLE, query).await?))
    }
}
