//! One lease, and all that is held in memory under it.

use std::{
    fmt::Display,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    Shared,
    cell::{Cell, Turn},
    commit::CommitQueue,
    http_calls::HttpCalls,
    limits::Limiters,
    locks::DirtyLocks,
    peers::Peers,
    timers::Timers,
    workers::Workers,
};
use crate::{
    model::{Code, Error, Result, RunId},
    store::{Claimant, LeaseId, NodeAddress, Revocation},
};

/// Loads of different runs that share one of these wait for each other.
const LOAD_STRIPES: usize = 256;

pub struct Node {
    pub(super) shared: Arc<Shared>,
    pub(super) lease: LeaseId,
    /// Until then no other node can have taken the lease to have run out.
    pub(super) leased_until: Mutex<Instant>,
    pub(super) renewed: Notify,
    pub(super) runs: DashMap<RunId, Arc<Cell>, foldhash::fast::RandomState>,
    /// Held while a run is claimed and loaded, so that it is loaded once.
    pub(super) loading: Vec<tokio::sync::Mutex<()>>,
    pub(super) memory: AtomicUsize,
    pub(super) queue: CommitQueue,
    pub(super) timers: Timers,
    pub(super) workers: Workers,
    pub(super) http_calls: HttpCalls,
    pub(super) dirty_locks: DirtyLocks,
    pub(super) limiters: Limiters,
    pub(super) peers: Peers,
    /// Asks recovery to look for parked runs now.
    pub(super) recover_now: Notify,
    draining: AtomicBool,
    /// Cancelled when it drains or closes.
    stopping: CancellationToken,
    /// Cancelled when it has no more calls to wait for, and so is about to give up its lease.
    pub(super) leaving: CancellationToken,
    closed: CancellationToken,
}

pub(super) fn lost() -> Error {
    Code::Unavailable
        .because("the server has lost touch with its database; the request may have taken effect")
}

/// Repeats a read that the node cannot go on without. If the database is really away, the lease's
/// renewal fails, and that ends the task.
pub(super) async fn until_answered<T, F: Future<Output = Result<T>>>(read: impl Fn() -> F) -> Result<T> {
    loop {
        match read().await {
            Err(error) if error.code == Code::Unavailable => tracing::debug!(%error, "a read is tried again"),
            answer => return answer,
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

impl Node {
    pub(super) async fn join(shared: Arc<Shared>, address: &NodeAddress) -> Result<Arc<Self>> {
        let (asked_at, ttl) = (Instant::now(), shared.settings.cluster.lease.0);
        for member in shared.store.membership().await?.members {
            if (&member.address.host, &member.address.listen) == (&address.host, &address.listen) {
                shared.store.revoke(member.lease, Revocation::Now).await?;
            }
        }
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| Code::Internal.because(error.to_string()))?;
        let lease = LeaseId(uuid::Uuid::from_bytes(random));
        shared.store.join(lease, address, ttl).await?;
        shared.catalogue.refresh().await?;
        shared.metrics.leases.increment(1);
        let closed = CancellationToken::new();
        let node = Arc::new(Self {
            shared,
            lease,
            leased_until: Mutex::new(asked_at + ttl),
            renewed: Notify::new(),
            runs: DashMap::default(),
            loading: (0..LOAD_STRIPES).map(|_| tokio::sync::Mutex::new(())).collect(),
            memory: AtomicUsize::new(0),
            queue: CommitQueue::default(),
            timers: Timers::default(),
            workers: Workers::default(),
            http_calls: HttpCalls::default(),
            dirty_locks: DirtyLocks::default(),
            limiters: Limiters::default(),
            peers: Peers::default(),
            recover_now: Notify::new(),
            draining: AtomicBool::new(false),
            stopping: closed.child_token(),
            leaving: closed.child_token(),
            closed,
        });
        node.spawn(node.clone().commit_forever());
        node.spawn(node.clone().keep_time());
        node.spawn(node.clone().keep_lease());
        node.spawn(node.clone().recover_forever());
        node.spawn(node.clone().grant_forever());
        node.spawn(node.clone().expire_forever());
        node.spawn(node.clone().follow_catalogue());
        node.spawn(node.clone().schedule_forever());
        Ok(node)
    }

    pub(super) fn claimant(&self) -> Claimant {
        Claimant { lease: self.lease, epoch: 0 }
    }

    /// Runs a task for as long as the node lasts.
    pub(super) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<Option<T>> {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(task))
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    pub(super) async fn closed(&self) {
        self.closed.cancelled().await;
    }

    pub(super) async fn until_closed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.closed.run_until_cancelled(work).await
    }

    pub(super) async fn until_stopping<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stopping.run_until_cancelled(work).await
    }

    pub fn is_leased(&self) -> bool {
        Instant::now() < *self.leased_until.lock()
    }

    /// Waits until the lease is known to hold.
    pub(super) async fn leased(&self) {
        loop {
            let renewed = self.renewed.notified();
            if self.is_leased() {
                return;
            }
            renewed.await;
        }
    }

    pub(super) fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    pub(super) fn has_room(&self) -> bool {
        self.memory.load(Ordering::Relaxed) < self.shared.settings.limits.memory_bytes
    }

    /// Gives up on all that is in memory, since the database may or may not agree with it.
    pub(super) fn doubt(&self, cause: impl Display) -> Error {
        if !self.is_closed() {
            tracing::warn!(%cause, "dropping all runs from memory, to load them again under a new lease");
            self.close();
        }
        lost()
    }

    /// Every caller that waits is let go, and workers reconnect and deliver their outcomes again.
    fn close(&self) {
        self.closed.cancel();
        self.queue.close();
        self.workers.disconnect_all();
        for cell in self.cells() {
            cell.abandon();
        }
        self.runs.clear();
    }

    pub(super) fn cells(&self) -> Vec<Arc<Cell>> {
        self.runs.iter().map(|entry| entry.value().clone()).collect()
    }

    /// Parks every run, due at once. One with an HTTP call in flight is given time to get its outcome.
    pub(super) async fn hand_over(self: &Arc<Self>) {
        const POLL: Duration = Duration::from_millis(20);
        self.draining.store(true, Ordering::Relaxed);
        self.stopping.cancel();
        self.return_offers(self.workers.disconnect_all());
        let patience = Instant::now() + self.shared.settings.drain.0;
        let may_go_on = || !self.is_closed() && Instant::now() < patience + Duration::from_secs(5);
        // Calls that wait under a shared limit are given back first, or they would count as delivered.
        while self.limiters.wake_all() && may_go_on() {
            tokio::time::sleep(POLL).await;
        }
        while !self.runs.is_empty() && may_go_on() {
            let calling = if Instant::now() < patience { self.http_calls.runs() } else { Default::default() };
            if calling.is_empty() {
                self.leaving.cancel();
            }
            for cell in self.cells().iter().filter(|cell| !calling.contains(&cell.id)) {
                if let Some(turn) = Turn::take(self, cell) {
                    turn.hand_over();
                }
            }
            tokio::time::sleep(POLL).await;
        }
        self.close();
    }
}
