//! A line on the terminal that says what a run is doing.

use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, stream::BoxStream};
use indexmap::IndexSet;
use indicatif::{ProgressBar, ProgressStyle};
use tokio_util::task::AbortOnDropHandle;

use super::terminal;
use crate::{
    model::{self, Entry, EntryKind, RunSummary},
    service::{Caller, Service},
};

const TASKS_NAMED: usize = 8;

/// The line goes when this is dropped.
pub struct Progress {
    line: ProgressBar,
    _updates: AbortOnDropHandle<()>,
}

impl Progress {
    /// Shows nothing when stderr is not a terminal, or when the run is over already.
    pub async fn show(service: &Service, run: &RunSummary) -> Result<Option<Self>> {
        let style =
            ProgressStyle::with_template("{spinner} {prefix:.bold} {elapsed}, {pos} done  {wide_msg}")?;
        let line = ProgressBar::new_spinner().with_style(style).with_prefix(run.pipeline.to_string());
        if line.is_hidden() || run.status.is_at_rest() {
            return Ok(None);
        }
        let entries = service.watch(&Caller::local(), run.id.into(), 0).await?;
        line.enable_steady_tick(Duration::from_millis(100));
        let updates = AbortOnDropHandle::new(tokio::spawn(update(line.clone(), entries)));
        Ok(Some(Self { line, _updates: updates }))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.line.finish_and_clear();
    }
}

async fn update(line: ProgressBar, mut entries: BoxStream<'static, model::Result<Entry>>) {
    let mut running = IndexSet::new();
    while let Some(Ok(entry)) = entries.next().await {
        match (entry.kind, entry.task) {
            (EntryKind::TaskStarted, Some(task)) => running.insert(task),
            (EntryKind::TaskBlocked, Some(task)) => running.swap_remove(&task),
            (EntryKind::TaskEnded, Some(task)) => {
                line.inc(1);
                running.swap_remove(&task)
            }
            _ => continue,
        };
        let named: Vec<_> = running.iter().take(TASKS_NAMED).map(|task| terminal::plain(task)).collect();
        line.set_message(named.join(", "));
    }
}
