//! Reads and changes the catalogue.

use async_trait::async_trait;
use sqlx::query_as;

use super::{Call, PostgresStore};
use crate::store::{Catalogue, CatalogueChanges, CatalogueEntry, Result, Revision, Source, columns};

/// Without the limit, Postgres expects thousands of rows in `weir_revision`, and loads its JIT compiler.
const CHANGES: &str = "
    SELECT r.revision, r.since = 0, c.kind, c.name, c.body
    FROM (SELECT revision, coalesce((SELECT revision FROM weir_revisions WHERE revision = $1), 0) AS since
          FROM weir_revision LIMIT 1) r
    LEFT JOIN weir_catalogue c ON c.revision > r.since ORDER BY c.revision";

#[async_trait]
impl Catalogue for PostgresStore {
    async fn catalogue(&self, after: Revision) -> Result<CatalogueChanges> {
        columns::catalogue(self.all(Call::REPEATABLE, || query_as(CHANGES).bind(after)).await?)
    }

    async fn change_catalogue(
        &self,
        expected: Revision,
        entry: &CatalogueEntry,
        source: Option<&Source>,
    ) -> Result<bool> {
        let query = || {
            query_as("SELECT weir_change_catalogue($1, $2, $3, $4, $5, $6, $7, $8)")
                .bind(expected)
                .bind(&entry.kind)
                .bind(entry.name.as_bytes())
                .bind(&entry.body)
                .bind(source.map(|source| source.pipeline.as_bytes()))
                .bind(source.map(|source| i64::from(source.version)))
                .bind(source.map(|source| source.created_at.as_micros()))
                .bind(source.map(|source| source.text.as_bytes()))
        };
        let (is_changed,) = self.one(Call::ONCE, query).await?;
        Ok(is_changed)
    }

    async fn source(&self, pipeline: &str, version: u32) -> Result<Option<Source>> {
        let query = || query_as(columns::SOURCE).bind(pipeline.as_bytes()).bind(i64::from(version));
        self.all(Call::REPEATABLE, query)
            .await?
            .pop()
            .map(|row| columns::source(pipeline, version, row))
            .transpose()
    }
}
