//! The row and the log of each run.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use crate::{
    model::{QualifiedName, RunId, Time, WorkspaceId},
    store::{
        Batch, Erase, LeaseId, Location, Placement, Scanned, StoredRun, Write,
        changes::RunRow,
        scan::{Path, Walk, WalkedRow},
    },
};

#[derive(Clone, Default)]
pub struct Runs(BTreeMap<RunId, Run>);

#[derive(Clone)]
struct Run {
    workspace: WorkspaceId,
    pipeline: Uuid,
    key: Option<Uuid>,
    status: &'static str,
    summary: Vec<u8>,
    placement: Placement,
    /// The owner, while the run has one.
    last_owner: LeaseId,
    /// A piece for each stretch of facts in one format.
    log: Vec<(i16, Vec<u8>)>,
}

impl Runs {
    pub fn location(&self, run: RunId) -> Option<Location> {
        self.0.get(&run).map(Run::location)
    }

    pub fn load(&self, run: RunId) -> Option<StoredRun> {
        self.0.get(&run).map(|run| StoredRun { location: run.location(), log: run.log.clone() })
    }

    pub fn row(&self, run: RunId) -> Option<(WorkspaceId, Vec<u8>)> {
        self.0.get(&run).map(|run| (run.workspace, run.summary.clone()))
    }

    pub fn has_unsettled(&self, workspace: WorkspaceId) -> bool {
        self.0.values().any(|run| run.workspace == workspace && run.location() != Location::Settled)
    }

    pub fn is_owned_by(&self, lease: LeaseId, run: RunId) -> bool {
        self.location(run) == Some(Location::Owned(lease))
    }

    pub fn owned_by(&self, lease: LeaseId) -> Vec<RunId> {
        self.0.iter().filter(|(_, run)| run.location() == Location::Owned(lease)).map(|(&id, _)| id).collect()
    }

    /// Whether a write begins a new run, or goes on from the end of one that the lease owns.
    pub fn follows_on(&self, lease: LeaseId, write: &Write) -> bool {
        match self.0.get(&write.run) {
            None => write.position == 0,
            Some(run) => run.location() == Location::Owned(lease) && run.log_end() == write.position,
        }
    }

    pub fn write(&mut self, batch: &Batch<'_>, write: &Write) {
        if let Some(row) = &write.row {
            let RunRow { workspace, pipeline, key, status, .. } = RunRow::new(batch.lease, write.run.0, row);
            let log = self.0.remove(&write.run).map(|run| run.log).unwrap_or_default();
            let (summary, placement) = (row.summary.clone(), row.placement.clone());
            self.0.insert(
                write.run,
                Run { workspace, pipeline, key, status, summary, placement, last_owner: batch.lease, log },
            );
        }
        if let Some(run) = self.0.get_mut(&write.run) {
            run.append(batch.format, &write.facts);
        }
    }

    pub fn own(&mut self, lease: LeaseId, run: RunId) {
        if let Some(run) = self.0.get_mut(&run) {
            (run.placement, run.last_owner) = (Placement::Owned, lease);
        }
    }

    /// Parks a run, if the lease owns it.
    pub fn release(&mut self, lease: LeaseId, run: RunId, wake_at: Time) {
        if let Some(run) = self.0.get_mut(&run).filter(|run| run.location() == Location::Owned(lease)) {
            run.placement = Placement::Parked { wake_at: Some(wake_at), needs: Vec::new() };
        }
    }

    /// Says whether there was such a run.
    pub fn remove(&mut self, run: RunId) -> bool {
        self.0.remove(&run).is_some()
    }

    /// The parked runs that wake by `until`, earliest first, and then those that need one of `components`.
    pub fn due(&self, until: Time, components: &[QualifiedName], limit: usize) -> Vec<RunId> {
        #[derive(PartialEq, Eq, PartialOrd, Ord)]
        enum Reason {
            Wakes(Time),
            IsServed,
        }
        self.first_by(limit, |run| match run.placement {
            Placement::Parked { wake_at: Some(time), .. } if time <= until => Some(Reason::Wakes(time)),
            Placement::Parked { ref needs, .. } if needs.iter().any(|need| components.contains(need)) => {
                Some(Reason::IsServed)
            }
            _ => None,
        })
    }

