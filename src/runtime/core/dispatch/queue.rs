//! An owner's calls that have yet to leave, whether they wait for a worker, an HTTP slot or a shared limit.
//!
//! A call under a limit also has a place in that limit's [`Gate`], which follows its [`Stage`].

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use super::{
    Io, Outbox,
    fair_queue::FairQueue,
    gate::Gate,
    protocol::{LinkId, Offer, Pool, Slot, ToLender},
    services::WorkerAt,
};
use crate::{
    engine::Call,
    model::{AttemptId, QualifiedName},
    runtime::core::{
        HashMap,
        ledger::{Grantee, Release, Room},
    },
};

pub struct Queued {
    pub call: Call,
    pub pool: Pool,
    pub preferred: Option<WorkerAt>,
    /// `None` once every lender that can serve it has heard of it.
    pub only_offered_to: Option<LinkId>,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// It waits for room under its limit, and no lender has heard of it.
    Gated,
    Offered,
    /// It is offered, and being recorded as waiting. A lender that asks for it meanwhile gets it right after.
    Deferring(Option<(LinkId, Slot)>),
    /// It has this slot, and asks for a permit.
    Requesting(LinkId, Slot),
}

impl Queued {
    pub fn component(&self) -> Option<&QualifiedName> {
        if let Pool::Workers(component) = &self.pool { Some(component) } else { None }
    }

    pub fn limit(&self) -> Option<QualifiedName> {
        self.call
            .limit
            .clone()
            .filter(|_| self.call.is_limited)
            .map(|limit| self.call.lane.workspace.qualify(limit))
    }

    pub fn is_offered(&self) -> bool {
        matches!(self.stage, Stage::Offered | Stage::Deferring(_))
    }

    pub fn reservation(&self) -> Option<(LinkId, Slot)> {
        match self.stage {
            Stage::Deferring(reservation) => reservation,
            Stage::Requesting(link, slot) => Some((link, slot)),
            Stage::Gated | Stage::Offered => None,
        }
    }

    pub fn offer(&self, to: LinkId) -> ToLender {
        let preferred = self.preferred.filter(|(link, _)| *link == to).map(|(_, worker)| worker);
        ToLender::Offer(Offer { preferred, ..Offer::of(&self.call, self.pool.clone()) })
    }
}

#[derive(Default)]
pub struct Queue {
    calls: HashMap<AttemptId, Queued>,
    gates: BTreeMap<QualifiedName, Gate>,
    /// The gates that may have a call to offer.
    stirred: BTreeSet<QualifiedName>,
    permits: HashMap<AttemptId, (QualifiedName, Grantee)>,
}

impl Queue {
    pub fn get(&self, attempt: AttemptId) -> Option<&Queued> {
        self.calls.get(&attempt)
    }

    /// A stage is changed with [`set_stage`](Self::set_stage).
    pub fn get_mut(&mut self, attempt: AttemptId) -> Option<&mut Queued> {
        self.calls.get_mut(&attempt)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Queued> {
        self.calls.values()
    }

    /// Oldest first.
    pub fn select(&self, wanted: impl Fn(&Queued) -> bool) -> Vec<AttemptId> {
        let mut calls: Vec<_> =
            self.iter().filter(|it| wanted(it)).map(|it| (it.call.since, it.call.attempt)).collect();
        calls.sort_unstable();
        calls.into_iter().map(|(_, attempt)| attempt).collect()
    }

    /// In the order in which they would go.
    pub fn in_turn(&self, wanted: impl Fn(&Queued) -> bool) -> impl Iterator<Item = &Queued> {
        let mut order = FairQueue::default();
        self.iter()
            .filter(|it| wanted(it))
            .for_each(|it| order.push(&it.call.lane, it.call.since, it.call.attempt));
        std::iter::from_fn(move || {
            let queued = self.get(order.first(|_| true)?.1)?;
            order.remove(&queued.call.lane, queued.call.since, queued.call.attempt, true);
            Some(queued)
        })
    }

    /// The attempt must not be queued already.
    pub fn insert(&mut self, queued: Queued, out: &mut Outbox) {
        self.follow(&queued, None, Some(queued.stage), out);
        self.calls.insert(queued.call.attempt, queued);
    }

    pub fn remove(&mut self, attempt: AttemptId, out: &mut Outbox) -> Option<Queued> {
        let queued = self.calls.remove(&attempt)?;
        self.follow(&queued, Some(queued.stage), None, out);
        Some(queued)
    }

    pub fn set_stage(&mut self, attempt: AttemptId, stage: Stage, out: &mut Outbox) {
        let Some(mut queued) = self.calls.remove(&attempt) else { return };
        let former = mem::replace(&mut queued.stage, stage);
        self.follow(&queued, Some(former), Some(stage), out);
        self.calls.insert(attempt, queued);
    }

    /// Moves a call within its gate, if it has one.
    fn follow(&mut self, queued: &Queued, from: Option<Stage>, to: Option<Stage>, out: &mut Outbox) {
        let Some(limit) = queued.limit() else { return };
        let (gate, Queued { call, pool, .. }) = (self.gates.entry(limit.clone()).or_default(), queued);
        let had_line = gate.has_line();
        match (from, to) {
            (Some(Stage::Gated), Some(Stage::Offered)) => gate.begin_offer(call, pool),
            (Some(Stage::Gated), _) => gate.leave_line(call, pool),
            (Some(Stage::Offered), _) => gate.end_offer(call, pool),
            (Some(Stage::Requesting(..)), _) => gate.end_request(call),
            _ => {}
        }
        let is_news = match to {
            Some(Stage::Gated) => {
                gate.join_line(call, pool);
                !had_line
            }
            Some(Stage::Requesting(..)) => {
                gate.begin_request(call, out.now);
                true
            }
            _ => false,
        };
        out.io.extend(is_news.then(|| Io::Limit(limit.clone())));
        self.stirred.insert(limit);
    }

    /// A gated call for which there seems to be room.
    pub fn next_to_offer(&mut self) -> Option<AttemptId> {
        loop {
            let next = self.gates.get(self.stirred.first()?).and_then(Gate::next);
            if next.is_some() {
                return next;
            }
            self.stirred.pop_first();
        }
    }

    pub fn gate(&mut self, limit: &QualifiedName) -> &mut Gate {
        self.gates.entry(limit.clone()).or_default()
    }

    pub fn set_room(&mut self, limit: &QualifiedName, room: Room) {
        self.gate(limit).set_room(room);
        self.stirred.insert(limit.clone());
    }

    /// Forgets a gate, unless something is left for it to do.
    pub fn close_gate(&mut self, limit: &QualifiedName) -> bool {
        self.gate(limit).is_empty() && self.gates.remove(limit).is_some()
    }

    pub fn hold_permit(&mut self, attempt: AttemptId, limit: QualifiedName, grantee: Grantee) {
        self.permits.entry(attempt).or_insert((limit, grantee));
    }

    pub fn release_permit(&mut self, attempt: AttemptId, out: &mut Outbox) {
        if let Some((limit, grantee)) = self.permits.remove(&attempt) {
            self.gate(&limit).release(Release { attempt, grantee });
            out.io.push(Io::Limit(limit));
        }
    }
}
