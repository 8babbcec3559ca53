//! The side of dispatch that owns runs: the calls that wait for a slot, and those that are out.
//!
//! A call arrives *scheduled*, which the log takes to mean that it may have been sent. If no slot takes it
//! within moments it is *deferred*, that is, recorded as waiting, so that a crash does not count it as sent.
//! Such a call has to be recorded again when it gets a slot, and leaves only once that is stored.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::Arc,
    time::Duration,
};

use super::{
    Assignment, Config, Io, Outbox, Uptime, Work,
    custody::{Custody, TIME_TO_REPEAT},
    presence::Presence,
    protocol::{LinkId, Listing, Offer, Pool, Slot, ToLender, ToOwner, WorkerKey},
    services::{Services, WorkerAt},
};
use crate::{
    engine::{Call, Loss, Recovered},
    model::{AttemptId, Name, QualifiedName, Registration, WorkspaceId},
    runtime::core::HashMap,
};

/// How long a call is kept for the worker that its series prefers, when that is on another node.
const PREFERENCE: Duration = Duration::from_millis(250);
/// How long an HTTP call's last owner has to announce it. A process that lives does so at every ping.
const HTTP_GRACE: Duration = Duration::from_secs(1);
const SHORTEST_EXTENSION: Duration = Duration::from_millis(20);

pub struct Scheduler {
    config: Config,
    queue: HashMap<AttemptId, Queued>,
    arrivals: u64,
    /// Calls that are not yet recorded as waiting, oldest first. May hold some that have left the queue.
    undeferred: VecDeque<(Uptime, AttemptId)>,
    /// Calls that only their preferred worker's lender has heard of, and until when.
    reserved: VecDeque<(Uptime, AttemptId)>,
    lenders: BTreeMap<LinkId, Link>,
    services: Services,
    custody: Custody,
    peers: Peers,
    state: State,
    /// How often the lease has run out or ended.
    lapses: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unleased,
    Leased,
    /// It hands its runs over, and only waits for the HTTP calls in flight.
    Stopping,
}

struct Queued {
    call: Call,
    pool: Pool,
    arrival: u64,
    preferred: Option<WorkerAt>,
    /// `None` once every lender that can serve it has heard of it.
    only_offered_to: Option<LinkId>,
    deferral: Deferral,
}

enum Deferral {
    NotUnderWay,
    /// It is being recorded as waiting. A lender that asks for it meanwhile gets it right after.
    UnderWay(Option<(LinkId, Slot)>),
}

struct Link {
    url: String,
    presence: Presence,
    /// When the last ping that came back was sent.
    confirmed_at: Option<Uptime>,
}

/// The other nodes that have leases.
#[derive(Default)]
struct Peers {
    urls: Vec<String>,
    known_at: Uptime,
    /// A worker of a node that has left may go on with an exclusive task until then.
    departed_until: Uptime,
}

impl Scheduler {
    /// A call that gets a slot sooner than this is spared two facts and a commit.
    pub const DEFER_AFTER: Duration = Duration::from_millis(20);

    pub fn new(config: Config) -> Self {
        let local = Link {
            url: String::new(),
            presence: Presence::new(config.grace, Uptime::ZERO),
            confirmed_at: None,
        };
        Self {
            config,
            queue: HashMap::default(),
            arrivals: 0,
            undeferred: VecDeque::new(),
            reserved: VecDeque::new(),
            lenders: [(LinkId::LOCAL, local)].into(),
            services: Services::default(),
            custody: Custody::default(),
            peers: Peers::default(),
            state: State::Unleased,
            lapses: 0,
        }
    }

    pub fn workers(&self) -> impl Iterator<Item = (WorkerAt, &Listing)> {
        self.services.workers()
    }