    pub fn erasable(&self, which: Erase<'_>, deleted_workspaces: &BTreeSet<WorkspaceId>) -> Vec<RunId> {
        let is_settled = |run: &RunId| self.location(*run) == Some(Location::Settled);
        match which {
            Erase::Runs(runs) => runs.iter().copied().filter(is_settled).collect(),
            Erase::Audited(run, _) => Some(run).into_iter().filter(is_settled).collect(),
            Erase::Expired { now, limit } => self.first_by(limit, |run| match run.placement {
                _ if deleted_workspaces.contains(&run.workspace) => Some(now),
                Placement::Settled { expires_at } => expires_at.filter(|&time| time <= now),
                _ => None,
            }),
        }
    }

    /// Of the runs that have a rank, those with the lowest.
    fn first_by<Rank: Ord>(&self, limit: usize, rank: impl Fn(&Run) -> Option<Rank>) -> Vec<RunId> {
        let mut ranked: Vec<_> = self.0.iter().filter_map(|(&id, run)| Some((rank(run)?, id))).collect();
        ranked.sort_unstable();
        ranked.into_iter().take(limit).map(|(_, id)| id).collect()
    }

    /// Walks the settled and the unsettled runs apart, so that pages end where a database's would.
    pub fn scan(&self, walk: &Walk) -> Scanned {
        let is_settled = |run: &Run| run.location() == Location::Settled;
        let mut rows = self.walk(walk, |run| !is_settled(run) && run.is_along(walk.unsettled, walk));
        if let Some(path) = walk.settled {
            rows.extend(self.walk(walk, |run| is_settled(run) && run.is_along(path, walk)));
        }
        walk.page(rows)
    }

    fn walk(&self, walk: &Walk, is_indexed: impl Fn(&Run) -> bool) -> Vec<WalkedRow> {
        let newest_first = self.0.range(..RunId(walk.before)).rev().take_while(|(id, _)| id.0 >= walk.from);
        let window = newest_first
            .filter(|(_, run)| run.workspace == walk.workspace && is_indexed(run))
            .zip(1..=walk.window);
        let rows = window.map(|((id, run), examined)| {
            let matches =
                [Path::Pipeline, Path::Key, Path::Status].iter().all(|&path| run.is_along(path, walk));
            (id.0, matches.then(|| run.summary.clone()), examined == walk.window)
        });
        let limit = walk.limit.try_into().unwrap_or(usize::MAX);
        rows.filter(|(_, summary, is_last)| summary.is_some() || *is_last).take(limit).collect()
    }
}

impl Run {
    fn location(&self) -> Location {
        match self.placement {
            Placement::Owned => Location::Owned(self.last_owner),
            Placement::Parked { .. } => Location::Parked,
            Placement::Settled { .. } => Location::Settled,
        }
    }

    fn log_end(&self) -> i64 {
        self.log.iter().map(|(_, facts)| facts.len() as i64).sum()
    }

    fn append(&mut self, format: i16, facts: &[u8]) {
        match self.log.last_mut() {
            _ if facts.is_empty() => {}
            Some((last_format, piece)) if *last_format == format => piece.extend_from_slice(facts),
            _ => self.log.push((format, facts.to_vec())),
        }
    }

    /// Whether it passes the walk's filter on one column.
    fn is_along(&self, path: Path, walk: &Walk) -> bool {
        match path {
            Path::Workspace => true,
            Path::Pipeline => walk.pipeline.is_none_or(|pipeline| pipeline == self.pipeline),
            Path::Key => walk.key.is_none() || walk.key == self.key,
            Path::Status => walk.status.is_none_or(|status| status == self.status),
        }
    }
}
