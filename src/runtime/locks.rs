//! Locks. Batches only add and remove tickets; granting is a separate step that anyone may repeat.

use std::{collections::BTreeSet, mem, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Command, Node, keys};
use crate::{
    engine::Run,
    model::{Result, RunSummary, WaitKind},
    store::LockName,
};

/// How often to look for locks whose grant was lost with a node.
const SWEEP: Duration = Duration::from_secs(3);
const LOCKS_AT_ONCE: usize = 256;

/// The locks whose tickets have changed.
#[derive(Default)]
pub struct DirtyLocks {
    names: Mutex<BTreeSet<LockName>>,
    added: Notify,
}

impl DirtyLocks {
    pub fn add(&self, lock: LockName) {
        self.names.lock().insert(lock);
        self.added.notify_one();
    }
}

pub fn lock_name(run: &Run) -> Option<LockName> {
    let origin = run.origin();
    keys::digest(&[&origin.pins.pipeline, origin.lock.as_ref()?]).first_chunk().copied()
}

impl Node {
    pub(super) async fn grant_forever(self: Arc<Self>) {
        let mut sweeps = tokio::time::interval(SWEEP);
        loop {
            let locks = tokio::select! {
                () = self.dirty_locks.added.notified() => Ok(mem::take(&mut *self.dirty_locks.names.lock()).into_iter().collect()),
                _ = sweeps.tick() => self.shared.store.stalled_locks(LOCKS_AT_ONCE).await,
            };
            if let Err(error) = async { self.grant(&locks?).await }.await {
                tracing::warn!(%error, "locks could not be granted, and will be tried again");
            }
        }
    }

    async fn grant(self: &Arc<Self>, locks: &[LockName]) -> Result<()> {
        for some in locks.chunks(LOCKS_AT_ONCE) {
            for grant in self.shared.store.grant(some).await? {
                let node = self.clone();
                self.spawn(
                    async move { node.tell(grant.run, Command::LockGranted { turn: grant.turn }).await },
                );
            }
        }
        Ok(())
    }

    /// Fills in who holds the lock that a run is queued for.
    pub async fn name_holders(self: &Arc<Self>, run: &mut RunSummary) -> Result<()> {
        let id = run.id;
        if let Some(wait) = run.waiting.iter_mut().find(|wait| wait.kind == WaitKind::Lock)
            && let Some(lock) = Box::pin(self.read(id, lock_name)).await?
        {
            let holders = self.shared.store.lock_holders(&lock).await?;
            wait.holders = Some(holders.into_iter().filter(|&holder| holder != id).collect());
        }
        Ok(())
    }
}
