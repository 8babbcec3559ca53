//! The state of all runs at a glance, from a few scans that each examine a bounded number of them.

use std::{cmp::Reverse, ops::ControlFlow, time::Duration};

use indexmap::IndexMap;

use super::{Caller, Scope, Service};
use crate::model::{Failure, Name, Result, Role, RunFilter, RunStatus, RunSummary, Time, Waiting};

const EXAMINED_FOR_ACTIVITY: usize = 3_000;
const EXAMINED_FOR_A_STATUS: usize = 1_000;
const SLICES: usize = 60;

#[derive(Debug)]
pub struct Overview {
    /// The start of the period.
    pub since: Time,
    pub activity: Activity,
    /// Of the runs that started in the period. The largest group comes first.
    pub failures: Partial<Vec<FailureGroup>>,
    /// Whenever they started.
    pub unfinished: [(RunStatus, Partial<usize>); 3],
    /// What is least likely to end by itself comes first.
    pub waits: Partial<Vec<WaitGroup>>,
}

#[derive(Debug)]
pub struct Partial<T> {
    pub value: T,
    /// Whether older runs that might count were left unexamined.
    pub is_partial: bool,
}

/// The runs that started between two times.
#[derive(Debug)]
pub struct Activity {
    /// Later than the start of the period, when it is partial.
    pub from: Time,
    pub until: Time,
    pub is_partial: bool,
    pub total: Tally,
    /// Of equal length, oldest first.
    pub slices: Vec<Tally>,
    /// The busiest first.
    pub pipelines: Vec<(Name, Tally)>,
    /// The duration of those that succeeded.
    pub median: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub success: usize,
    pub failure: usize,
    pub cancelled: usize,
    pub unfinished: usize,
}

/// The runs of one pipeline that failed with one code.
#[derive(Debug)]
pub struct FailureGroup {
    pub pipeline: Name,
    pub newest: Failure,
    pub runs: usize,
}

/// The runs of one pipeline that wait for one kind of thing at one task.
#[derive(Debug)]
pub struct WaitGroup {
    pub pipeline: Name,
    pub oldest: Waiting,
    pub runs: usize,
}

impl Service {
    pub async fn overview(&self, caller: &Caller, period: Duration) -> Result<Overview> {
        let scope = self.scope(caller, Role::Viewer).await?;
        let now = self.now();
        let since =
            Time::from_micros(now.as_micros() - period.min(now.since(Time::default())).as_micros() as i64);
        let with = |status, since| scope.newest(Some(status), since, EXAMINED_FOR_A_STATUS);
        let (recent, failed, running, blocked, queued) = tokio::try_join!(
            scope.newest(None, Some(since), EXAMINED_FOR_ACTIVITY),
            with(RunStatus::Failure, Some(since)),
            with(RunStatus::Running, None),
            with(RunStatus::Blocked, None),
            with(RunStatus::Queued, None),
        )?;
        let unfinished =
            [(RunStatus::Running, running), (RunStatus::Blocked, blocked), (RunStatus::Queued, queued)];
        Ok(Overview {
            since,
            activity: Activity::of(&recent, since, now),
            failures: failed.map(|runs| group_failures(runs)),
            waits: Partial {
                value: group_waits(unfinished.iter().flat_map(|(_, runs)| &runs.value)),
                is_partial: unfinished.iter().any(|(_, runs)| runs.is_partial),
            },
            unfinished: unfinished.map(|(status, runs)| (status, runs.map(Vec::len))),
        })
    }
}

impl Scope<'_> {
    async fn newest(
        self,
        status: Option<RunStatus>,
        since: Option<Time>,
        most: usize,
    ) -> Result<Partial<Vec<RunSummary>>> {
        let mut value = Vec::new();
        let keep = |run| {
            value.push(run);
            ControlFlow::Continue(())
        };
        let rest = self
            .examine(&RunFilter { status, since, ..RunFilter::default() }, None, most, most, keep)
            .await?;
        Ok(Partial { value, is_partial: rest.is_some() })
    }
}

impl<T> Partial<T> {
    fn map<U>(&self, change: impl FnOnce(&T) -> U) -> Partial<U> {
        Partial { value: change(&self.value), is_partial: self.is_partial }
    }
}

impl Activity {
    fn of(Partial { value: runs, is_partial }: &Partial<Vec<RunSummary>>, since: Time, until: Time) -> Self {
        let from = runs.last().filter(|_| *is_partial).map_or(since, |oldest| oldest.created_at);
        let (mut total, mut slices) = (Tally::default(), vec![Tally::default(); SLICES]);
        let (mut pipelines, mut durations) = (IndexMap::<Name, Tally>::new(), Vec::new());
        for run in runs {
            let slice = run.created_at.since(from).as_micros() * SLICES as u128
                / until.since(from).as_micros().max(1);
            let tallies = [
                &mut total,
                &mut slices[(slice as usize).min(SLICES - 1)],
                pipelines.entry(run.pipeline.clone()).or_default(),
            ];
            tallies.into_iter().for_each(|tally| tally.add(run.status));
            let succeeded_at = run.finished_at.filter(|_| run.status == RunStatus::Success);
            durations.extend(succeeded_at.map(|end| end.since(run.created_at)));
        }
        durations.sort_unstable();
        pipelines.sort_by_cached_key(|name, tally| (Reverse(tally.all()), name.clone()));
        let (pipelines, median) =
            (pipelines.into_iter().collect(), durations.get(durations.len() / 2).copied());
        Self { from, until, is_partial: *is_partial, total, slices, pipelines, median }
    }
}

impl Tally {
    pub fn all(&self) -> usize {
        self.success + self.failure + self.cancelled + self.unfinished
    }

    fn add(&mut self, status: RunStatus) {
        match status {
            RunStatus::Success => self.success += 1,
            RunStatus::Failure => self.failure += 1,
            RunStatus::Cancelled => self.cancelled += 1,
            RunStatus::Queued | RunStatus::Running | RunStatus::Blocked | RunStatus::Unknown => {
                self.unfinished += 1
            }
        }
    }
}

fn group_failures(runs: &[RunSummary]) -> Vec<FailureGroup> {
    let mut groups = IndexMap::new();
    for (pipeline, error) in runs.iter().filter_map(|run| Some((&run.pipeline, run.error.as_ref()?))) {
        let first = || FailureGroup { pipeline: pipeline.clone(), newest: error.clone(), runs: 0 };
        groups.entry((pipeline, &error.code)).or_insert_with(first).runs += 1;
    }
    groups.sort_by_cached_key(|_, group| Reverse(group.runs));
    groups.into_values().collect()
}

fn group_waits<'a>(runs: impl Iterator<Item = &'a RunSummary>) -> Vec<WaitGroup> {
    let mut groups = IndexMap::new();
    for (pipeline, wait) in runs.flat_map(|run| run.waiting.iter().map(|wait| (&run.pipeline, wait))) {
        let (oldest, runs) = groups.entry((pipeline, &wait.task, wait.kind)).or_insert((wait, 0));
        *runs += 1;
        if wait.since < oldest.since {
            *oldest = wait;
        }
    }
    groups.sort_by_cached_key(|_, &(oldest, runs)| (oldest.kind.patience(), Reverse(runs), oldest.since));
    let groups = groups.into_iter();
    groups
        .map(|((pipeline, ..), (oldest, runs))| WaitGroup {
            pipeline: pipeline.clone(),
            oldest: oldest.clone(),
            runs,
        })
        .collect()
}
