//! Shared limits. Each has one ledger in the store, and each node with calls waiting under it has one task that
//! takes its turns at that ledger.

use std::{collections::BTreeMap, mem, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::{
    PeerRequest,
    claims::Purpose,
    core::{
        ledger::Ledger,
        limiter::{Limiter, POLL},
    },
    dispatch::Dispatcher,
    records::Versioned,
    router::Router,
    runs::{RunGuard, RunHandle},
};
use crate::{
    engine::{Call, Input, Recovered},
    model::{AttemptId, Code, LimitSpec, QualifiedName, Result},
    store::LeaseId,
};

/// After this long without a change, the node whose turn it is is passed over.
const STUCK: Duration = Duration::from_secs(1);
/// How often a node that waits looks for places that nobody will give up, and how many it examines.
const SWEEP: (Duration, usize) = (Duration::from_secs(1), 32);
const PEER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Limits {
    router: Arc<Router>,
    dispatcher: Arc<Dispatcher>,
    inboxes: Mutex<BTreeMap<QualifiedName, Inbox>>,
}

/// What has come for one limit's task since it last looked. It exists as long as that task does.
#[derive(Default)]
struct Inbox {
    calls: Vec<Call>,
    released: Vec<AttemptId>,
    wake: Arc<Notify>,
}

fn namespace(limit: &QualifiedName) -> QualifiedName {
    limit.workspace.qualify(format!("limit/{}", limit.name))
}

impl Limits {
    pub(super) fn new(router: Arc<Router>, dispatcher: Arc<Dispatcher>) -> Self {
        Self { router, dispatcher, inboxes: Mutex::default() }
    }

    /// Has a call wait for its turn, or gives it back if it is under no limit.
    pub(super) fn intercept(self: &Arc<Self>, call: Call) -> Option<Call> {
        let workspace = self.router.runs.process.catalogue.of(call.lane.workspace);
        match call.limit.clone().filter(|limit| workspace.limit(limit).is_some()) {
            Some(limit) => self.with_inbox(workspace.id.qualify(limit), |inbox| inbox.calls.push(call)),
            None => return Some(call),
        }
        None
    }

    /// A call that was out when its run was loaded still has its place, which its new owner must give up.
    pub(super) fn recover(&self, handle: &Arc<RunHandle>, call: &Recovered) {
        if let (Some(limit), attempt) = (call.limit.clone(), call.attempt) {
            self.router.runs.update(handle, move |guard| guard.resident().hold_permit(limit, attempt));
        }
    }

    pub(super) fn release(self: &Arc<Self>, limit: QualifiedName, attempt: AttemptId) {
        self.with_inbox(limit, |inbox| inbox.released.push(attempt));
    }

    pub(super) fn wake(&self, limit: &QualifiedName) {
        self.inboxes.lock().get(limit).inspect(|inbox| inbox.wake.notify_one());
    }

    fn with_inbox(self: &Arc<Self>, limit: QualifiedName, fill: impl FnOnce(&mut Inbox)) {
        let mut inboxes = self.inboxes.lock();
        let inbox = inboxes.entry(limit).or_insert_with_key(|name| {
            let inbox = Inbox::default();
            self.router.runs.lease.spawn(Turns::new(self.clone(), name.clone()).run(inbox.wake.clone()));
            inbox
        });
        fill(inbox);
        inbox.wake.notify_one();
    }

    /// How many attempts are in flight under a limit's `concurrency`.
    pub async fn in_flight(&self, limit: &QualifiedName) -> Result<usize> {
        let store = &*self.router.runs.process.store;
        let ledger = Versioned::<Ledger>::read(store, namespace(limit), String::new()).await?.value;
        Ok(ledger.holders.len() - self.ended_among(self.bereft(&ledger)).await.len())
    }

    /// Some of the holders whose node has gone, so that perhaps nobody will give up their places.
    fn bereft(&self, ledger: &Ledger) -> Vec<AttemptId> {
        let (runs, peers) = (&self.router.runs, self.router.runs.process.peers.live());
        let is_alive = |lease| lease == runs.lease.id || peers.contains(&lease);
        let bereft = ledger.holders.iter().filter(|(_, lease)| !is_alive(LeaseId(*lease)));
        fastrand::choose_multiple(bereft.map(|(attempt, _)| *attempt), SWEEP.1)
    }

    async fn ended_among(&self, attempts: Vec<AttemptId>) -> Vec<AttemptId> {
        let (runs, mut ended) = (&self.router.runs, Vec::new());
        // A run that is in a heavy step would hold up the whole limit.
        let is_free = |it: &AttemptId| runs.get(it.run).is_none_or(|handle| runs.try_lock(&handle).is_ok());
        for attempt in attempts.into_iter().filter(is_free) {
            match self.router.read(attempt.run, |run| run.has_out(attempt)).await {
                // Recovery leaves it where it is if the runs that wait for its place fill the memory budget.
                Ok(true) => _ = self.router.claims.find(attempt.run, Purpose::Serve).await,
                Ok(false) => ended.push(attempt),
                // Nothing will ever see the call of a damaged run end.
                Err(error) if matches!(error.code, Code::NotFound | Code::Internal) => ended.push(attempt),
                Err(_) => {}
            }
        }
        ended
    }
}

/// One node's turns at one limit.
struct Turns {
    limits: Arc<Limits>,
    name: QualifiedName,
    limiter: Limiter,
    record: Versioned<Ledger>,
    unchanged_since: Instant,
    next_sweep: Instant,
}

impl Turns {
    fn new(limits: Arc<Limits>, name: QualifiedName) -> Self {
        let (record, now) = (Versioned::absent(namespace(&name), String::new()), Instant::now());
        Self { limits, name, limiter: Limiter::default(), record, unchanged_since: now, next_sweep: now }
    }

    async fn run(mut self, wake: Arc<Notify>) {
        loop {
            match self.take_turn().await {
                Ok(Some(pause)) => _ = timeout(pause, wake.notified()).await,
                Ok(None) => {
                    let mut inboxes = self.limits.inboxes.lock();
                    if inboxes.get(&self.name).is_none_or(|it| it.calls.is_empty() && it.released.is_empty())
                    {
                        inboxes.remove(&self.name);
                        return;
                    }
                }
                Err(error) => {
                    tracing::debug!(limit = %self.name.name, %error, "a shared limit cannot be read");
                    sleep(POLL).await;
                }
            }
        }
    }

    /// Gives how long to wait before the next turn, or `None` when nothing is left to do.
    async fn take_turn(&mut self) -> Result<Option<Duration>> {
        let runs = self.limits.router.runs.clone();
        self.refresh().await?;
        if runs.lease.is_draining() {
            // Their runs record them as waiting, so the next owner queues them again.
            self.limiter.take_waiting();
        }
        // One that was deleted holds nothing back.
        let spec = runs
            .process
            .catalogue
            .of(self.name.workspace)
            .limit(&self.name.name)
            .map(|limit| limit.spec)
            .unwrap_or_default();
        let ledger = self.unstuck_ledger(&spec).await;
        let is_wanted = |attempt: AttemptId| {
            let awaits = |guard: Option<RunGuard>| guard.is_some_and(|guard| guard.run().awaits(attempt));
            runs.get(attempt.run).is_some_and(|handle| runs.try_lock(&handle).map_or(true, awaits))
        };
        let terms = || (&spec, runs.lease.id.0, runs.process.clock.now());
        let proposal = self.limiter.propose(ledger, terms(), is_wanted);
        if proposal.ledger != self.record.value {
            if !self.record.store(&runs, proposal.ledger.clone()).await? {
                return Ok(Some(Duration::ZERO));
            }
            self.unchanged_since = Instant::now();
            self.pass_turn(&spec);
        }
        self.limiter.accept(&proposal).into_iter().for_each(|call| self.let_go(call, &spec));
        Ok(self.limiter.pause(&self.record.value, terms()))
    }

    async fn refresh(&mut self) -> Result<()> {
        let (runs, version) = (&self.limits.router.runs, self.record.version);
        self.record.reload(&*runs.process.store).await?;
        if self.record.version != version {
            self.unchanged_since = Instant::now();
        }
        let take = |inbox: &mut Inbox| (mem::take(&mut inbox.calls), mem::take(&mut inbox.released));
        let (calls, released) = self.limits.inboxes.lock().get_mut(&self.name).map(take).unwrap_or_default();
        released.into_iter().for_each(|attempt| self.limiter.release(attempt));
        for mut call in calls {
            // The limit may have been set since the call was recorded.
            if let Some(handle) =
                runs.get(call.attempt.run).filter(|_| !mem::replace(&mut call.is_waiting, true))
            {
                let deferred = Input::Deferred(call.attempt, call.offer);
                runs.update(&handle, move |guard| guard.feed(deferred));
            }
            self.limiter.enqueue(call, &self.record.value);
        }
        Ok(())
    }

    /// Passes over a node that does not take its turn, and frees the places of attempts that ended unseen.
    async fn unstuck_ledger(&mut self, spec: &LimitSpec) -> Ledger {
        let (runs, mut ledger) = (&self.limits.router.runs, self.record.value.clone());
        let is_stuck = self.unchanged_since.elapsed() > STUCK;
        if is_stuck && ledger.has_room(spec) && ledger.pause(spec, runs.process.clock.now()).is_zero() {
            ledger.queue.pop_front_if(|first| *first != runs.lease.id.0);
        }
        if self.next_sweep <= Instant::now() && self.limiter.is_waiting() {
            let mut suspects = self.limits.bereft(&ledger);
            // A live node can forget a place too, when it has to reload the run.
            suspects
                .extend(fastrand::choice(&ledger.holders).filter(|_| is_stuck).map(|(attempt, _)| *attempt));
            self.limits
                .ended_among(suspects)
                .await
                .into_iter()
                .for_each(|attempt| self.limiter.release(attempt));
            self.next_sweep = Instant::now() + SWEEP.0;
        }
        ledger
    }

    fn pass_turn(&self, spec: &LimitSpec) {
        let (runs, ledger) = (&self.limits.router.runs, &self.record.value);
        let next = ledger.queue.front().filter(|_| ledger.has_room(spec));
        if let Some(peer) = runs.process.peers.all().into_iter().find(|peer| Some(&peer.lease.0) == next) {
            let request = PeerRequest::YourTurn(self.name.clone());
            runs.lease.spawn(async move { _ = timeout(PEER_TIMEOUT, peer.request(&request)).await });
        }
    }

    /// Sends a call that has had its turn. Under a `concurrency` it holds a place until it is over.
    fn let_go(&self, call: Call, spec: &LimitSpec) {
        let (Limits { router, dispatcher, .. }, attempt) = (&*self.limits, call.attempt);
        match (spec.concurrency.map(|_| self.name.clone()), router.runs.get(attempt.run)) {
            (None, _) => {}
            (Some(limit), None) => return self.limits.release(limit, attempt),
            (Some(limit), Some(run)) => {
                router.runs.update(&run, move |it| it.resident().hold_permit(limit.name, attempt))
            }
        }
        dispatcher.handle([dispatcher.route(call)].into_iter());
    }
}