    /// How many calls of a workspace wait for a worker's slot, by component.
    pub fn queue_lengths(&self, workspace: WorkspaceId) -> BTreeMap<Name, usize> {
        let served = self
            .workers()
            .filter(|(_, it)| it.workspace == workspace)
            .flat_map(|(_, it)| &it.worker.components);
        let mut lengths: BTreeMap<_, _> = served.map(|component| (component.clone(), 0)).collect();
        for component in
            self.queue.values().filter_map(Queued::component).filter(|it| it.workspace == workspace)
        {
            *lengths.entry(component.name.clone()).or_default() += 1;
        }
        lengths
    }

    // The lease and the cluster.

    pub(super) fn set_leased(&mut self, is_leased: bool, out: &mut Outbox) {
        if self.state == State::Stopping {
            return;
        }
        self.state = if is_leased { State::Leased } else { State::Unleased };
        if !is_leased {
            self.forget_reservations();
        }
        for link in self.lenders.keys().copied().collect::<Vec<_>>() {
            if is_leased {
                self.offer_queue(link, |_| true, out);
            } else {
                self.custody.drop_link(link, out.now);
                out.tell_lender(link, ToLender::DisownAll);
            }
        }
        self.restart_grace(out.now);
    }

    fn forget_reservations(&mut self) {
        self.lapses += 1;
        for queued in self.queue.values_mut() {
            if let Deferral::UnderWay(taker) = &mut queued.deferral {
                *taker = None;
            }
        }
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.state == State::Stopping
    }

    /// False while another node may have workers that this one knows nothing of.
    pub fn hears_all_peers(&self) -> bool {
        self.peers.urls.iter().all(|url| self.lenders.values().any(|link| link.url == *url))
    }

    pub(super) fn restart_grace(&mut self, now: Uptime) {
        self.custody.restart_grace(now + self.config.grace);
    }

    /// The lease has ended, and all its runs have left memory.
    pub fn forget_runs(&mut self, out: &mut Outbox) {
        self.state = State::Unleased;
        self.take_calls(|_| true, out);
        self.forget_reservations();
        self.custody = Custody::default();
        self.lenders.keys().for_each(|&link| out.tell_lender(link, ToLender::DisownAll));
    }

    pub(super) fn stop(&mut self, out: &mut Outbox) {
        self.state = State::Stopping;
        self.return_calls(|_| true, out);
        self.remote_links(|_| true).into_iter().for_each(|link| self.close_link(link, out));
    }

    pub fn set_peers(&mut self, urls: Vec<String>, known_at: Uptime, now: Uptime) {
        if self.peers.urls.iter().any(|url| !urls.contains(url)) {
            self.peers.departed_until = now + self.config.grace;
        }
        (self.peers.urls, self.peers.known_at) = (urls, known_at);
    }

    // Links.

    fn open_link(&mut self, link: LinkId, url: String, out: &mut Outbox) {
        self.remote_links(|it| it.url == url).into_iter().for_each(|earlier| self.close_link(earlier, out));
        let presence = Presence::new(self.config.grace, out.now);
        self.lenders.insert(link, Link { url, presence, confirmed_at: None });
        if self.state == State::Stopping {
            self.close_link(link, out);
        }
    }

    pub fn close_link(&mut self, link: LinkId, out: &mut Outbox) {
        if self.lenders.remove(&link).is_none() {
            return;
        }
        out.io.push(Io::CloseLink(link));
        self.custody.drop_link(link, out.now + self.config.grace);
        let its_workers: Vec<_> = self.workers().map(|(at, _)| at).filter(|(via, _)| *via == link).collect();
        its_workers.into_iter().for_each(|at| self.list(at, None, out));
    }

    fn remote_links(&self, wanted: impl Fn(&Link) -> bool) -> Vec<LinkId> {
        self.lenders
            .iter()
            .filter(|(id, link)| **id != LinkId::LOCAL && wanted(link))
            .map(|(&id, _)| id)
            .collect()
    }

    pub(super) fn ping(&mut self, out: &mut Outbox) {
        let silent = self.remote_links(|link| link.presence.last_seen() + self.config.link_timeout < out.now);
        silent.into_iter().for_each(|link| self.close_link(link, out));
        self.lenders.keys().for_each(|&link| out.tell_lender(link, ToLender::Ping(out.now)));
    }

