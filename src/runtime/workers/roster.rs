//! Who serves what, what each holds, and the tasks that wait for a slot.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::Arc,
};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedSender;

use super::{ToLender, ToOwner, orphans::Orphan};
use crate::{
    model::{AttemptId, Hello, Name, Order, Registration, Time, Worker},
    runtime::dispatch::Offer,
    store::LeaseId,
};

/// Numbers the connections of workers and of lenders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SessionId(u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub worker: Worker,
    pub registrations: Vec<Registration>,
}

#[derive(Default)]
pub struct Roster {
    pub sessions: BTreeMap<SessionId, Session>,
    /// The nodes that lend this one their workers.
    pub lenders: BTreeMap<SessionId, Lender>,
    pub pools: HashMap<Name, Pool>,
    /// Offers that are kept for one lender's worker.
    pub promised: HashMap<AttemptId, Offer>,
    /// Other nodes' attempts that hold a slot here.
    pub borrowed: HashMap<AttemptId, Borrowed>,
    pub orphans: HashMap<AttemptId, Orphan>,
    pub closed: bool,
    connections: u64,
}

pub struct Session {
    pub hello: Hello,
    pub connected_at: Time,
    pub orders: UnboundedSender<Order>,
    pub held: HashSet<AttemptId>,
    pub draining: bool,
}

pub struct Lender {
    pub lease: Option<LeaseId>,
    pub link: UnboundedSender<ToLender>,
    pub workers: Vec<Listing>,
    pub lent: HashSet<AttemptId>,
}

pub struct Borrowed {
    pub session: SessionId,
    pub owner: UnboundedSender<ToOwner>,
    /// Whether the owner has sent the task.
    pub arrived: bool,
}

/// The workers that take one component's tasks, and the tasks that wait for them.
#[derive(Default)]
pub struct Pool {
    /// This node's, in the order of their turns.
    members: VecDeque<(SessionId, Arc<Registration>)>,
    lenders: Vec<SessionId>,
    /// The id of every one in the cluster, sorted, with its lender unless it is this node's.
    everyone: Vec<(String, Option<SessionId>)>,
    pub wants_vars: bool,
    queue: BTreeMap<u64, Waiting>,
    places: HashMap<AttemptId, u64>,
    arrivals: u64,
}

pub struct Waiting {
    pub attempt: AttemptId,
    /// The id of the worker that gets it if that has a slot.
    pub preferred: Option<String>,
    pub source: Source,
}

pub enum Source {
    Own(Offer),
    Peer(UnboundedSender<ToOwner>),
}

/// A slot that is reserved.
pub struct Assignment {
    /// `None` when the task has been asked for from the node that owns its run.
    pub offer: Option<Offer>,
    pub session: SessionId,
    pub registration: Arc<Registration>,
    pub orders: UnboundedSender<Order>,
    pub already_held: bool,
}

impl Pool {
    pub fn is_served(&self) -> bool {
        !self.everyone.is_empty()
    }

    pub fn queue_length(&self) -> usize {
        self.queue.len()
    }

    pub fn preferred(&self, affinity: u64) -> Option<&(String, Option<SessionId>)> {
        self.everyone.get(affinity.checked_rem(self.everyone.len() as u64)? as usize)
    }

    fn push(&mut self, waiting: Waiting) {
        self.arrivals += 1;
        if let Some(earlier) = self.places.insert(waiting.attempt, self.arrivals) {
            self.queue.remove(&earlier);
        }
        self.queue.insert(self.arrivals, waiting);
    }

    /// Takes an attempt out of the queue, if its source is as `wanted`.
    pub fn remove(&mut self, attempt: AttemptId, wanted: fn(&Source) -> bool) -> Option<Source> {
        let place = *self
            .places
            .get(&attempt)
            .filter(|place| self.queue.get(place).is_some_and(|it| wanted(&it.source)))?;
        self.places.remove(&attempt);
        self.queue.remove(&place).map(|waiting| waiting.source)
    }

