//! When each run in memory is next looked at.

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Node, cell::Turn};
use crate::model::{RunId, Time};

/// Timers are in wall-clock time, which may jump while the task sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// Chores are rounded up to this, so that a busy node wakes for many at once.
const GRID_MICROS: i64 = 50_000;

pub fn roughly(time: Time) -> Time {
    Time::from_micros((time.as_micros() / GRID_MICROS + 1) * GRID_MICROS)
}

#[derive(Default)]
pub struct Timers {
    /// May hold looks that have been planned anew, and runs that have left.
    heap: Mutex<BinaryHeap<Reverse<(Time, RunId)>>>,
    moved_up: Notify,
}

impl Timers {
    pub fn set(&self, at: Time, run: RunId) {
        let mut heap = self.heap.lock();
        if heap.peek().is_none_or(|Reverse((first, _))| at < *first) {
            self.moved_up.notify_one();
        }
        heap.push(Reverse((at, run)));
    }

    /// The next timer that is due, or how long to wait for one.
    fn pop(&self, now: Time) -> Result<(Time, RunId), Duration> {
        let mut heap = self.heap.lock();
        match heap.peek() {
            Some(&Reverse(due)) if due.0 <= now => {
                heap.pop();
                Ok(due)
            }
            next => Err(next.map_or(LONGEST_SLEEP, |Reverse((at, _))| at.since(now).min(LONGEST_SLEEP))),
        }
    }

    /// Forgets the timers of runs that have left, once those are most of them.
    fn prune(&self, live_runs: usize, is_live: impl Fn(&RunId) -> bool) {
        let mut heap = self.heap.lock();
        if heap.len() > 100_000 + 4 * live_runs {
            heap.retain(|Reverse((_, run))| is_live(run));
        }
    }
}

impl Node {
    pub(super) async fn keep_time(self: Arc<Self>) {
        loop {
            match self.timers.pop(Time::now()) {
                Ok((due, run)) => {
                    if let Some(turn) = self.cell(run).as_ref().and_then(|cell| Turn::take(&self, cell)) {
                        turn.look(due);
                    }
                    tokio::task::coop::consume_budget().await;
                }
                Err(pause) => {
                    self.timers.prune(self.runs.len(), |run| self.runs.contains_key(run));
                    tokio::time::timeout(pause, self.timers.moved_up.notified()).await.ok();
                }
            }
        }
    }
}
