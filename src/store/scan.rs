//! Lists runs from the settled and the unsettled table, examining a bounded number of rows.
//!
//! Each table is walked newest first along one index, for at most `window` rows. A walk yields up to
//! `limit` rows: those that match, and the last of the window whether it matches or not. Below that
//! row nothing is known of its table, so the merged page ends there.

use std::cmp::Reverse;

use uuid::Uuid;

use super::{
    Scan, Scanned,
    columns::{digest, row_limit},
};
use crate::model::{RunId, RunStatus, WorkspaceId};

const EXAMINED_PER_ROW: usize = 10;
/// Lets a request for a few rows still get far with a rare filter.
const MIN_WINDOW: usize = 2000;

/// The column whose index a walk follows. Each index leads to the runs of one workspace only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Path {
    Workspace,
    Key,
    Status,
    Pipeline,
}

/// A run, its summary if it matches, and whether it is the last of its window.
pub type WalkedRow = (Uuid, Option<Vec<u8>>, bool);

pub struct Walk {
    pub workspace: WorkspaceId,
    pub settled: Option<Path>,
    pub unsettled: Path,
    pub pipeline: Option<Uuid>,
    pub key: Option<Uuid>,
    pub status: Option<&'static str>,
    pub from: Uuid,
    pub before: Uuid,
    pub window: i64,
    /// One more than a page, to learn whether there is another.
    pub limit: i64,
    page_size: usize,
}

impl Walk {
    pub fn of(scan: &Scan) -> Self {
        let settled = match scan {
            Scan { key: Some(_), .. } => Path::Key,
            // Most runs succeed, and an index of them would cost every one.
            Scan { status: Some(status), .. } if *status != RunStatus::Success => Path::Status,
            Scan { pipeline: Some(_), .. } => Path::Pipeline,
            _ => Path::Workspace,
        };
        let page_size = scan.limit.max(1);
        let in_workspace = |text: &String| digest(scan.workspace.key(text));
        Self {
            workspace: scan.workspace,
            settled: (!scan.unsettled_only).then_some(settled),
            unsettled: if scan.key.is_some() { Path::Key } else { Path::Workspace },
            pipeline: scan.pipeline.as_ref().map(in_workspace),
            key: scan.key.as_ref().map(in_workspace),
            status: scan.status.map(Into::into),
            from: scan.from.map_or(Uuid::nil(), |run| run.0),
            before: scan.before.map_or(Uuid::max(), |run| run.0),
            window: row_limit(page_size.saturating_mul(EXAMINED_PER_ROW).max(MIN_WINDOW)),
            limit: row_limit(page_size.saturating_add(1)),
            page_size,
        }
    }

    /// Merges what the walks of both tables yielded.
    pub fn page(&self, mut walked: Vec<WalkedRow>) -> Scanned {
        walked.sort_unstable_by_key(|&(run, ..)| Reverse(run));
        let mut page = Scanned::default();
        for (run, summary, is_last) in walked {
            if let Some(summary) = summary {
                if page.rows.len() == self.page_size {
                    page.next = page.rows.last().map(|&(run, _)| run);
                    break;
                }
                page.rows.push((RunId(run), summary));
            }
            if is_last {
                page.next = Some(RunId(run));
                break;
            }
        }
        page
    }
}