    pub fn extract(&mut self, unwanted: impl Fn(&Source) -> bool) -> Vec<Source> {
        let extracted = self.queue.extract_if(.., |_, waiting| unwanted(&waiting.source));
        extracted
            .filter_map(|(_, waiting)| self.places.remove(&waiting.attempt).map(|_| waiting.source))
            .collect()
    }

    pub fn take_own(&mut self) -> Vec<Offer> {
        self.extract(Source::is_own).into_iter().filter_map(Source::own).collect()
    }
}

impl Source {
    pub fn is_own(&self) -> bool {
        matches!(self, Self::Own(_))
    }

    pub fn own(self) -> Option<Offer> {
        if let Self::Own(offer) = self { Some(offer) } else { None }
    }
}

impl Roster {
    pub fn next_id(&mut self) -> SessionId {
        self.connections += 1;
        SessionId(self.connections)
    }

    pub fn tell(&self, lender: SessionId, message: ToLender) {
        if let Some(lender) = self.lenders.get(&lender) {
            lender.link.send(message).ok();
        }
    }

    /// This node's own workers.
    pub fn listings(&self) -> impl Iterator<Item = Listing> {
        self.sessions.values().map(|session| {
            let Hello { id, name, slots, components: registrations, .. } = session.hello.clone();
            let components = registrations.iter().map(|each| each.name.clone()).collect();
            let (busy, draining, connected_at) =
                (session.held.len() as u32, session.draining, session.connected_at);
            Listing {
                worker: Worker { id, name, components, slots, busy, draining, connected_at },
                registrations,
            }
        })
    }

    /// Makes the pools agree with the sessions and lenders, and gives back the offers that nobody is left to take.
    pub fn regroup(&mut self) -> Vec<Offer> {
        let mut former_lenders = HashMap::default();
        for (name, pool) in &mut self.pools {
            former_lenders.insert(name.clone(), mem::take(&mut pool.lenders));
            (pool.members, pool.everyone, pool.wants_vars) = Default::default();
        }
        let mut enrol = |registration: &Registration, worker: &str, id: SessionId, is_lent: bool| {
            let pool = self.pools.entry(registration.name.clone()).or_default();
            pool.wants_vars |= registration.vars;
            pool.everyone.push((worker.to_owned(), is_lent.then_some(id)));
            if !is_lent {
                pool.members.push_back((id, Arc::new(registration.clone())));
            } else if !pool.lenders.contains(&id) {
                pool.lenders.push(id);
            }
        };
        for (&id, session) in self.sessions.iter().filter(|(_, session)| !session.draining) {
            session.hello.components.iter().for_each(|each| enrol(each, &session.hello.id, id, false));
        }
        for (&id, lender) in &self.lenders {
            for listing in lender.workers.iter().filter(|listing| !listing.worker.draining) {
                listing.registrations.iter().for_each(|each| enrol(each, &listing.worker.id, id, true));
            }
        }
        for (name, pool) in &mut self.pools {
            pool.everyone.sort();
            let is_new = |id: &&SessionId| former_lenders.get(name).is_none_or(|former| !former.contains(id));
            for lender in pool.lenders.iter().filter(is_new).filter_map(|id| self.lenders.get(id)) {
                for waiting in pool.queue.values().filter(|waiting| waiting.source.is_own()) {
                    lender.link.send(offer_of(waiting, name)).ok();
                }
            }
        }
        // A peer's offers stay though the last worker has gone: it may be back before the peer hears of that.
        let unserved = self.pools.values_mut().filter(|pool| !pool.is_served());
        let stranded = unserved.flat_map(Pool::take_own).collect();
        self.pools.retain(|_, pool| pool.is_served() || !pool.queue.is_empty());
        stranded
    }

