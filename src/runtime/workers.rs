//! Connected workers: tasks go down their streams against their free slots.
//!
//! The lock here is never held together with a run's. A slot is reserved first, then the run is asked
//! for the task, and the slot is given back if it has none.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};
use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender, WeakUnboundedSender},
    time::{Instant, sleep_until},
};

use super::{Command, Node, cell::Turn, commit::After, dispatch::Offer};
use crate::{
    engine::Input,
    model::{AttemptId, Code, Hello, Name, Order, Outcome, Registration, Time, Worker},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct SessionId(u64);

#[derive(Default)]
pub struct Workers {
    state: Mutex<State>,
    /// For each component that some worker takes tasks of, whether any wants `vars`. Steps read it, so
    /// it has a lock of its own.
    served: RwLock<HashMap<Name, bool>>,
}

#[derive(Default)]
struct State {
    sessions: BTreeMap<SessionId, Session>,
    connections: u64,
    pools: HashMap<Name, Pool>,
    /// Attempts whose holder has gone, with the end of their grace and the id of that worker.
    orphans: HashMap<AttemptId, (Instant, Option<String>)>,
    closed: bool,
}

struct Session {
    hello: Hello,
    connected_at: Time,
    orders: UnboundedSender<Order>,
    held: HashSet<AttemptId>,
    draining: bool,
}

/// The workers that take one component's tasks, in the order of their turns, and the tasks that wait.
#[derive(Default)]
struct Pool {
    members: VecDeque<(SessionId, Arc<Registration>)>,
    offers: VecDeque<Offer>,
}

/// An offer, and the slot that is reserved for it.
struct Assignment {
    offer: Offer,
    session: SessionId,
    registration: Arc<Registration>,
    orders: UnboundedSender<Order>,
    already_held: bool,
}

/// Tells a worker that an outcome is stored.
pub struct Acknowledgement {
    session: SessionId,
    orders: WeakUnboundedSender<Order>,
    attempt: AttemptId,
}

impl Acknowledgement {
    pub fn send(self) {
        if let Some(orders) = self.orders.upgrade() {
            orders.send(Order::Forget(self.attempt)).ok();
        }
    }
}

impl State {
    fn assign(&mut self, component: &str) -> Option<Assignment> {
        let pool = self.pools.get_mut(component).filter(|pool| !pool.offers.is_empty())?;
        let has_room = |id| {
            self.sessions
                .get(id)
                .is_some_and(|session: &Session| session.held.len() < session.hello.slots as usize)
        };
        let turn = pool.members.iter().position(|(id, _)| has_room(id))?;
        let (id, registration) = pool.members[turn].clone();
        pool.members.rotate_left(turn + 1);
        let (offer, session) = (pool.offers.pop_front()?, self.sessions.get_mut(&id)?);
        let already_held = !session.held.insert(offer.call.attempt);
        Some(Assignment { offer, session: id, registration, orders: session.orders.clone(), already_held })
    }

    /// Frees an attempt's slot, and names the session's components that have tasks waiting.
    fn free(&mut self, id: SessionId, attempt: AttemptId) -> Vec<Name> {
        let Some(session) = self.sessions.get_mut(&id) else { return Vec::new() };
        session.held.remove(&attempt);
        let is_backed_up = |name: &&Name| self.pools.get(*name).is_some_and(|pool| !pool.offers.is_empty());
        let mut waiting: Vec<_> =
            session.hello.components.iter().map(|each| &each.name).filter(is_backed_up).cloned().collect();
        // So that one busy component cannot keep the slots from the others.
        fastrand::shuffle(&mut waiting);
        waiting
    }

    /// Takes a session out of every pool, and gives back the offers that nobody is left to take.
    fn withdraw(&mut self, id: SessionId) -> Vec<Offer> {
        self.pools.values_mut().for_each(|pool| pool.members.retain(|(member, _)| *member != id));
        self.pools.extract_if(|_, pool| pool.members.is_empty()).flat_map(|(_, pool)| pool.offers).collect()
    }
}

impl Workers {
    pub fn wants_vars(&self, component: &str) -> Option<bool> {
        self.served.read().get(component).copied()
    }

    pub fn components(&self) -> Vec<Name> {
        self.served.read().keys().cloned().collect()
    }

    /// Changes which workers there are, and keeps `served` in step.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let changed = change(&mut state);
        let wants_vars = |pool: &Pool| pool.members.iter().any(|(_, registration)| registration.vars);
        *self.served.write() =
            state.pools.iter().map(|(name, pool)| (name.clone(), wants_vars(pool))).collect();
        changed
    }

    /// Ends every stream for good, and gives back the offers that were waiting.
    pub fn disconnect_all(&self) -> Vec<Offer> {
        let state = self.change(|state| std::mem::replace(state, State { closed: true, ..State::default() }));
        state.pools.into_values().flat_map(|pool| pool.offers).collect()
    }

    pub fn take_offers(&self, of: impl Fn(&str) -> bool) -> Vec<Offer> {
        let mut state = self.state.lock();
        state
            .pools
            .iter_mut()
            .filter(|(name, _)| of(name))
            .flat_map(|(_, pool)| pool.offers.drain(..))
            .collect()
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
        let (node, outcome) = (&self.node, Box::new(outcome));
        let acknowledgement = Acknowledgement { session: self.id, orders: self.orders.clone(), attempt };
        let cell = node.cell(attempt.run);
        match cell.as_ref().and_then(|cell| Turn::take(node, cell)) {
            Some(mut turn) => {
                node.step(&mut turn, Input::Outcome(attempt, outcome)).ok();
                turn.then(After::Acknowledge(acknowledgement));
            }
            None => {
                let node = node.clone();
                self.node.spawn(async move {
                    match node.tell(attempt.run, Command::Outcome { attempt, outcome }).await {
                        Err(error) if error.code == Code::Unavailable => node.ask_to_resend(&acknowledgement),
                        _ => acknowledgement.send(),
                    }
                });
            }
        }
        node.free_slot(self.id, attempt);
    }

    /// The worker takes no more tasks.
    pub fn drain(&self) {
        let stranded = self.node.workers.change(|state| {
            state.sessions.entry(self.id).and_modify(|session| session.draining = true);
            state.withdraw(self.id)
        });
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
            .state
            .lock()
            .sessions
            .iter()
            .find(|(_, old)| old.hello.id == hello.id)
            .map(|(id, _)| *id);
        earlier.into_iter().for_each(|earlier| self.disconnect(earlier));
        tracing::info!(worker = ?hello.name, slots = hello.slots, holding = hello.holding.len(), "a worker connected");

        let (orders, receiver) = mpsc::unbounded_channel();
        let (weak_orders, holding) = (orders.downgrade(), std::mem::take(&mut hello.holding));
        let held: HashSet<_> = holding.iter().copied().collect();
        let (id, never_arrived) = self.workers.change(|state| {
            state.connections += 1;
            let id = SessionId(state.connections);
            let were_its = state.orphans.extract_if(|_, (_, holder)| holder.as_ref() == Some(&hello.id));
            let never_arrived: Vec<_> =
                were_its.map(|(attempt, _)| attempt).filter(|attempt| !held.contains(attempt)).collect();
            if !state.closed {
                for registration in &hello.components {
                    state
                        .pools
                        .entry(registration.name.clone())
                        .or_default()
                        .members
                        .push_back((id, Arc::new(registration.clone())));
                }
                state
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
                match node.read(attempt.run, |run| run.awaits(attempt)).await {
                    Ok(false) => node.cancel_with_workers(attempt),
                    Err(error) if error.code == Code::NotFound => node.cancel_with_workers(attempt),
                    _ => {}
                }
            }
        });
        (WorkerSession { node: self.clone(), id, orders: weak_orders }, receiver)
    }

    fn disconnect(self: &Arc<Self>, id: SessionId) {
        let (session, stranded) =
            self.workers.change(|state| (state.sessions.remove(&id), state.withdraw(id)));
        self.return_offers(stranded);
        if let Some(session) = session {
            tracing::info!(worker = ?session.hello.name, holding = session.held.len(), "a worker disconnected");
            self.orphan(session.held.into_iter().collect(), Some(session.hello.id));
        }
    }

    /// A worker sends the outcomes that it still has each time that it connects.
    pub(super) fn ask_to_resend(self: &Arc<Self>, acknowledgement: &Acknowledgement) {
        self.disconnect(acknowledgement.session);
        self.orphan(vec![acknowledgement.attempt], None);
    }

    /// Starts the grace period of attempts that a worker may still be working on.
    pub(super) fn orphan(self: &Arc<Self>, mut attempts: Vec<AttemptId>, holder: Option<String>) {
        if attempts.is_empty() {
            return;
        }
        let (node, until) = (self.clone(), Instant::now() + self.shared.settings.worker.grace.0);
        self.workers
            .state
            .lock()
            .orphans
            .extend(attempts.iter().map(|&attempt| (attempt, (until, holder.clone()))));
        self.spawn(async move {
            sleep_until(until).await;
            let mut state = node.workers.state.lock();
            attempts.retain(|attempt| {
                let is_up = state.orphans.get(attempt).is_some_and(|(current, _)| *current == until);
                is_up
                    && state.orphans.remove(attempt).is_some()
                    && !state.sessions.values().any(|session| session.held.contains(attempt))
            });
            drop(state);
            node.lose(attempts);
        });
    }

    fn lose(self: &Arc<Self>, attempts: Vec<AttemptId>) {
        for attempt in attempts {
            if let Some(cell) = self.cell(attempt.run) {
                self.feed(&cell, Input::Lost(attempt));
            }
        }
    }

    pub(super) fn offer_to_workers(self: &Arc<Self>, component: Name, offer: Offer) {
        let unserved = match self.workers.state.lock().pools.get_mut(&component) {
            Some(pool) => {
                pool.offers.push_back(offer);
                None
            }
            None => Some(offer),
        };
        self.return_offers(unserved);
        self.hand_out(&component);
    }

    fn hand_out(self: &Arc<Self>, component: &str) {
        while self.is_leased() {
            let assigned = self.workers.state.lock().assign(component);
            let Some(Assignment { offer, session, registration, orders, already_held }) = assigned else {
                return;
            };
            let attempt = offer.call.attempt;
            match self.task_for(offer, &registration) {
                Some(task) => _ = orders.send(Order::Run(attempt, task)),
                None if already_held => {}
                None => _ = self.workers.state.lock().free(session, attempt),
            }
        }
    }

    pub(super) fn hand_out_all(self: &Arc<Self>) {
        self.workers.components().iter().for_each(|component| self.hand_out(component));
    }

    fn free_slot(self: &Arc<Self>, session: SessionId, attempt: AttemptId) {
        let backed_up = self.workers.state.lock().free(session, attempt);
        backed_up.iter().for_each(|component| self.hand_out(component));
    }

    pub(super) fn cancel_with_workers(self: &Arc<Self>, attempt: AttemptId) {
        let state = self.workers.state.lock();
        let holders = state.sessions.iter().filter(|(_, session)| session.held.contains(&attempt));
        let holders: Vec<_> =
            holders.map(|(id, session)| (*id, session.orders.send(Order::Cancel(attempt)))).collect();
        drop(state);
        holders.into_iter().for_each(|(id, _)| self.free_slot(id, attempt));
    }

    /// The connected workers, newest first, each with what it has registered.
    pub fn workers(&self) -> Vec<(Worker, Vec<Registration>)> {
        let describe = |session: &Session| {
            let Hello { id, name, slots, components, .. } = session.hello.clone();
            let worker = Worker {
                id,
                name,
                components: components.iter().map(|each| each.name.clone()).collect(),
                slots,
                busy: session.held.len() as u32,
                draining: session.draining,
                connected_at: session.connected_at,
            };
            (worker, components)
        };
        self.workers.state.lock().sessions.values().rev().map(describe).collect()
    }
}
