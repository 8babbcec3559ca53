//! Connected workers: tasks go down their streams against their free slots.
//!
//! The lock here is never held together with a run's. A slot is reserved first, then the run is asked
//! for the task, and the slot is given back if it has none.

mod borrowing;
mod lending;
mod orphans;
mod roster;
mod session;

use std::{sync::Arc, time::Duration};

pub use borrowing::LenderLink;
use foldhash::HashMap;
pub use lending::{ToLender, ToOwner};
use parking_lot::{Mutex, RwLock};
pub use roster::Listing;
use roster::{Assignment, Roster, SessionId, Source, Waiting};
pub use session::{Acknowledgement, WorkerSession};
use tokio::sync::watch;

use super::{Node, dispatch::Offer};
use crate::model::{AttemptId, Name, Order};

/// How long a task is kept for the worker that its series prefers, when that is on another node.
const PREFERENCE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Workers {
    roster: Mutex<Roster>,
    /// For each component that some worker takes tasks of, whether any wants `vars`. Steps read it, so
    /// it has a lock of its own.
    served: RwLock<HashMap<Name, bool>>,
    changes: watch::Sender<()>,
}

impl Workers {
    pub fn wants_vars(&self, component: &str) -> Option<bool> {
        self.served.read().get(component).copied()
    }

    pub fn components(&self) -> Vec<Name> {
        self.served.read().keys().cloned().collect()
    }

    /// How many tasks wait here for a slot, by component.
    pub fn queue_lengths(&self) -> Vec<(Name, usize)> {
        self.roster.lock().pools.iter().map(|(name, pool)| (name.clone(), pool.queue_length())).collect()
    }

    /// Changes which workers there are. Also gives back the offers that nobody is left to take.
    fn change<T>(&self, change: impl FnOnce(&mut Roster) -> T) -> (T, Vec<Offer>) {
        let mut roster = self.roster.lock();
        let changed = change(&mut roster);
        let stranded = roster.regroup();
        let served = roster.pools.iter().filter(|(_, pool)| pool.is_served());
        *self.served.write() = served.map(|(name, pool)| (name.clone(), pool.wants_vars)).collect();
        self.changes.send_replace(());
        (changed, stranded)
    }

    /// Ends every stream for good, and gives back the offers that were waiting.
    pub fn disconnect_all(&self) -> Vec<Offer> {
        let (promised, stranded) = self.change(|roster| {
            roster.closed = true;
            roster.sessions.clear();
            roster.lenders.clear();
            std::mem::take(&mut roster.promised)
        });
        stranded.into_iter().chain(promised.into_values()).collect()
    }

    pub fn take_offers(&self, of: impl Fn(&str) -> bool) -> Vec<Offer> {
        let mut roster = self.roster.lock();
        roster.pools.iter_mut().filter(|(name, _)| of(name)).flat_map(|(_, pool)| pool.take_own()).collect()
    }
}

impl Node {
    /// Every worker of the cluster, with what it has registered.
    pub fn workers(&self) -> Vec<Listing> {
        let roster = self.workers.roster.lock();
        roster
            .listings()
            .chain(roster.lenders.values().flat_map(|lender| lender.workers.iter().cloned()))
            .collect()
    }

    pub(super) fn offer_to_workers(self: &Arc<Self>, component: Name, offer: Offer) {
        let attempt = offer.call.attempt;
        let mut roster = self.workers.roster.lock();
        let Some(pool) = roster.pools.get(&component).filter(|pool| pool.is_served()) else {
            drop(roster);
            return self.return_offers([offer]);
        };
        let preferred = offer.call.affinity.and_then(|affinity| pool.preferred(affinity)).cloned();
        if let Some((worker, Some(lender))) = preferred {
            roster.tell(
                lender,
                ToLender::Offer { attempt, component: component.clone(), preferred: Some(worker) },
            );
            roster.promised.insert(attempt, offer);
            let node = self.clone();
            self.spawn(async move {
                tokio::time::sleep(PREFERENCE).await;
                let untaken = node.workers.roster.lock().promised.remove(&attempt);
                if let Some(mut offer) = untaken {
                    offer.call.affinity = None;
                    node.offer_to_workers(component, offer);
                }
            });
            return;
        }
        let waiting =
            Waiting { attempt, preferred: preferred.map(|(worker, _)| worker), source: Source::Own(offer) };
        let assignment = roster.assign_or_queue(&component, waiting, self.is_leased());
        drop(roster);
        if assignment.is_some_and(|assignment| !self.hand(assignment)) {
            self.hand_out(&component);
        }
    }

    /// Gives a component's waiting tasks to the slots that are free.
    fn hand_out(self: &Arc<Self>, component: &str) {
        while self.is_leased() {
            let Some(assignment) = self.workers.roster.lock().assign_next(component) else { return };
            self.hand(assignment);
        }
    }

    /// False when there was no task after all, and the slot is free again.
    fn hand(self: &Arc<Self>, assignment: Assignment) -> bool {
        let Assignment { offer: Some(offer), session, registration, orders, already_held } = assignment
        else {
            return true;
        };
        let attempt = offer.call.attempt;
        match self.task_for(offer, &registration) {
            Some(task) => _ = orders.send(Order::Run(attempt, task)),
            None if already_held => {}
            None => {
                self.workers.roster.lock().free(session, [attempt]);
                return false;
            }
        }
        true
    }

    pub(super) fn hand_out_all(self: &Arc<Self>) {
        self.workers.components().iter().for_each(|component| self.hand_out(component));
    }

    fn free_slot(self: &Arc<Self>, session: SessionId, attempt: AttemptId) {
        let backed_up = self.workers.roster.lock().free(session, [attempt]);
        backed_up.iter().for_each(|component| self.hand_out(component));
    }

    /// Stops an attempt on whichever worker of the cluster has it.
    pub(super) fn cancel_with_workers(self: &Arc<Self>, attempt: AttemptId) {
        for lender in self.workers.roster.lock().lenders.values_mut() {
            lender.lent.remove(&attempt);
            lender.link.send(ToLender::Cancel(attempt)).ok();
        }
        self.cancel_with_own_workers(attempt);
    }

    fn cancel_with_own_workers(self: &Arc<Self>, attempt: AttemptId) {
        let mut roster = self.workers.roster.lock();
        roster.borrowed.remove(&attempt);
        let holders = roster.sessions.iter().filter(|(_, session)| session.held.contains(&attempt));
        let holders: Vec<_> =
            holders.map(|(id, session)| (*id, session.orders.send(Order::Cancel(attempt)))).collect();
        drop(roster);
        holders.into_iter().for_each(|(id, _)| self.free_slot(id, attempt));
    }
}
