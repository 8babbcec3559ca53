//! Endings, for those who count them.

use std::time::Duration;

use super::Run;
use crate::model::{EntryKind, Name, TaskStatus};

#[derive(Debug)]
pub struct Milestone {
    pub subject: Subject,
    pub status: TaskStatus,
    pub took: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Run { pipeline: Name },
    Task { component: Name },
}

impl Run {
    /// The endings among the history entries past `seq`.
    pub fn milestones(&self, seq: usize) -> impl Iterator<Item = Milestone> {
        self.history[seq..].iter().filter_map(|mark| {
            let frame = &self[mark.frame];
            let (subject, began) = match mark.kind {
                EntryKind::RunEnded => {
                    (Subject::Run { pipeline: self.origin.pins.pipeline.clone() }, self.created_at)
                }
                EntryKind::TaskEnded => (
                    Subject::Task { component: frame.step.component.clone()? },
                    frame.started_at.unwrap_or(mark.at),
                ),
                _ => return None,
            };
            Some(Milestone { subject, status: mark.status?, took: mark.at.since(began) })
        })
    }
}
