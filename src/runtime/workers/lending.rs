//! Lends this node's workers to a peer, over one stream that this node opens.
//!
//! The owner of a run *offers* a task that its own workers cannot take at once. Here the offer waits in
//! the same queue as this node's tasks, and only when a slot is reserved for it does this node *take*
//! it. So a worker's slots hold across the cluster, no task waits behind a busy worker while another
//! is idle, and a task's timeout starts when a worker really has it.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::{Stream, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    time::{MissedTickBehavior, interval, sleep},
};
use uuid::Uuid;

use super::{
    Acknowledgement, Listing,
    roster::{Source, Waiting},
};
use crate::{
    model::{AttemptId, Name, Order, Outcome, Result, Task},
    runtime::{Node, peers::Peer},
};

const REDIAL: Duration = Duration::from_millis(250);
/// How stale the count of busy slots that peers show may be.
const LISTING_LAG: Duration = Duration::from_secs(1);
const MESSAGES_AT_ONCE: usize = 1024;

#[derive(Debug, Serialize, Deserialize)]
pub enum ToOwner {
    /// The lender's lease. It comes first.
    Lease(Uuid),
    /// All of the lender's workers.
    Workers(Vec<Listing>),
    /// A slot of this worker is reserved for an offer.
    Take { attempt: AttemptId, component: Name, worker: String },
    Report {
        attempt: AttemptId,
        outcome: Box<Outcome>,
        /// Stays with the lender until the owner has stored the outcome.
        #[serde(skip)]
        acknowledgement: Option<Acknowledgement>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToLender {
    Offer {
        attempt: AttemptId,
        component: Name,
        preferred: Option<String>,
    },
    Withdraw {
        attempt: AttemptId,
        component: Name,
    },
    /// The answer to a `Take`: nothing when the offer has gone.
    Task(AttemptId, Option<Box<Task>>),
    Cancel(AttemptId),
    Stored(AttemptId),
}

/// One stream to an owner. Dropping it winds up all that was under way on it.
struct Loan {
    node: Arc<Node>,
    owner: UnboundedSender<ToOwner>,
    outbox: UnboundedReceiver<ToOwner>,
    unacknowledged: HashMap<AttemptId, (Box<Outcome>, Acknowledgement)>,
}

impl Node {
    pub(in crate::runtime) async fn lend_forever(self: Arc<Self>, peer: Arc<Peer>) {
        let mut has_complained = false;
        while !self.is_draining() {
            let (wire, sent) = mpsc::unbounded_channel();
            wire.send(ToOwner::Lease(self.lease.0)).ok();
            match peer.lend(sent).await {
                Ok(received) => {
                    has_complained = false;
                    let (owner, outbox) = mpsc::unbounded_channel();
                    Loan { node: self.clone(), owner, outbox, unacknowledged: HashMap::default() }
                        .run(wire, received)
                        .await;
                }
                Err(error) if !std::mem::replace(&mut has_complained, true) => {
                    tracing::warn!(peer = peer.url(), %error, "a node of the cluster cannot be reached");
                }
                Err(_) => {}
            }
            sleep(REDIAL).await;
        }
    }
}

impl Loan {
    async fn run(
        mut self,
        wire: UnboundedSender<ToOwner>,
        received: impl Stream<Item = Result<Vec<ToLender>>>,
    ) {
        let (mut received, mut changes) = (std::pin::pin!(received), self.node.workers.changes.subscribe());
        let (mut ticks, mut listed, mut ready) = (interval(LISTING_LAG), None, Vec::new());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                messages = received.next() => match messages {
                    Some(Ok(messages)) => messages.into_iter().for_each(|message| self.hear(message)),
                    _ => return,
                },
                _ = self.outbox.recv_many(&mut ready, MESSAGES_AT_ONCE) => {
                    for mut message in ready.drain(..) {
                        self.keep_until_stored(&mut message);
                        wire.send(message).ok();
                    }
                }
                _ = futures_util::future::select(Box::pin(changes.changed()), Box::pin(ticks.tick())) => {
                    let listings: Vec<_> = self.node.workers.roster.lock().listings().collect();
                    if listed.as_ref() != Some(&listings) {
                        wire.send(ToOwner::Workers(listed.insert(listings).clone())).ok();
                    }
                }
            }
        }
    }

    fn keep_until_stored(&mut self, message: &mut ToOwner) {
        if let ToOwner::Report { attempt, outcome, acknowledgement } = message {
            self.unacknowledged
                .extend(acknowledgement.take().map(|kept| (*attempt, (outcome.clone(), kept))));
        }
    }

    fn hear(&mut self, message: ToLender) {
        let node = &self.node;
        match message {
            ToLender::Offer { attempt, component, preferred } => {
                let waiting = Waiting { attempt, preferred, source: Source::Peer(self.owner.clone()) };
                node.workers.roster.lock().assign_or_queue(&component, waiting, node.is_leased());
            }
            ToLender::Withdraw { attempt, component } => {
                node.workers
                    .roster
                    .lock()
                    .pools
                    .get_mut(&component)
                    .map(|pool| pool.remove(attempt, |source| !source.is_own()));
            }
            ToLender::Task(attempt, Some(task)) => {
                let roster = &mut *node.workers.roster.lock();
                if let Some(borrowed) = roster.borrowed.get_mut(&attempt) {
                    borrowed.arrived = true;
                    roster
                        .sessions
                        .get(&borrowed.session)
                        .map(|session| session.orders.send(Order::Run(attempt, task)));
                }
            }
            ToLender::Task(attempt, None) => {
                let borrowed = node.workers.roster.lock().borrowed.remove(&attempt);
                if let Some(borrowed) = borrowed.filter(|borrowed| !borrowed.arrived) {
                    node.free_slot(borrowed.session, attempt);
                }
            }
            ToLender::Cancel(attempt) => node.cancel_with_own_workers(attempt),
            ToLender::Stored(attempt) => {
                if let Some((_, acknowledgement)) = self.unacknowledged.remove(&attempt) {
                    acknowledgement.send();
                }
            }
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.outbox.close();
        while let Ok(mut unsent) = self.outbox.try_recv() {
            self.keep_until_stored(&mut unsent);
        }
        let (node, owner) = (&self.node, &self.owner);
        let mut roster = node.workers.roster.lock();
        for pool in roster.pools.values_mut() {
            pool.extract(|source| matches!(source, Source::Peer(link) if link.same_channel(owner)));
        }
        let borrowed: Vec<_> =
            roster.borrowed.extract_if(|_, borrowed| borrowed.owner.same_channel(owner)).collect();
        drop(roster);
        for (attempt, borrowed) in borrowed.into_iter().filter(|(_, borrowed)| !borrowed.arrived) {
            node.free_slot(borrowed.session, attempt);
        }
        node.take_outcomes(self.unacknowledged.drain().map(|(_, report)| report));
    }
}
