//! Shared limits. Each has one record in the store, and each node with tasks waiting under it has one
//! loop that takes its turn at that record.

mod ledger;

use std::{collections::VecDeque, mem, sync::Arc, time::Duration};

use foldhash::HashMap;
use ledger::Ledger;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::{Node, cell::Turn, dispatch::Offer, records::Versioned};
use crate::{
    model::{AttemptId, LimitSpec, Name, Result, Time},
    store::{ClaimScope, LeaseId},
};

/// How often a node that waits looks at the record, in case nobody has told it of its turn.
const POLL: Duration = Duration::from_millis(250);
/// After this long without a change, the node whose turn it is is passed over.
const STUCK: Duration = Duration::from_secs(1);
/// How often a node that waits looks for places that nobody will give up, and how many it examines.
const SWEEP: (Duration, usize) = (Duration::from_secs(1), 32);

#[derive(Default)]
pub struct Limiters(Mutex<HashMap<Name, Inbox>>);

/// What has come for one limit's loop since it last looked. It exists as long as that loop does.
#[derive(Default)]
struct Inbox {
    offers: Vec<Offer>,
    released: Vec<AttemptId>,
    wake: Arc<Notify>,
}

impl Limiters {
    pub fn wake(&self, limit: &str) {
        if let Some(inbox) = self.0.lock().get(limit) {
            inbox.wake.notify_one();
        }
    }

    /// Has every loop take a turn, and says whether there is any.
    pub fn wake_all(&self) -> bool {
        self.0.lock().values().inspect(|inbox| inbox.wake.notify_one()).count() > 0
    }
}

struct Limiter {
    node: Arc<Node>,
    name: Name,
    waiting: VecDeque<Offer>,
    released: Vec<AttemptId>,
    record: Versioned<Ledger>,
    unchanged_since: Instant,
    next_sweep: Instant,
}

fn family(limit: &str) -> String {
    format!("limit/{limit}")
}

impl Node {
    pub(super) fn await_permit(self: &Arc<Self>, limit: Name, offer: Offer) {
        self.with_inbox(limit, |inbox| inbox.offers.push(offer));
    }

    pub(super) fn release_permit(self: &Arc<Self>, limit: Name, attempt: AttemptId) {
        self.with_inbox(limit, |inbox| inbox.released.push(attempt));
    }

    fn with_inbox(self: &Arc<Self>, limit: Name, fill: impl FnOnce(&mut Inbox)) {
        let mut inboxes = self.limiters.0.lock();
        let inbox = inboxes.entry(limit).or_insert_with_key(|name| {
            let (inbox, node, name) = (Inbox::default(), self.clone(), name.clone());
            let ((waiting, released, record), now) = (Default::default(), Instant::now());
            self.spawn(
                Limiter { node, name, waiting, released, record, unchanged_since: now, next_sweep: now }
                    .run(inbox.wake.clone()),
            );
            inbox
        });
        fill(inbox);
        inbox.wake.notify_one();
    }

    /// How many attempts are in flight under a limit's `concurrency`.
    pub async fn in_flight(self: &Arc<Self>, limit: &str) -> Result<usize> {
        let ledger = self.record::<Ledger>(&family(limit), "").await?.value;
        Ok(ledger.holders.len() - self.ended_unseen(&ledger, false).await.len())
    }

    /// Some of the holders that have ended with nobody to give up their places, because their node has gone.
    /// A live node forgets a place too when it has to reload the run, so one of those can be examined as well.
    async fn ended_unseen(self: &Arc<Self>, ledger: &Ledger, doubts_the_living: bool) -> Vec<AttemptId> {
        let peers = self.peers.leases.borrow().clone().unwrap_or_default();
        let is_alive = |lease| lease == self.lease || peers.contains(&lease);
        let (living, bereft): (Vec<_>, Vec<_>) =
            ledger.holders.iter().copied().partition(|&(_, lease)| is_alive(LeaseId(lease)));
        let mut suspects = fastrand::choose_multiple(bereft, SWEEP.1);
        suspects.extend(fastrand::choice(living).filter(|_| doubts_the_living));
        let mut ended = Vec::new();
        for (attempt, lease) in suspects {
            if !self.is_awaited(attempt).await {
                ended.push(attempt);
            } else if !is_alive(LeaseId(lease)) {
                // Recovery leaves it where it is if the runs that wait for its place fill the memory budget.
                self.find(attempt.run, ClaimScope::Unsettled).await.ok();
            }
        }
        ended
    }
}

