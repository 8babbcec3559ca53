//! One worker's connection: its hello, its outcomes, and its end.

use std::{mem, sync::Arc};

use foldhash::HashSet;
use tokio::sync::mpsc::{self, UnboundedReceiver, WeakUnboundedSender};

use super::{
    ToLender, ToOwner,
    roster::{Session, SessionId},
};
use crate::{
    engine::Input,
    model::{AttemptId, Code, Hello, Order, Outcome, Time},
    runtime::{Command, Node, cell::Turn, commit::After},
};

/// Tells whoever reported an outcome that it is stored.
#[derive(Debug)]
pub struct Acknowledgement {
    pub(super) session: SessionId,
    pub(super) attempt: AttemptId,
    pub(super) reporter: Reporter,
}

#[derive(Debug)]
pub(super) enum Reporter {
    Worker(WeakUnboundedSender<Order>),
    Lender(WeakUnboundedSender<ToLender>),
}

impl Acknowledgement {
    pub fn send(self) {
        match self.reporter {
            Reporter::Worker(orders) => {
                _ = orders.upgrade().map(|orders| orders.send(Order::Forget(self.attempt)))
            }
            Reporter::Lender(link) => {
                _ = link.upgrade().map(|link| link.send(ToLender::Stored(self.attempt)))
            }
        }
    }
}

/// A worker's connection. Dropping it is the disconnection.
pub struct WorkerSession {
    node: Arc<Node>,
    id: SessionId,
    orders: WeakUnboundedSender<Order>,
}

impl WorkerSession {
    pub fn report(&self, attempt: AttemptId, outcome: Outcome) {
        let acknowledgement =
            Acknowledgement { session: self.id, attempt, reporter: Reporter::Worker(self.orders.clone()) };
        let borrowed = self.node.workers.roster.lock().borrowed.remove(&attempt);
        let report =
            ToOwner::Report { attempt, outcome: Box::new(outcome), acknowledgement: Some(acknowledgement) };
        let unsent = match borrowed {
            Some(borrowed) => borrowed.owner.send(report).err().map(|unsent| unsent.0),
            None => Some(report),
        };
        if let Some(ToOwner::Report { outcome, acknowledgement: Some(acknowledgement), .. }) = unsent {
            self.node.take_outcome(outcome, acknowledgement);
        }
        self.node.free_slot(self.id, attempt);
    }

    /// The worker takes no more tasks.
    pub fn drain(&self) {
        let (_, stranded) =
            self.node.workers.change(|roster| roster.sessions.get_mut(&self.id).map(|it| it.draining = true));
        self.node.return_offers(stranded);
    }
}

impl Drop for WorkerSession {
    fn drop(&mut self) {
        self.node.disconnect(self.id);
    }
}

impl Node {
    pub fn connect_worker(self: &Arc<Self>, mut hello: Hello) -> (WorkerSession, UnboundedReceiver<Order>) {
        // Its old connection may be dead without the server knowing yet.
        let earlier = self
            .workers
            .roster
            .lock()
            .sessions
            .iter()
            .find(|(_, old)| old.hello.id == hello.id)
            .map(|(id, _)| *id);
        earlier.into_iter().for_each(|earlier| self.disconnect(earlier));
        tracing::info!(worker = ?hello.name, slots = hello.slots, holding = hello.holding.len(), "a worker connected");

        let (orders, receiver) = mpsc::unbounded_channel();
        let (weak_orders, holding) = (orders.downgrade(), mem::take(&mut hello.holding));
        let held: HashSet<_> = holding.iter().copied().collect();
        let ((id, never_arrived), _) = self.workers.change(|roster| {
            let id = roster.next_id();
            let were_its = roster.orphans.extract_if(|_, orphan| orphan.holder.as_ref() == Some(&hello.id));
            let never_arrived: Vec<_> =
                were_its.map(|(attempt, _)| attempt).filter(|attempt| !held.contains(attempt)).collect();
            if !roster.closed {
                roster
                    .sessions
                    .insert(id, Session { hello, connected_at: Time::now(), orders, held, draining: false });
            }
            (id, never_arrived)
        });
        self.lose(never_arrived);
        self.hand_out_all();
        self.offer_again();

        let node = self.clone();
        self.spawn(async move {
            for attempt in holding {
                if !node.is_awaited(attempt).await {
                    node.cancel_with_own_workers(attempt);
                }
            }
        });
        (WorkerSession { node: self.clone(), id, orders: weak_orders }, receiver)
    }

    /// False only when it is certain that the attempt's outcome is not wanted.
    pub(in crate::runtime) async fn is_awaited(self: &Arc<Self>, attempt: AttemptId) -> bool {
        self.read(attempt.run, |run| run.awaits(attempt))
            .await
            .unwrap_or_else(|error| error.code != Code::NotFound)
    }

    /// Ends the connection of a worker or a lender.
    pub(super) fn disconnect(self: &Arc<Self>, id: SessionId) {
        let ((session, lender), stranded) = self.workers.change(|roster| {
            roster.borrowed.retain(|_, borrowed| borrowed.session != id);
            let session = roster.sessions.remove(&id);
            // In one step, so that no peer that asks finds them neither held nor in their grace.
            if let Some(session) = &session {
                self.orphan_in(
                    roster,
                    session.held.iter().copied().collect(),
                    Some(session.hello.id.clone()),
                );
            }
            (session, roster.lenders.remove(&id))
        });
        self.return_offers(stranded);
        if let Some(session) = session {
            tracing::info!(worker = ?session.hello.name, holding = session.held.len(), "a worker disconnected");
        }
        if let Some(lender) = lender {
            self.orphan(lender.lent.into_iter().collect());
        }
    }

    /// Gives an outcome to its run, wherever that is, and acknowledges it once it is stored.
    pub(super) fn take_outcome(self: &Arc<Self>, outcome: Box<Outcome>, acknowledgement: Acknowledgement) {
        let attempt = acknowledgement.attempt;
        let cell = self.cell(attempt.run);
        if let Some(mut turn) = cell.as_ref().and_then(|cell| Turn::take(self, cell)) {
            self.step(&mut turn, Input::Outcome(attempt, outcome)).ok();
            return turn.then(After::Acknowledge(acknowledgement));
        }
        let node = self.clone();
        self.spawn(async move {
            match node.tell(attempt.run, Command::Outcome { attempt, outcome }).await {
                Err(error) if error.code == Code::Unavailable => node.ask_to_resend(&acknowledgement),
                _ => acknowledgement.send(),
            }
        });
    }

    /// Whoever has an outcome that is not acknowledged sends it again when its connection breaks.
    pub(in crate::runtime) fn ask_to_resend(self: &Arc<Self>, acknowledgement: &Acknowledgement) {
        self.disconnect(acknowledgement.session);
        self.orphan(vec![acknowledgement.attempt]);
    }
}
