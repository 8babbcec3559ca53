//! One node's turns at one shared limit.
//!
//! The limit's [`Ledger`] is a record that all nodes change by compare-and-set. A node reads it, asks its
//! `Limiter` for a [`Proposal`], and lets the admitted calls go only once the proposed ledger is stored.

use std::{collections::VecDeque, time::Duration};

use uuid::Uuid;

use super::ledger::Ledger;
use crate::{
    engine::Call,
    model::{AttemptId, LimitSpec, Time},
};

/// How often a node that waits reads the ledger, in case nobody has told it of its turn.
pub const POLL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Limiter {
    waiting: VecDeque<Call>,
    /// Attempts that have ended, and may still be in the ledger.
    released: Vec<AttemptId>,
}

pub struct Proposal {
    pub ledger: Ledger,
    admitted: usize,
}

impl Limiter {
    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn enqueue(&mut self, call: Call, ledger: &Ledger) {
        // A repeat has its place already, so it must not wait behind those that wait for that place.
        if ledger.holds(call.attempt) { self.waiting.push_front(call) } else { self.waiting.push_back(call) }
    }

    pub fn release(&mut self, attempt: AttemptId) {
        self.released.push(attempt);
    }

    pub fn take_waiting(&mut self) -> VecDeque<Call> {
        std::mem::take(&mut self.waiting)
    }

    /// The ledger after this node's turn. A call that is no longer wanted is dropped when it reaches the front.
    pub fn propose(
        &mut self,
        mut ledger: Ledger,
        (spec, me, now): (&LimitSpec, Uuid, Time),
        is_wanted: impl Fn(AttemptId) -> bool,
    ) -> Proposal {
        ledger.holders.retain(|(attempt, _)| !self.released.contains(attempt));
        let is_my_turn = ledger.queue.front().is_none_or(|&first| first == me);
        let mut admitted = 0;
        while let Some(attempt) = self.waiting.get(admitted).map(|call| call.attempt) {
            if !is_wanted(attempt) {
                self.waiting.remove(admitted);
            } else if (is_my_turn || ledger.holds(attempt)) && ledger.admit(spec, attempt, me, now) {
                admitted += 1;
            } else {
                break;
            }
        }
        let still_waiting = self.waiting.len() > admitted;
        if admitted > 0 || !still_waiting {
            ledger.queue.retain(|&lease| lease != me);
        }
        if still_waiting && !ledger.queue.contains(&me) {
            ledger.queue.push_back(me);
        }
        Proposal { ledger, admitted }
    }

    /// Takes in that a proposal is stored, and gives the calls that it admitted.
    pub fn accept(&mut self, proposal: &Proposal) -> Vec<Call> {
        self.released.clear();
        self.waiting.drain(..proposal.admitted).collect()
    }

    /// How long until the next turn, or `None` when nothing waits.
    pub fn pause(&self, ledger: &Ledger, (spec, me, now): (&LimitSpec, Uuid, Time)) -> Option<Duration> {
        let is_next = ledger.queue.front() == Some(&me) && ledger.has_room(spec);
        self.is_waiting().then(|| if is_next { ledger.pause(spec, now).min(POLL) } else { POLL })
    }
}
