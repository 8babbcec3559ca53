//! The state of all runs at a glance, from their counts.

use std::{cmp::Reverse, num::NonZeroU32, time::Duration};

use indexmap::{IndexMap, IndexSet};

use super::{Caller, Scope, Service};
use crate::{
    model::{Failure, Name, Result, Role, RunFilter, RunStatus, RunSummary, Time, Waiting},
    runtime::ClassCount,
};

const SLICES: u64 = 60;
/// How many groups of failures get the message of their newest run.
pub const MOST_ROWS: usize = 10;

#[derive(Debug)]
pub struct Overview {
    pub activity: Activity,
    /// Of the runs that started in the period. The largest group comes first.
    pub failures: Vec<FailureGroup>,
    /// Whenever they started.
    pub unfinished: [(RunStatus, usize); 3],
    /// What is least likely to end by itself comes first.
    pub waits: Vec<WaitGroup>,
    /// Whether runs that 0.1.0 stored are still being indexed.
    pub is_partial: bool,
}

/// The runs that started between two times.
#[derive(Debug)]
pub struct Activity {
    /// The start of the slice in which the period starts.
    pub from: Time,
    pub until: Time,
    pub total: Tally,
    pub slice_length: Duration,
    /// Oldest first.
    pub slices: Vec<Tally>,
    /// The busiest first.
    pub pipelines: Vec<(Name, Tally)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub success: usize,
    pub failure: usize,
    pub cancelled: usize,
    pub unfinished: usize,
    /// How long the successes took in all.
    pub success_seconds: f64,
}

/// The runs of one pipeline that failed with one code.
#[derive(Debug)]
pub struct FailureGroup {
    pub pipeline: Name,
    pub newest: Failure,
    pub runs: usize,
}

/// The runs of one pipeline that wait for one kind of thing at one task, or else in loops and states.
#[derive(Debug)]
pub struct WaitGroup {
    pub pipeline: Name,
    /// That of the oldest of them.
    pub oldest: Waiting,
    pub runs: usize,
}

/// Every run that has not ended.
pub(super) struct Unfinished {
    pub counts: Vec<ClassCount>,
    /// One of each class.
    pub oldest: Vec<RunSummary>,
}

impl Service {
    pub async fn overview(&self, caller: &Caller, period: Duration) -> Result<Overview> {
        let scope = self.scope(caller, Role::Viewer).await?;
        let (search, now) = (scope.search(), self.now());
        let period = period.min(now.since(Time::default()));
        let step = slice_seconds(period);
        let from = Time::from_micros(now.as_micros() - period.as_micros() as i64).floor(step.get());
        let is_partial = search.is_filling().await?;
        let (recent, unfinished) =
            tokio::try_join!(search.started(from..Time::ALL.end, Some(step)), scope.unfinished())?;
        let with = |status| {
            let counts = unfinished.counts.iter().filter(|count| count.class.status == status);
            (status, counts.map(|count| count.runs as usize).sum())
        };
        Ok(Overview {
            activity: Activity::of(&recent, from, now, Duration::from_secs(step.get().into())),
            failures: scope.failures(&recent, from).await?,
            unfinished: [RunStatus::Running, RunStatus::Blocked, RunStatus::Queued].map(with),
            waits: group_waits(&unfinished),
            is_partial,
        })
    }
}

/// Rounded up to whole minutes, hours or days, which are the quickest to count.
fn slice_seconds(period: Duration) -> NonZeroU32 {
    let seconds = period.as_secs().div_ceil(SLICES);
    let unit = [86_400, 3600, 60].into_iter().find(|&unit| unit <= seconds).unwrap_or(1);
    u32::try_from(seconds.next_multiple_of(unit)).ok().and_then(NonZeroU32::new).unwrap_or(NonZeroU32::MIN)
}

