//! Calls that this node makes itself: webhooks, `Http` and `ChatGPT`.

use std::{collections::HashSet, sync::Arc};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{sync::Semaphore, task::AbortHandle};

use super::{
    Node,
    catalogue::{WebhookEntry, mask},
    dispatch::Offer,
};
use crate::{
    builtins::Remote,
    engine::{Callee, Input},
    model::{AttemptId, Outcome, Registration, RunId, Task},
};

/// The most calls of one component in flight from one node. The rest wait their turn.
const IN_FLIGHT: usize = 1024;

#[derive(Default)]
pub struct HttpCalls {
    in_flight: Mutex<HashMap<AttemptId, AbortHandle>>,
    turns: Mutex<HashMap<Callee, Arc<Semaphore>>>,
}

impl HttpCalls {
    pub fn cancel(&self, attempt: AttemptId) {
        if let Some(call) = self.in_flight.lock().remove(&attempt) {
            call.abort();
        }
    }

    pub fn runs(&self) -> HashSet<RunId> {
        self.in_flight.lock().keys().map(|attempt| attempt.run).collect()
    }
}

impl Node {
    pub(super) fn call_builtin(self: &Arc<Self>, builtin: Remote, offer: Offer) {
        let node = self.clone();
        self.call(offer, Arc::default(), move |task| async move {
            tracing::trace!(origin = %crate::calls::origin(builtin, &task.params), "calling");
            node.shared.outbound.builtin(builtin, &task, None).await
        });
    }

    pub(super) fn call_webhook(self: &Arc<Self>, webhook: Arc<WebhookEntry>, offer: Offer) {
        let node = self.clone();
        self.call(offer, webhook.registration.clone(), move |task| async move {
            match &webhook.endpoint {
                Ok(endpoint) => {
                    tracing::trace!(origin = %endpoint.origin(), "calling");
                    let mut outcome = node.shared.outbound.webhook(endpoint, &task, None).await;
                    mask(&mut outcome, endpoint.secrets());
                    outcome
                }
                Err(unusable) => unusable.clone().into(),
            }
        });
    }

    fn call<F: Future<Output = Outcome> + Send>(
        self: &Arc<Self>,
        offer: Offer,
        registration: Arc<Registration>,
        send: impl FnOnce(Box<Task>) -> F + Send + 'static,
    ) {
        let (node, cell, attempt) = (self.clone(), offer.cell.clone(), offer.call.attempt);
        let turns = self
            .http_calls
            .turns
            .lock()
            .entry(offer.call.callee.clone())
            .or_insert_with(|| Semaphore::new(IN_FLIGHT).into())
            .clone();
        // Held until the handle is in, since the call may end before that.
        let mut in_flight = self.http_calls.in_flight.lock();
        let call = self.spawn(async move {
            let _turn = turns.acquire().await;
            node.leased().await;
            if node.is_draining() {
                node.return_offers([offer]);
            } else if let Some(task) = node.task_for(offer, &registration) {
                node.feed(&cell, Input::Outcome(attempt, Box::new(send(task).await)));
            }
            let mut in_flight = node.http_calls.in_flight.lock();
            if in_flight.get(&attempt).is_some_and(|call| call.id() == tokio::task::id()) {
                in_flight.remove(&attempt);
            }
        });
        in_flight.insert(attempt, call.abort_handle());
    }
}
