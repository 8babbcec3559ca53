//! Wakes runs when their timers are due.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Runs;
use crate::{
    model::{RunId, Time},
    runtime::core::timers::TimerHeap,
};

/// The clock may be corrected while the driver sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Timers {
    heap: Mutex<TimerHeap>,
    moved_up: Notify,
}

impl Timers {
    pub fn set(&self, at: Time, run: RunId) {
        if self.heap.lock().push(at, run) {
            self.moved_up.notify_one();
        }
    }
}

pub async fn fire_timers(runs: Arc<Runs>) {
    let Timers { heap, moved_up } = &runs.timers;
    loop {
        let now = runs.process.clock.now();
        let due = heap.lock().pop_due(now);
        if let Some((due, run)) = due {
            runs.get(run).inspect(|handle| runs.update(handle, move |guard| guard.on_timer(due)));
            tokio::task::coop::consume_budget().await;
            continue;
        }
        let next = {
            let mut heap = heap.lock();
            heap.prune(runs.count(), |run| runs.table.contains_key(&run));
            heap.next()
        };
        let pause = next.map_or(LONGEST_SLEEP, |at| at.since(now).min(LONGEST_SLEEP));
        tokio::time::timeout(pause, moved_up.notified()).await.ok();
    }
}