    pub fn receive(&mut self, link: LinkId, message: ToOwner, out: &mut Outbox) {
        match message {
            ToOwner::Hello { url, .. } => self.open_link(link, url, out),
            _ if !self.lenders.contains_key(&link) => {}
            ToOwner::Worker(worker, listing) => {
                self.list((link, worker), listing.map(|listing| *listing), out)
            }
            ToOwner::Busy(worker, busy) => self.services.set_busy((link, worker), busy),
            ToOwner::Take(slot) => self.take(link, slot, out),
            ToOwner::Report(..) if self.state == State::Unleased => {}
            ToOwner::Report(slot, report) => {
                self.custody.set_reported(slot.attempt, true);
                out.work.push(Work::Deliver(link, slot, report));
            }
            ToOwner::Lost(slot, loss) => {
                self.custody.drop_holder(slot.attempt, (link, slot.worker), loss, out.now);
            }
            ToOwner::Strays(slots) => {
                for slot in slots.into_iter().filter(|_| self.state != State::Unleased) {
                    if self.custody.claim(slot.attempt, (link, slot.worker)) {
                        out.tell_lender(link, ToLender::Claim(slot));
                    }
                }
            }
            ToOwner::Pong(sent_at) => {
                if let Some(lender) = self.lenders.get_mut(&link) {
                    lender.presence.observe(out.now);
                    lender.confirmed_at = Some(sent_at);
                }
            }
        }
    }

    fn list(&mut self, at: WorkerAt, listing: Option<Listing>, out: &mut Outbox) {
        let components = listing.iter().flat_map(Listing::components);
        let new: Vec<_> = components.filter(|it| !self.services.is_served_by(it, at.0)).collect();
        let mut unserved = self.services.update(at, listing, out);
        unserved.retain(|component| !self.services.is_served(component));
        if !unserved.is_empty() {
            self.return_calls(|pool| matches!(pool, Pool::Workers(name) if unserved.contains(name)), out);
        }
        if !new.is_empty() {
            self.offer_queue(at.0, |pool| matches!(pool, Pool::Workers(name) if new.contains(name)), out);
        }
    }

    // The queue.

    pub(super) fn is_queued(&self, attempt: AttemptId) -> bool {
        self.queue.contains_key(&attempt)
    }

    /// Queues a call, and offers it to the one lender that has the first right to it.
    pub(super) fn submit(&mut self, call: Call, pool: Pool, out: &mut Outbox) {
        let attempt = call.attempt;
        let component = if let Pool::Workers(component) = &pool { Some(component) } else { None };
        if self.state == State::Stopping || component.is_some_and(|name| !self.services.is_served(name)) {
            return out.work.push(Work::Return(attempt));
        }
        let preferred = component.zip(call.affinity).and_then(|(name, it)| self.services.preferred(name, it));
        let first = preferred.map_or(LinkId::LOCAL, |(link, _)| link);
        if let Some(component) = component.filter(|_| call.is_waiting) {
            self.services.count_waiting(component, 1, out);
        }
        self.arrivals += 1;
        let (arrival, only_offered_to, deferral) = (self.arrivals, Some(first), Deferral::NotUnderWay);
        let queued = Queued { call, pool, arrival, preferred, only_offered_to, deferral };
        if self.state == State::Leased {
            out.tell_lender(first, queued.offer(first));
        }
        if let Some(replaced) = self.queue.insert(attempt, queued) {
            self.forget(&replaced, out);
        }
    }

    /// Follows `submit`, once the process's own lender has had its chance.
    pub(super) fn offer_to_peers(&mut self, attempt: AttemptId, out: &mut Outbox) {
        let Some(queued) = self.queue.get(&attempt) else { return };
        if !queued.call.is_waiting {
            out.io.extend(self.undeferred.is_empty().then_some(Io::Backlog));
            self.undeferred.push_back((out.now, attempt));
        }
        match queued.only_offered_to {
            Some(LinkId::LOCAL) => self.offer_to_all(attempt, out),
            _ => self.reserved.push_back((out.now + PREFERENCE, attempt)),
        }
    }