impl Scope<'_> {
    pub(super) async fn unfinished(self) -> Result<Unfinished> {
        let search = self.search();
        let mut counts = search.started(Time::ALL, None).await?;
        counts.retain(|count| !count.class.has_ended());
        let classes: Vec<_> = counts.iter().map(|count| count.id).collect();
        Ok(Unfinished { oldest: search.oldest(&classes).await?, counts })
    }

    async fn failures(self, counts: &[ClassCount], since: Time) -> Result<Vec<FailureGroup>> {
        let mut groups = IndexMap::new();
        for ClassCount { class, runs, .. } in counts {
            if let (RunStatus::Failure, Some(error)) = (class.status, &class.error) {
                let first =
                    || FailureGroup { pipeline: class.pipeline.clone(), newest: error.clone(), runs: 0 };
                groups.entry((&class.pipeline, &error.code)).or_insert_with(first).runs += *runs as usize;
            }
        }
        groups.sort_by_cached_key(|&key, group| (Reverse(group.runs), key));
        let mut groups: Vec<_> = groups.into_values().collect();
        for group in groups.iter_mut().take(MOST_ROWS) {
            let filter = RunFilter {
                pipeline: Some(group.pipeline.to_string()),
                status: vec![RunStatus::Failure],
                error: Some(group.newest.code.clone()),
                since: Some(since),
                ..RunFilter::default()
            };
            if let Some(error) = self.find_runs(&filter, None, 1).await?.items.pop().and_then(|run| run.error)
            {
                group.newest = error;
            }
        }
        Ok(groups)
    }
}

impl Activity {
    fn of(counts: &[ClassCount], from: Time, until: Time, slice_length: Duration) -> Self {
        let slice_at = |time: Time| (time.min(until).since(from).as_secs() / slice_length.as_secs()) as usize;
        let (mut total, mut slices) = (Tally::default(), vec![Tally::default(); slice_at(until) + 1]);
        let mut pipelines = IndexMap::<Name, Tally>::new();
        for count in counts {
            let of_pipeline = pipelines.entry(count.class.pipeline.clone()).or_default();
            for tally in [&mut total, &mut slices[slice_at(count.period)], of_pipeline] {
                tally.add(count);
            }
        }
        pipelines.sort_by_cached_key(|name, tally| (Reverse(tally.all()), name.clone()));
        Self { from, until, total, slice_length, slices, pipelines: pipelines.into_iter().collect() }
    }
}

impl Tally {
    pub fn all(&self) -> usize {
        self.success + self.failure + self.cancelled + self.unfinished
    }

    pub fn mean_success(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.success_seconds / self.success as f64).ok()
    }

    fn add(&mut self, count: &ClassCount) {
        let runs = count.runs as usize;
        match count.class.status {
            RunStatus::Success => {
                self.success += runs;
                self.success_seconds += count.seconds;
            }
            RunStatus::Failure => self.failure += runs,
            RunStatus::Cancelled => self.cancelled += runs,
            RunStatus::Queued | RunStatus::Running | RunStatus::Blocked | RunStatus::Unknown => {
                self.unfinished += runs
            }
        }
    }
}

fn group_waits(Unfinished { counts, oldest }: &Unfinished) -> Vec<WaitGroup> {
    let mut totals = IndexMap::<_, usize>::new();
    for ClassCount { class, runs, .. } in counts {
        for (kind, task) in IndexSet::<_>::from_iter(class.waiting.iter().map(|wait| (wait.kind, &wait.task)))
        {
            *totals.entry((&class.pipeline, kind, task)).or_default() += *runs as usize;
        }
    }
    let group = |((pipeline, kind, task), runs): ((&Name, _, &Option<String>), _)| {
        let waits = oldest.iter().filter(|run| run.pipeline == *pipeline).flat_map(|run| &run.waiting);
        let waits = waits.filter(|wait| wait.kind == kind && wait.class().task == *task);
        let oldest = Waiting { task: task.clone(), ..waits.min_by_key(|wait| wait.since)?.clone() };
        Some(WaitGroup { pipeline: pipeline.clone(), oldest, runs })
    };
    let mut groups: Vec<_> = totals.into_iter().filter_map(group).collect();
    groups.sort_by_key(|group| (group.oldest.kind.patience(), Reverse(group.runs), group.oldest.since));
    groups
}
