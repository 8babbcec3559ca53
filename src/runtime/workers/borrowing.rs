//! The owner's end of a stream on which a peer lends its workers.

use std::sync::Arc;

use tokio::sync::mpsc::{self, UnboundedReceiver, WeakUnboundedSender};

use super::{
    Acknowledgement, Listing, ToLender, ToOwner,
    roster::{Lender, SessionId, Source},
    session::Reporter,
};
use crate::{
    model::{AttemptId, Name},
    runtime::Node,
    store::LeaseId,
};

/// A lender's connection. Dropping it is the disconnection.
pub struct LenderLink {
    node: Arc<Node>,
    id: SessionId,
    link: WeakUnboundedSender<ToLender>,
}

impl Node {
    pub fn connect_lender(self: &Arc<Self>) -> (LenderLink, UnboundedReceiver<ToLender>) {
        let (link, receiver) = mpsc::unbounded_channel();
        let weak_link = link.downgrade();
        let mut roster = self.workers.roster.lock();
        let id = roster.next_id();
        if !roster.closed {
            roster
                .lenders
                .insert(id, Lender { lease: None, link, workers: Vec::new(), lent: Default::default() });
        }
        (LenderLink { node: self.clone(), id, link: weak_link }, receiver)
    }

    /// Gives up on the workers of a node that has lost its lease. If it froze, its stream is still open.
    pub(in crate::runtime) fn dismiss_lender(self: &Arc<Self>, lease: LeaseId) {
        let roster = self.workers.roster.lock();
        let its_own = roster.lenders.iter().filter(|(_, lender)| lender.lease == Some(lease));
        let ids: Vec<_> = its_own.map(|(id, _)| *id).collect();
        drop(roster);
        ids.into_iter().for_each(|id| self.disconnect(id));
    }
}

impl LenderLink {
    pub async fn hear(&self, message: ToOwner) {
        match message {
            ToOwner::Lease(lease) => {
                if let Some(lender) = self.node.workers.roster.lock().lenders.get_mut(&self.id) {
                    lender.lease = Some(LeaseId(lease));
                }
            }
            ToOwner::Workers(workers) => self.list(workers),
            ToOwner::Take { attempt, component, worker } => {
                if self.node.until_closed(self.node.leased()).await.is_some() {
                    self.give(attempt, &component, &worker);
                }
            }
            ToOwner::Report { attempt, outcome, .. } => {
                self.node
                    .workers
                    .roster
                    .lock()
                    .lenders
                    .get_mut(&self.id)
                    .map(|lender| lender.lent.remove(&attempt));
                let reporter = Reporter::Lender(self.link.clone());
                self.node.take_outcomes([(outcome, Acknowledgement { session: self.id, attempt, reporter })]);
            }
        }
    }

    fn list(&self, workers: Vec<Listing>) {
        let served_before = self.node.workers.components();
        let (_, stranded) = self
            .node
            .workers
            .change(|roster| roster.lenders.get_mut(&self.id).map(|it| it.workers = workers));
        self.node.return_offers(stranded);
        if self.node.workers.components().iter().any(|component| !served_before.contains(component)) {
            self.node.offer_again();
        }
    }

    fn give(&self, attempt: AttemptId, component: &Name, worker: &str) {
        let node = &self.node;
        let taken = (|| {
            let roster = &mut *node.workers.roster.lock();
            let offer = match roster.promised.remove(&attempt) {
                Some(offer) => offer,
                None => roster.pools.get_mut(component)?.remove(attempt, Source::is_own)?.own()?,
            };
            roster.withdraw(component, attempt, Some(self.id));
            let registration = roster.lenders.get_mut(&self.id).and_then(|lender| {
                lender.lent.insert(attempt);
                let listing = lender.workers.iter().find(|listing| listing.worker.id == worker)?;
                listing.registrations.iter().find(|each| each.name == *component).cloned()
            });
            Some((offer, registration))
        })();
        let task = match taken {
            Some((offer, Some(registration))) => node.task_for(offer, &registration),
            // The worker is so new that the lender has yet to list it.
            Some((offer, None)) => {
                node.return_offers([offer]);
                None
            }
            None => None,
        };
        let mut roster = node.workers.roster.lock();
        if task.is_none() {
            roster.lenders.get_mut(&self.id).map(|lender| lender.lent.remove(&attempt));
        }
        roster.tell(self.id, ToLender::Task(attempt, task));
    }
}

impl Drop for LenderLink {
    fn drop(&mut self) {
        self.node.disconnect(self.id);
    }
}