    fn offer_to_all(&mut self, attempt: AttemptId, out: &mut Outbox) {
        let Some(queued) = self.queue.get_mut(&attempt) else { return };
        let Some(first) = queued.only_offered_to.take().filter(|_| self.state == State::Leased) else {
            return;
        };
        for &link in self.lenders.keys().filter(|&&link| link != first && queued.suits(link, &self.services))
        {
            out.tell_lender(link, queued.offer(link));
        }
    }

    /// Tells a lender of the calls that it has not heard of, in their order.
    fn offer_queue(&self, link: LinkId, wanted: impl Fn(&Pool) -> bool, out: &mut Outbox) {
        let is_for_it = |queued: &&Queued| {
            queued.only_offered_to.is_none_or(|only| only == link) && queued.suits(link, &self.services)
        };
        let all = self.queue.values().filter(|queued| self.state == State::Leased && wanted(&queued.pool));
        let mut calls: Vec<_> = all.filter(is_for_it).collect();
        calls.sort_unstable_by_key(|queued| queued.arrival);
        calls.into_iter().for_each(|queued| out.tell_lender(link, queued.offer(link)));
    }

    /// Takes a call out of the queue, and tells the lenders that have heard of it, but for its taker.
    fn dequeue(&mut self, attempt: AttemptId, taker: Option<LinkId>, out: &mut Outbox) -> Option<Queued> {
        let queued = self.queue.remove(&attempt)?;
        let has_heard = |link: &&LinkId| {
            Some(**link) != taker && queued.only_offered_to.is_none_or(|only| only == **link)
        };
        self.lenders
            .keys()
            .filter(has_heard)
            .for_each(|&link| out.tell_lender(link, ToLender::Withdraw(attempt)));
        self.forget(&queued, out);
        Some(queued)
    }

    fn forget(&mut self, queued: &Queued, out: &mut Outbox) {
        if let Deferral::UnderWay(Some((link, slot))) = queued.deferral {
            out.tell_lender(link, ToLender::Disown(slot));
        }
        if let Some(component) = queued.component().filter(|_| queued.call.is_waiting) {
            self.services.count_waiting(component, -1, out);
        }
    }

    fn take_calls(&mut self, wanted: impl Fn(&Pool) -> bool, out: &mut Outbox) -> Vec<AttemptId> {
        let calls = self.queue.values().filter(|queued| wanted(&queued.pool));
        let mut calls: Vec<_> = calls.map(|queued| (queued.arrival, queued.call.attempt)).collect();
        calls.sort_unstable();
        calls
            .into_iter()
            .filter_map(|(_, attempt)| self.dequeue(attempt, None, out).map(|_| attempt))
            .collect()
    }

    /// Gives the calls that wait for some pools back to their runs.
    pub fn return_calls(&mut self, wanted: impl Fn(&Pool) -> bool, out: &mut Outbox) {
        let calls = self.take_calls(wanted, out);
        out.work.extend(calls.into_iter().map(Work::Return));
    }

    /// Has the calls that have been in the queue for more than a moment recorded as waiting.
    pub fn defer(&mut self, out: &mut Outbox) {
        while let Some((_, attempt)) =
            self.undeferred.pop_front_if(|(since, _)| *since + Self::DEFER_AFTER <= out.now)
        {
            let is_scheduled =
                |it: &&mut Queued| !it.call.is_waiting && matches!(it.deferral, Deferral::NotUnderWay);
            if let Some(queued) = self.queue.get_mut(&attempt).filter(is_scheduled) {
                queued.deferral = Deferral::UnderWay(None);
                out.work.push(Work::Defer(attempt, queued.call.offer));
            }
        }
        out.io.extend((!self.undeferred.is_empty()).then_some(Io::Backlog));
    }

