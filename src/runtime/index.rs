//! Finds the runs of one workspace by their rows and keys, without loading them.

use std::{sync::Arc, time::Duration};

use super::{keys, listing, loader, process::Process};
use crate::{
    catalogue::schedule::Member,
    model::{Code, Error, Name, Result, RunFilter, RunId, RunSummary, Time, WorkspaceId},
    store::{AuditRecord, Erase, Scan, UniqueKey},
};

/// An id is made just before its run's first fact, and holds only the millisecond.
const ID_SLACK: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct RunIndex {
    process: Arc<Process>,
    workspace: WorkspaceId,
}

impl RunIndex {
    pub(super) fn new(process: &Arc<Process>, workspace: WorkspaceId) -> Self {
        Self { process: process.clone(), workspace }
    }

    /// Fails unless the run is of this workspace, and gives its pipeline unless its row is damaged.
    pub async fn pipeline_of(&self, id: RunId) -> Result<Option<Name>> {
        let row = self.process.store.row(id).await?.filter(|(workspace, _)| *workspace == self.workspace);
        let (_, summary) = row.ok_or_else(|| loader::no_such_run(id))?;
        Ok(listing::decode(id, &summary).ok().map(|run| run.pipeline))
    }

    /// Up to `limit` runs below `before` that may match, newest first, and the `before` that goes on from there.
    pub async fn candidates(
        &self,
        filter: &RunFilter,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<(Vec<RunSummary>, Option<RunId>)> {
        let series = filter.schedule.as_ref().zip(filter.tenant.clone());
        let series_key = series.map(|(schedule, tenant)| keys::series(schedule, &Member::Tenant(tenant)));
        let earliest = |since: Time| Time::from_micros(since.as_micros() - ID_SLACK.as_micros() as i64);
        let scan = Scan {
            workspace: self.workspace,
            pipeline: filter.pipeline.clone(),
            key: filter.key.as_deref().map(keys::listed).or(series_key),
            status: filter.status,
            unsettled_only: filter.waiting.is_some() || filter.task.is_some() || filter.component.is_some(),
            before: before.into_iter().chain(filter.until.map(|until| RunId::floor(until + ID_SLACK))).min(),
            from: filter.since.map(earliest).map(RunId::floor),
            limit,
        };
        let scanned = self.process.store.scan(&scan).await?;
        let mut runs = Vec::with_capacity(scanned.rows.len());
        for (id, row) in scanned.rows {
            match listing::decode(id, &row) {
                Ok(summary) => runs.push(summary),
                Err(damage) => runs.extend(Box::pin(self.rebuild_summary(id, damage)).await?),
            }
        }
        Ok((runs, scanned.next))
    }

    /// `None` when the log is damaged too.
    async fn rebuild_summary(&self, id: RunId, damage: Error) -> Result<Option<RunSummary>> {
        match loader::load(&self.process, id).await {
            Ok(loaded) => Ok(Some(loaded.run.summary())),
            Err(error) if error.code == Code::Unavailable => Err(error),
            Err(error) => {
                tracing::error!(run = %id, %damage, %error, "a damaged run is left out of a list");
                Ok(None)
            }
        }
    }

    /// The unfinished run that has a business key, or else the newest that had it.
    pub async fn by_key(&self, pipeline: &str, key: &str) -> Result<Option<RunId>> {
        // A run that was retried may be older than one that has ended since, and is the one that is meant.
        if let Some(unfinished) = self.key_holder(pipeline, key).await? {
            return Ok(Some(unfinished));
        }
        let (pipeline, key) = (Some(pipeline.to_owned()), Some(keys::listed(key)));
        let mut scan = Scan { pipeline, key, ..Scan::of(self.workspace, 1) };
        loop {
            let scanned = self.process.store.scan(&scan).await?;
            match (scanned.rows.first(), scanned.next) {
                (None, Some(next)) => scan.before = Some(next),
                (newest, _) => return Ok(newest.map(|(id, _)| *id)),
            }
        }
    }

    pub async fn by_idempotency_key(&self, key: &str) -> Result<Option<RunId>> {
        Ok(self
            .process
            .store
            .key_holder(UniqueKey::Idempotency(&keys::idempotency(self.workspace, key)))
            .await?)
    }

    pub async fn require_free_key(&self, pipeline: &str, key: Option<&str>) -> Result<()> {
        let Some(key) = key else { return Ok(()) };
        let Some(holder) = self.key_holder(pipeline, key).await? else { return Ok(()) };
        let detail = format!("the unfinished run {holder} of {pipeline} has the key {key:?}");
        Err(Error { run: Some(holder), ..Code::KeyInUse.because(detail) })
    }

    async fn key_holder(&self, pipeline: &str, key: &str) -> Result<Option<RunId>> {
        Ok(self
            .process
            .store
            .key_holder(UniqueKey::Business(&keys::business(self.workspace, pipeline, key)))
            .await?)
    }

    /// False when the run is not settled.
    pub async fn erase_settled(&self, id: RunId, record: &AuditRecord) -> Result<bool> {
        Ok(self.process.store.erase(Erase::Audited(id, record)).await? == 1)
    }
}
