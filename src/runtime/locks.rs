//! Locks. Batches only add and remove tickets; granting is a separate step that anyone may repeat.

use std::{collections::BTreeSet, mem, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{MissedTickBehavior, interval},
};

use super::{Command, commands::Commands, keys};
use crate::{
    model::{Result, RunSummary, WaitKind},
    store::LockName,
};

/// How often to look for locks whose grant was lost with a node.
const SWEEP: Duration = Duration::from_secs(3);
const LOCKS_AT_ONCE: usize = 256;

pub struct Locks {
    commands: Arc<Commands>,
    /// The locks whose tickets have changed.
    changed: Mutex<BTreeSet<LockName>>,
    grant_now: Notify,
    sweep_now: Notify,
}

impl Locks {
    pub fn new(commands: Arc<Commands>) -> Self {
        Self { commands, changed: Mutex::default(), grant_now: Notify::new(), sweep_now: Notify::new() }
    }

    pub(super) fn grant_soon(&self, lock: LockName) {
        self.changed.lock().insert(lock);
        self.grant_now.notify_one();
    }

    pub(super) fn sweep_soon(&self) {
        self.sweep_now.notify_one();
    }

    pub(super) async fn run(self: Arc<Self>) {
        let (store, mut sweeps) = (&self.commands.router.runs.process.store, interval(SWEEP));
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let locks = tokio::select! {
                biased;
                _ = sweeps.tick() => store.stalled_locks(LOCKS_AT_ONCE).await,
                () = self.sweep_now.notified() => store.stalled_locks(LOCKS_AT_ONCE).await,
                () = self.grant_now.notified() => Ok(mem::take(&mut *self.changed.lock()).into_iter().collect()),
            };
            if let Err(error) = async { self.grant(&locks?).await }.await {
                tracing::debug!(%error, "locks could not be granted, and will be tried again");
            }
        }
    }

    async fn grant(&self, locks: &[LockName]) -> Result<()> {
        let runs = &self.commands.router.runs;
        for some in locks.chunks(LOCKS_AT_ONCE) {
            for grant in runs.process.store.grant(some).await? {
                let (commands, granted) = (self.commands.clone(), Command::LockGranted { turn: grant.turn });
                // If it does not arrive, a sweep finds the grant again.
                runs.lease.spawn(async move { _ = commands.tell(grant.run, granted).await });
            }
        }
        Ok(())
    }

    /// Fills in who holds the lock that a run is queued for.
    pub async fn name_holders(&self, run: &mut RunSummary) -> Result<()> {
        let (id, router) = (run.id, &self.commands.router);
        if let Some(wait) = run.waiting.iter_mut().find(|wait| wait.kind == WaitKind::Lock)
            && let Some(lock) = Box::pin(router.read(id, |run| keys::lock(run.origin()))).await?
        {
            let holders = router.runs.process.store.lock_holders(&lock).await?;
            wait.holders = Some(holders.into_iter().filter(|&holder| holder != id).collect());
        }
        Ok(())
    }
}