impl Limiter {
    async fn run(mut self, wake: Arc<Notify>) {
        loop {
            match self.take_turn().await {
                Ok(Some(pause)) => _ = timeout(pause, wake.notified()).await,
                Ok(None) => {
                    let mut inboxes = self.node.limiters.0.lock();
                    if inboxes
                        .get(&self.name)
                        .is_none_or(|inbox| inbox.offers.is_empty() && inbox.released.is_empty())
                    {
                        inboxes.remove(&self.name);
                        return;
                    }
                }
                Err(error) => {
                    tracing::warn!(limit = %self.name, %error, "a shared limit cannot be read");
                    sleep(POLL).await;
                }
            }
        }
    }

    /// Gives how long to wait before the next turn, or `None` when nothing is left to do.
    async fn take_turn(&mut self) -> Result<Option<Duration>> {
        self.refresh().await?;
        let node = self.node.clone();
        if node.is_draining() {
            node.return_offers(self.waiting.drain(..));
        }
        // One that was deleted holds nothing back.
        let spec = node.shared.catalogue.limit(&self.name).unwrap_or_default();
        let mut ledger = self.record.value.clone();
        self.unstick(&spec, &mut ledger).await;
        let (me, now) = (node.lease.0, Time::now());
        ledger.holders.retain(|(attempt, _)| !self.released.contains(attempt));

        let mut admitted = 0;
        let is_my_turn = ledger.queue.front().is_none_or(|&first| first == me);
        while let Some(offer) = self.waiting.get(admitted) {
            let attempt = offer.call.attempt;
            if !Turn::take(&node, &offer.cell).is_some_and(|turn| turn.run().awaits(attempt)) {
                self.waiting.remove(admitted);
            } else if (is_my_turn || ledger.holds(attempt)) && ledger.admit(&spec, attempt, me, now) {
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

        if ledger != self.record.value {
            if !node.swap(&family(&self.name), "", &mut self.record, ledger).await? {
                return Ok(Some(Duration::ZERO));
            }
            self.unchanged_since = Instant::now();
            if let Some(&next) = self.record.value.queue.front().filter(|_| self.record.value.has_room(&spec))
            {
                node.pass_turn(self.name.clone(), LeaseId(next));
            }
        }
        self.released.clear();
        for offer in self.waiting.drain(..admitted) {
            node.send_with_permit(spec.concurrency.map(|_| self.name.clone()), offer);
        }
        let ledger = &self.record.value;
        let is_next = ledger.queue.front() == Some(&me) && ledger.has_room(&spec);
        Ok(still_waiting.then(|| if is_next { ledger.pause(&spec, Time::now()).min(POLL) } else { POLL }))
    }

    async fn refresh(&mut self) -> Result<()> {
        let record = self.node.record(&family(&self.name), "").await?;
        if record.version != mem::replace(&mut self.record, record).version {
            self.unchanged_since = Instant::now();
        }
        let mut inboxes = self.node.limiters.0.lock();
        let Some(inbox) = inboxes.get_mut(&self.name) else { return Ok(()) };
        self.released.append(&mut inbox.released);
        for offer in inbox.offers.drain(..) {
            // A repeat has its place, so it must not wait behind those that wait for it.
            if self.record.value.holds(offer.call.attempt) {
                self.waiting.push_front(offer);
            } else {
                self.waiting.push_back(offer);
            }
        }
        Ok(())
    }

    /// Passes over a node that does not take its turn, and frees the places of attempts that ended unseen.
    async fn unstick(&mut self, spec: &LimitSpec, ledger: &mut Ledger) {
        let is_stuck = self.unchanged_since.elapsed() > STUCK;
        if is_stuck && ledger.has_room(spec) && ledger.pause(spec, Time::now()).is_zero() {
            ledger.queue.pop_front_if(|first| *first != self.node.lease.0);
        }
        if self.next_sweep <= Instant::now() && !self.waiting.is_empty() {
            self.released.extend(self.node.ended_unseen(ledger, is_stuck).await);
            self.next_sweep = Instant::now() + SWEEP.0;
        }
    }
}