    pub fn deferred(&mut self, attempt: AttemptId, offer: u32, out: &mut Outbox) {
        let Some(queued) = self.queue.get_mut(&attempt).filter(|it| it.call.offer == offer) else { return };
        let Deferral::UnderWay(taker) = mem::replace(&mut queued.deferral, Deferral::NotUnderWay) else {
            return;
        };
        queued.call.is_waiting = true;
        if let Some(component) = queued.component() {
            self.services.count_waiting(component, 1, out);
        }
        if let Some((link, slot)) = taker {
            self.take(link, slot, out);
        }
    }

    fn take(&mut self, link: LinkId, slot: Slot, out: &mut Outbox) {
        let Some(queued) = self.queue.get_mut(&slot.attempt).filter(|_| self.state == State::Leased) else {
            return out.tell_lender(link, ToLender::Disown(slot));
        };
        match &mut queued.deferral {
            Deferral::UnderWay(taker @ None) => *taker = Some((link, slot)),
            Deferral::UnderWay(Some(_)) => out.tell_lender(link, ToLender::Disown(slot)),
            Deferral::NotUnderWay => {
                let Some(Queued { call, pool, .. }) = self.dequeue(slot.attempt, Some(link), out) else {
                    return;
                };
                self.assign_new(call, pool, link, slot, out);
            }
        }
    }

    pub(super) fn assign_new(&mut self, call: Call, pool: Pool, link: LinkId, slot: Slot, out: &mut Outbox) {
        self.assign(Assignment { call, pool, link, slot, lapses: self.lapses, registration: None }, out);
    }

    /// Has a call go to its slot, or back into the queue if that has gone.
    pub fn assign(&mut self, mut assignment: Assignment, out: &mut Outbox) {
        assignment.registration = self.registration(&assignment).cloned();
        let has_slot = assignment.slot.worker == WorkerKey::HTTP || assignment.registration.is_some();
        if assignment.lapses == self.lapses {
            if has_slot && self.state == State::Leased {
                return out.work.push(Work::Assign(assignment));
            }
            self.abandon(assignment.link, assignment.slot, out);
        }
        let attempt = assignment.call.attempt;
        self.submit(assignment.call, assignment.pool, out);
        self.offer_to_peers(attempt, out);
    }

    fn registration(&self, assignment: &Assignment) -> Option<&Arc<Registration>> {
        let Pool::Workers(component) = &assignment.pool else { return None };
        self.services.registration((assignment.link, assignment.slot.worker), component)
    }

    /// Frees a slot whose call is not to go, or gives back an outcome that could not be applied.
    pub fn abandon(&mut self, link: LinkId, slot: Slot, out: &mut Outbox) {
        self.custody.set_reported(slot.attempt, false);
        out.tell_lender(link, ToLender::Disown(slot));
    }

    /// Has a worker forget an outcome that was not its to give. The attempt stays with whoever else has it.
    pub fn reject(&mut self, link: LinkId, slot: Slot, out: &mut Outbox) {
        self.custody.set_reported(slot.attempt, false);
        self.custody.drop_holder(slot.attempt, (link, slot.worker), Loss::InTransit, out.now);
        out.tell_lender(link, ToLender::Stored(slot));
    }

    // Calls that are out.

    /// Sends a task that its run has dispatched.
    pub fn send(
        &mut self,
        link: LinkId,
        slot: Slot,
        message: ToLender,
        is_exclusive: bool,
        out: &mut Outbox,
    ) {
        if self.state == State::Unleased || !self.lenders.contains_key(&link) {
            self.abandon(link, slot, out);
            return self.custody.adopt(slot.attempt, slot.worker.workspace, Loss::InTransit, false, out.now);
        }
        self.custody.sent(slot.attempt, (link, slot.worker), is_exclusive);
        out.tell_lender(link, message);
    }

