//! The loops that keep a node's lease, take over from dead nodes, wake parked runs and erase old ones.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout},
};

use super::Node;
use crate::{
    engine::Run,
    model::{RunStatus, Time},
    store::{Erase, Revocation, StoreError},
};

const BEAT: Duration = Duration::from_millis(500);
/// A parked run is loaded this long before it wakes, so that its timer fires on time.
const LOOKAHEAD: Duration = Duration::from_secs(2);
const CLAIMS_AT_ONCE: usize = 500;
const LOADS_AT_ONCE: usize = 8;
const RETENTION_SWEEP: Duration = Duration::from_secs(5);
const ERASED_AT_ONCE: usize = 1000;

impl Node {
    pub(super) async fn keep_lease(self: Arc<Self>) {
        let (ttl, revoking) = (self.shared.settings.cluster.lease.0, Arc::new(Mutex::new(())));
        loop {
            let (asked_at, had_lapsed) = (Instant::now(), !self.is_leased());
            let pulse = match self.shared.store.renew(self.lease, ttl).await {
                Ok(Some(pulse)) => pulse,
                Ok(None) => return drop(self.doubt(StoreError::Fenced)),
                Err(error) => return drop(self.doubt(error)),
            };
            let had_lapsed = had_lapsed || !self.is_leased();
            *self.leased_until.lock() = asked_at + ttl;
            self.renewed.notify_waiters();
            if had_lapsed {
                self.hand_out_all();
            }

            let (expired, alive): (Vec<_>, Vec<_>) = pulse.members.into_iter().partition(|it| it.has_expired);
            self.meet(alive.into_iter().map(|it| (it.lease, it.address.advertise)).collect());
            let (node, revoking) = (self.clone(), revoking.clone());
            self.spawn(async move {
                node.shared.catalogue.catch_up(pulse.revision).await.ok();
                // A revocation may outlast many beats, and its repeats would take up every connection.
                let Ok(_revoking) = revoking.try_lock() else { return };
                for lease in expired.into_iter().map(|it| it.lease) {
                    match node.shared.store.revoke(lease, Revocation::IfExpired).await {
                        Ok(_) => {
                            tracing::info!(lease = %lease.0, "took the runs from a node whose lease ran out")
                        }
                        Err(error) => tracing::warn!(%error, "a lease that ran out could not be revoked"),
                    }
                    node.recover_now.notify_one();
                }
            });
            self.shared.metrics.tidy();
            sleep(BEAT.min(ttl / 4)).await;
        }
    }

    pub(super) async fn recover_forever(self: Arc<Self>) {
        loop {
            let mut claimed = 0;
            if self.has_room() && !self.is_draining() {
                let (until, served) = (Time::now() + LOOKAHEAD, self.served_components());
                let runs = match self
                    .shared
                    .store
                    .claim_due(self.claimant(), until, &served, CLAIMS_AT_ONCE)
                    .await
                {
                    Ok(runs) => runs,
                    Err(StoreError::Busy) => continue,
                    Err(error) => return drop(self.doubt(error)),
                };
                claimed = runs.len();
                stream::iter(runs)
                    .for_each_concurrent(LOADS_AT_ONCE, |run| self.adopt_claimed(run, None))
                    .await;
            }
            if claimed < CLAIMS_AT_ONCE {
                timeout(BEAT, self.recover_now.notified()).await.ok();
            }
        }
    }

    pub(super) async fn expire_forever(self: Arc<Self>) {
        loop {
            match self.shared.store.erase(Erase::Expired { now: Time::now(), limit: ERASED_AT_ONCE }).await {
                Ok(ERASED_AT_ONCE) => continue,
                Ok(_) => {}
                Err(error) => tracing::warn!(%error, "runs past their retention could not be erased"),
            }
            sleep(RETENTION_SWEEP).await;
        }
    }

    /// How long a run that has ended is kept.
    pub(super) fn retention(&self, run: &Run) -> Option<Duration> {
        let (own, default) = (&run.program().plan.retention, &self.shared.settings.retention);
        let (own, default) = match run.status() {
            RunStatus::Success => (own.success, default.success),
            RunStatus::Failure => (own.failure, default.failure),
            _ => (own.cancelled, default.cancelled),
        };
        own.or(default.map(|keep| keep.0))
    }

    /// A new webhook may be what a run waits for.
    pub(super) async fn follow_catalogue(self: Arc<Self>) {
        let mut changes = self.shared.catalogue.component_changes();
        while changes.changed().await.is_ok() {
            self.return_offers(
                self.workers.take_offers(|component| self.shared.catalogue.webhook(component).is_some()),
            );
            self.offer_again();
        }
    }
}
