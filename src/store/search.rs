//! What searches ask of a store, and get from it.

use std::{num::NonZeroU32, ops::Range};

use crate::model::{RunId, RunStatus, Time, WorkspaceId};

/// A digest of a workspace and a class.
pub type ClassId = i64;

/// What a run is found and counted by.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Index {
    /// What it has in common with many runs. Each class is stored once, and has counts of its own.
    pub class: Vec<u8>,
    /// What it has in common with few.
    pub terms: Vec<String>,
    pub created_at: Time,
    pub ended_at: Option<Time>,
}

#[derive(Clone, Debug, Default)]
pub struct Scan {
    pub workspace: WorkspaceId,
    /// A scan has at most one of these three, and follows its index.
    pub short_id: Option<[u8; 4]>,
    pub key: Option<String>,
    pub term: Option<String>,
    /// Without any of those it follows the indexes of these.
    pub classes: Option<Vec<ClassId>>,
    pub ended: Option<Range<Time>>,
    /// These two have no index, but unlike a class they are known of rows that are not filled.
    pub pipeline: Option<String>,
    pub status: Option<RunStatus>,
    /// Ids below this.
    pub before: Option<RunId>,
    /// Ids from this up.
    pub from: Option<RunId>,
    pub limit: usize,
}

impl Scan {
    /// Of all the runs of a workspace.
    pub fn of(workspace: WorkspaceId, limit: usize) -> Self {
        Self { workspace, limit, ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scanned {
    /// Each run's `summary`.
    pub rows: Vec<(RunId, Vec<u8>)>,
    /// The `before` that continues the scan, unless it reached the end.
    pub next: Option<RunId>,
}

#[derive(Clone, Debug)]
pub struct Counting {
    pub workspace: WorkspaceId,
    pub basis: Basis,
    pub period: Range<Time>,
    /// Count each period of this many seconds apart. They are laid end to end from 1970.
    pub step: Option<NonZeroU32>,
    pub grouping: Grouping,
}

/// Which time puts a run in a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Start,
    End,
}

#[derive(Clone, Debug)]
pub enum Grouping {
    EachClass,
    Together(Vec<ClassId>),
}

/// At least one run.
#[derive(Clone, Debug, PartialEq)]
pub struct Counted {
    /// Unless they were counted together.
    pub class: Option<ClassId>,
    /// The start of the step.
    pub period: Time,
    pub runs: u64,
    /// How long those that have ended took in all.
    pub seconds: f64,
}

/// The next rows that 0.1.0 stored, which have no [`Index`].
#[derive(Clone, Debug)]
pub struct Unfilled {
    /// How far the fill has come.
    pub before: RunId,
    /// Newest first, each with its `summary`.
    pub rows: Vec<(RunId, WorkspaceId, Vec<u8>)>,
}

/// One step of the fill.
#[derive(Clone, Debug)]
pub struct Fill {
    pub before: RunId,
    /// `None` ends the fill.
    pub next: Option<RunId>,
    pub rows: Vec<(RunId, WorkspaceId, Index)>,
}