    /// Takes on a call that was out when its run was loaded.
    pub fn recover(&mut self, call: &Recovered, is_http: bool, now: Uptime) {
        let (loss, is_exclusive, grace) = match is_http {
            false => (call.loss, call.exclusive, self.config.grace),
            true if self.lenders.len() == 1 && self.peers.urls.is_empty() => {
                (Loss::InTransit, false, Duration::ZERO)
            }
            true => (Loss::InTransit, false, HTTP_GRACE),
        };
        self.custody.adopt(call.attempt, Some(call.workspace), loss, is_exclusive, now + grace);
    }

    pub fn stored(&mut self, link: LinkId, slot: Slot, out: &mut Outbox) {
        self.custody.end(slot.attempt);
        out.tell_lender(link, ToLender::Stored(slot));
    }

    pub fn withdraw(&mut self, attempt: AttemptId, out: &mut Outbox) {
        self.dequeue(attempt, None, out);
    }

    /// Stops an attempt, wherever in the cluster it is.
    pub fn cancel(&mut self, attempt: AttemptId, out: &mut Outbox) {
        self.custody.end(attempt);
        self.dequeue(attempt, None, out);
        self.lenders.keys().for_each(|&link| out.tell_lender(link, ToLender::Cancel(attempt)));
    }

    pub(super) fn expire(&mut self, out: &mut Outbox) {
        while let Some((_, attempt)) = self.reserved.pop_front_if(|(until, _)| *until <= out.now) {
            self.offer_to_all(attempt, out);
        }
        if self.state == State::Leased {
            let lost = self.custody.take_lost(out.now, self.all_heard_at(out.now));
            out.work.extend(lost.into_iter().map(|(attempt, loss)| Work::Lose(attempt, loss)));
        }
    }

    /// The latest time at which it was known of every node what its workers had.
    fn all_heard_at(&self, now: Uptime) -> Option<Uptime> {
        let confirmed_at = |url: &String| self.lenders.values().find(|link| link.url == *url)?.confirmed_at;
        let known_at = (now >= self.peers.departed_until).then_some(self.peers.known_at);
        self.peers.urls.iter().map(confirmed_at).fold(known_at, Option::min)
    }

    /// Until when an attempt's deadline must wait, because its outcome may be held up on its way here.
    pub(super) fn grace_until(&mut self, attempt: AttemptId, out: &mut Outbox) -> Option<Uptime> {
        let (now, outstanding) = (out.now, self.custody.get_mut(attempt)?);
        let mut until = outstanding.grace_until;
        if outstanding.holders.is_empty() {
            until += TIME_TO_REPEAT;
        }
        if outstanding.is_reported {
            until = until.max(now + SHORTEST_EXTENSION);
        }
        for &(id, _) in outstanding.holders.iter().filter(|(link, _)| *link != LinkId::LOCAL) {
            let Some(link) = self.lenders.get(&id) else { continue };
            let overdue_since = *outstanding.overdue_since.get_or_insert(now);
            until = until.max(link.presence.grace_for(Uptime::ZERO, now).unwrap_or_default());
            // Only a ping that was sent since shows that the other node has not been sitting on the outcome.
            if link.confirmed_at < Some(overdue_since) {
                out.tell_lender(id, ToLender::Ping(now));
                until = until.max(now + (now - overdue_since).max(SHORTEST_EXTENSION));
            }
        }
        (until > now).then_some(until)
    }
}

impl Queued {
    fn component(&self) -> Option<&QualifiedName> {
        if let Pool::Workers(component) = &self.pool { Some(component) } else { None }
    }

    fn suits(&self, link: LinkId, services: &Services) -> bool {
        self.component().map_or(link == LinkId::LOCAL, |component| services.is_served_by(component, link))
    }

    fn offer(&self, to: LinkId) -> ToLender {
        let preferred = self.preferred.filter(|(link, _)| *link == to).map(|(_, worker)| worker);
        ToLender::Offer(Offer {
            attempt: self.call.attempt,
            pool: self.pool.clone(),
            preferred,
            losses: self.call.losses,
        })
    }
}
