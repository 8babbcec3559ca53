//! Attempts whose holder has gone. Their worker may still be at them, and may come back on any node, so
//! they are given to another only after the grace period, and only if no node has heard of them.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};

use super::roster::Roster;
use crate::{
    engine::Input,
    model::AttemptId,
    runtime::{Command, Node},
};

const ASK_AGAIN: Duration = Duration::from_millis(250);

pub struct Orphan {
    until: Instant,
    /// The id of the worker, when it was this node that it left.
    pub holder: Option<String>,
}

impl Node {
    /// Starts the grace period of attempts that somebody may be working on.
    pub(in crate::runtime) fn orphan(self: &Arc<Self>, attempts: Vec<AttemptId>) {
        self.orphan_in(&mut self.workers.roster.lock(), attempts, None);
    }

    pub(super) fn orphan_in(
        self: &Arc<Self>,
        roster: &mut Roster,
        attempts: Vec<AttemptId>,
        holder: Option<String>,
    ) {
        if attempts.is_empty() {
            return;
        }
        let until = Instant::now() + self.shared.settings.worker.grace.0;
        for &attempt in &attempts {
            let holder = holder.clone().or_else(|| roster.orphans.remove(&attempt)?.holder);
            roster.orphans.insert(attempt, Orphan { until, holder });
        }
        self.spawn(self.clone().end_grace(attempts, until));
    }

    async fn end_grace(self: Arc<Self>, mut attempts: Vec<AttemptId>, until: Instant) {
        sleep_until(until).await;
        {
            let mut roster = self.workers.roster.lock();
            attempts
                .retain(|attempt| roster.orphans.get(attempt).is_some_and(|orphan| orphan.until == until));
            attempts.iter().for_each(|attempt| _ = roster.orphans.remove(attempt));
        }
        loop {
            let held_here = self.holds(&attempts);
            attempts.retain(|attempt| !held_here.contains(attempt));
            if attempts.is_empty() {
                return;
            }
            // A peer that does not answer may have the worker. In time it answers, or loses its lease.
            let Some(held) = self.held_by_peers(&attempts).await else {
                sleep(ASK_AGAIN).await;
                continue;
            };
            let (held, lost) = attempts.into_iter().partition(|attempt| held.contains(attempt));
            self.orphan(held);
            return self.lose(lost);
        }
    }

    /// Those of the attempts that a worker of this node has, or had less than the grace period ago.
    pub(in crate::runtime) fn holds(&self, attempts: &[AttemptId]) -> foldhash::HashSet<AttemptId> {
        let roster = self.workers.roster.lock();
        let is_in_grace = |attempt| roster.orphans.get(attempt).is_some_and(|orphan| orphan.holder.is_some());
        attempts.iter().filter(|&attempt| roster.is_held(*attempt) || is_in_grace(attempt)).copied().collect()
    }

    pub(super) fn lose(self: &Arc<Self>, attempts: Vec<AttemptId>) {
        for attempt in attempts {
            match self.cell(attempt.run) {
                Some(cell) => self.feed(&cell, Input::Lost(attempt, crate::engine::Loss::WorkerDied)),
                None => {
                    let node = self.clone();
                    self.spawn(async move {
                        while node.tell(attempt.run, Command::Lost { attempt }).await.is_err()
                            && node.is_awaited(attempt).await
                        {
                            sleep(ASK_AGAIN).await;
                        }
                    });
                }
            }
        }
    }
}
