//! One worker's connection: its hello, its outcomes, and its end.

use std::{mem, sync::Arc};

use foldhash::HashSet;
use tokio::sync::mpsc::{self, UnboundedReceiver, WeakUnboundedSender, error::SendError};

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
    pub fn report(&self, reports: Vec<(AttemptId, Box<Outcome>)>) {
        let mut own = Vec::with_capacity(reports.len());
        let mut roster = self.node.workers.roster.lock();
        let backed_up = roster.free(self.id, reports.iter().map(|&(attempt, _)| attempt));
        for (attempt, outcome) in reports {
            let acknowledgement = Acknowledgement {
                session: self.id,
                attempt,
                reporter: Reporter::Worker(self.orders.clone()),
            };
            let Some(borrowed) = roster.borrowed.remove(&attempt) else {
                own.push((outcome, acknowledgement));
                continue;
            };
            let sent = borrowed.owner.send(ToOwner::Report {
                attempt,
                outcome,
                acknowledgement: Some(acknowledgement),
            });
            if let Err(SendError(ToOwner::Report {
                outcome, acknowledgement: Some(acknowledgement), ..
            })) = sent
            {
                own.push((outcome, acknowledgement));
            }
        }
        drop(roster);
        self.node.take_outcomes(own);
        backed_up.iter().for_each(|component| self.node.hand_out(component));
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

    /// Gives outcomes to their runs, wherever those are, and acknowledges each once it is stored.
    pub(super) fn take_outcomes(
        self: &Arc<Self>,
        outcomes: impl IntoIterator<Item = (Box<Outcome>, Acknowledgement)>,
    ) {
        let mut outcomes = outcomes.into_iter().peekable();
        while let Some(run) = outcomes.peek().map(|(_, first)| first.attempt.run) {
            // Those of a fork arrive together, and share a turn.
            let cell = self.cell(run);
            let mut turn = cell.as_ref().and_then(|cell| Turn::take(self, cell));
            while let Some((outcome, acknowledgement)) = outcomes.next_if(|(_, next)| next.attempt.run == run)
            {
                match turn.as_mut().filter(|turn| !turn.is_spoilt()) {
                    Some(turn) => {
                        self.step(turn, Input::Outcome(acknowledgement.attempt, outcome)).ok();
                        turn.then(After::Acknowledge(acknowledgement));
                    }
                    None => self.send_outcome_on(outcome, acknowledgement),
                }
            }
        }
    }

    fn send_outcome_on(self: &Arc<Self>, outcome: Box<Outcome>, acknowledgement: Acknowledgement) {
        let attempt = acknowledgement.attempt;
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
