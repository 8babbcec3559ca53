//! What a run is found and counted by, and the work that keeps that quick.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::{listing, loader, process::Process};
use crate::{
    model::{Code, Result, RunId, RunSummary},
    store::{Fill, Index, Unfilled},
};

const FILLED_AT_ONCE: usize = 1000;
const PAUSE: Duration = Duration::from_secs(5);

pub fn index(run: &RunSummary) -> Index {
    Index {
        class: listing::encode(run.class()),
        terms: run.terms(),
        created_at: run.created_at,
        ended_at: run.finished_at,
    }
}

/// Rebuilds a damaged row from the run's log. `None` when that is damaged too.
pub async fn read_row(process: &Process, id: RunId, row: &[u8]) -> Result<Option<RunSummary>> {
    let damage = match listing::decode(id, row) {
        Ok(run) => return Ok(Some(run)),
        Err(damage) => damage,
    };
    match Box::pin(loader::load(process, id)).await {
        Ok(loaded) => Ok(Some(loaded.run.summary())),
        Err(error) if error.code == Code::Unavailable => Err(error),
        Err(error) => {
            tracing::error!(run = %id, %damage, %error, "a damaged run is left out of a list");
            Ok(None)
        }
    }
}

pub async fn is_filling(process: &Process) -> Result<bool> {
    if process.is_filled.load(Ordering::Relaxed) {
        return Ok(false);
    }
    let is_filling = process.store.unfilled(0).await?.is_some();
    process.is_filled.fetch_or(!is_filling, Ordering::Relaxed);
    Ok(is_filling)
}

pub async fn maintain(process: Arc<Process>) {
    loop {
        let began = Instant::now();
        let is_filling = fill_some(&process).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "runs from before the upgrade could not be indexed");
            false
        });
        if let Err(error) = process.store.fold_counts().await {
            tracing::warn!(%error, "counts of runs could not be folded");
        }
        // The fill leaves half of the time to others.
        sleep(if is_filling { began.elapsed().min(PAUSE) } else { PAUSE }).await;
    }
}

/// Indexes some of the runs that 0.1.0 stored, and says whether there may be more.
async fn fill_some(process: &Process) -> Result<bool> {
    if !is_filling(process).await? {
        return Ok(false);
    }
    let Some(Unfilled { before, rows }) = process.store.unfilled(FILLED_AT_ONCE).await? else {
        return Ok(false);
    };
    let next = rows.get(FILLED_AT_ONCE - 1).map(|&(id, ..)| id);
    let mut fill = Fill { before, next, rows: Vec::new() };
    for (id, workspace, row) in rows {
        fill.rows.extend(read_row(process, id, &row).await?.map(|run| (id, workspace, index(&run))));
    }
    process.store.fill(&fill).await?;
    Ok(next.is_some())
}
