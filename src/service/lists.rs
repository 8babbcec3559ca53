//! Many runs at once: lists and counts. Each call examines a bounded number of runs.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
};

use futures_util::{FutureExt, StreamExt, stream};

use super::{Caller, Scope, Service, paging};
use crate::model::{
    Code, Count, GroupBy, Page, Paging, Result, Role, RunFilter, RunId, RunSummary, Summary, Waiting,
};

const EXAMINED_AT_MOST: usize = 10_000;
const ROWS_AT_ONCE: usize = 2_000;
pub const AT_ONCE: usize = 16;

impl Service {
    pub async fn runs(&self, caller: &Caller, filter: RunFilter, paging: Paging) -> Result<Page<RunSummary>> {
        let scope = self.scope(caller, Role::Viewer).await?;
        let mut page = scope.find_runs(&filter, paging.cursor.as_deref(), paging::limit(&paging)?).await?;
        let node = self.runtime.node()?;
        // A run that has been erased since it was listed has no holders to name.
        stream::iter(&mut page.items)
            .for_each_concurrent(AT_ONCE, |run| node.locks.name_holders(run).map(drop))
            .await;
        Ok(page)
    }

    pub async fn summary(&self, caller: &Caller, filter: RunFilter, by: GroupBy) -> Result<Summary> {
        let scope = self.scope(caller, Role::Viewer).await?;
        let mut counts = BTreeMap::<String, u64>::new();
        let count = |run: RunSummary| {
            let waits = run.waiting.iter().filter(|wait| is_wanted(&filter, wait));
            let values: BTreeSet<String> = match by {
                GroupBy::Pipeline => [run.pipeline.to_string()].into(),
                GroupBy::Status => [run.status.to_string()].into(),
                GroupBy::Error => run.error.iter().map(|error| error.code.clone()).collect(),
                GroupBy::Waiting => waits.map(|wait| wait.kind.to_string()).collect(),
                GroupBy::Task => waits.filter_map(|wait| wait.task.clone()).collect(),
                GroupBy::Component => {
                    waits.filter_map(|wait| Some(wait.component.as_ref()?.to_string())).collect()
                }
            };
            values.into_iter().for_each(|value| *counts.entry(value).or_default() += 1);
            ControlFlow::Continue(())
        };
        let partial = scope.examine(&filter, None, ROWS_AT_ONCE, EXAMINED_AT_MOST, count).await?.is_some();
        let mut items: Vec<_> = counts.into_iter().map(|(value, count)| Count { value, count }).collect();
        items.sort_by_key(|item| Reverse(item.count));
        Ok(Summary { by, items, partial })
    }
}

impl Scope<'_> {
    pub async fn find_runs(
        self,
        filter: &RunFilter,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<RunSummary>> {
        let mut items = Vec::new();
        let collect = |run| {
            if items.len() == limit {
                return ControlFlow::Break(());
            }
            items.push(run);
            ControlFlow::Continue(())
        };
        let next =
            self.examine(filter, paging::cursor(cursor)?, limit + 1, EXAMINED_AT_MOST, collect).await?;
        Ok(Page { items, next: next.map(|id| id.to_string()) })
    }

    /// Visits the matching runs that the caller sees below `before`, newest first. Gives the `before` that goes on from the
    /// run at which `visit` broke off, or from where the budget ran out.
    pub async fn examine(
        self,
        filter: &RunFilter,
        before: Option<RunId>,
        first_rows: usize,
        budget: usize,
        mut visit: impl FnMut(RunSummary) -> ControlFlow<()>,
    ) -> Result<Option<RunId>> {
        if let Some(label) = filter.label.iter().find(|label| !label.contains(':')) {
            return Err(
                Code::InvalidRequest.because(format!("the label filter {label:?} must be name:value"))
            );
        }
        let (index, mut before, mut rows, mut examined) = (self.index(), before, first_rows, 0);
        let mut last_shown = before;
        let cursor = |before: Option<RunId>, last_shown: Option<RunId>| match self.caller.sees_all() {
            true => before,
            // The last run that was examined may be one whose id the caller must not learn.
            false => before.map(RunId::ceiling).into_iter().chain(last_shown).min(),
        };
        while examined < budget {
            let (candidates, next) = index.candidates(filter, before, rows).await?;
            for mut run in candidates {
                self.workspace.show_holds(&mut run);
                let id = run.id;
                if self.caller.sees(&run.pipeline) && matches(filter, &run) {
                    if visit(run).is_break() {
                        return Ok(cursor(before, last_shown));
                    }
                    last_shown = Some(id);
                }
                before = Some(id);
            }
            if next.is_none() {
                return Ok(None);
            }
            examined += rows;
            (before, rows) = (next, ROWS_AT_ONCE);
        }
        Ok(cursor(before, last_shown))
    }
}

fn matches(filter: &RunFilter, run: &RunSummary) -> bool {
    let has_label = |wanted: &String| {
        run.labels.iter().any(|(name, value)| {
            wanted.strip_prefix(name).and_then(|rest| rest.strip_prefix(':')) == Some(value)
        })
    };
    let asks_for_a_wait = filter.waiting.is_some() || filter.task.is_some() || filter.component.is_some();
    is(&filter.pipeline, Some(&run.pipeline))
        && is(&filter.key, run.key.as_deref())
        && is(&filter.schedule, run.schedule.as_deref())
        && is(&filter.tenant, run.tenant.as_deref())
        && is(&filter.error, run.error.as_ref().map(|error| error.code.as_str()))
        && filter.status.is_none_or(|status| status == run.status)
        && filter.version.is_none_or(|version| version == run.version)
        && filter.since.is_none_or(|since| run.created_at >= since)
        && filter.until.is_none_or(|until| run.created_at < until)
        && filter.label.iter().all(has_label)
        && (!asks_for_a_wait || run.waiting.iter().any(|wait| is_wanted(filter, wait)))
}

fn is_wanted(filter: &RunFilter, wait: &Waiting) -> bool {
    filter.waiting.is_none_or(|kind| kind == wait.kind)
        && is(&filter.task, wait.task.as_deref())
        && is(&filter.component, wait.component.as_deref())
}

fn is(wanted: &Option<String>, actual: Option<&str>) -> bool {
    wanted.as_deref().is_none_or(|wanted| actual == Some(wanted))
}