    /// Reserves a slot at once if one is free and nothing is ahead. Else the task waits, and every lender hears of it.
    pub fn assign_or_queue(
        &mut self,
        component: &Name,
        waiting: Waiting,
        may_assign: bool,
    ) -> Option<Assignment> {
        let is_first = may_assign && self.pools.get(component).is_some_and(|pool| pool.queue.is_empty());
        if let Some(turn) = self.free_member(component, waiting.preferred.as_deref()).filter(|_| is_first) {
            return self.reserve(component, turn, waiting);
        }
        let pool = self.pools.entry(component.clone()).or_default();
        for lender in
            pool.lenders.iter().filter(|_| waiting.source.is_own()).filter_map(|id| self.lenders.get(id))
        {
            lender.link.send(offer_of(&waiting, component)).ok();
        }
        pool.push(waiting);
        None
    }

    pub fn assign_next(&mut self, component: &str) -> Option<Assignment> {
        let (_, first) = self.pools.get(component)?.queue.first_key_value()?;
        let turn = self.free_member(component, first.preferred.as_deref())?;
        let pool = self.pools.get_mut(component)?;
        let (_, waiting) = pool.queue.pop_first()?;
        pool.places.remove(&waiting.attempt);
        if waiting.source.is_own() {
            self.withdraw(component, waiting.attempt, None);
        }
        self.reserve(component, turn, waiting)
    }

    /// Tells the lenders that heard of an offer, but for the one that took it, that it has gone.
    pub fn withdraw(&self, component: &str, attempt: AttemptId, taker: Option<SessionId>) {
        for &lender in self
            .pools
            .get(component)
            .into_iter()
            .flat_map(|pool| &pool.lenders)
            .filter(|&&id| Some(id) != taker)
        {
            self.tell(lender, ToLender::Withdraw { attempt, component: component.into() });
        }
    }

    /// The position in its pool of a worker with a free slot.
    fn free_member(&self, component: &str, preferred: Option<&str>) -> Option<usize> {
        let members = self.pools.get(component)?.members.iter().enumerate();
        let sessions = members.filter_map(|(turn, (id, _))| Some((turn, self.sessions.get(id)?)));
        let mut free = sessions.filter(|(_, session)| session.held.len() < session.hello.slots as usize);
        let preferred =
            preferred.and_then(|worker| free.clone().find(|(_, session)| session.hello.id == worker));
        preferred.or_else(|| free.next()).map(|(turn, _)| turn)
    }

    fn reserve(
        &mut self,
        component: &str,
        turn: usize,
        Waiting { attempt, source, .. }: Waiting,
    ) -> Option<Assignment> {
        let members = &mut self.pools.get_mut(component)?.members;
        let (id, registration) = members[turn].clone();
        members.rotate_left(turn + 1);
        let session = self.sessions.get_mut(&id)?;
        let already_held = !session.held.insert(attempt);
        if let Source::Peer(owner) = &source {
            owner
                .send(ToOwner::Take {
                    attempt,
                    component: component.into(),
                    worker: session.hello.id.clone(),
                })
                .ok();
            self.borrowed
                .insert(attempt, Borrowed { session: id, owner: owner.clone(), arrived: already_held });
        }
        Some(Assignment {
            offer: source.own(),
            session: id,
            registration,
            orders: session.orders.clone(),
            already_held,
        })
    }

    /// Frees the attempts' slots, and names the session's components that have tasks waiting.
    pub fn free(&mut self, id: SessionId, attempts: impl IntoIterator<Item = AttemptId>) -> Vec<Name> {
        let Some(session) = self.sessions.get_mut(&id) else { return Vec::new() };
        attempts.into_iter().for_each(|attempt| _ = session.held.remove(&attempt));
        let is_backed_up = |name: &&Name| self.pools.get(*name).is_some_and(|pool| !pool.queue.is_empty());
        let mut waiting: Vec<_> =
            session.hello.components.iter().map(|each| &each.name).filter(is_backed_up).cloned().collect();
        // So that one busy component cannot keep the slots from the others.
        fastrand::shuffle(&mut waiting);
        waiting
    }

    pub fn is_held(&self, attempt: AttemptId) -> bool {
        self.sessions.values().any(|session| session.held.contains(&attempt))
    }
}

fn offer_of(waiting: &Waiting, component: &Name) -> ToLender {
    ToLender::Offer { attempt: waiting.attempt, component: component.clone(), preferred: None }
}
